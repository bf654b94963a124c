/* The transforms of Winograd's convolution, in float32 (device/cpu/winograd.c has the method). */
#ifndef LK_DEVICE_CPU_LOOPS_WINOGRAD_H
#define LK_DEVICE_CPU_LOOPS_WINOGRAD_H

#include <stdint.h>

enum { LK_WINOGRAD_FORMS = 4, LK_WINOGRAD_MAX_POINTS = 8 };

/* F(outputs, taps), along one axis. It has outputs + taps - 1 points. */
typedef struct lk_winograd_form {
    int outputs, taps;
} lk_winograd_form;

static const lk_winograd_form lk_winograd_forms[LK_WINOGRAD_FORMS] = {
    {2, 3}, {4, 3}, {2, 5}, {4, 5}};

typedef enum lk_winograd_transform {
    LK_FROM_INPUTS,
    LK_FROM_TAPS,
    LK_FROM_OUTPUT_GRADS,
    LK_TO_OUTPUTS,
    LK_TO_TAP_GRADS
} lk_winograd_transform;

/* The cells of a line, each with `width` channels, which are at least LK_CONV_PANEL; and `count`
 * such lines, a step apart. Results are stored from the last to the first, so one that is not
 * wanted may go to the place of the first. */
typedef struct lk_lines {
    int64_t count, width, from_step, to_step;
    const float *from[LK_WINOGRAD_MAX_POINTS];
    float *to[LK_WINOGRAD_MAX_POINTS];
} lk_lines;

typedef void lk_winograd_loop(lk_winograd_transform transform, const lk_lines *lines);

extern lk_winograd_loop *const lk_winograd_baseline[LK_WINOGRAD_FORMS],
    *const lk_winograd_avx2[LK_WINOGRAD_FORMS], *const lk_winograd_avx512[LK_WINOGRAD_FORMS];

#endif

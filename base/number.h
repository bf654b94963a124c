/* Decimal numbers in data: fast, correctly rounded, and the same in any locale.
 *
 *   [sign] (digits [point [digits]] | point digits) [("e" | "E") [sign] digits]
 *
 * These read the number that starts at `text`, and return where it ends. They return NULL if none
 * starts there, or if it is too large for the type. `point` is '.' or ','. The text must go on to
 * something that no number has, such as a NUL or a line's end. */
#ifndef LK_BASE_NUMBER_H
#define LK_BASE_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

const char *lk_scan_float(const char *text, char point, float *out);
const char *lk_scan_double(const char *text, char point, double *out);

/* Rounds to float32 if `single`, and else to float64. */
static inline const char *lk_scan_real(const char *text, char point, bool single, double *out)
{
    if (!single)
        return lk_scan_double(text, point, out);
    float value = 0;
    const char *end = lk_scan_float(text, point, &value);
    *out = value;
    return end;
}

enum { LK_NUMBER_PADDING = 32 };

/* Reads up to `most` numbers, for as long as each is followed by the separator or by a line's end.
 * Returns their count, and moves `*text` to the end of the last. It is the fastest way, but looks
 * at up to LK_NUMBER_PADDING bytes beyond the text. */
int64_t lk_scan_run(const char **text, char point, char separator, bool single, double out[],
                    int64_t most);

/* Only [sign] digits. */
const char *lk_scan_integer(const char *text, int64_t *out);

#endif

/* These tests run on the test doubles, or, from scripts/gpu-check, on a GPU. */
#ifndef LK_TESTS_GPU_SUPPORT_H
#define LK_TESTS_GPU_SUPPORT_H

#include "device/compare.h"
#include "tests/gpu/doubles/doubles.h"
#include "tests/unit/support/check.h"

/* The latest failure's message holds this too. */
#define expect_message(says) \
    expect(strstr(lk_last_error(), says), "no \"%s\" in: %s", says, lk_last_error())

lk_device *open_kind(const char *kind);

/* These need the CUDA plug-in to be loaded. counted() skips the test on a real GPU. */
bool on_doubles(void);
const double_counts *counted(void);

/* A teardown: the host is one H100 again, with no fault. */
int reset_doubles(void **state);

/* y = x * factor + y, on float32. Its buffers are x and y. */
lk_kernel_desc scaled_add(int64_t count, double factor);

/* In device memory: first, first + step, first + 2 * step, ... */
float *ramp(lk_device *device, int64_t count, float first, float step);
void expect_ramp(lk_device *device, const float *values, int64_t count, float first, float step);

#endif

/* Running one kernel on a device and on the CPU, to see that they agree. */
#ifndef LK_DEVICE_COMPARE_H
#define LK_DEVICE_COMPARE_H

#include "device/arrays.h"
#include "device/device.h"

typedef struct lk_comparison {
    const char *name;
    lk_kernel_desc desc;
    /* Of reals, as a share of the largest in their buffer. 0 asks for the same bits, but for a
     * NaN's. */
    double tolerance;
    /* If not NULL, it may change the kernel's buffers, which all start as seeded values: reals in
     * [-1, 1), and integers in (-100, 100). It must, for a codec's table and for terms of rows. */
    void (*prepare)(const lk_kernel_desc *desc, lk_array buffers[]);
} lk_comparison;

/* Compares every buffer, inputs too, and gives each no more alignment than a kernel may expect.
 * The device runs the kernel twice, since a second launch may take another path, and must repeat
 * its bits. A difference is LK_ERR_MISMATCH. */
lk_status lk_compare(lk_device *device, lk_device *cpu, const lk_comparison *comparison);

#endif

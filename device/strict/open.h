#ifndef LK_DEVICE_STRICT_OPEN_H
#define LK_DEVICE_STRICT_OPEN_H

#include "device/device.h"

/* A test device with the CPU's bits and a GPU's manners. The host faults if it touches device
 * memory, new memory holds NaNs, and work runs only when something waits for it. */
lk_status lk_strict_open(int threads, lk_device **out);

#endif

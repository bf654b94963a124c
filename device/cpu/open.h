#ifndef LK_DEVICE_CPU_OPEN_H
#define LK_DEVICE_CPU_OPEN_H

#include "device/device.h"

/* LOCKSTEP_CPU_ISA (avx512, avx2 or baseline) caps the instruction set of Lockstep's own loops. */
lk_status lk_cpu_open(int threads, lk_device **out);

#endif

#ifndef LK_DEVICE_CPU_ISA_H
#define LK_DEVICE_CPU_ISA_H

#include "base/text.h"
#include "device/cpu/loops/loops.h"

/* Picks the widest loops that the processor has and LOCKSTEP_CPU_ISA allows, and describes both. */
lk_status lk_isa_choose(const lk_loops **loops, lk_phrase *hardware);

#endif

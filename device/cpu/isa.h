#ifndef LK_DEVICE_CPU_ISA_H
#define LK_DEVICE_CPU_ISA_H

#include "base/text.h"
#include "device/cpu/loops/loops.h"

typedef enum lk_isa { LK_ISA_BASELINE, LK_ISA_AVX2, LK_ISA_AVX512 } lk_isa;

const char *lk_isa_name(lk_isa isa);

/* The widest that the processor has, and that LOCKSTEP_CPU_ISA and any limit allow. */
lk_status lk_isa_widest(lk_isa *isa);

/* For the rest of the process. It binds oneDNN too, unless that is already in use. */
void lk_isa_limit(lk_isa isa);

/* Picks the loops of the widest, and describes them and the processor. */
lk_status lk_isa_choose(const lk_loops **loops, lk_phrase *hardware);

#endif

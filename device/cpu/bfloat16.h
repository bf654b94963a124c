/* The CPU's kernels in bfloat16: oneDNN's where the processor has it, and else by widening. */
#ifndef LK_DEVICE_CPU_BFLOAT16_H
#define LK_DEVICE_CPU_BFLOAT16_H

#include "device/cpu/cpu.h"

bool lk_cpu_has_bfloat16(void);

/* Any kind that takes bfloat16. */
lk_status lk_cpu_bfloat16(lk_cpu *cpu, const lk_kernel_desc *desc, lk_kernel **out);

/* These leave `*out` NULL if oneDNN has no tuned code. A matrix product's `operands` may be float32
 * instead, so that any processor can test all but oneDNN's own part. */
lk_status lk_native_bfloat16(const lk_kernel_desc *desc, lk_dtype operands, lk_kernel **out);
lk_status lk_onednn_matmul(const lk_kernel_desc *desc, lk_dtype operands, lk_kernel **out);

#endif

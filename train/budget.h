/* Refusing what cannot fit, before the kernel's out-of-memory killer does it without a word. */
#ifndef LK_TRAIN_BUDGET_H
#define LK_TRAIN_BUDGET_H

#include "train/stepper.h"

/* The device memory that this rank can count on. */
int64_t lk_budget_available(const lk_transport *transport);

/* `place` is that of the minibatch size. */
lk_status lk_budget_check(const lk_transport *transport, int64_t parameter_bytes,
                          lk_memory_need need, const char *place);

#endif

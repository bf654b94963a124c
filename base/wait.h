/* The one place where a rank waits for a peer or a device. */
#ifndef LK_BASE_WAIT_H
#define LK_BASE_WAIT_H

#include "base/error.h"

#include <stdbool.h>

enum { LK_DEFAULT_TIMEOUT = 300 };

/* Makes progress without blocking, and says whether the wait is over. */
typedef lk_status lk_poll_fn(void *context, bool *done);

/* Polls until done, or fails with LK_ERR_TIMEOUT after `timeout` seconds of waiting for `what`. */
lk_status lk_wait(double timeout, const char *what, lk_poll_fn *poll, void *context);

#endif

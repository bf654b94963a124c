#ifndef LK_BASE_THREAD_H
#define LK_BASE_THREAD_H

#include "base/error.h"

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. */
lk_status lk_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif

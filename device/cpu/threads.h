/* A pool of threads that share out numbered tasks. */
#ifndef LK_DEVICE_CPU_THREADS_H
#define LK_DEVICE_CPU_THREADS_H

#include "base/memory.h"

typedef struct lk_threads lk_threads;

/* `thread` is below the pool's count; the caller is thread 0. */
typedef lk_status lk_task_fn(void *context, int64_t task, int thread);

/* `count` includes the caller. Each new thread first calls `prepare`. */
lk_status lk_threads_create(int count, void (*prepare)(void), lk_threads **out);
void lk_threads_destroy(lk_threads *threads);

/* Runs tasks 0 to count - 1, and returns when all have ended, with a failure if one failed. */
lk_status lk_threads_run(lk_threads *threads, int64_t count, lk_task_fn *run, void *context);

#endif

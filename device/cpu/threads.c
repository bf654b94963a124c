#include "device/cpu/threads.h"

#include "base/clock.h"
#include "base/thread.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Kernels follow each other closely, so a thread stays awake this long for the next one. */
static const double WAKEFUL_SECONDS = 300e-6;

typedef struct member {
    lk_threads *pool;
    int index;
    pthread_t thread;
} member;

struct lk_threads {
    void (*prepare)(void);
    member *members;
    int started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_uint round;
    atomic_bool closing;

    /* A thread takes a task by lowering `unclaimed`, and only then looks at the rest. So one that
     * wakes late finds nothing to do, and the caller never waits for it. */
    atomic_llong unclaimed, unfinished;
    int64_t count;
    lk_task_fn *run;
    void *context;
    lk_error failure;
};

static void take_tasks(lk_threads *pool, int thread)
{
    long long left = atomic_load(&pool->unclaimed);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        lk_status status = pool->run(pool->context, pool->count - left, thread);
        if (status != LK_OK) {
            pthread_mutex_lock(&pool->lock);
            lk_error_keep(&pool->failure, status);
            pthread_mutex_unlock(&pool->lock);
        }
        atomic_fetch_sub(&pool->unfinished, 1);
        left = atomic_load(&pool->unclaimed);
    }
}

static void await_round_after(lk_threads *pool, unsigned seen)
{
    for (double start = lk_now(); lk_now() - start < WAKEFUL_SECONDS; sched_yield())
        if (atomic_load(&pool->round) != seen)
            return;
    pthread_mutex_lock(&pool->lock);
    while (atomic_load(&pool->round) == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

static void *serve(void *argument)
{
    const member *self = argument;
    lk_threads *pool = self->pool;
    pool->prepare();
    for (;;) {
        unsigned seen = atomic_load(&pool->round);
        if (atomic_load(&pool->closing))
            return NULL;
        take_tasks(pool, self->index);
        await_round_after(pool, seen);
    }
}

static void start_round(lk_threads *pool)
{
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->round, 1);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

lk_status lk_threads_create(int count, void (*prepare)(void), lk_threads **out)
{
    lk_threads *pool;
    LK_TRY(LK_NEW(pool, 1));
    pool->prepare = prepare;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    lk_status status = LK_NEW(pool->members, count);
    while (status == LK_OK && pool->started < count - 1) {
        member *next = &pool->members[pool->started];
        *next = (member){.pool = pool, .index = pool->started + 1};
        status = lk_thread_start(&next->thread, serve, next);
        pool->started += status == LK_OK;
    }
    if (status == LK_OK)
        *out = pool;
    else
        lk_threads_destroy(pool);
    return status;
}

void lk_threads_destroy(lk_threads *threads)
{
    if (!threads)
        return;
    atomic_store(&threads->closing, true);
    start_round(threads);
    for (int i = 0; i < threads->started; i++)
        pthread_join(threads->members[i].thread, NULL);
    pthread_cond_destroy(&threads->wake);
    pthread_mutex_destroy(&threads->lock);
    free(threads->members);
    free(threads);
}

lk_status lk_threads_run(lk_threads *threads, int64_t count, lk_task_fn *run, void *context)
{
    threads->count = count;
    threads->run = run;
    threads->context = context;
    threads->failure.status = LK_OK;
    atomic_store(&threads->unfinished, count);
    atomic_store(&threads->unclaimed, count);
    start_round(threads);
    take_tasks(threads, 0);
    while (atomic_load(&threads->unfinished))
        sched_yield();
    return lk_error_raise(&threads->failure);
}

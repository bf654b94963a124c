#include "device/cpu/threads.h"

#include "base/clock.h"
#include "base/thread.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Kernels follow each other closely, so a thread stays awake this long for the next one. */
static const double WAKEFUL_SECONDS = 300e-6;

enum { LOOKS_BETWEEN_YIELDS = 64, CACHE_LINE = 64 };

/* Each thread has a run of the tasks, and helps the others when it is done. So from one step of a
 * loop to the next, a thread finds its share of the weights in its own cache.
 *
 * A thread takes a task by lowering `unclaimed`, and only then looks at the rest. So one that wakes
 * late finds nothing to do, and the caller never waits for it. */
typedef struct member {
    lk_threads *pool;
    int index;
    pthread_t thread;
    atomic_llong unclaimed;
    int64_t end;
    char apart[CACHE_LINE];
} member;

struct lk_threads {
    void (*prepare)(void);
    member *members; /* the caller is the first */
    int count, started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int sleepers;
    atomic_bool closing;
    lk_error failure;

    atomic_uint round;
    lk_task_fn *run;
    void *context;
    atomic_llong unfinished;
};

/* Returns how many it ran. */
static int64_t take_from(member *owner, int thread)
{
    lk_threads *pool = owner->pool;
    int64_t done = 0;
    for (long long left = atomic_load(&owner->unclaimed); left > 0;) {
        if (!atomic_compare_exchange_weak(&owner->unclaimed, &left, left - 1))
            continue;
        lk_status status = pool->run(pool->context, owner->end - left, thread);
        if (status != LK_OK) {
            pthread_mutex_lock(&pool->lock);
            lk_error_keep(&pool->failure, status);
            pthread_mutex_unlock(&pool->lock);
        }
        done++;
        left = atomic_load(&owner->unclaimed);
    }
    return done;
}

static void take_tasks(lk_threads *pool, int thread)
{
    for (int i = 0; i < pool->count; i++) {
        int64_t done = take_from(&pool->members[(thread + i) % pool->count], thread);
        if (done)
            atomic_fetch_sub(&pool->unfinished, done);
    }
}

/* A small kernel is over before a call of the system would be. But the thread that is awaited may
 * need this core. */
static void idle(unsigned looks)
{
    if (looks % LOOKS_BETWEEN_YIELDS == 0)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void await_round_after(lk_threads *pool, unsigned seen)
{
    double end = lk_now() + WAKEFUL_SECONDS;
    for (unsigned looks = 1; looks % LOOKS_BETWEEN_YIELDS || lk_now() < end; idle(looks++))
        if (atomic_load(&pool->round) != seen)
            return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->round) == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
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
    atomic_fetch_add(&pool->round, 1);
    if (!atomic_load(&pool->sleepers))
        return;
    pthread_mutex_lock(&pool->lock);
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
    for (; status == LK_OK && pool->count < count; pool->count++)
        pool->members[pool->count] = (member){.pool = pool, .index = pool->count};
    while (status == LK_OK && pool->started < count - 1) {
        member *next = &pool->members[pool->started + 1];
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
    for (int i = 1; i <= threads->started; i++)
        pthread_join(threads->members[i].thread, NULL);
    pthread_cond_destroy(&threads->wake);
    pthread_mutex_destroy(&threads->lock);
    free(threads->members);
    free(threads);
}

lk_status lk_threads_run(lk_threads *threads, int64_t count, lk_task_fn *run, void *context)
{
    threads->run = run;
    threads->context = context;
    threads->failure.status = LK_OK;
    atomic_store(&threads->unfinished, count);
    int64_t start = 0;
    for (int i = 0; i < threads->count; i++) {
        member *owner = &threads->members[i];
        int64_t own = lk_ceil_div(count - start, threads->count - i);
        owner->end = start += own;
        atomic_store_explicit(&owner->unclaimed, own, memory_order_release);
    }
    start_round(threads);
    take_tasks(threads, 0);
    for (unsigned looks = 1; atomic_load(&threads->unfinished); looks++)
        idle(looks);
    return lk_error_raise(&threads->failure);
}

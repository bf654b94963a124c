#include "readers/loader.h"

#include "base/thread.h"

#include <stdatomic.h>
#include <string.h>

typedef struct hand {
    lk_loader *loader;
    pthread_t thread;
    lk_reading reading;
    size_t failed_item;
    lk_error failure;
} hand;

struct lk_loader {
    hand *hands; /* the first is the caller's */
    int threads, started;
    pthread_mutex_t lock;
    pthread_cond_t work, idle;
    int busy;
    int64_t round;
    bool is_open, ends;

    const lk_dataset *data;
    const lk_dealt *list;
    size_t count;
    lk_draw draw;
    atomic_size_t next;
    LK_LIST(lk_sequence) sequences;
};

/* Items are taken in order, so all those before a failure are still done. */
static void work(hand *own)
{
    lk_loader *l = own->loader;
    for (size_t item; (item = atomic_fetch_add(&l->next, 1)) < l->count;) {
        lk_status status = lk_read_sequence(&own->reading, l->list[item].steps, l->draw,
                                            &l->sequences.items[item]);
        if (status != LK_OK) {
            lk_error_keep(&own->failure, status);
            own->failed_item = item;
            atomic_store(&l->next, l->count);
        }
    }
}

static void *serve(void *argument)
{
    hand *own = argument;
    lk_loader *l = own->loader;
    pthread_mutex_lock(&l->lock);
    for (int64_t done = 0; !l->ends;) {
        if (!l->is_open || l->round == done) {
            pthread_cond_wait(&l->work, &l->lock);
            continue;
        }
        done = l->round;
        l->busy++;
        pthread_mutex_unlock(&l->lock);
        work(own);
        pthread_mutex_lock(&l->lock);
        if (!--l->busy)
            pthread_cond_signal(&l->idle);
    }
    pthread_mutex_unlock(&l->lock);
    return NULL;
}

lk_status lk_loader_create(int threads, lk_loader **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_loader *l = *out;
    pthread_mutex_init(&l->lock, NULL);
    pthread_cond_init(&l->work, NULL);
    pthread_cond_init(&l->idle, NULL);
    l->threads = threads;
    LK_TRY(LK_NEW(l->hands, threads + 1));
    for (int i = 0; i <= threads; i++)
        l->hands[i].loader = l;
    return LK_OK;
}

/* If a thread never returns from a read, the lack of pulses lets the watchdog end this wait. */
static void close_round(lk_loader *l)
{
    pthread_mutex_lock(&l->lock);
    l->is_open = false;
    while (l->busy)
        pthread_cond_wait(&l->idle, &l->lock);
    pthread_mutex_unlock(&l->lock);
}

void lk_loader_cancel(lk_loader *l)
{
    atomic_store(&l->next, l->count);
    close_round(l);
}

void lk_loader_forget(lk_loader *l)
{
    lk_loader_cancel(l);
    l->data = NULL;
}

void lk_loader_destroy(lk_loader *l)
{
    if (!l)
        return;
    lk_loader_cancel(l);
    pthread_mutex_lock(&l->lock);
    l->ends = true;
    pthread_cond_broadcast(&l->work);
    pthread_mutex_unlock(&l->lock);
    for (int i = 1; i <= l->started; i++)
        pthread_join(l->hands[i].thread, NULL);
    for (int i = 0; l->hands && i <= l->threads; i++)
        lk_reading_end(&l->hands[i].reading);
    for (size_t i = 0; i < l->sequences.count; i++)
        lk_sequence_free(&l->sequences.items[i]);
    pthread_cond_destroy(&l->idle);
    pthread_cond_destroy(&l->work);
    pthread_mutex_destroy(&l->lock);
    free(l->sequences.items);
    free(l->hands);
    free(l);
}

static lk_status prepare(lk_loader *l, const lk_dataset *data, size_t count)
{
    for (int i = 0; i <= l->threads; i++) {
        l->hands[i].failure.status = LK_OK;
        if (data != l->data)
            LK_TRY(lk_reading_begin(&l->hands[i].reading, data));
    }
    for (size_t i = 0; data != l->data && i < l->sequences.count; i++)
        l->sequences.items[i].held = 0;
    l->data = data;
    while (l->sequences.count < count)
        LK_TRY(LK_PUSH(l->sequences, (lk_sequence){0}));
    /* With fewer threads than it asked for, it is only slower. */
    for (hand *next = l->hands + l->started + 1;
         l->started < l->threads && lk_thread_start(&next->thread, serve, next) == LK_OK; next++)
        l->started++;
    return LK_OK;
}

lk_status lk_loader_start(lk_loader *l, const lk_dataset *data, const lk_dealt list[], size_t count,
                          lk_draw draw)
{
    lk_loader_cancel(l);
    LK_TRY(prepare(l, data, count));
    l->list = list;
    l->count = count;
    l->draw = draw;
    atomic_store(&l->next, 0);
    pthread_mutex_lock(&l->lock);
    l->is_open = true;
    l->round++;
    pthread_cond_broadcast(&l->work);
    pthread_mutex_unlock(&l->lock);
    return LK_OK;
}

lk_status lk_loader_finish(lk_loader *l)
{
    work(l->hands);
    close_round(l);
    const hand *first = NULL;
    for (const hand *h = l->hands; h <= l->hands + l->threads; h++)
        if (h->failure.status != LK_OK && (!first || h->failed_item < first->failed_item))
            first = h;
    return first ? lk_error_raise(&first->failure) : LK_OK;
}

lk_read_rows lk_loader_rows(const lk_loader *l, size_t item, int field)
{
    return l->sequences.items[item].rows[field];
}

/* The state of sequences that go on in the next minibatch: truncated back-propagation. It belongs
 * to a place in the minibatch, and so stays with that place's worker. */
#ifndef LK_TRAIN_CARRIED_H
#define LK_TRAIN_CARRIED_H

#include "device/registry.h"
#include "train/feed.h"

/* Starts zeroed. */
typedef struct lk_carried {
    const lk_feed *feed;
    LK_LIST(void *) memory; /* by turn, by carry: the state, and the next one */
    lk_program keep;        /* makes the next states the present ones */
} lk_carried;

/* The device memory that it will take. */
int64_t lk_carried_bytes(const lk_feed *feed);

/* `accepted` guards `keep`; it and `registry` may be NULL. */
lk_status lk_carried_allocate(lk_carried *carried, const lk_feed *feed, double *accepted,
                              lk_registry *registry);
void lk_carried_free(lk_carried *carried);

/* For a turn that has sequences. */
void lk_carried_attach(const lk_carried *carried, int64_t turn, void *ports[]);

#endif

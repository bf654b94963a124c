/* What each place of an epoch holds, and where a minibatch of tokens ends.
 *
 * Truncated sequences are cut into pieces, and the epoch's pieces, in order, into one stream for
 * each slot of a minibatch. A step takes the next piece of every stream. So a sequence goes on in
 * the same slot, no slot is empty before the epoch's last step, and every step of the data counts
 * once. Where a stream begins inside a sequence, that starts afresh.
 *
 * Bucketing takes the epoch's order pool by pool. It sorts a pool by length, cuts that into
 * minibatches, and shuffles those. */
#ifndef LK_READERS_DEALER_H
#define LK_READERS_DEALER_H

#include "readers/order.h"
#include "readers/reading.h"

typedef struct lk_batching {
    int64_t size;   /* of a minibatch; it may be 0 if there are no tokens, pools or pieces */
    bool in_tokens; /* as many sequences as have so many steps in all, but at least one */
    int64_t pool;   /* the minibatches, roughly, that are sorted together; 0 for none */
} lk_batching;

/* In sequences. */
int64_t lk_mean_minibatch(const lk_dataset *data, lk_batching batching);

typedef struct lk_pooled {
    int64_t sequence, length;
    int64_t place; /* before the sorting; afterwards, where its minibatch ends */
} lk_pooled;

/* Starts zeroed, but for the first two. It only remembers what it could work out again. */
typedef struct lk_dealer {
    const lk_dataset *data;
    lk_batching batching;

    lk_reading reading;
    uint64_t key;                    /* of the order that the following are for */
    LK_LIST(int64_t) ends;           /* of each sequence's pieces, or of a pool's minibatches */
    LK_LIST(lk_pooled) sorted, pool; /* the second is empty while there is none */
    int64_t pool_first;
} lk_dealer;

typedef struct lk_dealt {
    lk_steps steps;
    bool continues;
} lk_dealt;

/* `order` is of lk_dataset_count(). With truncation, only the last minibatch may be short. */
lk_status lk_deal(lk_dealer *dealer, const lk_order *order, int64_t place, lk_dealt *dealt);

/* Where the minibatch that starts at a place ends. */
lk_status lk_deal_end(lk_dealer *dealer, const lk_order *order, int64_t place, int64_t *end);

/* The longest `count` that a minibatch can hold, to plan memory by. `list` has room for twice that.
 */
lk_status lk_deal_longest(lk_dealer *dealer, int64_t count, lk_dealt list[], int64_t *listed);

void lk_dealer_free(lk_dealer *dealer);

#endif

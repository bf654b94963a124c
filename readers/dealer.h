/* What each place of an epoch holds.
 *
 * Truncated sequences are cut into pieces, and the epoch's pieces, in order, into one stream for
 * each slot of a minibatch. A step takes the next piece of every stream. So a sequence goes on in
 * the same slot, no slot is empty before the epoch's last step, and every step of the data counts
 * once. Where a stream begins inside a sequence, that starts afresh. */
#ifndef LK_READERS_DEALER_H
#define LK_READERS_DEALER_H

#include "readers/dataset.h"
#include "readers/order.h"

/* Starts zeroed. Only truncation needs its memory. */
typedef struct lk_dealer {
    lk_order order;        /* of the sequences */
    LK_LIST(int64_t) ends; /* of each one's pieces, in that order */
} lk_dealer;

typedef struct lk_dealt {
    lk_steps steps; /* their count may pass the sequence's end */
    bool continues;
} lk_dealt;

/* `order` is of lk_dataset_count(). With truncation, every minibatch but the last has `slots`. */
lk_status lk_deal(lk_dealer *dealer, const lk_dataset *data, const lk_order *order, int64_t slots,
                  int64_t place, lk_dealt *dealt);

#endif

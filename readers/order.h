/* The order of an epoch: a function of the seed and the epoch, with no table. So a position in the
 * data is two numbers, and a rank computes only the places that its workers need. */
#ifndef LK_READERS_ORDER_H
#define LK_READERS_ORDER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct lk_order {
    int64_t count;
    bool shuffled;
    uint64_t key;
    int half_bits;
} lk_order;

lk_order lk_order_of(int64_t count, bool shuffled, uint64_t seed, int64_t epoch);

/* The same epoch's order of so many other things. */
lk_order lk_order_resized(lk_order order, int64_t count);

/* The sample at a place of the epoch. */
int64_t lk_order_at(const lk_order *order, int64_t place);

#endif

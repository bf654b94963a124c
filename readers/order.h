/* The order of an epoch: a function of the seed and the epoch, with no table. So a position in the
 * data is two numbers, and a rank computes only the places that its workers need.
 *
 * A set larger than its window is taken window by window. The set is cut into 1,024 stretches, and
 * each of those into one chunk for every window. So a window is read in long runs, and yet is a
 * fair sample even of a sorted file. */
#ifndef LK_READERS_ORDER_H
#define LK_READERS_ORDER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct lk_order {
    int64_t count;
    bool shuffled;
    uint64_t key;
    int64_t epoch;
    int64_t window; /* the most in one; 0 for no limit */
} lk_order;

lk_order lk_order_of(int64_t count, bool shuffled, uint64_t seed, int64_t epoch);

/* The sample at a place of the epoch. */
int64_t lk_order_at(const lk_order *order, int64_t place);

/* Where a keyed permutation of the numbers below `count` takes one. */
int64_t lk_permuted(uint64_t key, int64_t count, int64_t number);

#endif

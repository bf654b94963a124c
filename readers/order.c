/* A Feistel network permutes the numbers below a power of four. Applying it again until the result
 * is below the count permutes those. */
#include "readers/order.h"

#include "base/hash.h"

enum { ROUNDS = 8, LEAST_HALF_BITS = 4 }; /* very narrow halves would favour some orders */

lk_order lk_order_of(int64_t count, bool shuffled, uint64_t seed, int64_t epoch)
{
    uint64_t key = lk_hash(lk_random_key(seed, "order", ""), &epoch, sizeof epoch);
    return lk_order_resized((lk_order){.shuffled = shuffled, .key = key}, count);
}

lk_order lk_order_resized(lk_order order, int64_t count)
{
    order.count = count;
    order.half_bits = LEAST_HALF_BITS;
    while ((uint64_t)(count - 1) >> order.half_bits >> order.half_bits)
        order.half_bits++;
    return order;
}

int64_t lk_order_at(const lk_order *order, int64_t place)
{
    uint64_t mask = (UINT64_C(1) << order->half_bits) - 1, value = (uint64_t)place;
    while (order->shuffled) {
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t low = value & mask, message = low << 8 | round;
            uint64_t mixed =
                value >> order->half_bits ^ lk_hash(order->key, &message, sizeof message);
            value = low << order->half_bits | (mixed & mask);
        }
        if (value < (uint64_t)order->count)
            break;
    }
    return (int64_t)value;
}

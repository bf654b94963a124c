#include "readers/order.h"

#include "base/hash.h"

enum { ROUNDS = 8, LEAST_HALF_BITS = 4 }; /* very narrow halves would favour some orders */
enum { STRETCHES = 1024 };

lk_order lk_order_of(int64_t count, bool shuffled, uint64_t seed, int64_t epoch)
{
    uint64_t key = lk_hash(lk_random_key(seed, "order", ""), &epoch, sizeof epoch);
    return (lk_order){count, shuffled, key, epoch};
}

/* A Feistel network permutes the numbers below a power of four. Applying it again until the result
 * is below the count permutes those. */
int64_t lk_permuted(uint64_t key, int64_t count, int64_t number)
{
    int half_bits = LEAST_HALF_BITS;
    while ((uint64_t)(count - 1) >> half_bits >> half_bits)
        half_bits++;
    uint64_t mask = (UINT64_C(1) << half_bits) - 1, value = (uint64_t)number;
    do {
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t low = value & mask, message = low << 8 | round;
            uint64_t mixed = value >> half_bits ^ lk_hash(key, &message, sizeof message);
            value = low << half_bits | (mixed & mask);
        }
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}

static uint64_t derive(uint64_t key, char purpose, int64_t number)
{
    return lk_hash(key, (int64_t[]){purpose, number}, 2 * sizeof(int64_t));
}

/* The inverse of lk_part_start(). */
static int64_t part_holding(int64_t total, int64_t parts, int64_t index)
{
    int64_t size = total / parts, in_larger = total % parts * (size + 1);
    return index < in_larger ? index / (size + 1) : total % parts + (index - in_larger) / size;
}

/* What does not divide among the windows lies at the end, one for each of the first. */
static int64_t in_windows(const lk_order *order, int64_t windows, int64_t place)
{
    int64_t count = order->count, even = count / windows;
    int64_t window = part_holding(count, windows, place);
    int64_t member = lk_permuted(derive(order->key, 'w', window), even + (window < count % windows),
                                 place - lk_part_start(count, windows, window));
    if (member == even)
        return even * windows + window;
    int64_t stretches = lk_min(even, STRETCHES), stretch = part_holding(even, stretches, member);
    int64_t first = lk_part_start(even, stretches, stretch);
    int64_t chunk_size = lk_part_start(even, stretches, stretch + 1) - first;
    int64_t turn = (int64_t)(derive(order->key, 's', stretch) % (uint64_t)windows);
    return first * windows + (window + turn) % windows * chunk_size + member - first;
}

int64_t lk_order_at(const lk_order *order, int64_t place)
{
    if (!order->shuffled)
        return place;
    if (!order->window || order->window >= order->count)
        return lk_permuted(order->key, order->count, place);
    /* The shift gives each epoch other chunks. */
    int64_t shift = (int64_t)(derive(order->key, 'r', 0) % (uint64_t)order->count);
    return (in_windows(order, lk_ceil_div(order->count, order->window), place) + shift) %
           order->count;
}

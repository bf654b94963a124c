#include "readers/dealer.h"

static lk_status begin_epoch(lk_dealer *dealer, const lk_dataset *data, const lk_order *order)
{
    int64_t pieces = 0;
    dealer->order = lk_order_resized(*order, lk_dataset_sequences(data));
    dealer->ends.count = 0;
    LK_TRY(LK_RESERVE(dealer->ends, (size_t)dealer->order.count));
    for (int64_t i = 0; i < dealer->order.count; i++) {
        int64_t length = lk_dataset_longest(data, lk_order_at(&dealer->order, i));
        pieces += lk_ceil_div(length, lk_dataset_truncation(data));
        dealer->ends.items[dealer->ends.count++] = pieces;
    }
    return LK_OK;
}

lk_status lk_deal(lk_dealer *dealer, const lk_dataset *data, const lk_order *order, int64_t slots,
                  int64_t place, lk_dealt *dealt)
{
    int64_t steps = lk_dataset_truncation(data);
    if (!steps) {
        *dealt = (lk_dealt){{lk_order_at(order, place), 0, LK_TOO_LARGE}};
        return LK_OK;
    }
    if (!dealer->ends.count || dealer->order.key != order->key)
        LK_TRY(begin_epoch(dealer, data, order));
    int64_t piece = lk_part_start(order->count, slots, place % slots) + place / slots, low = 0;
    for (int64_t high = dealer->order.count - 1; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (dealer->ends.items[middle] <= piece)
            low = middle + 1;
        else
            high = middle;
    }
    int64_t before = piece - (low ? dealer->ends.items[low - 1] : 0);
    *dealt = (lk_dealt){{lk_order_at(&dealer->order, low), before * steps, steps},
                        before > 0 && place >= slots};
    return LK_OK;
}

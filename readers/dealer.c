#include "readers/dealer.h"

#include "base/hash.h"

void lk_dealer_free(lk_dealer *dealer)
{
    lk_reading_end(&dealer->reading);
    free(dealer->ends.items);
    free(dealer->sorted.items);
    free(dealer->pool.items);
}

static int64_t sequence_at(const lk_dealer *dealer, const lk_order *order, int64_t place)
{
    lk_order of_sequences = *order;
    of_sequences.count = lk_facts_of(dealer->data)->sequences;
    of_sequences.window = lk_facts_of(dealer->data)->window;
    return lk_order_at(&of_sequences, place);
}

static lk_status length_of(lk_dealer *dealer, int64_t sequence, int64_t *length)
{
    if (!dealer->reading.dataset)
        LK_TRY(lk_reading_begin(&dealer->reading, dealer->data));
    return lk_read_length(&dealer->reading, sequence, length);
}

static lk_status count_pieces(lk_dealer *dealer, const lk_order *order)
{
    const lk_dataset_facts *facts = lk_facts_of(dealer->data);
    dealer->ends.count = 0;
    LK_TRY(LK_RESERVE(dealer->ends, (size_t)facts->sequences));
    for (int64_t i = 0, pieces = 0, length; i < facts->sequences; i++) {
        LK_TRY(length_of(dealer, sequence_at(dealer, order, i), &length));
        dealer->ends.items[i] = pieces += lk_ceil_div(length, facts->truncation);
    }
    dealer->ends.count = (size_t)facts->sequences;
    dealer->key = order->key;
    return LK_OK;
}

static lk_status deal_piece(lk_dealer *dealer, const lk_order *order, int64_t place,
                            lk_dealt *dealt)
{
    int64_t steps = lk_facts_of(dealer->data)->truncation, slots = dealer->batching.size;
    if (!dealer->ends.count || dealer->key != order->key)
        LK_TRY(count_pieces(dealer, order));
    int64_t piece = lk_part_start(order->count, slots, place % slots) + place / slots;
    int64_t at = lk_first_above(dealer->ends.items, (int64_t)dealer->ends.count, piece);
    int64_t before = piece - (at ? dealer->ends.items[at - 1] : 0);
    *dealt = (lk_dealt){{sequence_at(dealer, order, at), before * steps, steps},
                        before > 0 && place >= slots};
    return LK_OK;
}

static int by_length(const void *a, const void *b)
{
    const lk_pooled *first = a, *second = b;
    int64_t gap = first->length != second->length ? first->length - second->length
                                                  : first->place - second->place;
    return (gap > 0) - (gap < 0);
}

static lk_status cut_pool(lk_dealer *dealer)
{
    dealer->ends.count = 0;
    for (int64_t i = 0, filled = 0; i < (int64_t)dealer->sorted.count; i++) {
        int64_t size = dealer->batching.in_tokens ? dealer->sorted.items[i].length : 1;
        if (filled && filled + size > dealer->batching.size) {
            LK_TRY(LK_PUSH(dealer->ends, i));
            filled = 0;
        }
        filled += size;
    }
    return LK_PUSH(dealer->ends, (int64_t)dealer->sorted.count);
}

/* A short minibatch of sequences stays last, where the timetable expects it. */
static void shuffle_pool(lk_dealer *dealer, const lk_order *order)
{
    const int64_t *ends = dealer->ends.items, all = (int64_t)dealer->ends.count;
    bool ends_short =
        !dealer->batching.in_tokens && (int64_t)dealer->sorted.count % dealer->batching.size;
    uint64_t key = lk_hash(order->key, &dealer->pool_first, sizeof dealer->pool_first);
    for (int64_t turn = 0; turn < all; turn++) {
        int64_t at = order->shuffled && turn < all - ends_short
                         ? lk_permuted(key, all - ends_short, turn)
                         : turn;
        int64_t first = at ? ends[at - 1] : 0;
        int64_t end = dealer->pool_first + (int64_t)dealer->pool.count + ends[at] - first;
        for (const lk_pooled *p = dealer->sorted.items + first; p < dealer->sorted.items + ends[at];
             p++)
            dealer->pool.items[dealer->pool.count++] = (lk_pooled){p->sequence, p->length, end};
    }
}

static lk_status find_pooled(lk_dealer *dealer, const lk_order *order, int64_t place,
                             lk_pooled *found)
{
    int64_t size =
        lk_size_mul(dealer->batching.pool, lk_mean_minibatch(dealer->data, dealer->batching));
    int64_t first = place - place % size, count = lk_min(size, order->count - first);
    if (!dealer->pool.count || dealer->key != order->key || dealer->pool_first != first) {
        dealer->key = order->key;
        dealer->pool_first = first;
        dealer->pool.count = 0;
        LK_TRY(LK_RESERVE(dealer->pool, (size_t)count));
        LK_TRY(LK_RESERVE(dealer->sorted, (size_t)count));
        for (int64_t i = 0; i < count; i++) {
            lk_pooled *p = &dealer->sorted.items[i];
            *p = (lk_pooled){sequence_at(dealer, order, first + i), .place = i};
            LK_TRY(length_of(dealer, p->sequence, &p->length));
        }
        qsort(dealer->sorted.items, dealer->sorted.count = (size_t)count, sizeof *found, by_length);
        LK_TRY(cut_pool(dealer));
        shuffle_pool(dealer, order);
    }
    *found = dealer->pool.items[place - first];
    return LK_OK;
}

int64_t lk_mean_minibatch(const lk_dataset *data, lk_batching batching)
{
    const lk_dataset_facts *facts = lk_facts_of(data);
    if (!batching.in_tokens)
        return batching.size;
    double share = (double)lk_min(batching.size, facts->steps) / (double)facts->steps;
    return lk_max(1, (int64_t)(share * (double)facts->sequences));
}

lk_status lk_deal(lk_dealer *dealer, const lk_order *order, int64_t place, lk_dealt *dealt)
{
    if (lk_facts_of(dealer->data)->truncation)
        return deal_piece(dealer, order, place, dealt);
    lk_pooled found;
    if (dealer->batching.pool)
        LK_TRY(find_pooled(dealer, order, place, &found));
    else
        found.sequence = sequence_at(dealer, order, place);
    *dealt = (lk_dealt){{found.sequence, 0, LK_TOO_LARGE}};
    return LK_OK;
}

lk_status lk_deal_end(lk_dealer *dealer, const lk_order *order, int64_t place, int64_t *end)
{
    *end = place + lk_min(dealer->batching.size, order->count - place);
    if (!dealer->batching.in_tokens)
        return LK_OK;
    if (dealer->batching.pool) {
        lk_pooled found;
        LK_TRY(find_pooled(dealer, order, place, &found));
        *end = found.place;
        return LK_OK;
    }
    for (int64_t at = place, filled = 0, length; at < *end; at++) {
        LK_TRY(length_of(dealer, sequence_at(dealer, order, at), &length));
        if ((filled += length) > dealer->batching.size)
            *end = lk_max(at, place + 1);
    }
    return LK_OK;
}

static int by_falling_length(const void *a, const void *b)
{
    const lk_steps *first = &((const lk_dealt *)a)->steps, *second = &((const lk_dealt *)b)->steps;
    int64_t gap = first->count != second->count ? second->count - first->count
                                                : first->sequence - second->sequence;
    return (gap > 0) - (gap < 0);
}

/* It sorts the list whenever that is full, and ends once no longer sequence can come. */
lk_status lk_deal_longest(lk_dealer *dealer, int64_t count, lk_dealt list[], int64_t *listed)
{
    const lk_dataset_facts *facts = lk_facts_of(dealer->data);
    int64_t limit = lk_min(facts->truncation ? facts->truncation : LK_TOO_LARGE, facts->longest);
    int64_t end = lk_max(facts->sequences, count), held = 0;
    for (int64_t i = 0, shortest = 0, length; i < end && shortest < limit; i++) {
        LK_TRY(length_of(dealer, i % facts->sequences, &length));
        if (lk_min(length, limit) > shortest)
            list[held++] = (lk_dealt){{i % facts->sequences, 0, lk_min(length, limit)}};
        if (held == 2 * count || i + 1 == end) {
            qsort(list, (size_t)held, sizeof *list, by_falling_length);
            held = count;
            shortest = list[count - 1].steps.count;
        }
    }
    int64_t room = dealer->batching.in_tokens ? dealer->batching.size : INT64_MAX;
    for (*listed = 0; *listed < count && room > 0; ++*listed)
        room -= list[*listed].steps.count;
    return LK_OK;
}

#include "distributed/sum.h"

#include "device/bound_map.h"

typedef struct bucket {
    lk_range range;
    lk_climb *climb;
    lk_exchange *native;
    size_t first_part, end_part;
} bucket;

/* What a turn adds to the tree by one call: a tensor with its padding, or a whole bucket. */
typedef struct part {
    lk_range range;
    bool is_spared; /* in this turn */
} part;

/* A turn writes to a slot, and then adds it to the `merges` slots below. Many turns do the same. */
typedef struct move {
    int slot, merges;
    lk_program *programs; /* for each part */
} move;

struct lk_sum {
    lk_device *device;
    lk_dtype dtype;
    LK_LIST(bucket) buckets;
    LK_LIST(part) parts;
    LK_LIST(void *) slots;
    size_t common_slots; /* so many of the first lie in the commons */
    int64_t slot_bytes;
    LK_LIST(move) moves;
    LK_LIST(size_t) turns; /* each one's move */
    size_t stages;
    lk_program check; /* if there is no stage to do that */
};

int lk_sum_copies(const lk_comm *comm, int64_t workers)
{
    lk_range own = lk_own_workers(comm, workers), subtrees[LK_MAX_COVER];
    int below = 0;
    for (int64_t worker = own.first; worker < own.end; worker++)
        below = (int)lk_max(below, lk_tree_cover(workers, (lk_range){own.first, worker}, subtrees));
    return below + 1 + (lk_comm_size(comm) > 1 ? lk_tree_cover(workers, own, subtrees) : 0);
}

/* The first slots end with the rank's cover. */
static int slots_in_commons(const lk_comm *comm, int64_t workers)
{
    lk_range subtrees[LK_MAX_COVER];
    return (int)lk_max(1, lk_tree_cover(workers, lk_own_workers(comm, workers), subtrees));
}

int64_t lk_sum_common_bytes(const lk_comm *comm, int64_t workers, int64_t vector_bytes)
{
    return lk_size_mul(slots_in_commons(comm, workers), lk_round_up(vector_bytes, LK_ALIGNMENT));
}

static lk_status take_common_slots(lk_sum *sum, const lk_sum_desc *desc)
{
    const lk_comm *comm = desc->transport->comm;
    char *region = lk_commons_of(desc->commons, lk_comm_rank(comm));
    for (int i = 0; region && i < slots_in_commons(comm, desc->workers); i++, sum->common_slots++)
        LK_TRY(LK_PUSH(sum->slots, region + i * sum->slot_bytes));
    return LK_OK;
}

/* The slots from `first` on, as the addends of some subtrees, within a range. */
static void addends_in(const lk_sum *sum, lk_range range, int first, const lk_range subtrees[],
                       int end, lk_addend addends[])
{
    for (int i = first; i < end; i++)
        addends[i - first] =
            (lk_addend){subtrees[i], lk_element(sum->slots.items[i], sum->dtype, range.first)};
}

static lk_status add_move(lk_sum *sum, int slot, int merges, const lk_range stack[])
{
    lk_program *programs;
    LK_TRY(LK_RESERVE(sum->moves, sum->moves.count + 1));
    LK_TRY(LK_NEW(programs, sum->parts.count));
    sum->moves.items[sum->moves.count++] = (move){slot, merges, programs};
    for (size_t i = 0; i < sum->parts.count; i++) {
        lk_range range = sum->parts.items[i].range;
        lk_addend addends[LK_MAX_COVER + 1];
        addends_in(sum, range, slot - merges, stack, slot + 1, addends);
        programs[i].device = sum->device;
        LK_TRY(lk_tree_add(&programs[i], (lk_addition){sum->dtype, lk_range_size(range), addends,
                                                       (size_t)merges + 1}));
    }
    return LK_OK;
}

/* Before a turn the slots hold the cover of the workers done, and after it the cover of one more.
 */
static lk_status add_turn(lk_sum *sum, int64_t workers, lk_range done)
{
    lk_range stack[LK_MAX_COVER + 1], after[LK_MAX_COVER];
    int slot = lk_tree_cover(workers, done, stack);
    stack[slot] = (lk_range){done.end, done.end + 1};
    int merges = slot + 1 - lk_tree_cover(workers, (lk_range){done.first, done.end + 1}, after);
    if ((size_t)slot == sum->slots.count) {
        LK_TRY(LK_PUSH(sum->slots, NULL));
        LK_TRY(lk_device_alloc(sum->device, LK_MEMORY_DEVICE, sum->slot_bytes,
                               &sum->slots.items[slot]));
    }
    size_t known = 0;
    while (known < sum->moves.count &&
           (sum->moves.items[known].slot != slot || sum->moves.items[known].merges != merges))
        known++;
    if (known == sum->moves.count)
        LK_TRY(add_move(sum, slot, merges, stack));
    return LK_PUSH(sum->turns, known);
}

static lk_status connect_bucket(lk_sum *sum, const lk_sum_desc *desc, size_t index, lk_range own)
{
    bucket *b = &sum->buckets.items[index];
    int64_t count = lk_range_size(b->range);
    if (desc->native)
        return lk_exchange_create(
            desc->transport,
            &(lk_exchange_desc){desc->what,
                                .sum = lk_element(sum->slots.items[0], sum->dtype, b->range.first),
                                .sum_count = count, .sum_dtype = sum->dtype},
            &b->native);
    lk_range subtrees[LK_MAX_COVER];
    lk_addend addends[LK_MAX_COVER];
    addends_in(sum, b->range, 0, subtrees, lk_tree_cover(desc->workers, own, subtrees), addends);
    lk_climb_desc climb = {
        .transport = desc->transport,
        .what = desc->what,
        .workers = desc->workers,
        .fan_in = desc->fan_in,
        .dtype = sum->dtype,
        .count = count,
        .own = addends,
        .non_finite = desc->non_finite ? desc->non_finite + index : NULL,
        .replica = desc->replica ? lk_element(desc->replica, sum->dtype, b->range.first) : NULL,
        .replica_is_common = desc->replica_is_common,
        .commons = desc->commons,
        .offset = b->range.first * lk_dtype_size(sum->dtype),
        .stride = sum->slot_bytes,
    };
    LK_TRY(lk_climb_create(&climb, &b->climb));
    sum->stages = lk_climb_stages(b->climb);
    return LK_OK;
}

/* With tensors, part i is tensor i. One that lies in no bucket stays empty. */
static lk_status add_bucket(lk_sum *sum, lk_range range, const lk_flat *flat)
{
    size_t first = sum->parts.count;
    if (!flat)
        LK_TRY(LK_PUSH(sum->parts, (part){range}));
    for (size_t i = first;
         flat && i < flat->tensors.count && flat->tensors.items[i].range.first < range.end; i++) {
        lk_range tensor = flat->tensors.items[i].range;
        tensor.end = lk_round_up(tensor.end, LK_SPAN);
        LK_TRY(LK_PUSH(sum->parts, (part){lk_overlap(tensor, range)}));
    }
    return LK_PUSH(sum->buckets,
                   (bucket){range, .first_part = first, .end_part = sum->parts.count});
}

lk_status lk_sum_create(const lk_sum_desc *desc, lk_sum **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_sum *sum = *out;
    sum->device = sum->check.device = desc->transport->device;
    sum->dtype = desc->dtype;
    for (size_t i = 0; i < desc->bucket_count; i++)
        LK_TRY(add_bucket(sum, desc->buckets[i], desc->flat));
    int64_t count = desc->buckets[desc->bucket_count - 1].end;
    sum->slot_bytes = lk_round_up(lk_size_mul(count, lk_dtype_size(sum->dtype)), LK_ALIGNMENT);
    LK_TRY(take_common_slots(sum, desc));

    /* For a native sum the rank's workers are a tree of their own, which ends in one slot. */
    lk_range own = lk_own_workers(desc->transport->comm, desc->workers);
    int64_t turns = lk_max(1, lk_range_size(own));
    bool apart = desc->native || !lk_range_size(own);
    int64_t first = apart ? 0 : own.first;
    for (int64_t turn = 0; turn < turns; turn++)
        LK_TRY(add_turn(sum, apart ? turns : desc->workers, (lk_range){first, first + turn}));
    for (size_t i = 0; i < sum->buckets.count; i++)
        LK_TRY(connect_bucket(sum, desc, i, own));
    for (size_t i = 0; desc->non_finite && !sum->stages && i < sum->buckets.count; i++) {
        lk_stripe whole = lk_sum_result(sum, i);
        if (lk_range_size(whole.range))
            LK_TRY(lk_program_add_reduce(&sum->check, LK_REDUCE_NON_FINITE, sum->dtype,
                                         lk_range_size(whole.range), whole.sums,
                                         desc->non_finite + i));
    }
    return LK_OK;
}

void lk_sum_destroy(lk_sum *sum)
{
    if (!sum)
        return;
    for (size_t i = 0; i < sum->buckets.count; i++) {
        lk_climb_destroy(sum->buckets.items[i].climb);
        lk_exchange_destroy(sum->buckets.items[i].native);
    }
    for (size_t m = 0; m < sum->moves.count; m++) {
        for (size_t i = 0; i < sum->parts.count; i++)
            lk_program_free(&sum->moves.items[m].programs[i]);
        free(sum->moves.items[m].programs);
    }
    for (size_t i = sum->common_slots; i < sum->slots.count; i++)
        lk_device_free(sum->device, LK_MEMORY_DEVICE, sum->slots.items[i]);
    lk_program_free(&sum->check);
    free(sum->buckets.items);
    free(sum->parts.items);
    free(sum->slots.items);
    free(sum->moves.items);
    free(sum->turns.items);
    free(sum);
}

static const move *move_of(const lk_sum *sum, int64_t turn)
{
    return &sum->moves.items[sum->turns.items[turn]];
}

void *lk_sum_slot(const lk_sum *sum, int64_t turn)
{
    return sum->slots.items[move_of(sum, turn)->slot];
}

int lk_sum_addends(const lk_sum *sum, int64_t turn, size_t tensor, void *addends[LK_MAX_COVER])
{
    const move *m = move_of(sum, turn);
    if (tensor >= sum->parts.count || !lk_range_size(sum->parts.items[tensor].range))
        return 0;
    for (int i = 0; i < m->merges; i++)
        addends[i] = lk_element(sum->slots.items[m->slot - 1 - i], sum->dtype,
                                sum->parts.items[tensor].range.first);
    return m->merges;
}

void lk_sum_spare(lk_sum *sum, size_t tensor)
{
    sum->parts.items[tensor].is_spared = true;
}

lk_status lk_sum_ready(lk_sum *sum, int64_t turn, size_t index)
{
    const bucket *b = &sum->buckets.items[index];
    for (size_t i = b->first_part; i < b->end_part; i++) {
        if (!sum->parts.items[i].is_spared)
            LK_TRY(lk_program_run(&move_of(sum, turn)->programs[i]));
        sum->parts.items[i].is_spared = false;
    }
    if ((size_t)turn + 1 < sum->turns.count)
        return LK_OK;
    if (b->native)
        return lk_exchange_start(b->native);
    return sum->stages ? lk_climb_start(b->climb, 0) : LK_OK;
}

lk_status lk_sum_finish(lk_sum *sum)
{
    for (size_t i = 0; i < sum->buckets.count && sum->buckets.items[i].native; i++)
        LK_TRY(lk_exchange_finish(sum->buckets.items[i].native));
    for (size_t stage = 0; stage < sum->stages; stage++) {
        for (size_t i = 0; i < sum->buckets.count; i++) {
            lk_climb *climb = sum->buckets.items[i].climb;
            LK_TRY(lk_climb_finish(climb, stage));
            if (stage + 1 < sum->stages)
                LK_TRY(lk_climb_start(climb, stage + 1));
        }
    }
    return lk_program_run(&sum->check);
}

lk_stripe lk_sum_result(const lk_sum *sum, size_t index)
{
    const bucket *b = &sum->buckets.items[index];
    if (b->native)
        return (lk_stripe){b->range, lk_element(sum->slots.items[0], sum->dtype, b->range.first)};
    lk_stripe stripe = lk_climb_result(b->climb);
    stripe.range =
        (lk_range){b->range.first + stripe.range.first, b->range.first + stripe.range.end};
    return stripe;
}

lk_status lk_sum_share(lk_sum *sum)
{
    for (size_t stage = sum->stages; stage-- > 0;) {
        for (size_t i = 0; i < sum->buckets.count; i++)
            LK_TRY(lk_exchange_start(lk_climb_sharing(sum->buckets.items[i].climb, stage)));
        for (size_t i = 0; i < sum->buckets.count; i++)
            LK_TRY(lk_exchange_finish(lk_climb_sharing(sum->buckets.items[i].climb, stage)));
    }
    return LK_OK;
}

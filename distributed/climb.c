#include "distributed/climb.h"

#include "device/bound_map.h"

typedef struct stage {
    lk_exchange *gather, *share;
    lk_program add;
} stage;

struct lk_climb {
    lk_device *device;
    LK_LIST(stage) stages;
    LK_LIST(void *) buffers;
    lk_stripe result;
};

typedef LK_LIST(lk_transfer) transfers;

typedef struct planner {
    const lk_climb_desc *desc;
    lk_climb *climb;
    int rank, rank_count;
    int64_t child_size;           /* ranks in a group, before the stage */
    lk_range *before, *after;     /* every rank's stripe */
    lk_addend held[LK_MAX_COVER]; /* this rank's sums, from the start of its stripe */
    LK_LIST(lk_addend) addends;
    transfers gather, share;
} planner;

static lk_range group_of(const planner *p, int64_t rank, int64_t size)
{
    return (lk_range){rank / size * size, lk_min(rank / size * size + size, p->rank_count)};
}

static int cover_of(const planner *p, lk_range ranks, lk_range subtrees[LK_MAX_COVER])
{
    return lk_tree_cover(p->desc->workers, lk_hosted(p->desc->workers, p->rank_count, ranks),
                         subtrees);
}

static int by_stripe(const void *a, const void *b, void *stripes)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    int64_t gap = ((lk_range *)stripes)[first].first - ((lk_range *)stripes)[second].first;
    return gap ? (gap > 0) - (gap < 0) : (first > second) - (first < second);
}

/* Deals a group's new stripes in the order of the old ones, so that a rank keeps part of its own
 * and hears from about one rank of each other child. Ranks without workers get none, if others can.
 */
static lk_status deal_stripes(planner *p, lk_range group)
{
    int64_t *order, owners = lk_min(group.end, p->desc->workers) - group.first;
    owners = owners > 0 ? owners : lk_range_size(group);
    LK_TRY(LK_NEW(order, owners));
    for (int64_t i = 0; i < owners; i++)
        order[i] = group.first + i;
    qsort_r(order, (size_t)owners, sizeof *order, by_stripe, p->before);
    int64_t count = p->desc->count, spans = lk_ceil_div(count, LK_SPAN);
    for (int64_t rank = group.first; rank < group.end; rank++)
        p->after[rank] = (lk_range){0, 0};
    for (int64_t i = 0; i < owners; i++)
        p->after[order[i]] =
            (lk_range){lk_min(count, lk_part_start(spans, owners, i) * LK_SPAN),
                       lk_min(count, lk_part_start(spans, owners, i + 1) * LK_SPAN)};
    free(order);
    return LK_OK;
}

/* The values that go from one rank to another on the way up. Where all hold everything, a rank
 * needs just one source in each child: itself in its own. */
static lk_range passed(const planner *p, int64_t from, int64_t to)
{
    lk_range child = group_of(p, from, p->child_size);
    if (!p->desc->replica && from != child.first + to % p->child_size % (child.end - child.first))
        return (lk_range){0, 0};
    return lk_overlap(p->before[from], p->after[to]);
}

/* Where a subtree of a neighbour's cover lies, if this stage can read it there; otherwise NULL. */
static void *within_reach(const planner *p, int64_t rank, int subtree)
{
    const lk_climb_desc *desc = p->desc;
    char *region = p->child_size == 1 ? lk_commons_of(desc->commons, rank) : NULL;
    return region ? region + desc->offset + subtree * desc->stride : NULL;
}

/* `values` start at `origin`. */
static lk_status add_transfer(const planner *p, transfers *list, int64_t peer, bool incoming,
                              void *values, int64_t origin, lk_range range)
{
    lk_dtype dtype = p->desc->dtype;
    if (peer == p->rank || !lk_range_size(range))
        return LK_OK;
    bool in_place =
        list == &p->share ? p->desc->replica_is_common : within_reach(p, peer, 0) != NULL;
    return LK_PUSH(*list, (lk_transfer){(int)peer, incoming,
                                        lk_element(values, dtype, range.first - origin),
                                        lk_range_size(range) * lk_dtype_size(dtype), in_place});
}

static lk_status copy_own_part(const planner *p, stage *s, void *to, void *from)
{
    lk_dtype dtype = p->desc->dtype;
    lk_range kept = passed(p, p->rank, p->rank);
    if (!lk_range_size(kept))
        return LK_OK;
    from = lk_element(from, dtype, kept.first - p->before[p->rank].first);
    to = lk_element(to, dtype, kept.first - p->after[p->rank].first);
    return lk_program_add_copy(&s->add, dtype, lk_range_size(kept), to, from, NULL);
}

/* Arranges for this rank's new stripe of one subtree of a child. `own` is its old stripe of the
 * same subtree, if the child is its own. */
static lk_status gather_addend(planner *p, stage *s, lk_range child, lk_range subtree, void *own)
{
    lk_range old = p->before[p->rank], stripe = p->after[p->rank];
    lk_dtype dtype = p->desc->dtype;
    if (own && old.first <= stripe.first && stripe.end <= old.end)
        return LK_PUSH(p->addends,
                       (lk_addend){subtree, lk_element(own, dtype, stripe.first - old.first)});
    LK_TRY(LK_PUSH(p->climb->buffers, NULL));
    void **values = &p->climb->buffers.items[p->climb->buffers.count - 1];
    LK_TRY(lk_device_alloc(p->climb->device, LK_MEMORY_DEVICE,
                           lk_range_size(stripe) * lk_dtype_size(dtype), values));
    for (int64_t from = child.first; from < child.end; from++)
        LK_TRY(add_transfer(p, &p->gather, from, true, *values, stripe.first,
                            passed(p, from, p->rank)));
    if (own)
        LK_TRY(copy_own_part(p, s, *values, own));
    return LK_PUSH(p->addends, (lk_addend){subtree, *values});
}

static lk_status borrow_addend(planner *p, int64_t rank, lk_range subtree, void *values)
{
    lk_range stripe = p->after[p->rank];
    LK_TRY(add_transfer(p, &p->gather, rank, true, values, 0, stripe));
    return LK_PUSH(p->addends,
                   (lk_addend){subtree, lk_element(values, p->desc->dtype, stripe.first)});
}

static lk_status plan_transfers(planner *p, stage *s, lk_range group)
{
    lk_range subtrees[LK_MAX_COVER], own_child = group_of(p, p->rank, p->child_size);
    void *replica = p->desc->replica;
    for (int64_t at = group.first; lk_range_size(p->after[p->rank]) && at < group.end;
         at += p->child_size) {
        lk_range child = group_of(p, at, p->child_size);
        for (int i = 0, count = cover_of(p, child, subtrees); i < count; i++) {
            void *own = at == own_child.first ? p->held[i].values : NULL;
            void *theirs = within_reach(p, at, i);
            LK_TRY(theirs ? borrow_addend(p, at, subtrees[i], theirs)
                          : gather_addend(p, s, child, subtrees[i], own));
        }
    }
    int own_count = cover_of(p, own_child, subtrees);
    for (int64_t peer = group.first; peer < group.end; peer++) {
        for (int i = 0; i < own_count; i++)
            LK_TRY(add_transfer(p, &p->gather, peer, false, p->held[i].values,
                                p->before[p->rank].first, passed(p, p->rank, peer)));
        if (replica) {
            LK_TRY(add_transfer(p, &p->share, peer, true, replica, 0, passed(p, p->rank, peer)));
            LK_TRY(add_transfer(p, &p->share, peer, false, replica, 0, passed(p, peer, p->rank)));
        }
    }
    return LK_OK;
}

/* Which addend takes their sum. Writing to a neighbour's would pull it out of that one's cache. */
static size_t place_of_sum(const planner *p, size_t first, size_t end)
{
    lk_range own = lk_own_workers(p->desc->transport->comm, p->desc->workers);
    for (size_t i = first; p->desc->commons && i < end; i++)
        if (lk_range_size(lk_overlap(own, p->addends.items[i].subtree)))
            return i;
    return first;
}

static lk_status plan_sums(planner *p, stage *s, lk_range group)
{
    lk_range subtrees[LK_MAX_COVER];
    int count = cover_of(p, group, subtrees);
    bool is_last = lk_range_size(group) == p->rank_count;
    memset(p->held, 0, sizeof p->held);
    for (size_t i = 0, first = 0, end = 0; p->addends.count && i < (size_t)count;
         i++, first = end) {
        while (end < p->addends.count && p->addends.items[end].subtree.end <= subtrees[i].end)
            end++;
        size_t into = place_of_sum(p, first, end);
        p->held[i] = (lk_addend){subtrees[i], p->addends.items[into].values};
        LK_TRY(
            lk_tree_add(&s->add, (lk_addition){p->desc->dtype, lk_range_size(p->after[p->rank]),
                                               p->addends.items + first, end - first, into - first,
                                               is_last ? p->desc->non_finite : NULL}));
    }
    return LK_OK;
}

static lk_status plan_stage(planner *p)
{
    const lk_climb_desc *desc = p->desc;
    int64_t size = p->child_size * desc->fan_in;
    for (int64_t at = 0; desc->replica && at < p->rank_count; at += size)
        LK_TRY(deal_stripes(p, group_of(p, at, size)));
    LK_TRY(LK_PUSH(p->climb->stages, (stage){.add.device = p->climb->device}));
    stage *s = &p->climb->stages.items[p->climb->stages.count - 1];
    p->addends.count = p->gather.count = p->share.count = 0;
    LK_TRY(plan_transfers(p, s, group_of(p, p->rank, size)));
    LK_TRY(plan_sums(p, s, group_of(p, p->rank, size)));
    LK_TRY(lk_exchange_create(desc->transport,
                              &(lk_exchange_desc){desc->what, p->gather.items, p->gather.count},
                              &s->gather));
    if (desc->replica)
        LK_TRY(lk_exchange_create(
            desc->transport,
            &(lk_exchange_desc){"the new parameters", p->share.items, p->share.count}, &s->share));
    memcpy(p->before, p->after, (size_t)p->rank_count * sizeof *p->before);
    p->child_size = size;
    return LK_OK;
}

static lk_status plan(planner *p)
{
    lk_range subtrees[LK_MAX_COVER];
    LK_TRY(LK_NEW(p->before, p->rank_count));
    LK_TRY(LK_NEW(p->after, p->rank_count));
    for (int rank = 0; rank < p->rank_count; rank++)
        p->before[rank] = p->after[rank] = (lk_range){0, p->desc->count};
    for (int i = cover_of(p, (lk_range){p->rank, p->rank + 1}, subtrees); i-- > 0;)
        p->held[i] = p->desc->own[i];
    while (p->child_size < p->rank_count)
        LK_TRY(plan_stage(p));
    p->climb->result = (lk_stripe){p->after[p->rank], p->held[0].values};
    return LK_OK;
}

lk_status lk_climb_create(const lk_climb_desc *desc, lk_climb **out)
{
    LK_TRY(LK_NEW(*out, 1));
    (*out)->device = desc->transport->device;
    const lk_comm *comm = desc->transport->comm;
    planner p = {desc, *out, lk_comm_rank(comm), lk_comm_size(comm), .child_size = 1};
    lk_status status = plan(&p);
    free(p.before);
    free(p.after);
    free(p.addends.items);
    free(p.gather.items);
    free(p.share.items);
    return status;
}

void lk_climb_destroy(lk_climb *climb)
{
    if (!climb)
        return;
    for (size_t i = 0; i < climb->stages.count; i++) {
        lk_exchange_destroy(climb->stages.items[i].gather);
        lk_exchange_destroy(climb->stages.items[i].share);
        lk_program_free(&climb->stages.items[i].add);
    }
    for (size_t i = 0; i < climb->buffers.count; i++)
        lk_device_free(climb->device, LK_MEMORY_DEVICE, climb->buffers.items[i]);
    free(climb->stages.items);
    free(climb->buffers.items);
    free(climb);
}

lk_stripe lk_climb_result(const lk_climb *climb)
{
    return climb->result;
}

size_t lk_climb_stages(const lk_climb *climb)
{
    return climb->stages.count;
}

lk_status lk_climb_start(lk_climb *climb, size_t index)
{
    return lk_exchange_start(climb->stages.items[index].gather);
}

lk_status lk_climb_finish(lk_climb *climb, size_t index)
{
    LK_TRY(lk_exchange_finish(climb->stages.items[index].gather));
    return lk_program_run(&climb->stages.items[index].add);
}

lk_exchange *lk_climb_sharing(const lk_climb *climb, size_t index)
{
    return climb->stages.items[index].share;
}

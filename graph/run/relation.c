#include "graph/run/relation.h"

#include <inttypes.h>

/* One sequence, on one side of a relation. */
typedef struct strand {
    int64_t length;
    int64_t first;         /* its first row, or its place within a block */
    const int64_t *blocks; /* NULL if its rows follow each other */
    int64_t run;           /* its rows in a block */
} strand;

static strand strand_of(const lk_packings *p, lk_side side, int64_t i)
{
    if (!side.dim)
        return (strand){1, 0};
    if (side.order == LK_FLAT)
        return (strand){1, i};
    if (side.order == LK_GRID)
        return (strand){lk_packed_size(p, side.dim), i * lk_packed_size(p, side.dim)};
    const lk_packing *own = lk_packing_of(p, side.dim);
    if (side.order == LK_LISTED)
        return (strand){lk_length(own, i), own->firsts.items[i]};
    return (strand){lk_length(own, i), own->places.items[i], own->blocks.items,
                    own->inner ? lk_length(own->inner, i) : 1};
}

static int64_t row_of(const strand *s, int64_t t)
{
    return s->blocks ? s->blocks[t / s->run] + s->first + t % s->run : s->first + t;
}

/* Beyond a sequence, a delay reads one of |offset| steps. This is which, or -1. */
static int64_t slot_beyond(const lk_relation *r, const lk_packings *p, int64_t i, int64_t t)
{
    const lk_packing *along = lk_packing_of(p, r->along);
    int64_t length = lk_length(along, i);
    if (r->offset < 0)
        return lk_max(-1, t - r->offset - length);
    int64_t slot = r->to.order == LK_GRID ? length + t : t;
    return slot < r->offset && lk_continues(along, i) == (r->kind == LK_CARRIED) ? slot : -1;
}

/* The step of `from` that step t of `to` reads. One that is not there stands for none. */
static int64_t source_step(const lk_relation *r, const lk_packings *p, int64_t i, int64_t t,
                           const strand *to, const strand *from)
{
    const lk_packing *along = r->along ? lk_packing_of(p, r->along) : NULL;
    int64_t slot;
    switch ((lk_relation_kind)r->kind) {
    case LK_SHIFTED:
    case LK_BY_POSITION:
        return t - r->offset;
    case LK_FROM_END:
        return from->length + r->offset + t;
    case LK_ALIGNED:
        return from->length == 1 ? 0 : t;
    case LK_PARENT:
        return r->from.dim == LK_BATCH ? 0 : t / to->run;
    case LK_INNER:
        return t % to->run;
    case LK_SOURCE:
        return along ? along->sources.items[along->firsts.items[i] + t] : -1;
    case LK_WITHIN:
        return (r->offset < 0 ? t >= to->length + r->offset : t < r->offset) ? 0 : -1;
    case LK_INITIAL:
    case LK_CARRIED:
        slot = slot_beyond(r, p, i, t);
        return slot < 0            ? -1
               : from->length == 1 ? 0
               : r->offset > 0     ? from->length - r->offset + slot
                                   : slot;
    default:
        return 0;
    }
}

static lk_status check_lengths(const lk_relation *r, const lk_packings *p, int64_t i, int64_t to,
                               int64_t from)
{
    if (r->kind == LK_INITIAL && to && from != 1 && from < llabs(r->offset))
        return lk_fail(LK_ERR_SHAPE,
                       "the initial state of sequence %" PRId64 " has %" PRId64
                       " steps, but must have 1, or at least the offset",
                       i, from);
    if (r->kind == LK_BY_POSITION && to > from)
        return lk_fail(LK_ERR_SHAPE,
                       "sequence %" PRId64 " has %" PRId64
                       " steps, but there are positions for only %" PRId64,
                       i, to, from);
    if (r->kind != LK_ALIGNED)
        return LK_OK;
    if (r->from.order == LK_FLAT && lk_packed_size(p, r->from.dim) != p->count)
        return lk_fail(LK_ERR_SHAPE,
                       "its first axis has the size %" PRId64 ", but the batch %" PRId64,
                       lk_packed_size(p, r->from.dim), p->count);
    if (r->from.order == LK_GRID ? to <= from : to == from || from == 1)
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE,
                   "sequence %" PRId64 " has %" PRId64
                   " steps, but goes on an axis that has %" PRId64,
                   i, from, to);
}

static lk_status tie_steps(const lk_relation *r, const lk_packings *p, int64_t i, lk_ties *ties)
{
    strand to = strand_of(p, r->to, i);
    strand from = r->kind == LK_BY_POSITION ? (strand){r->from.dim} : strand_of(p, r->from, i);
    bool weighs = r->kind == LK_POSITION || r->kind == LK_PLACE;
    LK_TRY(check_lengths(r, p, i, to.length, from.length));
    for (int64_t t = 0; t < to.length; t++) {
        int64_t step = source_step(r, p, i, t, &to, &from);
        if (step >= 0 && step < from.length)
            LK_TRY(LK_PUSH(*ties,
                           (lk_tie){row_of(&to, t), row_of(&from, step), weighs ? (double)t : 1}));
    }
    return LK_OK;
}

static int64_t touched_row(const lk_numbers *touched, int64_t index)
{
    int64_t low = 0;
    for (int64_t high = (int64_t)touched->count - 1; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (touched->items[middle] < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static lk_status tie_entries(const lk_relation *r, const lk_packings *p, int64_t i, lk_ties *ties)
{
    const lk_packing *touched = lk_packing_of(p, r->along);
    const lk_value *input = touched->given;
    strand to = strand_of(p, r->to, i);
    for (int64_t t = 0, row = lk_samples_first(input, i); t < to.length; t++, row++) {
        for (int64_t k = lk_samples_entry(input, row); k < lk_samples_entry(input, row + 1); k++) {
            lk_link entry = input->entries.items[k];
            int64_t from =
                r->kind == LK_ENTRIES ? entry.index : touched_row(&touched->sources, entry.index);
            LK_TRY(LK_PUSH(*ties, (lk_tie){row_of(&to, t), from, entry.weight}));
        }
    }
    return LK_OK;
}

/* Rows that belong to no sequence. */
static lk_status tie_flat(const lk_relation *r, const lk_packings *p, lk_ties *ties)
{
    for (int64_t row = 0; row < lk_packed_size(p, r->to.dim); row++)
        LK_TRY(LK_PUSH(*ties, r->kind == LK_TOUCHED
                                  ? (lk_tie){row, lk_packing_of(p, r->along)->sources.items[row], 1}
                                  : (lk_tie){row, 0, (double)row}));
    return LK_OK;
}

lk_status lk_relation_ties(const lk_relation *r, const lk_packings *p, lk_ties *ties)
{
    bool sparse = r->kind == LK_ENTRIES || r->kind == LK_TOUCHED_ENTRIES;
    ties->count = 0;
    if (r->to.order == LK_FLAT)
        return tie_flat(r, p, ties);
    for (int64_t i = 0; i < p->count; i++)
        LK_TRY((sparse ? tie_entries : tie_steps)(r, p, i, ties));
    return LK_OK;
}

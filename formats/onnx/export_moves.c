/* Moves of rows, on padded sequences. graph/run/relation.c says what each relation means. */
#include "formats/onnx/export_state.h"

#include <math.h>

/* One side of a relation. Both are int64, and `length` broadcasts to [batch, 1]. */
typedef struct strand {
    const char *size, *length;
} strand;

static bool has_steps(lk_side side)
{
    return side.order == LK_GRID || (side.dim && side.dim != LK_BATCH);
}

static strand strand_of(lk_export *e, lk_side side)
{
    if (side.order == LK_GRID || !has_steps(side)) {
        const char *size = lk_export_size_of(e, has_steps(side) ? side.dim : 1);
        return (strand){size, size};
    }
    const lk_export_axis *axis = lk_export_axis_of(e, side.dim);
    return (strand){axis->size, axis->lengths ? axis->lengths : axis->size};
}

static const char *plus(lk_export *e, const char *x, int64_t number)
{
    return number ? LK_NODE(e->w, "Add", x, LK_INTS(e->w, number)) : x;
}

static const char *is_less(lk_export *e, const char *x, int64_t number)
{
    return LK_NODE(e->w, "Less", x, LK_INTS(e->w, number));
}

/* A sequence of one step serves every step. */
static const char *or_only(lk_export *e, const char *step, strand from)
{
    return LK_NODE(e->w, "Mul", step,
                   lk_export_cast(e->w, LK_NODE(e->w, "Not", is_less(e, from.length, 2)), "int64"));
}

static const char *initial_step(lk_export *e, const lk_relation *r, const char *t, strand to,
                                strand from)
{
    lk_export_writer *w = e->w;
    const char *slot = r->offset > 0 ? t : LK_NODE(w, "Sub", plus(e, t, -r->offset), to.length);
    const char *step =
        r->offset > 0 ? LK_NODE(w, "Add", plus(e, t, -r->offset), from.length) : slot;
    const char *is_beyond =
        r->offset > 0 ? is_less(e, slot, r->offset) : LK_NODE(w, "Not", is_less(e, slot, 0));
    return lk_export_where(e, is_beyond, or_only(e, step, from), LK_INT64, -1);
}

/* The step of `from` that each step of `to` reads. One that is not there stands for none. */
static const char *source_steps(lk_export *e, const lk_relation *r, strand to, strand from)
{
    lk_export_writer *w = e->w;
    const char *t = lk_export_count_up(e, to.size), *inside;
    switch (r->kind) {
    case LK_SHIFTED:
        return plus(e, t, -r->offset);
    case LK_FROM_END:
        return LK_NODE(w, "Add", plus(e, t, r->offset), from.length);
    case LK_ALIGNED:
        return or_only(e, t, from);
    case LK_SOURCE:
        return LK_NODE(w, "Add", t, lk_export_axis_of(e, r->along)->first);
    case LK_WITHIN:
        inside = r->offset < 0 ? LK_NODE(w, "GreaterOrEqual", t, plus(e, to.length, r->offset))
                               : is_less(e, t, r->offset);
        return lk_export_where(e, inside, LK_INTS(w, 0), LK_INT64, -1);
    case LK_INITIAL:
        return initial_step(e, r, t, to, from);
    default:
        return lk_export_refuse(e);
    }
}

static const char *gather_steps(lk_export *e, const lk_node *node, const char *x, int rank)
{
    lk_export_writer *w = e->w;
    const lk_relation *r = &node->args.relation;
    strand to = strand_of(e, r->to), from = strand_of(e, r->from);
    const char *steps = source_steps(e, r, to, from);
    const char *grid = LK_NODE(w, "Concat", lk_export_axis_of(e, LK_BATCH)->size, to.size);
    lk_export_int(w, "axis", 0);
    steps = LK_NODE(w, "Expand", steps, grid);
    const char *valid = LK_NODE(w, "Not", is_less(e, steps, 0));
    valid = LK_NODE(w, "And", valid, LK_NODE(w, "Less", steps, from.length));
    if (has_steps(r->from)) {
        steps = lk_export_widen(w, lk_export_where(e, valid, steps, LK_INT64, 0), 2, 1);
        x = LK_NODE(w, "GatherND", x, steps);
        lk_export_int(w, "batch_dims", 1);
    } else if (r->from.dim) {
        x = lk_export_widen(w, x, 1, 1);
    }
    x = lk_export_where(e, lk_export_widen(w, valid, 2, rank), x, node->outputs[0].type.dtype, 0);
    return has_steps(r->to) ? x : LK_NODE(w, "Squeeze", x, LK_INTS(w, 1));
}

/* The sum, or the greatest, along the last of the input's dynamic axes. */
static const char *fold(lk_export *e, const lk_node *node)
{
    lk_export_writer *w = e->w;
    const lk_type *type = &node->inputs[0]->type;
    lk_dim axes[LK_EXPORT_MAX_LEAD];
    int last = lk_export_lead(e, type->rows, axes) - 1;
    bool adds = node->args.reduce == LK_REDUCE_SUM;
    const char *x = lk_export_input(e, node, 0),
               *lengths = lk_export_axis_of(e, axes[last])->lengths;
    if (lengths) {
        const char *mask = lk_export_widen(w, lk_export_mask(e, axes[last]), 1, last - 1);
        x = lk_export_where(e, lk_export_widen(w, mask, last + 1, type->shape.rank), x, type->dtype,
                            adds ? 0 : -INFINITY);
    }
    if (adds) {
        x = LK_NODE(w, "ReduceSum", x, LK_INTS(w, last));
    } else {
        x = LK_NODE(w, "ReduceMax", x);
        lk_export_ints(w, "axes", (int64_t[]){last}, 1);
    }
    lk_export_int(w, "keepdims", 0);
    if (adds || !lengths)
        return x;
    const char *has_any =
        LK_NODE(w, "Squeeze", LK_NODE(w, "Not", is_less(e, lengths, 1)), LK_INTS(w, 1));
    return lk_export_where(e, lk_export_widen(w, has_any, 1, last - 1 + type->shape.rank), x,
                           type->dtype, 0);
}

/* Repeats the input along the dynamic axes that it lacks, which are new from `at` on. */
static const char *spread(lk_export *e, const lk_node *node, int at)
{
    const lk_type *type = &node->outputs[0].type;
    int missing =
        lk_export_lead(e, type->rows, NULL) - lk_export_lead(e, node->inputs[0]->type.rows, NULL);
    const char *x = lk_export_widen(e->w, lk_export_input(e, node, 0), at, missing);
    return LK_NODE(e->w, "Expand", x, lk_export_shape_of(e, type));
}

static const char *by_position(lk_export *e, const lk_node *node)
{
    lk_export_writer *w = e->w;
    const lk_relation *r = &node->args.relation;
    const lk_type *type = &node->outputs[0].type;
    const char *x = lk_export_input(e, node, 0);
    bool is_flat = r->to.order == LK_FLAT;
    const char *t =
        lk_export_count_up(e, is_flat ? lk_export_size_of(e, r->to.dim) : strand_of(e, r->to).size);
    x = r->kind == LK_BY_POSITION
            ? LK_NODE(w, "Gather", x, t)
            : LK_NODE(w, "Mul", x, lk_export_cast(w, t, lk_dtype_name(type->dtype)));
    return is_flat ? x : LK_NODE(w, "Expand", x, lk_export_shape_of(e, type));
}

static bool is_nested(const lk_export *e, lk_side side)
{
    return side.order != LK_GRID && side.dim < 0 &&
           lk_axis_of(e->graph, side.dim)->kind == LK_AXIS_NESTED;
}

/* Whether the padded steps of `axis` are a grid of this size. */
static bool fills(const lk_export *e, lk_dim axis, lk_dim size)
{
    const lk_axis *own = lk_axis_of(e->graph, axis);
    bool is_symbol = size < 0 && e->graph->terms.items[-1 - size].kind == LK_TERM_SYMBOL;
    return (own->kind == LK_AXIS_CUT && own->span == size) ||
           (is_symbol && lk_axis_of(e->graph, size)->kind == LK_AXIS_LONGEST &&
            lk_axis_of(e->graph, size)->parent == axis);
}

static const char *between_steps(lk_export *e, const lk_node *node)
{
    const lk_relation *r = &node->args.relation;
    const lk_type *from = &node->inputs[0]->type, *to = &node->outputs[0].type;
    const char *x = lk_export_input(e, node, 0);
    if (r->from.order == LK_LISTED || r->from.order == LK_FLAT) /* packing, and to_batch */
        return x;
    if (r->from.order == LK_GRID) {
        int64_t sizes[2 + LK_MAX_RANK] = {0};
        memcpy(sizes + 2, to->shape.dims, sizeof to->shape.dims);
        if (from->shape.rank != 1 + to->shape.rank) /* attention merges its heads on the way */
            x = LK_NODE(e->w, "Reshape", x,
                        lk_export_list(e->w, sizes, 2 + (size_t)to->shape.rank));
        return fills(e, r->to.dim, r->from.dim) ? x : gather_steps(e, node, x, to->shape.rank);
    }
    bool is_full = has_steps(r->from) && !lk_export_axis_of(e, r->from.dim)->lengths;
    if (is_full && r->to.order == LK_GRID)
        return x;
    if (!is_full || has_steps(r->to) || r->offset != -(r->kind == LK_FROM_END) ||
        r->kind == LK_ALIGNED)
        return gather_steps(e, node, x, from->shape.rank);
    x = LK_NODE(e->w, "Gather", x, lk_export_number(e->w, LK_INT64, (double)r->offset));
    lk_export_int(e->w, "axis", 1); /* the first step, or the last */
    return x;
}

const char *lk_export_move(lk_export *e, const lk_node *node)
{
    const lk_relation *r = &node->args.relation;
    if (r->kind == LK_PARENT)
        return r->transposed ? fold(e, node)
                             : spread(e, node, lk_export_lead(e, node->inputs[0]->type.rows, NULL));
    if (r->kind == LK_INNER && !r->transposed)
        return spread(e, node, 1);
    if (e->loop || r->transposed || is_nested(e, r->to) || is_nested(e, r->from))
        return lk_export_refuse(e);
    return r->kind == LK_POSITION || r->kind == LK_BY_POSITION ? by_position(e, node)
                                                               : between_steps(e, node);
}

/* Dynamic axes and sizes, as tensors. */
#include "formats/onnx/export_state.h"

int lk_export_lead(const lk_export *e, lk_dim rows, lk_dim axes[LK_EXPORT_MAX_LEAD])
{
    lk_dim all[LK_EXPORT_MAX_LEAD] = {LK_BATCH};
    int count = rows != 0;
    if (lk_is_sequence(e->graph, rows)) {
        const lk_axis *axis = lk_axis_of(e->graph, rows);
        bool is_nested = axis->kind == LK_AXIS_NESTED;
        if (!e->loop)
            all[count++] = is_nested ? axis->parent : rows;
        if (is_nested)
            all[count++] = axis->inner;
    }
    if (axes)
        memcpy(axes, all, sizeof all);
    return count;
}

/* Of sequences of this length, a slice's first step and its number of steps. */
static const char *slice_of(lk_export *e, const lk_axis *axis, const char *length,
                            const char **first)
{
    lk_export_writer *w = e->w;
    const char *zero = LK_INTS(w, 0), *begin = LK_INTS(w, axis->begin),
               *end = LK_INTS(w, axis->end);
    *first = axis->begin < 0 ? LK_NODE(w, "Max", zero, LK_NODE(w, "Add", length, begin)) : begin;
    end = LK_NODE(w, axis->end <= 0 ? "Add" : "Min", length, end);
    return LK_NODE(w, "Max", zero, LK_NODE(w, "Sub", end, *first));
}

static lk_export_axis derive(lk_export *e, const lk_axis *axis, lk_var cut_lengths)
{
    lk_export_writer *w = e->w;
    lk_export_axis own = {0};
    if (axis->kind == LK_AXIS_BATCH) { /* of a model with no input */
        own.size = LK_INTS(w, 1);
    } else if (axis->kind == LK_AXIS_LONGEST) {
        own.size = lk_export_axis_of(e, axis->parent)->size;
    } else if (axis->kind == LK_AXIS_SLICE) {
        const lk_export_axis *parent = lk_export_axis_of(e, axis->parent);
        own.size = slice_of(e, axis, parent->lengths ? parent->lengths : parent->size, &own.first);
        own.lengths = parent->lengths ? own.size : NULL;
        if (own.lengths)
            own.size = LK_NODE(w, "Reshape", LK_NODE(w, "ReduceMax", own.lengths), LK_INTS(w, 1));
    } else if (axis->kind == LK_AXIS_CUT &&
               (!axis->var || (cut_lengths && e->values[cut_lengths->id]))) {
        own.size = lk_export_size_of(e, axis->span);
        if (axis->var)
            own.lengths =
                LK_NODE(w, "Reshape", lk_export_cast(w, e->values[cut_lengths->id], "int64"),
                        LK_INTS(w, -1, 1));
    } else {
        lk_export_refuse(e);
    }
    return own;
}

/* Any later node may need it, so it is made outside the present loop. */
const lk_export_axis *lk_export_axis_of(lk_export *e, lk_dim axis)
{
    static const lk_export_axis refused = {"", NULL, ""};
    size_t index = lk_axis_index(e->graph, axis);
    if (!e->axes[index].size) {
        lk_export_scope *scope = e->w->scope;
        e->w->scope = &e->w->main;
        e->axes[index] = derive(e, &e->graph->axes.items[index], e->cut_lengths[index]);
        e->w->scope = scope;
    }
    return e->axes[index].size ? &e->axes[index] : &refused;
}

static const char *all_steps(lk_export *e, lk_dim sequence)
{
    const lk_export_axis *axis = lk_export_axis_of(e, sequence);
    return axis->lengths ? LK_NODE(e->w, "Reshape", LK_NODE(e->w, "ReduceSum", axis->lengths),
                                   LK_INTS(e->w, 1))
                         : LK_NODE(e->w, "Mul", axis->size, lk_export_axis_of(e, LK_BATCH)->size);
}

const char *lk_export_size_of(lk_export *e, lk_dim size)
{
    if (size >= 0)
        return LK_INTS(e->w, size);
    lk_term term = e->graph->terms.items[-1 - size];
    if (term.kind == LK_TERM_SYMBOL)
        return lk_is_sequence(e->graph, size) ? all_steps(e, size)
                                              : lk_export_axis_of(e, size)->size;
    const char *factor = lk_export_size_of(e, term.a);
    return LK_NODE(e->w, "Mul", factor, lk_export_size_of(e, term.b));
}

const char *lk_export_shape_of(lk_export *e, const lk_type *type)
{
    const char *sizes[LK_EXPORT_MAX_LEAD + LK_MAX_RANK + 1] = {0};
    const lk_shape *shape = &type->shape;
    lk_dim axes[LK_EXPORT_MAX_LEAD];
    int count = lk_export_lead(e, type->rows, axes), fixed = shape->rank;
    for (int i = 0; i < count; i++)
        sizes[i] = lk_export_axis_of(e, axes[i])->size;
    while (fixed && shape->dims[fixed - 1] >= 0)
        fixed--;
    for (int i = 0; i < fixed; i++)
        sizes[count++] = lk_export_size_of(e, shape->dims[i]);
    if (fixed < shape->rank || !count)
        sizes[count++] = lk_export_list(e->w, shape->dims + fixed, (size_t)(shape->rank - fixed));
    if (count == 1)
        return sizes[0];
    const char *all = lk_export_node(e->w, "Concat", sizes);
    lk_export_int(e->w, "axis", 0);
    return all;
}

const char *lk_export_reshape(lk_export *e, const char *x, const lk_type *type)
{
    return LK_NODE(e->w, "Reshape", x, lk_export_shape_of(e, type));
}

const char *lk_export_count_up(lk_export *e, const char *size)
{
    const char *zero = lk_export_number(e->w, LK_INT64, 0);
    const char *one = lk_export_number(e->w, LK_INT64, 1);
    return LK_NODE(e->w, "Range", zero, LK_NODE(e->w, "Squeeze", size), one);
}

const char *lk_export_mask(lk_export *e, lk_dim axis)
{
    const lk_export_axis *own = lk_export_axis_of(e, axis);
    const char *lengths = own->lengths;
    if (!lengths)
        lengths = LK_NODE(e->w, "Expand", own->size,
                          lk_export_shape_of(e, &(lk_type){.rows = LK_BATCH, .shape = {1, {1}}}));
    return LK_NODE(e->w, "Less", lk_export_count_up(e, own->size), lengths);
}

const char *lk_export_where(lk_export *e, const char *mask, const char *x, lk_dtype dtype,
                            double otherwise)
{
    return dtype == LK_BOOL
               ? LK_NODE(e->w, "And", mask, x)
               : LK_NODE(e->w, "Where", mask, x, lk_export_number(e->w, dtype, otherwise));
}

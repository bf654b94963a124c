#include "graph/graph.h"

static bool is_same_axis(const lk_axis *a, const lk_axis *b)
{
    return a->kind == b->kind && a->parent == b->parent && a->inner == b->inner &&
           a->span == b->span && a->begin == b->begin && a->end == b->end && a->var == b->var &&
           strcmp(a->name, b->name) == 0;
}

lk_status lk_axis_intern(lk_graph *graph, lk_axis wanted, lk_dim *dim)
{
    for (size_t i = 0; i < graph->axes.count; i++) {
        *dim = graph->axes.items[i].dim;
        if (is_same_axis(&graph->axes.items[i], &wanted))
            return LK_OK;
    }
    LK_TRY(LK_RESERVE(graph->axes, graph->axes.count + 1));
    LK_TRY(lk_dim_symbol(&graph->terms, dim));
    wanted.dim = *dim;
    graph->axes.items[graph->axes.count++] = wanted;
    return LK_OK;
}

size_t lk_axis_index(const lk_graph *graph, lk_dim dim)
{
    return (size_t)graph->terms.items[-1 - dim].a;
}

const lk_axis *lk_axis_of(const lk_graph *graph, lk_dim dim)
{
    return &graph->axes.items[lk_axis_index(graph, dim)];
}

const char *lk_axis_name(lk_var input)
{
    const lk_attr *sequence = lk_attr_get(input->node->attrs, "sequence");
    return sequence->kind == LK_ATTR_TEXT ? sequence->text : LK_DEFAULT_AXIS;
}

bool lk_is_sequence(const lk_graph *graph, lk_dim rows)
{
    lk_axis_kind kind = rows ? lk_axis_of(graph, rows)->kind : LK_AXIS_BATCH;
    return kind > LK_AXIS_BATCH && kind <= LK_AXIS_NESTED;
}

bool lk_steps_with(const lk_graph *graph, lk_dim rows, lk_dim axis)
{
    return rows && (rows == axis || (lk_axis_of(graph, rows)->kind == LK_AXIS_NESTED &&
                                     lk_axis_of(graph, rows)->parent == axis));
}

bool lk_axis_is_computed(const lk_axis *axis)
{
    return axis->var && axis->kind != LK_AXIS_TOUCHED;
}

lk_phrase lk_rows_phrase(const lk_graph *graph, lk_dim rows)
{
    static const char *const makers[] = {
        [LK_AXIS_SLICE] = "sequence_slice",  [LK_AXIS_WHERE] = "sequence_where or sequence_gather",
        [LK_AXIS_INDEXED] = "gather_packed", [LK_AXIS_CUT] = "to_sequence",
        [LK_AXIS_NESTED] = "sequence_nest",
    };
    if (!lk_is_sequence(graph, rows))
        return lk_phrase_of(rows ? "one value for each sequence" : "the same for all sequences");
    const lk_axis *axis = lk_axis_of(graph, rows);
    return axis->kind == LK_AXIS_NAMED
               ? lk_phrase_of("a sequence on the axis '%s'", axis->name)
               : lk_phrase_of("a sequence on an axis that %s made", makers[axis->kind]);
}

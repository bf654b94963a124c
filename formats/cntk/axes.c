/* Functions along a sample's axes: shapes, indices, reductions and products. */
#include "formats/cntk/call.h"

#include <float.h>

static int rank_of(const lk_cntk_call *call)
{
    return call->in[0]->type.shape.rank;
}

static int axis_at(const lk_cntk_call *call, const char *key, int rank)
{
    return lk_cntk_axis(lk_attr_get(call->attrs, key), rank);
}

/* The functions that take several axes store them under another key than one. */
static const lk_attr *one_or_several(const lk_cntk_call *call, const char *key)
{
    const lk_attr *several = lk_attr_get(call->attrs, LK_OPTIONS("%sVec", key));
    return several ? several : lk_attr_get(call->attrs, key);
}

static lk_status read_axes(const lk_cntk_call *call, lk_shape *axes)
{
    const lk_attr *given = one_or_several(call, "axis");
    *axes = (lk_shape){0};
    if (lk_attr_count(given) > LK_MAX_RANK)
        return lk_fail(LK_ERR_DATA, "it names more than %d axes", LK_MAX_RANK);
    for (size_t i = 0; i < lk_attr_count(given); i++)
        axes->dims[axes->rank++] = lk_cntk_axis(lk_attr_item(given, i), rank_of(call));
    return LK_OK;
}

static lk_var over_the_sample(const char *op, lk_var x)
{
    lk_shape axes = {x->type.shape.rank, {0, 1, 2, 3, 4, 5, 6, 7}};
    return lk_apply1(op, x,
                     axes.rank == 1 ? NULL : LK_OPTIONS("axis: %s", lk_shape_text(&axes).text));
}

lk_var lk_cntk_softmax(const lk_cntk_call *call)
{
    return over_the_sample("softmax", call->in[0]);
}

lk_var lk_cntk_log_softmax(const lk_cntk_call *call)
{
    return over_the_sample("log_softmax", call->in[0]);
}

lk_var lk_cntk_transpose(const lk_cntk_call *call)
{
    lk_shape axes, order;
    lk_status status = read_axes(call, &axes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (!axes.rank)
        return lk_apply1("swap_axes", call->in[0],
                         LK_OPTIONS("axes: [%d, %d]", axis_at(call, "axis1", rank_of(call)),
                                    axis_at(call, "axis2", rank_of(call))));
    order = lk_cntk_reversed(axes);
    return lk_apply1("transpose", call->in[0], LK_OPTIONS("axes: %s", lk_shape_text(&order).text));
}

static int64_t slice_bound(const lk_cntk_call *call, const char *key, int index, int64_t otherwise)
{
    const lk_attr *given = one_or_several(call, key);
    return (size_t)index < lk_attr_count(given) ? lk_attr_item(given, (size_t)index)->integer
                                                : otherwise;
}

lk_var lk_cntk_slice(const lk_cntk_call *call)
{
    lk_shape axes;
    lk_status status = read_axes(call, &axes);
    lk_var x = status == LK_OK ? call->in[0] : lk_poison(call->graph, status);
    for (int i = 0; i < axes.rank; i++)
        x = lk_apply1("slice", x,
                      LK_OPTIONS("axis: %" PRId64 ", begin: %" PRId64 ", end: %" PRId64
                                 ", stride: %" PRId64,
                                 axes.dims[i], slice_bound(call, "beginIndex", i, 0),
                                 slice_bound(call, "endIndex", i, 0),
                                 slice_bound(call, "sliceStrides", i, 1)));
    return x;
}

lk_var lk_cntk_reshape(const lk_cntk_call *call)
{
    lk_var x = call->in[0];
    const lk_shape *own = &x->type.shape, middle = lk_cntk_shape(call->attrs, "newShape");
    int rank = own->rank;
    int begin = lk_attr_get(call->attrs, "endAxis") ? rank + 1 + axis_at(call, "endAxis", rank) : 0;
    int end =
        lk_attr_get(call->attrs, "beginAxis") ? rank + 1 + axis_at(call, "beginAxis", rank) : rank;
    if (begin < 0 || begin > end || end > rank || rank - (end - begin) + middle.rank > LK_MAX_RANK)
        return lk_reject(call->graph, LK_ERR_SHAPE, "its axes do not fit %s",
                         lk_var_phrase(x).text);
    lk_shape shape = *own;
    shape.rank = begin;
    for (int i = 0, next = begin; i < middle.rank; i++) {
        /* Beside a free axis, a size that is left open is the next one that is not 1. */
        while (next < end && own->dims[next] == 1)
            next++;
        bool takes_own = middle.dims[i] != 1 && next < end && lk_has_free_axis(own);
        lk_dim size = takes_own ? own->dims[next++] : middle.dims[i];
        shape.dims[shape.rank++] = middle.dims[i] < 0 ? size : middle.dims[i];
    }
    for (int i = end; i < rank; i++)
        shape.dims[shape.rank++] = own->dims[i];
    return lk_cntk_reshaped(x, shape);
}

/* By default all axes of size 1. */
lk_var lk_cntk_squeeze(const lk_cntk_call *call)
{
    const lk_shape *own = &call->in[0]->type.shape;
    lk_shape axes, shape = {0};
    lk_status status = read_axes(call, &axes);
    for (int i = 0; i < own->rank; i++) {
        bool drops = !axes.rank && own->dims[i] == 1;
        for (int k = 0; k < axes.rank; k++)
            drops |= axes.dims[k] == i - own->rank;
        if (!drops)
            shape.dims[shape.rank++] = own->dims[i];
    }
    return status == LK_OK ? lk_cntk_reshaped(call->in[0], shape) : lk_poison(call->graph, status);
}

lk_var lk_cntk_splice(const lk_cntk_call *call)
{
    int rank = 0;
    for (size_t i = 0; i < call->count; i++)
        rank = (int)lk_max(rank, call->in[i]->type.shape.rank);
    int axis = axis_at(call, "axis", rank);
    if (call->count == 1)
        return lk_apply1("swap_axes", call->in[0], LK_OPTIONS("axes: [%d, %d]", axis, axis));
    return lk_apply("concat", call->in, call->count, LK_OPTIONS("axis: %d", axis));
}

lk_var lk_cntk_pad(const lk_cntk_call *call)
{
    lk_shape before = lk_cntk_shape(call->attrs, "paddingHead"),
             after = lk_cntk_shape(call->attrs, "paddingFoot");
    int64_t mode = lk_get_int(call->attrs, "paddingMode");
    lk_phrase options = lk_phrase_of("before: %s, after: %s, ", lk_shape_text(&before).text,
                                     lk_shape_text(&after).text);
    if (mode)
        lk_phrase_add(&options, "mode: %s", mode == 1 ? "reflect" : "symmetric");
    else
        lk_phrase_add(&options, "value: %s", lk_cntk_real_text(call, "paddingConstantValue").text);
    return lk_apply1("pad", call->in[0], options.text);
}

lk_var lk_cntk_one_hot(const lk_cntk_call *call)
{
    return lk_apply1("one_hot", call->in[0],
                     LK_OPTIONS("classes: %" PRId64 ", axis: %d",
                                lk_get_int(call->attrs, "numClass"),
                                axis_at(call, "onehotAxis", rank_of(call) + 1)));
}

lk_var lk_cntk_gather(const lk_cntk_call *call)
{
    return lk_apply2("gather", call->in[1], call->in[0], NULL);
}

lk_var lk_cntk_top_k(const lk_cntk_call *call)
{
    return lk_apply1(call->output ? "top_k_indices" : "top_k", call->in[0],
                     LK_OPTIONS("k: %" PRId64, lk_get_int(call->attrs, "numItems")));
}

static const struct reduction {
    const char *name, *op, *over_steps;
    double padding; /* that changes nothing */
} reductions[] = {
    {"Sum", "reduce_sum", "sequence_reduce_sum", 0},
    {"Max", "reduce_max", "sequence_reduce_max", -FLT_MAX},
    {"Mean", "reduce_mean", "sequence_reduce_mean", NAN},
    {"LogSum", "reduce_log_sum_exp"},
    {"Min", "reduce_min"},
    {"Prod", "reduce_prod"},
    {"Argmax", "argmax"},
    {"Argmin", "argmin"},
};

/* CNTK reduces a sequence by padding it first. */
static bool reduces_steps(const struct reduction *kind, lk_var x, const lk_shape *axes)
{
    return kind->over_steps && lk_cntk_made_by(x, "sequence_unpack") && axes->rank == 1 &&
           axes->dims[0] == -x->type.shape.rank &&
           lk_get_real(x->node->attrs, "padding") == kind->padding;
}

static lk_var reduce_by(const lk_cntk_call *call, const struct reduction *kind,
                        const lk_shape *named)
{
    lk_var x = call->in[0];
    const lk_attr *given = one_or_several(call, "axis"),
                  *keeps = lk_attr_get(call->attrs, "reductionKeepDimensions");
    bool keep = !keeps || keeps->integer, all = false, batch = false;
    lk_shape axes = {0};
    for (int i = 0; i < named->rank; i++) {
        const lk_attr *axis = lk_attr_item(given, (size_t)i);
        if (axis->text && (named->rank > 1 || !kind->over_steps))
            return lk_reject(call->graph, LK_ERR_DATA, "it cannot reduce over a sequence axis");
        if (axis->text)
            return lk_apply1(kind->over_steps, x, NULL);
        all |= axis->integer == LK_CNTK_ALL_AXES || axis->integer == LK_CNTK_STATIC_AXES;
        batch |= axis->integer == LK_CNTK_ALL_AXES || axis->integer == LK_CNTK_BATCH_AXIS;
        if (axis->integer < rank_of(call)) /* one beyond the sample has size 1 */
            axes.dims[axes.rank++] = named->dims[i];
    }
    if (!keep && !all && !batch && reduces_steps(kind, x, &axes))
        return lk_apply1(kind->over_steps, x->node->inputs[0], NULL);
    bool searches = strncmp(kind->op, "arg", 3) == 0;
    lk_phrase options = lk_phrase_of("keep_dims: %s%s", lk_cntk_truth(keep),
                                     batch && x->type.rows ? ", batch: true" : "");
    if (!all && searches)
        lk_phrase_add(&options, ", axis: %" PRId64, named->dims[0]);
    else if (!all)
        lk_phrase_add(&options, ", axes: %s", lk_shape_text(&axes).text);
    return lk_apply1(kind->op, x, options.text);
}

lk_var lk_cntk_reduce(const lk_cntk_call *call)
{
    lk_shape axes;
    lk_status status = read_axes(call, &axes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    for (size_t k = 0; k < LK_COUNT(reductions); k++)
        if (lk_text_is(call->attrs, "reductionOpName", reductions[k].name))
            return reduce_by(call, &reductions[k], &axes);
    return lk_reject(call->graph, LK_ERR_DATA, "its reduction is unknown");
}

/* With the shapes reversed, Times(A, B) is b a. The plain product keeps a sparse b sparse. */
lk_var lk_cntk_times(const lk_cntk_call *call)
{
    enum { SUM_OVER_STEPS = -2 };
    lk_var a = call->in[0], b = call->in[1];
    int64_t kept = lk_get_int(call->attrs, "outputRank");
    b = b->type.shape.rank || a->type.shape.rank == kept ? b : lk_cntk_flattened(b);
    bool is_plain = a->type.shape.rank == 2 && kept == 1;
    lk_var y =
        lk_apply2("matmul", b, a, is_plain ? NULL : LK_OPTIONS("output_rank: %" PRId64, kept));
    return lk_get_int(call->attrs, "inferInputRankToMap") == SUM_OVER_STEPS
               ? lk_apply1("sequence_reduce_sum", y, NULL)
               : y;
}

lk_var lk_cntk_transpose_times(const lk_cntk_call *call)
{
    lk_var a = call->in[0], b = call->in[1];
    if (a->type.shape.rank > 2)
        return lk_reject(call->graph, LK_ERR_SHAPE, "%s is no matrix", lk_var_phrase(a).text);
    if (a->type.shape.rank < 2)
        a = lk_apply1("swap_axes", a, "axes: [-2, -2]");
    return lk_apply2("matmul_transposed", b->type.shape.rank ? b : lk_cntk_flattened(b), a, NULL);
}

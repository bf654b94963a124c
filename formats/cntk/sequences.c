/* Functions along sequences.
 *
 * CNTK stores a slice of a sequence as GatherPacked(x, PackedIndex(x, Where(flags))), with flags
 * that it makes by delaying zeros. Lengths that follow from values cost a pass of their own, and no
 * other format can hold them, so these rules find the slice again. */
#include "formats/cntk/call.h"

#include <float.h>

static bool is_number(lk_var x, double wanted)
{
    double value;
    return lk_cntk_number(x, &value) && value == wanted;
}

lk_var lk_cntk_delay(const lk_cntk_call *call)
{
    lk_var x = call->in[0];
    bool is_past = lk_cntk_is(call->node, LK_CNTK_PAST_VALUE);
    int64_t offset = lk_max(0, lk_get_int(call->attrs, "offset"));
    if (offset && lk_cntk_made_by(x, "sequence_broadcast_as") && !x->type.shape.rank &&
        is_number(x->node->inputs[0], 0) && is_number(call->in[1], 1))
        return lk_apply1("sequence_is_within", x->node->inputs[1],
                         LK_OPTIONS("steps: %" PRId64, is_past ? offset : -offset));
    double initial;
    lk_phrase options = lk_phrase_of("offset: %" PRId64, offset);
    bool is_known = lk_cntk_number(call->in[1], &initial);
    if (is_known)
        lk_phrase_add(&options, ", initial: %s", lk_real_text(initial).text);
    return lk_apply(is_past ? "past_value" : "future_value", call->in, is_known ? 1 : 2,
                    options.text);
}

/* A Where that is known to pick one step has no sequence axis. */
static bool picks_one_step(const lk_cntk_node *where)
{
    const lk_attr *factor = lk_attr_get(where->attrs, "newSequenceAxisLengthScalingFactor");
    const lk_attr *axes = lk_attr_get(where->attrs, "newDynamicAxes");
    return axes ? lk_attr_count(axes) == 1
                : factor && !factor->integer &&
                      lk_get_int(where->attrs, "newSequenceAxisLengthAdditiveFactor") == 1;
}

lk_var lk_cntk_steps_where(const lk_cntk_call *call)
{
    lk_var steps = lk_apply1("sequence_where", call->in[0], NULL);
    return picks_one_step(call->node) ? lk_apply1("sequence_first", lk_cntk_real(steps), NULL)
                                      : steps;
}

/* The two ops that take it look through it. */
lk_var lk_cntk_packed_index(const lk_cntk_call *call)
{
    return call->in[1];
}

/* The Where behind the second operand, or NULL. */
static const lk_cntk_node *where_of(const lk_cntk_call *call)
{
    const lk_cntk_node *index = call->node->operands.items[1]->node;
    if (!lk_cntk_is(index, LK_CNTK_PACKED_INDEX) || index->operands.count != 2 || call->loop)
        return NULL;
    const lk_cntk_node *where = index->operands.items[1]->node;
    return lk_cntk_is(where, LK_CNTK_WHERE) ? where : NULL;
}

/* Flags for the first or last steps, or 1 less those, are one bound of a slice. */
static bool read_bound(lk_var flags, int64_t *begin, int64_t *end)
{
    bool excludes = lk_cntk_made_by(flags, "subtract") && is_number(flags->node->inputs[0], 1);
    flags = excludes ? flags->node->inputs[1] : flags;
    if (!lk_cntk_made_by(flags, "sequence_is_within"))
        return false;
    int64_t steps = lk_get_int(flags->node->attrs, "steps");
    int64_t *bound = (steps > 0) == excludes ? begin : end;
    bool is_new = !*bound;
    *bound = steps;
    return is_new;
}

static bool read_slice(lk_var flags, int64_t *begin, int64_t *end)
{
    if (!lk_cntk_made_by(flags, "multiply"))
        return read_bound(flags, begin, end);
    return read_bound(flags->node->inputs[0], begin, end) &&
           read_bound(flags->node->inputs[1], begin, end);
}

static lk_var one_step_of(lk_var x)
{
    return !lk_poisoned(x) && lk_var_is_sequence(x) ? lk_apply1("sequence_first", x, NULL) : x;
}

lk_var lk_cntk_gather_packed(const lk_cntk_call *call)
{
    const lk_cntk_node *where = where_of(call);
    if (!where)
        return lk_apply("gather_packed", call->in, 2, NULL);
    lk_var x = call->in[0], flags = where->operands.items[0]->var, y;
    int64_t begin = 0, end = 0;
    if (!read_slice(flags, &begin, &end)) {
        x = x->type.rows == flags->type.rows ? x
                                             : lk_apply2("sequence_broadcast_as", x, flags, NULL);
        y = lk_apply2("sequence_gather", x, flags, NULL);
    } else if ((begin == 0 && end == 1) || (begin == -1 && end == 0)) {
        y = lk_apply1(end ? "sequence_first" : "sequence_last", x, NULL);
    } else {
        y = lk_apply1("sequence_slice", x,
                      LK_OPTIONS("begin: %" PRId64 ", end: %" PRId64, begin, end));
    }
    return picks_one_step(where) ? one_step_of(y) : y;
}

lk_var lk_cntk_scatter_packed(const lk_cntk_call *call)
{
    const lk_cntk_node *where = where_of(call);
    if (!where)
        return lk_apply("scatter_packed", call->in, 3, NULL);
    lk_var x = call->in[0], flags = where->operands.items[0]->var;
    if (lk_var_is_sequence(x))
        return lk_apply2("sequence_scatter", x, flags, NULL);
    return lk_cntk_where(lk_cntk_reshaped(flags, (lk_shape){0}),
                         lk_apply2("sequence_broadcast_as", x, flags, NULL),
                         lk_constant(call->graph, 0));
}

/* The padding must be finite. The largest float does for a maximum or a softmax what infinity does.
 */
lk_var lk_cntk_unpack_sequence(const lk_cntk_call *call)
{
    if (call->output)
        return lk_apply1("sequence_unpack_mask", call->in[0], NULL);
    double padding = lk_get_real(call->attrs, "sequenceUnpackPaddingValue");
    padding = isinf(padding) ? copysign(FLT_MAX, padding) : padding;
    return lk_apply1("sequence_unpack", call->in[0],
                     LK_OPTIONS("padding: %s", lk_real_text(padding).text));
}

lk_var lk_cntk_rnn_stack(const lk_cntk_call *call)
{
    static const char *const cells[][2] = {
        {"lstm", "lstm"}, {"gru", "gru"}, {"rnnTanh", "tanh"}, {"rnnReLU", "relu"}};
    int64_t units = lk_get_int(call->attrs, "hiddenSize");
    lk_var weight = call->in[1];
    if (weight->type.shape.rank != 2 || weight->type.shape.dims[1] != units)
        weight = lk_cntk_reshaped(weight, (lk_shape){2, {-1, units}});
    for (size_t k = 0; k < LK_COUNT(cells); k++)
        if (lk_text_is(call->attrs, "recurrentOp", cells[k][0]))
            return lk_cntk_apply_named(
                call, "rnn_stack", (const lk_var[]){call->in[0], weight}, 2,
                LK_OPTIONS("cell: %s, units: %" PRId64 ", layers: %" PRId64 ", bidirectional: %s",
                           cells[k][1], units, lk_get_int(call->attrs, "numLayers"),
                           lk_cntk_truth(lk_get_int(call->attrs, "bidirectional"))));
    return lk_reject(call->graph, LK_ERR_DATA, "its cell is unknown");
}

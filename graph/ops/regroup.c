/* Stacking steps into one, and splitting one into several. The new axis needs a condition in the
 * user's graph, so this is a layer made of layers. */
#include "graph/ops/sublayer.h"

#include <inttypes.h>

enum { MOST_STACKED = 1024 };

static lk_var unary(const lk_op_call *call, const char *op, const char *suffix, const char *options,
                    lk_var x)
{
    return lk_sublayer(call, op, suffix, options, &x, 1);
}

static lk_var binary(const lk_op_call *call, const char *op, const char *suffix, lk_var a, lk_var b)
{
    return lk_sublayer(call, op, suffix, NULL, (const lk_var[]){a, b}, 2);
}

static lk_var at_every_step(const lk_op_call *call, const char *suffix, int64_t value, lk_var like)
{
    return binary(call, "sequence_broadcast_as", suffix, lk_constant(call->graph, (double)value),
                  like);
}

/* Each step's position, modulo `period`. */
static lk_var phases(const lk_op_call *call, lk_var x, int64_t period)
{
    lk_var length = lk_constant(call->graph, (double)period);
    lk_var steps =
        unary(call, "sequence_where", ".steps", NULL, at_every_step(call, ".ones", 1, x));
    lk_var position = unary(call, "cast", ".position", "type: float64",
                            binary(call, "sequence_broadcast_as", ".aligned", steps, x));
    lk_var group =
        unary(call, "floor", ".group", NULL, binary(call, "divide", ".share", position, length));
    return binary(call, "subtract", ".phase", position,
                  binary(call, "multiply", ".start", group, length));
}

static lk_var stack(const lk_op_call *call, lk_var x, int64_t count)
{
    lk_var ahead[MOST_STACKED] = {unary(call, "reshape", ".flat", "shape: -1", x)};
    for (int64_t i = 1; i < count; i++)
        ahead[i] = unary(call, "future_value", lk_phrase_of(".ahead%" PRId64, i).text,
                         lk_phrase_of("offset: %" PRId64, i).text, ahead[0]);
    lk_var stacked = lk_sublayer(call, "concat", ".stacked", NULL, ahead, (size_t)count);
    lk_var is_first =
        binary(call, "equal", ".first", phases(call, x, count), lk_constant(call->graph, 0));
    return binary(call, "sequence_gather", "", stacked, is_first);
}

static lk_var split(const lk_op_call *call, lk_var x, int64_t count)
{
    lk_var pieces =
        unary(call, "reshape", ".pieces", lk_phrase_of("shape: [%" PRId64 ", -1]", count).text, x);
    lk_var repeated = binary(call, "sequence_gather", ".repeated", pieces,
                             at_every_step(call, ".repeats", count, x));
    return binary(call, "gather", "", repeated, phases(call, repeated, count));
}

static lk_var regroup_layer(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int64_t old_size = lk_shape_count(&x->type.shape), size = lk_get_int(call->attrs, "size");
    if (size == old_size)
        return unary(call, "reshape", "", "shape: -1", x);
    if (old_size % size == 0)
        return split(call, x, old_size / size);
    if (size % old_size == 0 && size / old_size <= MOST_STACKED)
        return stack(call, x, size / old_size);
    return lk_reject(call->graph, LK_ERR_SHAPE,
                     "'size' is %" PRId64
                     ", but must divide the values of %s, or be up to %d times as many",
                     size, lk_var_phrase(x).text, MOST_STACKED);
}

static const lk_op_def ops[] = {
    {"sequence_reshape",
     "A sequence's values, in steps of [size] on a new axis: it splits each step into several, or "
     "stacks several into one. Zeros fill the last.",
     1, 1, (const lk_option[]){{"size", LK_OPTION_COUNT, NULL, "of a new step"}, {0}},
     .needs_name = true, .takes = LK_A_SEQUENCE, .layer = regroup_layer},
};

const lk_op_family lk_ops_regrouping = {ops, LK_COUNT(ops)};

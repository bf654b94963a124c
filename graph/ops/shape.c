/* Ops that change a value's shape, order or type, and nothing else. */
#include "graph/build.h"

static lk_var derive(lk_var x, const lk_op_def *op, const lk_args *args, lk_type type)
{
    return lk_node_add(x->graph, op, &x, 1, args, &type, 1);
}

lk_var lk_cast(lk_var x, lk_dtype dtype)
{
    if (lk_poisoned(x) || x->type.dtype == dtype)
        return x;
    return derive(x, &lk_op_cast, NULL, (lk_type){dtype, x->type.rows, x->type.shape});
}

static lk_var cast_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_dtype dtype = lk_dtype_named(lk_get_text(call->attrs, "type"));
    /* Even to its own type: a cast constant no longer takes the type of what it meets. */
    return derive(x, &lk_op_cast, NULL, (lk_type){dtype, x->type.rows, x->type.shape});
}

static void cast_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = lk_cast(dy[0], node->inputs[0]->type.dtype);
}

const lk_op_def lk_op_cast = {
    .name = "cast",
    .doc = "Converts to another value type. Reals become integers towards zero.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){{"type", LK_OPTION_WORD, NULL, "the new type", LK_DTYPE_WORDS}, {0}},
    .free_axes = true,
    .compose = cast_compose,
    .lowering = LK_LOWER_MAP,
    .formula = LK_MAP_COPY,
    .gradient = cast_gradient,
};

lk_var lk_broadcast(lk_var x, const lk_type *extent)
{
    if (lk_poisoned(x) || lk_same_extent(&x->type, extent))
        return x;
    return derive(x, &lk_op_broadcast, NULL, (lk_type){x->type.dtype, extent->rows, extent->shape});
}

static void broadcast_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = dy[0];
}

const lk_op_def lk_op_broadcast = {
    .name = "broadcast",
    .lowering = LK_LOWER_MAP,
    .formula = LK_MAP_COPY,
    .gradient = broadcast_gradient,
};

lk_var lk_view_as(lk_var x, const lk_type *extent)
{
    if (lk_poisoned(x) || lk_same_extent(&x->type, extent))
        return x;
    return derive(x, &lk_op_view, NULL, (lk_type){x->type.dtype, extent->rows, extent->shape});
}

lk_var lk_reshape(lk_var x, const lk_shape *shape)
{
    return lk_poisoned(x) ? x : lk_view_as(x, &(lk_type){.rows = x->type.rows, .shape = *shape});
}

lk_var lk_flatten(lk_var x)
{
    return lk_poisoned(x) ? x : lk_reshape(x, &(lk_shape){1, {lk_shape_count(&x->type.shape)}});
}

static void view_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = lk_view_as(dy[0], &node->inputs[0]->type);
}

const lk_op_def lk_op_view = {.name = "view", .lowering = LK_LOWER_VIEW, .gradient = view_gradient};

/* The attribute's sizes, between the axes that stay. */
static lk_status asked_shape(const lk_op_call *call, lk_shape *shape)
{
    const lk_shape *own = &call->inputs[0]->type.shape, middle = lk_get_shape(call->attrs, "shape");
    int64_t begin = lk_get_int(call->attrs, "begin_axis");
    int64_t end =
        lk_attr_get(call->attrs, "end_axis") ? lk_get_int(call->attrs, "end_axis") : own->rank;
    begin += begin < 0 ? own->rank : 0;
    end += end < 0 ? own->rank : 0;
    if (begin < 0 || begin > end || end > own->rank ||
        own->rank - (end - begin) + middle.rank > LK_MAX_RANK)
        return lk_fail(
            LK_ERR_SHAPE,
            "'begin_axis' and 'end_axis' must be in order within %s, and leave at most %d axes",
            lk_var_phrase(call->inputs[0]).text, LK_MAX_RANK);
    *shape = *own;
    shape->rank = (int)begin;
    for (int i = 0; i < middle.rank; i++)
        shape->dims[shape->rank++] = middle.dims[i];
    for (int64_t i = end; i < own->rank; i++)
        shape->dims[shape->rank++] = own->dims[i];
    return LK_OK;
}

static lk_var reshape_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_shape asked;
    lk_status status = asked_shape(call, &asked);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_shape shape = asked;
    int64_t count = lk_shape_count(&x->type.shape);
    int inferred = -1;
    bool valid = true;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == -1 && inferred < 0)
            shape.dims[inferred = i] = 1;
        valid = valid && shape.dims[i] > 0;
    }
    if (valid && inferred >= 0)
        shape.dims[inferred] = count / lk_shape_count(&shape);
    if (!valid || lk_shape_count(&shape) != count)
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "%s cannot become %s: the sizes must multiply to %s, and one may be -1",
                         lk_var_phrase(x).text, lk_shape_text(&asked).text,
                         lk_count_text(count).text);
    return lk_reshape(x, &shape);
}

const lk_op_def lk_op_reshape = {
    .name = "reshape",
    .doc = "The same values in another shape.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            {"shape", LK_OPTION_INT, NULL, "the new sizes; one may be -1, for the rest",
             .list_limit = LK_MAX_RANK},
            {"begin_axis", LK_OPTION_INT, "null", "the first axis that they replace; by default 0"},
            {"end_axis", LK_OPTION_INT, "null",
             "the first that stays after them; by default none does"},
            {0}},
    .compose = reshape_compose,
};

lk_var lk_permute(lk_var x, const uint8_t order[])
{
    if (lk_poisoned(x))
        return x;
    lk_args args = {0};
    lk_type type = x->type;
    bool moves = false;
    for (int i = 0; i < type.shape.rank; i++) {
        args.order[i] = order[i];
        type.shape.dims[i] = x->type.shape.dims[order[i]];
        moves = moves || order[i] != i;
    }
    return moves ? derive(x, &lk_op_permute, &args, type) : x;
}

static lk_var rotate_axes(lk_var x, int by)
{
    uint8_t order[LK_MAX_RANK] = {0};
    for (int i = 0; !lk_poisoned(x) && i < x->type.shape.rank; i++)
        order[i] = (uint8_t)((i + by + x->type.shape.rank) % x->type.shape.rank);
    return lk_permute(x, order);
}

lk_var lk_channels_last(lk_var x)
{
    return rotate_axes(x, 1);
}

lk_var lk_channels_first(lk_var x)
{
    return rotate_axes(x, -1);
}

void lk_invert_order(int rank, const uint8_t order[], uint8_t inverse[LK_MAX_RANK])
{
    memset(inverse, 0, LK_MAX_RANK);
    for (int i = 0; i < rank; i++)
        inverse[order[i]] = (uint8_t)i;
}

static void permute_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    uint8_t inverse[LK_MAX_RANK];
    lk_invert_order(node->outputs[0].type.shape.rank, node->args.order, inverse);
    dx[0] = lk_permute(dy[0], inverse);
}

const lk_op_def lk_op_permute = {
    .name = "permute",
    .lowering = LK_LOWER_MAP,
    .formula = LK_MAP_COPY,
    .gradient = permute_gradient,
};

static lk_var transpose_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int rank = x->type.shape.rank;
    bool given = lk_attr_get(call->attrs, "axes");
    lk_shape axes = lk_get_shape(call->attrs, "axes");
    uint8_t order[LK_MAX_RANK] = {0};
    lk_axes seen = 0;
    for (int i = 0; i < rank; i++) {
        int64_t axis = !given ? rank - 1 - i : axes.dims[i] + (axes.dims[i] < 0 ? rank : 0);
        seen |= axis >= 0 && axis < rank ? 1U << axis : 0;
        order[i] = (uint8_t)axis;
    }
    if ((given && axes.rank != rank) || seen + 1 != 1U << rank)
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "'axes' is %s, but must name each of the %d axes of %s once, from 0",
                         lk_shape_text(&axes).text, rank, lk_var_phrase(x).text);
    return lk_permute(x, order);
}

const lk_op_def lk_op_transpose = {
    .name = "transpose",
    .doc = "Reorders a sample's axes.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = (const lk_option[]){{"axes", LK_OPTION_INT, "null",
                                       "the input axis of each output axis; by default reversed",
                                       .list_limit = LK_MAX_RANK},
                                      {0}},
    .free_axes = true,
    .compose = transpose_compose,
};

lk_var lk_stop_gradient(lk_var x)
{
    return lk_poisoned(x) ? x : derive(x, &lk_op_stop_gradient, NULL, x->type);
}

static lk_var stop_gradient_compose(const lk_op_call *call)
{
    return lk_stop_gradient(call->inputs[0]);
}

const lk_op_def lk_op_stop_gradient = {
    .name = "stop_gradient",
    .doc = "Its input, through which no gradient passes.",
    .min_inputs = 1,
    .max_inputs = 1,
    .free_axes = true,
    .compose = stop_gradient_compose,
    .lowering = LK_LOWER_VIEW,
};

static lk_var alias_compose(const lk_op_call *call)
{
    return call->inputs[0];
}

const lk_op_def lk_op_alias = {
    .name = "alias",
    .doc = "Its input, under another name.",
    .min_inputs = 1,
    .max_inputs = 1,
    .free_axes = true,
    .compose = alias_compose,
};

/* Pooling, and unpooling. */
#include "device/sizes.h"
#include "graph/ops/window.h"

enum { MAX_POOL_GRAD, SUM_POOL, SUM_POOL_GRAD, UNPOOL, UNPOOL_GRAD, PRIMITIVE_COUNT };

static const lk_op_def primitives[PRIMITIVE_COUNT];

static void pool_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    static const lk_kernel_kind kinds[] = {LK_KERNEL_MAX_POOL_GRAD, LK_KERNEL_SUM_POOL,
                                           LK_KERNEL_SUM_POOL_GRAD, LK_KERNEL_UNPOOL,
                                           LK_KERNEL_UNPOOL_GRAD};
    lk_kernel_kind kind =
        node->op == &lk_op_pool_forward ? LK_KERNEL_MAX_POOL : kinds[node->op - primitives];
    const lk_type *from = &node->inputs[0]->type, *to = &node->outputs[0].type;
    bool pools = lk_pool_buffers_of(kind).x == 0;
    lk_window_describe(kind, node, pools ? from : to, pools ? to : from, sizes, desc);
}

static lk_var by_winners(int which, lk_var x, const lk_node *pool, const lk_type *result)
{
    return lk_node_add(x->graph, &primitives[which], (const lk_var[]){x, lk_output(pool, 1)}, 2,
                       &pool->args, result, 1);
}

/* It reads only the winners, so the large input need not be kept. */
static void max_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = by_winners(MAX_POOL_GRAD, dy[0], node, &node->inputs[0]->type);
}

static void unpool_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = by_winners(UNPOOL_GRAD, dy[0], node->inputs[1]->node, &node->inputs[0]->type);
}

static void sums_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = lk_window_sums(dy[0], &node->args.window, node->op == &primitives[SUM_POOL],
                           &node->inputs[0]->type);
}

#define PRIMITIVE(op_name, rule)                                                   \
    {                                                                              \
        .name = (op_name), .lowering = LK_LOWER_KERNEL, .describe = pool_describe, \
        .gradient = (rule)                                                         \
    }

const lk_op_def lk_op_pool_forward = PRIMITIVE("max_pool_forward", max_gradient);

static const lk_op_def primitives[PRIMITIVE_COUNT] = {
    [MAX_POOL_GRAD] = PRIMITIVE("max_pool_grad", NULL),
    [SUM_POOL] = PRIMITIVE("sum_pool", sums_gradient),
    [SUM_POOL_GRAD] = PRIMITIVE("sum_pool_grad", sums_gradient),
    [UNPOOL] = PRIMITIVE("unpool", unpool_gradient),
    [UNPOOL_GRAD] = PRIMITIVE("unpool_grad", NULL),
};

lk_var lk_window_sums(lk_var x, const lk_window *window, bool transposed, const lk_type *result)
{
    if (lk_poisoned(x))
        return x;
    return lk_node_add(x->graph, &primitives[transposed ? SUM_POOL_GRAD : SUM_POOL], &x, 1,
                       &(lk_args){.window = *window}, result, 1);
}

static lk_status read_pooling(const lk_op_call *call, lk_var image, lk_geometry *geometry)
{
    const lk_window *window = &geometry->window;
    LK_TRY(lk_geometry_read(call, image, "window", geometry));
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++)
        if (lk_max(window->pad_before[axis], window->pad_after[axis]) >= window->size[axis])
            return lk_fail(LK_ERR_SHAPE, "'%s' must be less than the window",
                           window->pad_before[axis] < window->size[axis] ? "pad_end" : "pad");
    if (lk_cell_count(window->size) > INT32_MAX)
        return lk_fail(LK_ERR_SHAPE, "a window may have at most %d cells", INT32_MAX);
    return LK_OK;
}

/* Channels-last. Its sibling is the winners. */
static lk_var maxima_of(const lk_op_call *call, lk_var image)
{
    lk_geometry geometry = {0};
    lk_status status = read_pooling(call, image, &geometry);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_type type = lk_image_type(image, geometry.axes, geometry.out, image->type.shape.dims[0]);
    lk_var x = lk_channels_last(image);
    return lk_node_add(call->graph, &lk_op_pool_forward, &x, 1,
                       &(lk_args){.window = geometry.window},
                       (const lk_type[]){type, {LK_INT32, type.rows, type.shape}}, 2);
}

static lk_var max_pool_compose(const lk_op_call *call)
{
    return lk_channels_first(maxima_of(call, call->inputs[0]));
}

#define POOL_OPTIONS                                                                               \
    {"window", LK_OPTION_COUNT, NULL, "its size, or a size for each axis", "all", LK_PER_AXIS},    \
        {"stride", LK_OPTION_COUNT, "null", "by default the window", LK_PER_AXIS}, LK_PAD_OPTIONS, \
    {                                                                                              \
        "ceil", LK_OPTION_BOOL, "false", "whether a last window may reach beyond the padding"      \
    }

static const lk_option pool_options[] = {POOL_OPTIONS, {0}};

const lk_op_def lk_op_max_pool = {
    .name = "max_pool",
    .doc = "The maximum of each window of an image [C, ...] with one to three axes. The first one "
           "gets the gradient.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = pool_options,
    .compose = max_pool_compose,
};

static lk_var max_unpool_compose(const lk_op_call *call)
{
    lk_var y = call->inputs[0], x = call->inputs[1], maxima = maxima_of(call, x);
    lk_var pooled = lk_channels_first(maxima);
    if (lk_poisoned(pooled))
        return pooled;
    if (y->type.rows != x->type.rows)
        return lk_poison(call->graph, lk_refuse_rows(y, x));
    if (y->type.dtype != x->type.dtype || !lk_same_extent(&y->type, &pooled->type))
        return lk_reject(call->graph, LK_ERR_SHAPE, "pooling %s gives %s %s, but %s is %s",
                         lk_var_phrase(x).text, lk_dtype_name(x->type.dtype),
                         lk_shape_text(&pooled->type.shape).text, lk_var_phrase(y).text,
                         lk_dtype_name(y->type.dtype));
    y = lk_channels_last(y);
    return lk_poisoned(y) ? y
                          : lk_channels_first(by_winners(UNPOOL, y, maxima->node,
                                                         &maxima->node->inputs[0]->type));
}

const lk_op_def lk_op_max_unpool = {
    .name = "max_unpool",
    .doc =
        "Of (y, x): zeros like x, with each value of y where the `max_pool` of x with these "
        "attributes finds that window's maximum. Of windows that meet there, the last one holds.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = pool_options,
    .compose = max_unpool_compose,
};

static bool meets_padding(const lk_geometry *g)
{
    const lk_window *window = &g->window;
    bool meets = false;
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++)
        meets = meets || window->pad_before[axis] > 0 ||
                (g->out[axis] - 1) * window->stride[axis] + window->size[axis] >
                    window->pad_before[axis] + g->in[axis];
    return meets;
}

static lk_var average_pool_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_geometry g = {0};
    lk_status status = read_pooling(call, x, &g);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_type type = lk_image_type(x, g.axes, g.out, x->type.shape.dims[0]);
    lk_var cells = lk_number(x, (double)lk_cell_count(g.window.size));
    if (meets_padding(&g) && !lk_get_int(call->attrs, "count_pad")) {
        lk_type image = lk_image_type(x, g.axes, g.in, 1),
                counts = lk_image_type(x, g.axes, g.out, 1);
        image.rows = counts.rows = 0;
        cells = lk_window_sums(lk_broadcast(lk_number(x, 1), &image), &g.window, false, &counts);
    }
    return lk_channels_first(
        LK_EACH(DIVIDE, lk_window_sums(lk_channels_last(x), &g.window, false, &type), cells));
}

const lk_op_def lk_op_average_pool = {
    .name = "average_pool",
    .doc = "The mean of each window of an image [C, ...] with one to three axes.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            POOL_OPTIONS,
            {"count_pad", LK_OPTION_BOOL, "false",
             "divide by the whole window, not by its real cells"},
            {0},
        },
    .compose = average_pool_compose,
};

static lk_var global_average_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    const lk_shape *shape = &x->type.shape;
    if (shape->rank < 2)
        return lk_reject(
            call->graph, LK_ERR_SHAPE,
            "%s has no axes after its channels to average; put it before any dense layer",
            lk_var_phrase(x).text);
    lk_axes cells = (1U << (shape->rank - 1)) - 1;
    int64_t count = lk_shape_count(shape) / shape->dims[0];
    lk_var sums = lk_drop_axes(lk_reduce_axes(lk_channels_last(x), LK_REDUCE_SUM, cells), cells);
    return LK_EACH(DIVIDE, sums, lk_number(sums, (double)count));
}

const lk_op_def lk_op_global_average_pool = {
    .name = "global_average_pool",
    .doc = "The mean of each channel: [C, ...] gives [C].",
    .min_inputs = 1,
    .max_inputs = 1,
    .compose = global_average_compose,
};

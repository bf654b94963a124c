/* Cutting one image to another's size, where the two line up. */
#include "graph/ops/window.h"

#include <inttypes.h>

/* Cell c of an image has its centre at scale * c + shift, in the cells of one that it came from. */
typedef struct mapping {
    bool known;
    double scale[LK_WINDOW_AXES], shift[LK_WINDOW_AXES];
} mapping;

static bool has_same_cells(lk_var a, lk_var b)
{
    const lk_shape *one = &a->type.shape, *other = &b->type.shape;
    return one->rank == other->rank &&
           memcmp(one->dims + 1, other->dims + 1, (size_t)(one->rank - 1) * sizeof *one->dims) == 0;
}

static bool has_window(const lk_node *node)
{
    const lk_op_def *op = node->op;
    return op == &lk_op_conv || op == &lk_op_conv_transpose || op == &lk_op_max_pool ||
           op == &lk_op_average_pool || op == &lk_op_max_unpool;
}

static lk_status through_window(const lk_node *node, mapping *m)
{
    const lk_op_call call = {node->outputs[0].graph, node->op, node->name, node->attrs};
    bool unpools = node->op == &lk_op_max_unpool, transposed = node->op == &lk_op_conv_transpose;
    lk_geometry g = {0};
    LK_TRY(transposed ? lk_geometry_read_transposed(&call, node->inputs[0], &g)
                      : lk_geometry_read(&call, node->inputs[unpools],
                                         node->op == &lk_op_conv ? "kernel" : "window", &g));
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        double stride = (double)g.window.stride[axis];
        double centre = (double)((g.window.size[axis] - 1) * g.window.dilation[axis]) / 2 -
                        (double)g.window.pad_before[axis];
        bool spreads = transposed || unpools;
        m->scale[axis] = spreads ? m->scale[axis] / stride : m->scale[axis] * stride;
        m->shift[axis] =
            spreads ? (m->shift[axis] - centre) / stride : m->shift[axis] * stride + centre;
    }
    return LK_OK;
}

static lk_status through_crop(const lk_node *node, mapping *m)
{
    int64_t offsets[LK_WINDOW_AXES];
    LK_TRY(
        lk_read_per_axis(node->attrs, "offset", node->outputs[0].type.shape.rank - 1, 0, offsets));
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++)
        m->shift[axis] += (double)offsets[axis];
    return LK_OK;
}

/* Maps `image` into each node that it comes from, by id. Any op without a window that keeps the
 * sizes, but a transpose, is taken to keep the cells where they are. */
static lk_status trace(lk_var image, mapping found[])
{
    found[image->node->id] = (mapping){true, {1, 1, 1}};
    for (size_t n = image->node->id + 1; n-- > 0;) {
        const lk_node *node = image->graph->nodes.items[n];
        mapping next = found[n];
        if (!next.known || node->op == &lk_op_transpose)
            continue;
        bool slides = has_window(node), crops = node->op == &lk_op_crop;
        if (slides || crops) {
            LK_TRY(slides ? through_window(node, &next) : through_crop(node, &next));
            found[node->inputs[0]->node->id] = next;
        }
        for (size_t i = 0; !slides && !crops && i < node->input_count; i++)
            if (has_same_cells(lk_output(node, 0), node->inputs[i]))
                found[node->inputs[i]->node->id] = next;
    }
    return LK_OK;
}

static lk_status line_up(const lk_op_call *call, const mapping *own, const mapping *other,
                         lk_shape *offsets)
{
    lk_var x = call->inputs[0], like = call->inputs[1];
    if (!own->known || !other->known)
        return lk_fail(LK_ERR_SHAPE, "%s and %s do not come from %s; give 'offset'",
                       lk_var_phrase(x).text, lk_var_phrase(like).text,
                       call->input_count > 2 ? "the other two inputs" : "one image");
    for (int axis = LK_WINDOW_AXES + 1 - x->type.shape.rank; axis < LK_WINDOW_AXES; axis++) {
        const double slack = 1e-9; /* for strides that are no powers of two */
        double offset = floor((other->shift[axis] - own->shift[axis]) / own->scale[axis] + slack);
        if (!(fabs(other->scale[axis] / own->scale[axis] - 1) < slack))
            return lk_fail(LK_ERR_SHAPE, "the cells of %s and of %s differ in size; give 'offset'",
                           lk_var_phrase(x).text, lk_var_phrase(like).text);
        if (!(offset >= 0 && offset < 0x1p62))
            return lk_fail(LK_ERR_SHAPE, "%s does not cover %s; pad it, or give 'offset'",
                           lk_var_phrase(x).text, lk_var_phrase(like).text);
        offsets->dims[offsets->rank++] = (int64_t)offset;
    }
    return LK_OK;
}

/* `found` has room for two traces. */
static lk_status find_offsets(const lk_op_call *call, mapping found[], lk_shape *offsets)
{
    size_t nodes = call->graph->nodes.count, common = nodes - 1;
    mapping *own = found, *other = found + nodes;
    LK_TRY(trace(call->inputs[0], own));
    LK_TRY(trace(call->inputs[1], other));
    if (call->input_count > 2)
        return line_up(call, &own[call->inputs[2]->node->id], &other[call->inputs[3]->node->id],
                       offsets);
    while (common && !(own[common].known && other[common].known))
        common--;
    return line_up(call, &own[common], &other[common], offsets);
}

static lk_status check_images(const lk_op_call *call)
{
    lk_var x = call->inputs[0], like = call->inputs[1];
    int rank = x->type.shape.rank;
    if (call->input_count == 3 || (call->input_count == 4 && lk_attr_get(call->attrs, "offset")))
        return lk_fail(LK_ERR_ARGUMENT, "crop takes two inputs, or four and no 'offset'");
    if (rank < 2 || rank > 1 + LK_WINDOW_AXES || like->type.shape.rank != rank)
        return lk_fail(LK_ERR_SHAPE,
                       "crop takes two images with the same one to three axes after their "
                       "channels, but has %s and %s",
                       lk_var_phrase(x).text, lk_var_phrase(like).text);
    return LK_OK;
}

/* The offsets are found once, and kept as the attribute. */
static lk_var crop_layer(const lk_op_call *call)
{
    lk_attr *attrs = lk_attr_copy(call->attrs);
    mapping *found = NULL;
    lk_shape offsets = {0};
    lk_status status = attrs ? check_images(call) : LK_ERR_NOMEM;
    if (status == LK_OK && !lk_attr_get(attrs, "offset")) {
        status = LK_NEW(found, 2 * call->graph->nodes.count);
        if (status == LK_OK)
            status = find_offsets(call, found, &offsets);
        if (status == LK_OK)
            status = lk_attr_put(attrs, "offset", lk_attr_shape(&offsets));
    }
    lk_op_call settled = *call;
    settled.attrs = attrs;
    lk_var result = status == LK_OK ? lk_op_add_whole(&settled, call->inputs, 2)
                                    : lk_poison(call->graph, status);
    free(found);
    lk_attr_free(attrs);
    return result;
}

static lk_var crop_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], like = call->inputs[1], result = x;
    int axes = x->type.shape.rank - 1;
    int64_t offsets[LK_WINDOW_AXES] = {0};
    lk_status status = lk_read_per_axis(call->attrs, "offset", axes, 0, offsets);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    for (int axis = 1; axis <= axes; axis++) {
        int64_t offset = offsets[LK_WINDOW_AXES - 1 - axes + axis],
                size = like->type.shape.dims[axis];
        if (offset + size > x->type.shape.dims[axis])
            return lk_reject(call->graph, LK_ERR_SHAPE,
                             "%s does not fit into %s at the offset %" PRId64 " of axis %d",
                             lk_var_phrase(like).text, lk_var_phrase(x).text, offset, axis);
        result = lk_part(result, axis, offset, size);
    }
    return result;
}

const lk_op_def lk_op_crop = {
    .name = "crop",
    .doc = "Of two images (x, like): x, cut to like's size along the axes after the channels. "
           "Without `offset`, they are lined up by following their convolutions, poolings and "
           "crops back to an image that both come from; or to two further inputs, one for each, "
           "that stand for the same cells.",
    .min_inputs = 2,
    .max_inputs = 4,
    .attributes = (const lk_option[]){{"offset", LK_OPTION_WHOLE, "null",
                                       "the first cell, or that for each axis", LK_PER_AXIS},
                                      {0}},
    .compose = crop_compose,
    .layer = crop_layer,
    .layer_inputs = 4,
};

#include "graph/ops/window.h"

#include <inttypes.h>

enum { MAX_SIDE = 1 << 30 };

/* One value serves both axes. */
static lk_status read_pair(const lk_attr *attrs, const char *key, int64_t pair[2])
{
    const lk_attr *value = lk_attr_get(attrs, key);
    size_t count = lk_attr_count(value);
    for (size_t axis = 0; axis < 2; axis++) {
        const lk_attr *item = count ? lk_attr_item(value, axis % count) : NULL;
        if (!item || item->integer > MAX_SIDE || (item != value && item->kind != LK_ATTR_INT))
            return lk_fail(LK_ERR_ARGUMENT,
                           "'%s' is %s; give a number up to %d, or [height, width]", key,
                           lk_attr_phrase(value).text, MAX_SIDE);
        pair[axis] = item->integer;
    }
    return LK_OK;
}

lk_status lk_window_read(const lk_op_call *call, const char *size_key, lk_window *window,
                         lk_type *result)
{
    lk_var x = call->inputs[0];
    const lk_attr *attrs = call->attrs;
    if (x->type.shape.rank != 3)
        return lk_fail(LK_ERR_SHAPE,
                       "%s takes an image [channels, height, width], but %s is not one; change its "
                       "shape, or put a reshape before",
                       call->op->name, lk_var_phrase(x).text);
    LK_TRY(lk_check_real(x));
    LK_TRY(read_pair(attrs, size_key, window->size));
    LK_TRY(read_pair(attrs, lk_attr_get(attrs, "stride") ? "stride" : size_key, window->stride));
    LK_TRY(read_pair(attrs, "pad", window->pad_before));
    *result = (lk_type){x->type.dtype, x->type.rows, {3, {0, 0, x->type.shape.dims[0]}}};
    for (int axis = 0; axis < 2; axis++) {
        int64_t in = x->type.shape.dims[1 + axis];
        int64_t size = window->size[axis], stride = window->stride[axis];
        int64_t padding = 2 * window->pad_before[axis];
        if (lk_text_is(attrs, "pad", "same"))
            padding = lk_max(0, (lk_ceil_div(in, stride) - 1) * stride + size - in);
        if (size > in + padding)
            return lk_fail(LK_ERR_SHAPE,
                           "a %s of %" PRId64
                           " does not fit in %s; make it smaller, or add padding",
                           size_key, size, lk_var_phrase(x).text);
        window->pad_before[axis] = padding / 2;
        window->pad_after[axis] = padding - padding / 2;
        result->shape.dims[axis] = (in + padding - size) / stride + 1;
    }
    return LK_OK;
}

void lk_window_describe(lk_kernel_kind kind, const lk_node *node, const lk_type *x,
                        const lk_type *y, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    int64_t in[LK_MAX_DIMS], out[LK_MAX_DIMS];
    lk_type_dims(x, sizes, in);
    lk_type_dims(y, sizes, out);
    desc->kind = kind;
    desc->dtype = x->dtype;
    desc->epilogue = node->args.epilogue;
    desc->sliding =
        (lk_sliding){node->args.window, in[0], in[3], out[3], {in[1], in[2]}, {out[1], out[2]}};
}

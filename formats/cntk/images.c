/* Functions of images. CNTK's windows have an entry for every axis, the channels' too, which is its
 * last. */
#include "formats/cntk/call.h"

typedef struct window_axis {
    int64_t size, stride, dilation, before, after;
    bool is_auto;
} window_axis;

/* For each axis of an image, row-major. */
typedef struct window {
    int rank;
    window_axis axes[LK_MAX_RANK];
} window;

/* A short list repeats its last entry up to `reach`. */
static int64_t entry_of(const lk_cntk_call *call, const char *key, int axis, int reach,
                        int64_t otherwise)
{
    const lk_attr *list = lk_attr_get(call->attrs, key);
    size_t count = lk_attr_count(list), index = (size_t)axis;
    if (!count || (index >= count && axis >= reach))
        return otherwise;
    return lk_attr_item(list, index < count ? index : count - 1)->integer;
}

/* `sizes` are those of the image's last axes. The attributes' short lists reach over so many. */
static window read_window(const lk_cntk_call *call, int rank, const lk_shape *sizes, int reach)
{
    window w = {rank};
    for (int k = 0; k < rank; k++)
        w.axes[rank - 1 - k] = (window_axis){k < sizes->rank ? sizes->dims[sizes->rank - 1 - k] : 1,
                                             entry_of(call, "strides", k, reach, 1),
                                             entry_of(call, "dilation", k, reach, 1),
                                             entry_of(call, "lowerPad", k, reach, 0),
                                             entry_of(call, "upperPad", k, reach, 0),
                                             entry_of(call, "autoPadding", k, reach, 0)};
    return w;
}

/* The options for the axes from `first` on. */
static lk_phrase window_options(const window *w, int first, bool convolves)
{
    lk_shape sizes = {0}, strides = {0}, dilations = {0}, ends = {0};
    lk_phrase pads = {""};
    for (int i = first; i < w->rank; i++) {
        const window_axis *axis = &w->axes[i];
        sizes.dims[sizes.rank++] = axis->size;
        strides.dims[strides.rank++] = axis->stride;
        dilations.dims[dilations.rank++] = axis->dilation;
        ends.dims[ends.rank++] = axis->is_auto ? 0 : axis->after;
        lk_phrase_add(&pads, axis->is_auto ? "auto, " : "%" PRId64 ", ", axis->before);
    }
    lk_phrase options =
        lk_phrase_of("%s: %s, stride: %s, pad: [%s], pad_end: %s", convolves ? "kernel" : "window",
                     lk_shape_text(&sizes).text, lk_shape_text(&strides).text, pads.text,
                     lk_shape_text(&ends).text);
    if (convolves)
        lk_phrase_add(&options, ", dilation: %s, bias: false", lk_shape_text(&dilations).text);
    return options;
}

/* The `head` first axes of a shape become one. */
static lk_shape merged_head(const lk_shape *shape, int head)
{
    lk_shape merged = *shape;
    merged.rank = head;
    merged.dims[0] = lk_shape_count(&merged);
    merged.rank = 1;
    for (int i = head; i < shape->rank && merged.rank < LK_MAX_RANK; i++)
        merged.dims[merged.rank++] = shape->dims[i];
    return merged;
}

static lk_var refuse_free(const lk_cntk_call *call, lk_var x)
{
    return lk_reject(call->graph, LK_ERR_SHAPE, "%s must have axes, and none that is free",
                     lk_var_phrase(x).text);
}

static bool is_image(lk_var x)
{
    return x->type.shape.rank && !lk_has_free_axis(&x->type.shape);
}

/* A file can say that the kernel slides along the channels too, but CNTK does not run that. */
static bool spans_channels(const window_axis *axis, int64_t channels, int64_t groups)
{
    return groups > 1 ||
           (axis->size == channels &&
            (axis->is_auto ? axis->stride >= channels : !axis->before && !axis->after));
}

static lk_var transposed_convolution(const lk_cntk_call *call, lk_var x, lk_var kernel,
                                     const window *w)
{
    lk_shape size = lk_cntk_shape(call->attrs, "outputShape");
    lk_phrase options = window_options(w, 1, true);
    lk_phrase_add(&options, ", filters: %" PRId64, w->axes[0].size);
    if (size.rank == w->rank && size.dims[size.rank - 1]) {
        memmove(size.dims, size.dims + 1, (size_t)--size.rank * sizeof size.dims[0]);
        lk_phrase_add(&options, ", output_size: %s", lk_shape_text(&size).text);
    }
    return lk_cntk_apply_named(call, "conv_transpose", (const lk_var[]){x, kernel}, 2,
                               options.text);
}

lk_var lk_cntk_convolution(const lk_cntk_call *call)
{
    lk_var kernel = call->in[0], x = call->in[1];
    if (!is_image(x) || !is_image(kernel))
        return refuse_free(call, is_image(x) ? kernel : x);
    lk_shape image = x->type.shape;
    int filter_axes = kernel->type.shape.rank - image.rank;
    if (filter_axes < 0)
        return lk_reject(call->graph, LK_ERR_SHAPE, "the kernel %s has fewer axes than %s",
                         lk_var_phrase(kernel).text, lk_var_phrase(x).text);
    lk_shape weight = merged_head(&kernel->type.shape, filter_axes);
    window w = read_window(call, image.rank, &weight, image.rank - 1);
    int64_t groups = lk_max(1, lk_get_int(call->attrs, "groups"));
    if (lk_attr_count(lk_attr_get(call->attrs, "strides")) < (size_t)image.rank)
        w.axes[0].stride = image.dims[0];
    if (lk_get_int(call->attrs, "transpose"))
        return transposed_convolution(call, x, lk_cntk_reshaped(kernel, weight), &w);
    if (!spans_channels(&w.axes[0], image.dims[0], groups))
        return lk_reject(call->graph, LK_ERR_SHAPE, "the kernel %s must span the channels of %s",
                         lk_var_phrase(kernel).text, lk_var_phrase(x).text);
    lk_phrase options = window_options(&w, 1, true);
    lk_phrase_add(&options, ", filters: %" PRId64 ", groups: %" PRId64, weight.dims[0], groups);
    return lk_cntk_apply_named(call, "conv", (const lk_var[]){x, lk_cntk_reshaped(kernel, weight)},
                               2, options.text);
}

/* The first axes that the window leaves alone are the channels; there are `*head` of them. */
static lk_phrase pooling_options(const lk_cntk_call *call, lk_var x, const char *key, int *head)
{
    const lk_shape *image = &x->type.shape;
    lk_shape sizes = lk_cntk_shape(call->attrs, key);
    if (sizes.rank == 1 && sizes.dims[0] == LK_CNTK_UNKNOWN_SHAPE) {
        sizes.rank = image->rank - 1;
        memcpy(sizes.dims, image->dims + 1, (size_t)sizes.rank * sizeof sizes.dims[0]);
    }
    window w = read_window(call, image->rank, &sizes, sizes.rank);
    for (*head = 0; *head < image->rank - 1; ++*head) {
        const window_axis *axis = &w.axes[*head];
        bool fits_as_it_is = *head == 1 && image->rank <= 1 + LK_WINDOW_AXES;
        if (fits_as_it_is || axis->size != 1 || axis->stride != 1 || axis->before || axis->after)
            break;
    }
    lk_phrase options = window_options(&w, *head, false);
    lk_phrase_add(&options, ", ceil: %s", lk_cntk_truth(lk_get_int(call->attrs, "ceilOutDim")));
    return options;
}

/* Undoes merged_head(). */
static lk_var with_head(lk_var y, lk_shape like, int head)
{
    if (lk_poisoned(y))
        return y;
    for (int i = head; i < like.rank; i++)
        like.dims[i] = y->type.shape.dims[1 + i - head];
    return lk_cntk_reshaped(y, like);
}

static lk_var as_image(lk_var x, int head)
{
    return lk_cntk_reshaped(x, merged_head(&x->type.shape, head));
}

lk_var lk_cntk_pooling(const lk_cntk_call *call)
{
    lk_var x = call->in[0];
    int head;
    if (!is_image(x))
        return refuse_free(call, x);
    bool averages = lk_get_int(call->attrs, "poolingType");
    lk_phrase options = pooling_options(call, x, "poolingWindowShape", &head);
    if (averages && lk_get_int(call->attrs, "includePad"))
        lk_phrase_add(&options, ", count_pad: true");
    lk_var y = lk_apply1(averages ? "average_pool" : "max_pool", as_image(x, head), options.text);
    return with_head(y, x->type.shape, head);
}

lk_var lk_cntk_unpooling(const lk_cntk_call *call)
{
    lk_var y = call->in[0], x = call->in[1];
    int head;
    if (!is_image(x) || !is_image(y))
        return refuse_free(call, is_image(x) ? y : x);
    lk_phrase options = pooling_options(call, x, "unpoolingWindowShape", &head);
    return with_head(lk_apply2("max_unpool", as_image(y, head), as_image(x, head), options.text),
                     x->type.shape, head);
}

lk_var lk_cntk_roi_pooling(const lk_cntk_call *call)
{
    lk_shape size = lk_cntk_shape(call->attrs, "roiOutputShape");
    if (!lk_attr_get(call->attrs, "spatialScale"))
        return lk_reject(call->graph, LK_ERR_DATA,
                         "its regions are fractions of the image, as before CNTK 2.1, which is not "
                         "supported");
    return lk_apply2("roi_pool", call->in[0], call->in[1],
                     LK_OPTIONS("size: %s, scale: %s", lk_shape_text(&size).text,
                                lk_cntk_real_text(call, "spatialScale").text));
}

lk_var lk_cntk_crop(const lk_cntk_call *call)
{
    lk_shape offset = lk_cntk_shape(call->attrs, "offset");
    return lk_apply("crop", call->in, call->count,
                    offset.rank ? LK_OPTIONS("offset: %s", lk_shape_text(&offset).text) : NULL);
}

static lk_phrase time_constant(const lk_cntk_call *call, const char *key)
{
    double samples = lk_get_real(call->attrs, key);
    return samples < 0      ? lk_phrase_of("cumulative")
           : isinf(samples) ? lk_phrase_of("infinite")
                            : lk_real_text(samples);
}

/* The parameter that a constant is kept in. */
static lk_var kept(lk_var x)
{
    while (lk_cntk_made_by(x, "reshape") || lk_cntk_made_by(x, "cast"))
        x = x->node->inputs[0];
    return x;
}

/* Before version 4 there is no count, and it starts at 0. */
static lk_var new_count(const lk_cntk_call *call)
{
    return lk_parameter(call->graph, LK_OPTIONS("%s.running_count", call->node->label),
                        "shape: [], type: float64, init: 0, trainable: false");
}

lk_var lk_cntk_batch_normalization(const lk_cntk_call *call)
{
    lk_var *in = call->in;
    const lk_var inputs[] = {lk_get_int(call->attrs, "spatial") && in[0]->type.shape.rank
                                 ? in[0]
                                 : lk_cntk_flattened(in[0]),
                             lk_cntk_flattened(in[1]),
                             lk_cntk_flattened(in[2]),
                             kept(in[3]),
                             kept(in[4]),
                             call->count > 5 ? kept(in[5]) : new_count(call)};
    lk_var y = lk_cntk_apply_named(call, "batch_norm", inputs, LK_COUNT(inputs),
                                   LK_OPTIONS("eps: %s, time_constant: %s, blend_time_constant: %s",
                                              lk_cntk_real_text(call, "epsilon").text,
                                              time_constant(call, "normalizationTimeConstant").text,
                                              time_constant(call, "blendTimeConstant").text));
    return lk_cntk_reshaped(y, in[0]->type.shape);
}

/* Convolution on oneDNN, in float32 or bfloat16. A task runs a single-threaded primitive over a few
 * samples. The weight is put into oneDNN's layout once a launch; its gradient is the sum of the
 * tasks' own, in float32, taken back out of that layout. */
#include "device/cpu/cpu.h"
#include "device/cpu/onednn/primitive.h"
#include "device/sizes.h"

typedef struct conv_kernel {
    lk_kernel kernel;
    lk_kernel_kind kind;
    lk_sliding conv;
    lk_epilogue epilogue;
    dnnl_engine_t engine;
    lk_dnnl_primitive full, last, reorder; /* `last` serves a last task with fewer samples */
    int64_t samples_per_task, tasks, packed_bytes;
} conv_kernel;

static int weight_role(const conv_kernel *k)
{
    return k->kind == LK_KERNEL_CONV_WEIGHT_GRAD ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
}

static lk_status reorder_weight(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)task, (void)scratch;
    const conv_kernel *k = launch->kernel;
    bool outwards = k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
    const lk_dnnl_argument arguments[] = {
        {DNNL_ARG_FROM, outwards ? launch->shared : launch->buffers[1]},
        {DNNL_ARG_TO, outwards ? launch->buffers[2] : launch->shared}};
    return lk_dnnl_execute(k->engine, &k->reorder, arguments, 2);
}

static void relu_in_bfloat16(int64_t count, uint16_t *values)
{
    enum { MINUS_ZERO = 0x8000, MINUS_INFINITY = 0xFF80 };
    for (int64_t i = 0; i < count; i++)
        values[i] = values[i] > MINUS_ZERO && values[i] <= MINUS_INFINITY ? 0 : values[i];
}

static lk_status convolve(const lk_launch *launch, int64_t task, void *scratch)
{
    const conv_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    char *const *buffers = (char *const *)launch->buffers, *packed = launch->shared;
    int64_t sample = task * k->samples_per_task, size = lk_dtype_size(k->kernel.dtype);
    int64_t x_at = lk_images_count(sample, conv->in, conv->channels) * size;
    int64_t y_at = lk_images_count(sample, conv->out, conv->filters) * size;
    lk_dnnl_argument arguments[LK_DNNL_MAX_ARGUMENTS] = {{DNNL_ARG_SCRATCHPAD, scratch},
                                                         {weight_role(k), packed}};
    if (k->kind == LK_KERNEL_CONV) {
        arguments[2] = (lk_dnnl_argument){DNNL_ARG_SRC, buffers[0] + x_at};
        arguments[3] = (lk_dnnl_argument){DNNL_ARG_DST, buffers[2 + k->epilogue.bias] + y_at};
        arguments[4] = (lk_dnnl_argument){DNNL_ARG_BIAS, buffers[2]};
    } else if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        arguments[2] = (lk_dnnl_argument){DNNL_ARG_DIFF_DST, buffers[0] + y_at};
        arguments[3] = (lk_dnnl_argument){DNNL_ARG_DIFF_SRC, buffers[2] + x_at};
    } else {
        arguments[1].data = packed + task * k->packed_bytes;
        arguments[2] = (lk_dnnl_argument){DNNL_ARG_DIFF_DST, buffers[0] + y_at};
        arguments[3] = (lk_dnnl_argument){DNNL_ARG_SRC, buffers[1] + x_at};
    }
    int64_t samples = lk_min(k->samples_per_task, conv->batch - sample);
    LK_TRY(lk_dnnl_execute(k->engine, samples < k->samples_per_task ? &k->last : &k->full,
                           arguments, 4 + k->epilogue.bias));
    if (k->epilogue.relu) { /* oneDNN's own would turn NaN into 0 */
        lk_block maps = {1, lk_images_count(samples, conv->out, conv->filters)};
        if (k->kernel.dtype == LK_BFLOAT16)
            relu_in_bfloat16(maps.width, arguments[3].data);
        else
            launch->loops->epilogue(maps, arguments[3].data, NULL, true);
    }
    return LK_OK;
}

static lk_status add_weight_parts(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const conv_kernel *k = launch->kernel;
    lk_launch wide = *launch;
    wide.loops = launch->cpu->loops->of[LK_FLOAT32];
    lk_cpu_add_parts(&wide, LK_FLOAT32, k->tasks, k->packed_bytes / (int64_t)sizeof(float), task);
    return LK_OK;
}

/* What describing a primitive needs, and must free afterwards. */
typedef struct draft {
    lk_dnnl_owned_layout x, y, bias, any_weight, any_sums, plain_weight;
    dnnl_primitive_attr_t attr;
    dnnl_primitive_desc_t forward;
} draft;

/* oneDNN lists the sizes channels first, and a grouped weight has one more axis before them. */
static dnnl_status_t draft_layouts(const conv_kernel *k, int64_t samples, draft *d)
{
    static const dnnl_format_tag_t images[] = {dnnl_ndhwc, dnnl_nhwc};
    static const dnnl_format_tag_t weights[][2] = {{dnnl_odhwi, dnnl_godhwi},
                                                   {dnnl_ohwi, dnnl_gohwi}};
    const lk_sliding *conv = &k->conv;
    dnnl_data_type_t type = lk_dnnl_type(k->kernel.dtype);
    int first = lk_first_real_axis(conv), rank = 2, grouped = conv->groups > 1;
    dnnl_dims_t x = {samples, conv->channels}, y = {samples, conv->filters}, bias = {conv->filters};
    dnnl_dims_t weight = {conv->groups};
    weight[grouped] = conv->filters / conv->groups;
    weight[grouped + 1] = conv->channels / conv->groups;
    for (int axis = first; axis < LK_WINDOW_AXES; axis++, rank++) {
        x[rank] = conv->in[axis];
        y[rank] = conv->out[axis];
        weight[grouped + rank] = conv->window.size[axis];
    }
    LK_DNNL_TRY(lk_dnnl_layout_init(&d->x, rank, x, type, images[first]));
    LK_DNNL_TRY(lk_dnnl_layout_init(&d->y, rank, y, type, images[first]));
    LK_DNNL_TRY(lk_dnnl_layout_init(&d->bias, 1, bias, type, dnnl_x));
    LK_DNNL_TRY(
        lk_dnnl_layout_init(&d->any_weight, grouped + rank, weight, type, dnnl_format_tag_any));
    LK_DNNL_TRY(
        lk_dnnl_layout_init(&d->any_sums, grouped + rank, weight, dnnl_f32, dnnl_format_tag_any));
    return lk_dnnl_layout_init(&d->plain_weight, grouped + rank, weight, type,
                               weights[first][grouped]);
}

static dnnl_status_t create_reorder(conv_kernel *k, lk_dnnl_layout plain)
{
    lk_dnnl_layout packed = lk_dnnl_layout_of(&k->full, weight_role(k));
    bool outwards = k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
    k->packed_bytes = (int64_t)dnnl_memory_desc_get_size(packed);
    LK_DNNL_TRY(dnnl_reorder_primitive_desc_create(&k->reorder.desc, outwards ? packed : plain,
                                                   k->engine, outwards ? plain : packed, k->engine,
                                                   NULL));
    return dnnl_primitive_create(&k->reorder.code, k->reorder.desc);
}

static dnnl_status_t create_from_draft(conv_kernel *k, int64_t samples, draft *d,
                                       lk_dnnl_primitive *p)
{
    const lk_window *window = &k->conv.window;
    LK_DNNL_TRY(draft_layouts(k, samples, d));
    LK_DNNL_TRY(lk_dnnl_create_attributes(&d->attr));
    lk_dnnl_conv conv = {
        .x = LK_DNNL_BORROW(d->x),
        .weight = LK_DNNL_BORROW(d->any_weight),
        .bias = k->epilogue.bias ? LK_DNNL_BORROW(d->bias) : NULL,
        .y = LK_DNNL_BORROW(d->y),
    };
    for (int axis = lk_first_real_axis(&k->conv), i = 0; axis < LK_WINDOW_AXES; axis++, i++) {
        conv.stride[i] = window->stride[axis];
        conv.gaps[i] = window->dilation[axis] - 1;
        conv.before[i] = window->pad_before[axis];
        conv.after[i] = window->pad_after[axis];
    }
    if (k->kind != LK_KERNEL_CONV)
        LK_DNNL_TRY(
            lk_dnnl_describe_conv(&d->forward, k->engine, LK_KERNEL_CONV, &conv, NULL, NULL));
    if (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD)
        conv.weight = LK_DNNL_BORROW(d->any_sums);
    if (p == &k->last)
        conv.weight = lk_dnnl_layout_of(&k->full, weight_role(k));
    LK_DNNL_TRY(lk_dnnl_describe_conv(&p->desc, k->engine, k->kind, &conv, d->forward, d->attr));
    LK_DNNL_TRY(lk_dnnl_compile(p, "gemm:", &k->kernel));
    return p == &k->full ? create_reorder(k, LK_DNNL_BORROW(d->plain_weight)) : dnnl_success;
}

static dnnl_status_t create_primitive(conv_kernel *k, int64_t samples, lk_dnnl_primitive *p)
{
    draft d = {.attr = NULL};
    dnnl_status_t status = create_from_draft(k, samples, &d, p);
    lk_dnnl_layout_free(d.x);
    lk_dnnl_layout_free(d.y);
    lk_dnnl_layout_free(d.bias);
    lk_dnnl_layout_free(d.any_weight);
    lk_dnnl_layout_free(d.any_sums);
    lk_dnnl_layout_free(d.plain_weight);
    dnnl_primitive_attr_destroy(d.attr);
    dnnl_primitive_desc_destroy(d.forward);
    return status;
}

static dnnl_status_t create_primitives(conv_kernel *k)
{
    int64_t left_over = k->conv.batch % k->samples_per_task;
    LK_DNNL_TRY(dnnl_engine_create(&k->engine, dnnl_cpu, 0));
    LK_DNNL_TRY(create_primitive(k, k->samples_per_task, &k->full));
    return left_over ? create_primitive(k, left_over, &k->last) : dnnl_success;
}

static void release(lk_kernel *kernel)
{
    conv_kernel *k = (conv_kernel *)kernel;
    lk_dnnl_release(&k->full);
    lk_dnnl_release(&k->last);
    lk_dnnl_release(&k->reorder);
    if (k->engine)
        dnnl_engine_destroy(k->engine);
}

lk_status lk_onednn_conv(const lk_kernel_desc *desc, lk_kernel **out)
{
    if (lk_skips_cells(&desc->sliding.window))
        return LK_OK;
    conv_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    k->kernel.release = release;
    k->kernel.dtype = desc->dtype;
    k->kind = desc->kind;
    k->conv = desc->sliding;
    k->epilogue = desc->epilogue;
    k->samples_per_task = lk_conv_samples_per_task(&k->conv);
    k->tasks = lk_ceil_div(k->conv.batch, k->samples_per_task);
    dnnl_status_t status = create_primitives(k);
    if (status != dnnl_success)
        return lk_dnnl_give_up(&k->kernel, status);
    *out = &k->kernel;

    lk_stage *stages = k->kernel.stages;
    lk_stage reorder = {reorder_weight, 1};
    lk_stage main = {convolve, k->tasks, LK_TOO_LARGE};
    k->kernel.shared_bytes = k->packed_bytes;
    if (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        int64_t sums = k->packed_bytes / (int64_t)sizeof(float);
        k->kernel.shared_bytes *= k->tasks;
        stages[0] = main;
        stages[1] =
            (lk_stage){add_weight_parts, lk_ceil_div(sums, LK_PART_SUM_VALUES), k->tasks * sums};
        stages[2] = reorder;
    } else {
        stages[0] = reorder;
        stages[1] = main;
    }
    return LK_OK;
}

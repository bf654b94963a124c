/* float32 convolution on oneDNN. A task runs a single-threaded primitive over a few samples. The
 * weight is put into oneDNN's layout once a launch; its gradient is the sum of the tasks' own,
 * taken back out of that layout. */
#include "device/cpu/cpu.h"
#include "device/cpu/onednn/versions.h"
#include "device/sizes.h"

#include <dnnl_debug.h>

typedef struct primitive {
    dnnl_primitive_desc_t desc;
    dnnl_primitive_t code;
} primitive;

typedef struct conv_kernel {
    lk_kernel kernel;
    lk_kernel_kind kind;
    lk_sliding conv;
    lk_epilogue epilogue;
    dnnl_engine_t engine;
    primitive full, last, reorder; /* `last` serves a last task with fewer samples */
    int64_t samples_per_task, tasks, packed_values;
} conv_kernel;

typedef struct argument {
    int role;
    void *data;
} argument;

enum { MAX_ARGUMENTS = 5 };

#define DNNL_TRY(call)                 \
    do {                               \
        dnnl_status_t tried_ = (call); \
        if (tried_ != dnnl_success)    \
            return tried_;             \
    } while (0)

static lk_status status_of(dnnl_status_t status)
{
    if (status == dnnl_success)
        return LK_OK;
    return lk_fail(status == dnnl_out_of_memory ? LK_ERR_NOMEM : LK_ERR_DEVICE,
                   "oneDNN's convolution failed: %s", dnnl_status2str(status));
}

static lk_dnnl_layout layout_of(const primitive *p, int role)
{
    return dnnl_primitive_desc_query_md(p->desc, dnnl_query_exec_arg_md, role);
}

static int weight_role(const conv_kernel *k)
{
    return k->kind == LK_KERNEL_CONV_WEIGHT_GRAD ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
}

/* The handles made here only wrap pointers. Making them at each call keeps the threads apart. */
static lk_status execute(const conv_kernel *k, const primitive *p, const argument arguments[],
                         int count)
{
    dnnl_exec_arg_t wrapped[MAX_ARGUMENTS] = {{0}};
    dnnl_stream_t stream = NULL;
    dnnl_status_t status = dnnl_stream_create(&stream, k->engine, dnnl_stream_default_flags);
    for (int i = 0; status == dnnl_success && i < count; i++) {
        wrapped[i].arg = arguments[i].role;
        status = dnnl_memory_create(&wrapped[i].memory, layout_of(p, arguments[i].role), k->engine,
                                    arguments[i].data);
    }
    if (status == dnnl_success)
        status = dnnl_primitive_execute(p->code, stream, count, wrapped);
    if (status == dnnl_success)
        status = dnnl_stream_wait(stream);
    for (int i = 0; i < count; i++)
        dnnl_memory_destroy(wrapped[i].memory);
    dnnl_stream_destroy(stream);
    return status_of(status);
}

static lk_status reorder_weight(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)task, (void)scratch;
    const conv_kernel *k = launch->kernel;
    bool outwards = k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
    const argument arguments[] = {{DNNL_ARG_FROM, outwards ? launch->shared : launch->buffers[1]},
                                  {DNNL_ARG_TO, outwards ? launch->buffers[2] : launch->shared}};
    return execute(k, &k->reorder, arguments, 2);
}

static lk_status convolve(const lk_launch *launch, int64_t task, void *scratch)
{
    const conv_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    float *const *buffers = (float *const *)launch->buffers, *packed = launch->shared;
    int64_t sample = task * k->samples_per_task;
    int64_t x_at = lk_images_count(sample, conv->in, conv->channels);
    int64_t y_at = lk_images_count(sample, conv->out, conv->filters);
    argument arguments[MAX_ARGUMENTS] = {{DNNL_ARG_SCRATCHPAD, scratch}, {weight_role(k), packed}};
    if (k->kind == LK_KERNEL_CONV) {
        arguments[2] = (argument){DNNL_ARG_SRC, buffers[0] + x_at};
        arguments[3] = (argument){DNNL_ARG_DST, buffers[2 + k->epilogue.bias] + y_at};
        arguments[4] = (argument){DNNL_ARG_BIAS, buffers[2]};
    } else if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        arguments[2] = (argument){DNNL_ARG_DIFF_DST, buffers[0] + y_at};
        arguments[3] = (argument){DNNL_ARG_DIFF_SRC, buffers[2] + x_at};
    } else {
        arguments[1].data = packed + task * k->packed_values;
        arguments[2] = (argument){DNNL_ARG_DIFF_DST, buffers[0] + y_at};
        arguments[3] = (argument){DNNL_ARG_SRC, buffers[1] + x_at};
    }
    int64_t samples = lk_min(k->samples_per_task, conv->batch - sample);
    LK_TRY(execute(k, samples < k->samples_per_task ? &k->last : &k->full, arguments,
                   4 + k->epilogue.bias));
    if (k->epilogue.relu) { /* oneDNN's own would turn NaN into 0 */
        lk_block maps = {1, lk_images_count(samples, conv->out, conv->filters)};
        launch->loops->epilogue(maps, arguments[3].data, NULL, true);
    }
    return LK_OK;
}

static lk_status add_weight_parts(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const conv_kernel *k = launch->kernel;
    lk_cpu_add_parts(launch, LK_FLOAT32, k->tasks, k->packed_values, task);
    return LK_OK;
}

/* What describing a primitive needs, and must free afterwards. */
typedef struct draft {
    lk_dnnl_owned_layout x, y, bias, any_weight, plain_weight;
    dnnl_primitive_attr_t attr;
    dnnl_primitive_desc_t forward;
} draft;

/* oneDNN lists the sizes channels first, and a grouped weight has one more axis before them. */
static dnnl_status_t draft_layouts(const lk_sliding *conv, int64_t samples, draft *d)
{
    static const dnnl_format_tag_t images[] = {dnnl_ndhwc, dnnl_nhwc};
    static const dnnl_format_tag_t weights[][2] = {{dnnl_odhwi, dnnl_godhwi},
                                                   {dnnl_ohwi, dnnl_gohwi}};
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
    DNNL_TRY(lk_dnnl_layout_init(&d->x, rank, x, dnnl_f32, images[first]));
    DNNL_TRY(lk_dnnl_layout_init(&d->y, rank, y, dnnl_f32, images[first]));
    DNNL_TRY(lk_dnnl_layout_init(&d->bias, 1, bias, dnnl_f32, dnnl_x));
    DNNL_TRY(
        lk_dnnl_layout_init(&d->any_weight, grouped + rank, weight, dnnl_f32, dnnl_format_tag_any));
    return lk_dnnl_layout_init(&d->plain_weight, grouped + rank, weight, dnnl_f32,
                               weights[first][grouped]);
}

static dnnl_status_t create_reorder(conv_kernel *k, lk_dnnl_layout plain)
{
    lk_dnnl_layout packed = layout_of(&k->full, weight_role(k));
    bool outwards = k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
    k->packed_values = (int64_t)(dnnl_memory_desc_get_size(packed) / sizeof(float));
    DNNL_TRY(dnnl_reorder_primitive_desc_create(&k->reorder.desc, outwards ? packed : plain,
                                                k->engine, outwards ? plain : packed, k->engine,
                                                NULL));
    return dnnl_primitive_create(&k->reorder.code, k->reorder.desc);
}

static dnnl_status_t create_from_draft(conv_kernel *k, int64_t samples, draft *d, primitive *p)
{
    const lk_window *window = &k->conv.window;
    DNNL_TRY(draft_layouts(&k->conv, samples, d));
    DNNL_TRY(dnnl_primitive_attr_create(&d->attr));
    DNNL_TRY(dnnl_primitive_attr_set_scratchpad_mode(d->attr, dnnl_scratchpad_mode_user));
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
        DNNL_TRY(lk_dnnl_describe_conv(&d->forward, k->engine, LK_KERNEL_CONV, &conv, NULL, NULL));
    if (p == &k->last)
        conv.weight = layout_of(&k->full, weight_role(k));
    DNNL_TRY(lk_dnnl_describe_conv(&p->desc, k->engine, k->kind, &conv, d->forward, d->attr));

    const char *implementation;
    DNNL_TRY(dnnl_primitive_desc_query(p->desc, dnnl_query_impl_info_str, 0, &implementation));
    if (strstr(implementation, "ref") || strstr(implementation, "gemm:"))
        return dnnl_unimplemented;
    int64_t scratch = (int64_t)dnnl_memory_desc_get_size(layout_of(p, DNNL_ARG_SCRATCHPAD));
    k->kernel.scratch_bytes = lk_max(k->kernel.scratch_bytes, scratch);
    DNNL_TRY(dnnl_primitive_create(&p->code, p->desc));
    return p == &k->full ? create_reorder(k, LK_DNNL_BORROW(d->plain_weight)) : dnnl_success;
}

static dnnl_status_t create_primitive(conv_kernel *k, int64_t samples, primitive *p)
{
    draft d = {.attr = NULL};
    dnnl_status_t status = create_from_draft(k, samples, &d, p);
    lk_dnnl_layout_free(d.x);
    lk_dnnl_layout_free(d.y);
    lk_dnnl_layout_free(d.bias);
    lk_dnnl_layout_free(d.any_weight);
    lk_dnnl_layout_free(d.plain_weight);
    dnnl_primitive_attr_destroy(d.attr);
    dnnl_primitive_desc_destroy(d.forward);
    return status;
}

static dnnl_status_t create_primitives(conv_kernel *k)
{
    int64_t left_over = k->conv.batch % k->samples_per_task;
    DNNL_TRY(dnnl_engine_create(&k->engine, dnnl_cpu, 0));
    DNNL_TRY(create_primitive(k, k->samples_per_task, &k->full));
    return left_over ? create_primitive(k, left_over, &k->last) : dnnl_success;
}

static void release(lk_kernel *kernel)
{
    conv_kernel *k = (conv_kernel *)kernel;
    const primitive owned[] = {k->full, k->last, k->reorder};
    for (size_t i = 0; i < LK_COUNT(owned); i++) {
        dnnl_primitive_destroy(owned[i].code);
        dnnl_primitive_desc_destroy(owned[i].desc);
    }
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
    k->kind = desc->kind;
    k->conv = desc->sliding;
    k->epilogue = desc->epilogue;
    k->samples_per_task = lk_conv_samples_per_task(&k->conv);
    k->tasks = lk_ceil_div(k->conv.batch, k->samples_per_task);
    dnnl_status_t status = create_primitives(k);
    if (status != dnnl_success) {
        release(&k->kernel);
        free(k);
        bool declined = status == dnnl_unimplemented || status == dnnl_invalid_arguments;
        return declined ? LK_OK : status_of(status);
    }
    *out = &k->kernel;

    lk_stage *stages = k->kernel.stages;
    lk_stage reorder = {reorder_weight, 1};
    lk_stage main = {convolve, k->tasks, LK_TOO_LARGE};
    k->kernel.shared_bytes = k->packed_values * (int64_t)sizeof(float);
    if (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        k->kernel.shared_bytes *= k->tasks;
        stages[0] = main;
        stages[1] = (lk_stage){add_weight_parts, lk_ceil_div(k->packed_values, LK_PART_SUM_VALUES),
                               k->tasks * k->packed_values};
        stages[2] = reorder;
    } else {
        stages[0] = reorder;
        stages[1] = main;
    }
    return LK_OK;
}

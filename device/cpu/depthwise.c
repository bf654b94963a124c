/* Convolution with one filter for each channel, where products over patches would be one value
 * wide, in the types and geometries that device/cpu/direct.c leaves. With the weight turned to
 * [taps, channels], each tap is a multiply-add along the channels, and the three directions differ
 * only in which factor they add to. */
#include "device/cpu/cpu.h"
#include "device/cpu/reach.h"
#include "device/sizes.h"

enum { X, WEIGHT, Y, ROLES };

typedef struct depthwise_kernel {
    lk_kernel kernel;
    lk_sliding conv;
    lk_epilogue epilogue;
    int result, x_buffer, y_buffer;
    int64_t taps, samples_per_task, tasks;
} depthwise_kernel;

static void add_window(const lk_launch *launch, void *const arrays[ROLES], int64_t position)
{
    const depthwise_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    const int64_t *size = conv->window.size, *dilation = conv->window.dilation;
    lk_reach reach[LK_WINDOW_AXES];
    int64_t sample = position, at[ROLES] = {[Y] = position};
    for (int axis = LK_WINDOW_AXES; axis-- > 0; sample /= conv->out[axis])
        reach[axis] = lk_reach_of(conv, axis, sample % conv->out[axis]);
    for (int64_t i = reach[0].first; i < reach[0].end; i++) {
        int64_t plane = sample * conv->in[0] + reach[0].origin + i * dilation[0];
        for (int64_t j = reach[1].first; j < reach[1].end; j++) {
            int64_t row = plane * conv->in[1] + reach[1].origin + j * dilation[1];
            for (int64_t tap = reach[2].first; tap < reach[2].end; tap++) {
                at[X] = row * conv->in[2] + reach[2].origin + tap * dilation[2];
                at[WEIGHT] = (i * size[1] + j) * size[2] + tap;
                void *runs[ROLES];
                for (int role = 0; role < ROLES; role++)
                    runs[role] =
                        lk_element(arrays[role], k->kernel.dtype, at[role] * conv->channels);
                const void *args[LK_MAP_MAX_ARGS] = {
                    runs[(k->result + 1) % ROLES], runs[(k->result + 2) % ROLES], runs[k->result]};
                launch->loops->formulas[LK_MAP_MULTIPLY_ADD](conv->channels, runs[k->result], args);
            }
        }
    }
}

static lk_status convolve(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const depthwise_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    lk_dtype dtype = k->kernel.dtype;
    int64_t first = task * k->samples_per_task,
            samples = lk_min(k->samples_per_task, conv->batch - first);
    int64_t channels = conv->channels, positions = lk_cell_count(conv->out);
    int64_t cells = k->result == X ? lk_cell_count(conv->in) : positions;
    void *arrays[ROLES] = {launch->buffers[k->x_buffer], launch->shared,
                           launch->buffers[k->y_buffer]};
    lk_block own = {samples * cells, channels, channels};
    void *sums;
    if (k->result == WEIGHT) {
        own.rows = k->taps;
        sums = arrays[WEIGHT] = lk_element(launch->shared, dtype, task * k->taps * channels);
    } else {
        sums = lk_element(arrays[k->result], dtype, first * cells * channels);
    }
    memset(sums, 0, (size_t)(own.rows * channels * lk_dtype_size(dtype)));
    for (int64_t position = first * positions; position < (first + samples) * positions; position++)
        add_window(launch, arrays, position);
    launch->loops->epilogue(own, sums, k->epilogue.bias ? launch->buffers[2] : NULL,
                            k->epilogue.relu);
    return LK_OK;
}

static lk_status add_weight_parts(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const depthwise_kernel *k = launch->kernel;
    lk_cpu_add_parts(launch, k->kernel.dtype, k->tasks, k->taps * k->conv.channels, task);
    return LK_OK;
}

/* The weight into the workspace, or its gradient out of there. */
static lk_status turn_weight(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)task, (void)scratch;
    const depthwise_kernel *k = launch->kernel;
    bool outwards = k->result == WEIGHT;
    void *from = outwards ? launch->shared : launch->buffers[1];
    void *to = outwards ? launch->buffers[2] : launch->shared;
    int64_t rows = outwards ? k->conv.channels : k->taps,
            width = outwards ? k->taps : k->conv.channels;
    for (int64_t row = 0; row < rows; row++)
        launch->loops->gather(width, lk_element(to, k->kernel.dtype, row * width),
                              lk_element(from, k->kernel.dtype, row), rows);
    return LK_OK;
}

lk_status lk_depthwise_conv(const lk_kernel_desc *desc, lk_kernel **out)
{
    const lk_sliding *conv = &desc->sliding;
    if (conv->groups == 1 || conv->groups != conv->channels || conv->groups != conv->filters)
        return LK_OK;
    depthwise_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->conv = *conv;
    k->epilogue = desc->epilogue;
    k->taps = lk_cell_count(conv->window.size);
    k->samples_per_task = lk_conv_samples_per_task(conv);
    k->tasks = lk_ceil_div(conv->batch, k->samples_per_task);
    lk_sliding_counts count = lk_sliding_count(conv);
    lk_stage turn = {turn_weight, 1}, main = {convolve, k->tasks, lk_size_mul(count.y, k->taps)};
    lk_stage *stages = k->kernel.stages;
    k->kernel.shared_bytes = count.weight * lk_dtype_size(desc->dtype);
    if (desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        k->result = WEIGHT;
        k->x_buffer = 1;
        k->kernel.shared_bytes *= k->tasks;
        stages[0] = main;
        stages[1] = (lk_stage){add_weight_parts, lk_ceil_div(count.weight, LK_PART_SUM_VALUES),
                               k->tasks * count.weight};
        stages[2] = turn;
        return LK_OK;
    }
    bool forward = desc->kind == LK_KERNEL_CONV;
    k->result = forward ? Y : X;
    k->x_buffer = forward ? 0 : 2;
    k->y_buffer = forward ? 2 + desc->epilogue.bias : 0;
    stages[0] = turn;
    stages[1] = main;
    return LK_OK;
}

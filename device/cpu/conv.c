/* The choice of a convolution's kernel, and the last resort: matrix products over unfolded patches,
 * for float64 and wherever oneDNN has no tuned code. */
#include "device/cpu/bands.h"
#include "device/cpu/libraries.h"
#include "device/cpu/reach.h"
#include "device/sizes.h"

enum {
    MAX_TASKS = 16,
    MIN_POSITIONS_PER_TASK = 1024, /* a task's own weight gradient must be small beside its work */
    PATCH_BYTES = 128 << 10,
    MIN_PATCHES = 64,
};

typedef struct conv_kernel {
    lk_kernel kernel;
    lk_kernel_kind kind;
    lk_sliding conv;
    lk_epilogue epilogue;
    int64_t group_channels, group_filters;
    int64_t patch_values; /* of one group */
    int64_t patches_at_once, positions_per_task;
} conv_kernel;

int64_t lk_conv_samples_per_task(const lk_sliding *conv)
{
    int64_t least = lk_ceil_div(MIN_POSITIONS_PER_TASK, lk_cell_count(conv->out));
    return lk_min(conv->batch, lk_max(least, lk_ceil_div(conv->batch, MAX_TASKS)));
}

void lk_cpu_add_parts(const lk_launch *launch, lk_dtype dtype, int64_t parts, int64_t count,
                      int64_t task)
{
    int64_t first = task * LK_PART_SUM_VALUES;
    void *sums = lk_element(launch->shared, dtype, first);
    launch->loops->add_rows((lk_block){parts - 1, lk_min(LK_PART_SUM_VALUES, count - first), count},
                            lk_element(sums, dtype, count), sums);
}

/* Some output positions, for one group. */
typedef struct span {
    int64_t first, count, group;
} span;

/* Moves the taps of one row of a window, which starts at the cell `origin`. */
static void move_row(const lk_launch *launch, int64_t origin, lk_reach across, void *image,
                     void *row, bool add_back)
{
    const conv_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    int64_t dilation = k->conv.window.dilation[2];
    int64_t taps_at_once = dilation == 1 && k->conv.groups == 1 ? across.end - across.first : 1;
    int64_t run = taps_at_once * k->group_channels;
    for (int64_t tap = across.first; tap < across.end; tap += taps_at_once) {
        void *in_image = lk_element(image, dtype, (origin + tap * dilation) * k->conv.channels);
        void *in_patch = lk_element(row, dtype, tap * k->group_channels);
        if (add_back)
            launch->loops->add_rows((lk_block){1, run, 0}, in_patch, in_image);
        else
            memcpy(in_patch, in_image, (size_t)(run * lk_dtype_size(dtype)));
    }
}

/* Copies the patch of an output position out of `image`, or adds it back in. */
static void move_patch(const lk_launch *launch, int64_t position, void *image, void *patch,
                       bool add_back)
{
    const conv_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    const int64_t *size = conv->window.size, *dilation = conv->window.dilation;
    lk_dtype dtype = k->kernel.dtype;
    lk_reach reach[LK_WINDOW_AXES];
    int64_t sample = position;
    bool whole = true;
    for (int axis = LK_WINDOW_AXES; axis-- > 0; sample /= conv->out[axis]) {
        reach[axis] = lk_reach_of(conv, axis, sample % conv->out[axis]);
        whole = whole && reach[axis].end - reach[axis].first == size[axis];
    }
    if (!add_back && !whole)
        memset(patch, 0, (size_t)(k->patch_values * lk_dtype_size(dtype)));
    for (int64_t i = reach[0].first; i < reach[0].end; i++) {
        int64_t plane = sample * conv->in[0] + reach[0].origin + i * dilation[0];
        for (int64_t j = reach[1].first; j < reach[1].end; j++) {
            int64_t row = plane * conv->in[1] + reach[1].origin + j * dilation[1];
            move_row(launch, row * conv->in[2] + reach[2].origin, reach[2], image,
                     lk_element(patch, dtype, (i * size[1] + j) * size[2] * k->group_channels),
                     add_back);
        }
    }
}

static void move_patches(const lk_launch *launch, span at, void *image, void *patches,
                         bool add_back)
{
    const conv_kernel *k = launch->kernel;
    image = lk_element(image, k->kernel.dtype, at.group * k->group_channels);
    for (int64_t i = 0; i < at.count; i++)
        move_patch(launch, at.first + i, image,
                   lk_element(patches, k->kernel.dtype, i * k->patch_values), add_back);
}

/* Does the kernel's work for a span that belongs to `task`. */
static lk_status convolve_span(const lk_launch *launch, int64_t task, span at, void *scratch)
{
    const conv_kernel *k = launch->kernel;
    void *const *buffers = launch->buffers;
    lk_dtype dtype = k->kernel.dtype;
    int64_t count = at.count, filters = k->group_filters, depth = k->patch_values;
    int64_t first_filter = at.group * filters, all_filters = k->conv.filters;
    void *maps = buffers[k->kind == LK_KERNEL_CONV ? 2 + k->epilogue.bias : 0];
    lk_matrix y = {lk_element(maps, dtype, at.first * all_filters + first_filter), all_filters};
    lk_matrix patches = {scratch, depth};

    if (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        move_patches(launch, at, buffers[1], scratch, false);
        lk_matrix part = {
            lk_element(launch->shared, dtype, (task * all_filters + first_filter) * depth), depth};
        return lk_gemm(dtype, &(lk_matmul){filters, depth, count, .transpose_a = true}, y, patches,
                       part, at.first != task * k->positions_per_task);
    }
    lk_matrix weight = {lk_element(buffers[1], dtype, first_filter * depth), depth};
    if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        LK_TRY(lk_gemm(dtype, &(lk_matmul){count, depth, filters}, y, weight, patches, false));
        move_patches(launch, at, buffers[2], scratch, true);
        return LK_OK;
    }
    move_patches(launch, at, buffers[0], scratch, false);
    LK_TRY(lk_gemm(dtype, &(lk_matmul){count, filters, depth, .transpose_b = true}, patches, weight,
                   y, false));
    launch->loops->epilogue((lk_block){count, filters, all_filters}, y.values,
                            k->epilogue.bias ? lk_element(buffers[2], dtype, first_filter) : NULL,
                            k->epilogue.relu);
    return LK_OK;
}

static lk_status convolve(const lk_launch *launch, int64_t task, void *scratch)
{
    const conv_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    int64_t per_sample = lk_cell_count(conv->out), first = task * k->positions_per_task;
    int64_t end = lk_min(first + k->positions_per_task, conv->batch * per_sample);
    if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        int64_t bytes =
            lk_images_count(1, conv->in, conv->channels) * lk_dtype_size(k->kernel.dtype);
        memset((char *)launch->buffers[2] + first / per_sample * bytes, 0,
               (size_t)((end - first) / per_sample * bytes));
    }
    for (; first < end; first += k->patches_at_once)
        for (span at = {first, lk_min(k->patches_at_once, end - first)}; at.group < conv->groups;
             at.group++)
            LK_TRY(convolve_span(launch, task, at, scratch));
    return LK_OK;
}

static lk_status add_weight_parts(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const conv_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    int64_t count = k->conv.filters * k->patch_values, first = task * LK_PART_SUM_VALUES;
    lk_cpu_add_parts(launch, dtype, k->kernel.stages[0].tasks, count, task);
    memcpy(lk_element(launch->buffers[2], dtype, first), lk_element(launch->shared, dtype, first),
           (size_t)(lk_min(LK_PART_SUM_VALUES, count - first) * lk_dtype_size(dtype)));
    return LK_OK;
}

lk_status lk_cpu_conv(const lk_kernel_desc *desc, lk_kernel **out)
{
    if (lk_is_common_conv(desc)) {
        LK_TRY(lk_winograd_conv(desc, out));
        return *out ? LK_OK : lk_direct_conv(desc, out);
    }
#ifdef LK_WITH_ONEDNN
    if (desc->dtype == LK_FLOAT32)
        LK_TRY(lk_onednn_conv(desc, out));
#endif
    if (!*out)
        LK_TRY(lk_depthwise_conv(desc, out));
    if (*out)
        return LK_OK;
    conv_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    const lk_sliding *conv = &desc->sliding;
    int64_t size = lk_dtype_size(desc->dtype), samples = lk_conv_samples_per_task(conv);
    int64_t tasks = lk_ceil_div(conv->batch, samples);
    k->kind = desc->kind;
    k->conv = *conv;
    k->epilogue = desc->epilogue;
    k->group_channels = conv->channels / conv->groups;
    k->group_filters = conv->filters / conv->groups;
    k->patch_values = lk_images_count(1, conv->window.size, k->group_channels);
    k->positions_per_task = samples * lk_cell_count(conv->out);
    k->patches_at_once =
        lk_min(k->positions_per_task, lk_max(MIN_PATCHES, PATCH_BYTES / size / k->patch_values));
    k->kernel.scratch_bytes = lk_size_mul(k->patches_at_once, k->patch_values * size);
    k->kernel.stages[0] =
        (lk_stage){convolve, tasks,
                   lk_size_mul(tasks * k->positions_per_task, k->patch_values * conv->groups)};
    if (desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        int64_t weights = conv->filters * k->patch_values;
        k->kernel.shared_bytes = tasks * weights * size;
        k->kernel.stages[1] =
            (lk_stage){add_weight_parts, lk_ceil_div(weights, LK_PART_SUM_VALUES), tasks * weights};
    }
    return LK_OK;
}

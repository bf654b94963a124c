/* Convolution as matrix products over unfolded patches: for float64, and wherever oneDNN has no
 * tuned code. */
#include "device/cpu/cpu.h"
#include "device/cpu/libraries.h"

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
    int64_t patch_values, patches_at_once, positions_per_task;
} conv_kernel;

int64_t lk_conv_samples_per_task(const lk_sliding *conv)
{
    int64_t least = lk_ceil_div(MIN_POSITIONS_PER_TASK, conv->out[0] * conv->out[1]);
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

/* Copies the patch of an output position out of `image`, or adds it back in. */
static void move_patch(const lk_launch *launch, int64_t position, void *image, void *patch,
                       bool add_back)
{
    const conv_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    const lk_window *window = &conv->window;
    lk_dtype dtype = k->kernel.dtype;
    int64_t sample = position / conv->out[1] / conv->out[0];
    int64_t top =
        position / conv->out[1] % conv->out[0] * window->stride[0] - window->pad_before[0];
    int64_t left = position % conv->out[1] * window->stride[1] - window->pad_before[1];
    int64_t first_row = lk_max(0, -top), end_row = lk_min(window->size[0], conv->in[0] - top);
    int64_t first = lk_max(0, -left);
    int64_t run = (lk_min(window->size[1], conv->in[1] - left) - first) * conv->channels;
    if (!add_back && (run <= 0 || (end_row - first_row) * run != k->patch_values))
        memset(patch, 0, (size_t)(k->patch_values * lk_dtype_size(dtype)));
    for (int64_t i = first_row; run > 0 && i < end_row; i++) {
        int64_t pixel = (sample * conv->in[0] + top + i) * conv->in[1] + left + first;
        void *in_image = lk_element(image, dtype, pixel * conv->channels);
        void *in_patch = lk_element(patch, dtype, (i * window->size[1] + first) * conv->channels);
        if (add_back)
            launch->loops->add_rows((lk_block){1, run, 0}, in_patch, in_image);
        else
            memcpy(in_patch, in_image, (size_t)(run * lk_dtype_size(dtype)));
    }
}

static void move_patches(const lk_launch *launch, int64_t first, int64_t count, void *image,
                         void *patches, bool add_back)
{
    const conv_kernel *k = launch->kernel;
    for (int64_t i = 0; i < count; i++)
        move_patch(launch, first + i, image,
                   lk_element(patches, k->kernel.dtype, i * k->patch_values), add_back);
}

/* Does the kernel's work for output positions [first, first + count), which belong to `task`. */
static lk_status convolve_positions(const lk_launch *launch, int64_t task, int64_t first,
                                    int64_t count, void *scratch)
{
    const conv_kernel *k = launch->kernel;
    void *const *buffers = launch->buffers;
    lk_dtype dtype = k->kernel.dtype;
    int64_t filters = k->conv.filters, depth = k->patch_values;
    void *maps = buffers[k->kind == LK_KERNEL_CONV ? 2 + k->epilogue.bias : 0];
    lk_matrix y = {lk_element(maps, dtype, first * filters), filters};
    lk_matrix patches = {scratch, depth}, weight = {buffers[1], depth};

    if (k->kind == LK_KERNEL_CONV) {
        move_patches(launch, first, count, buffers[0], scratch, false);
        LK_TRY(lk_gemm(dtype, &(lk_matmul){count, filters, depth, .transpose_b = true}, patches,
                       weight, y, false));
        launch->loops->epilogue((lk_block){count, filters, filters}, y.values,
                                k->epilogue.bias ? buffers[2] : NULL, k->epilogue.relu);
        return LK_OK;
    }
    if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        LK_TRY(lk_gemm(dtype, &(lk_matmul){count, depth, filters}, y, weight, patches, false));
        move_patches(launch, first, count, buffers[2], scratch, true);
        return LK_OK;
    }
    move_patches(launch, first, count, buffers[1], scratch, false);
    lk_matrix part = {lk_element(launch->shared, dtype, task * filters * depth), depth};
    return lk_gemm(dtype, &(lk_matmul){filters, depth, count, .transpose_a = true}, y, patches,
                   part, first != task * k->positions_per_task);
}

static lk_status convolve(const lk_launch *launch, int64_t task, void *scratch)
{
    const conv_kernel *k = launch->kernel;
    const lk_sliding *conv = &k->conv;
    int64_t per_sample = conv->out[0] * conv->out[1], first = task * k->positions_per_task;
    int64_t end = lk_min(first + k->positions_per_task, conv->batch * per_sample);
    if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        int64_t bytes = conv->in[0] * conv->in[1] * conv->channels * lk_dtype_size(k->kernel.dtype);
        memset((char *)launch->buffers[2] + first / per_sample * bytes, 0,
               (size_t)((end - first) / per_sample * bytes));
    }
    for (; first < end; first += k->patches_at_once)
        LK_TRY(convolve_positions(launch, task, first, lk_min(k->patches_at_once, end - first),
                                  scratch));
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
    if (desc->dtype == LK_FLOAT32)
        LK_TRY(lk_winograd_conv(desc, out));
#ifdef LK_WITH_ONEDNN
    if (desc->dtype == LK_FLOAT32 && !*out)
        LK_TRY(lk_onednn_conv(desc, out));
#endif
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
    k->patch_values = conv->window.size[0] * conv->window.size[1] * conv->channels;
    k->positions_per_task = samples * conv->out[0] * conv->out[1];
    k->patches_at_once =
        lk_min(k->positions_per_task, lk_max(MIN_PATCHES, PATCH_BYTES / size / k->patch_values));
    k->kernel.scratch_bytes = lk_size_mul(k->patches_at_once, k->patch_values * size);
    k->kernel.stages[0] =
        (lk_stage){convolve, tasks, lk_size_mul(tasks * k->positions_per_task, k->patch_values)};
    if (desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        int64_t weights = conv->filters * k->patch_values;
        k->kernel.shared_bytes = tasks * weights * size;
        k->kernel.stages[1] =
            (lk_stage){add_weight_parts, lk_ceil_div(weights, LK_PART_SUM_VALUES), tasks * weights};
    }
    return LK_OK;
}

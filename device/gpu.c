#include "device/gpu.h"

#include "device/compare.h"
#include "device/cpu/open.h"
#include "device/cuda/table.h"
#include "device/plugin.h"

#include <stdatomic.h>

uint64_t lk_gpu_set_of(const lk_attr *numbers)
{
    uint64_t set = 0;
    for (size_t i = 0; i < lk_attr_count(numbers); i++) {
        int64_t number = lk_attr_item(numbers, i)->integer;
        set |= number < LK_MAX_GPUS ? UINT64_C(1) << number : 0;
    }
    return set;
}

static lk_status load_table(const lk_cuda_table **table)
{
    const void *loaded;
    LK_TRY(lk_plugin_load("cuda", &loaded));
    *table = loaded;
    return LK_OK;
}

lk_status lk_gpu_check_support(const lk_gpu *gpu)
{
    const lk_cuda_table *table;
    LK_TRY(load_table(&table));
    return table->supports(gpu);
}

lk_status lk_gpu_choose(const lk_device_request *request, lk_gpu *gpu, bool *present)
{
    lk_gpu_list list;
    int usable = 0;
    lk_status listed = lk_gpu_list_all(&list);
    *present = list.driver_fails;
    LK_TRY(listed);
    lk_error unsupported = {LK_OK};
    for (int i = 0; i < list.count; i++) {
        if (request->excluded_gpus >> i & 1)
            continue;
        *present = true;
        lk_status status = lk_gpu_check_support(&list.gpus[i]);
        if (status == LK_OK)
            list.gpus[usable++] = list.gpus[i];
        else
            lk_error_keep(&unsupported, status);
    }
    if (!*present)
        return lk_fail(LK_ERR_DEVICE, "exclude_gpus leaves no card of this host's %d", list.count);
    if (!usable)
        return lk_error_raise(&unsupported);
    *gpu = list.gpus[request->local_rank % usable];
    return LK_OK;
}

static lk_map trial_map(void)
{
    lk_map map;
    lk_map_init(&map, LK_FLOAT32, 2, (const int64_t[]){37, 41});
    int x = lk_map_load(&map, lk_map_dense(&map, LK_FLOAT32));
    int row = lk_map_load(&map, lk_map_strided(&map, LK_FLOAT32, (const int64_t[]){0, 1}));
    int y = LK_MAP(&map, DIVIDE, LK_MAP(&map, TANH, x), LK_MAP(&map, EXP, row));
    lk_map_store(&map, lk_map_dense(&map, LK_FLOAT32), y);
    return map;
}

/* One kernel from each maker: NVRTC, nvcc, cuBLASLt and cuDNN. The libraries' bound lets float32
 * pass in any order of summing, and not TF32, which the environment can force on them. */
static lk_status try_out(lk_device *gpu, lk_device *cpu, bool allow_tf32)
{
    const double own = 1e-5, libraries = allow_tf32 ? 5e-3 : 1e-4;
    const lk_sliding images = {
        {{1, 3, 3}, {1, 1, 1}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}}, 2, 8, 16, 1, {1, 6, 5}, {1, 6, 5}};
    const lk_comparison trials[] = {
        {"a fused map", {LK_KERNEL_MAP, .map = trial_map()}, own},
        {"a sum", {LK_KERNEL_REDUCE, .reduce = {LK_REDUCE_SUM, 3, 600, 33}}, own},
        {"random numbers", {LK_KERNEL_RANDOM, .random = {1, 5, 67, true}}, 0},
        {"a matrix product",
         {LK_KERNEL_MATMUL, LK_FLOAT32, {true, true}, .matmul = {48, 40, 72, false, true}},
         libraries},
        {"a convolution", {LK_KERNEL_CONV, .sliding = images}, libraries},
        {"a convolution's gradient", {LK_KERNEL_CONV_WEIGHT_GRAD, .sliding = images}, libraries},
    };
    for (size_t i = 0; i < LK_COUNT(trials); i++)
        LK_TRY(lk_compare(gpu, cpu, &trials[i]));
    return LK_OK;
}

static lk_status try_out_once(lk_device *gpu, int number, bool allow_tf32)
{
    static atomic_bool passed[LK_MAX_GPUS][2];
    if (passed[number][allow_tf32])
        return LK_OK;
    lk_device *cpu;
    LK_TRY(lk_cpu_open(1, &cpu));
    lk_status status = try_out(gpu, cpu, allow_tf32);
    lk_device_close(cpu);
    if (status == LK_OK)
        passed[number][allow_tf32] = true;
    return status;
}

lk_status lk_gpu_open(const lk_gpu *gpu, bool allow_tf32, lk_device **out)
{
    const lk_cuda_table *table;
    lk_device *device = NULL;
    LK_TRY(load_table(&table));
    LK_TRY(table->open(gpu, allow_tf32, &device));
    lk_status status = try_out_once(device, gpu->number, allow_tf32);
    if (status == LK_OK) {
        *out = device;
        return LK_OK;
    }
    lk_device_close(device);
    if (status != LK_ERR_MISMATCH)
        return lk_fail_context(status == LK_ERR_NOMEM ? status : LK_ERR_DEVICE,
                               "running the first kernels on GPU %d (%s)", gpu->number, gpu->name);
    return lk_fail_context(LK_ERR_DEVICE,
                           "GPU %d (%s) failed its comparison with the CPU, so put it in "
                           "exclude_gpus or set device to cpu",
                           gpu->number, gpu->name);
}

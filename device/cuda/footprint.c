#include "device/cuda/footprint.h"

#include "device/arrays.h"

/* A kind that is not here runs alone. */
static const int output_counts[LK_KERNEL_KIND_COUNT] = {
    [LK_KERNEL_REDUCE] = 1,
    [LK_KERNEL_MATMUL] = 1,
    [LK_KERNEL_CONV] = 1,
    [LK_KERNEL_CONV_INPUT_GRAD] = 1,
    [LK_KERNEL_CONV_WEIGHT_GRAD] = 1,
    [LK_KERNEL_MAX_POOL] = 2,
    [LK_KERNEL_MAX_POOL_GRAD] = 1,
    [LK_KERNEL_SUM_POOL] = 1,
    [LK_KERNEL_SUM_POOL_GRAD] = 1,
    [LK_KERNEL_MOMENTS] = 2,
    [LK_KERNEL_CENTERED_SUMS] = 2,
    [LK_KERNEL_JOIN] = 1,
    [LK_KERNEL_ATTENTION] = 2,
};

static int outputs_of(const lk_kernel_desc *desc)
{
    const lk_rowwise *r = &desc->rowwise;
    if (desc->kind == LK_KERNEL_ROWWISE)
        return r->for_gradient ? 2 + r->has_weight : 1;
    if (desc->kind == LK_KERNEL_ATTENTION_GRAD)
        return desc->attention.joint ? 1 : 3;
    return output_counts[desc->kind];
}

static uint32_t stored_by(const lk_map *map)
{
    uint32_t stored = 0;
    for (int i = 0; i < map->step_count; i++)
        if (map->steps[i].op == LK_MAP_STORE)
            stored |= 1U << map->steps[i].operand;
    return stored;
}

lk_cuda_footprint lk_cuda_footprint_of(const lk_kernel_desc *desc)
{
    int outputs = outputs_of(desc);
    if (desc->kind != LK_KERNEL_MAP && !outputs)
        return (lk_cuda_footprint){0};
    lk_arrays arrays = lk_arrays_of(desc);
    lk_cuda_footprint footprint = {true, arrays.count};
    footprint.written =
        outputs ? ((1U << outputs) - 1) << (arrays.count - outputs) : stored_by(&desc->map);
    for (int i = 0; i < arrays.count; i++)
        footprint.bytes[i] =
            lk_size_mul(arrays.items[i].count, lk_dtype_size(arrays.items[i].dtype));
    return footprint;
}

bool lk_cuda_footprints_clash(const lk_cuda_footprint *a, void *const a_buffers[],
                              const lk_cuda_footprint *b, void *const b_buffers[])
{
    if (!a->known || !b->known)
        return true;
    for (int i = 0; i < a->count; i++) {
        for (int j = 0; j < b->count; j++) {
            intptr_t apart = (intptr_t)b_buffers[j] - (intptr_t)a_buffers[i];
            if ((a->written >> i | b->written >> j) & 1 && apart < a->bytes[i] &&
                -apart < b->bytes[j])
                return true;
        }
    }
    return false;
}

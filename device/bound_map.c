#include "device/bound_map.h"

void lk_bound_map_init(lk_bound_map *bound, lk_dtype compute, int64_t count)
{
    lk_map_init(&bound->map, compute, 1, &count);
}

int lk_bound_dense(lk_bound_map *bound, lk_dtype dtype, void *values)
{
    int operand = lk_map_dense(&bound->map, dtype);
    bound->buffers[operand] = values;
    return operand;
}

int lk_bound_load(lk_bound_map *bound, lk_dtype dtype, void *values)
{
    return lk_map_load(&bound->map, lk_bound_dense(bound, dtype, values));
}

int lk_bound_scalar(lk_bound_map *bound, double *value)
{
    int operand = lk_map_scalar(&bound->map, LK_FLOAT64);
    bound->buffers[operand] = value;
    return lk_map_load(&bound->map, operand);
}

lk_status lk_program_add_bound(lk_program *program, lk_bound_map *bound, double *guard)
{
    bound->map.guarded = guard != NULL;
    bound->buffers[bound->map.operand_count] = guard;
    return lk_program_add_map(program, &bound->map, bound->buffers);
}

lk_status lk_program_add_checked(lk_program *program, lk_bound_map *bound, double *flag)
{
    lk_map *map = &bound->map;
    if (program->device->backend->is_host) {
        map->checked = true;
        bound->buffers[map->operand_count] = flag;
        return lk_program_add_map(program, map, bound->buffers);
    }
    LK_TRY(lk_program_add_bound(program, bound, NULL));
    return lk_program_add_reduce(program, LK_REDUCE_NON_FINITE, map->compute, map->dims[0],
                                 bound->buffers[map->steps[map->step_count - 1].operand], flag);
}

static lk_dtype compute_type(lk_dtype dtype)
{
    return dtype == LK_BFLOAT16 ? LK_FLOAT32 : lk_dtype_is_real(dtype) ? dtype : LK_INT64;
}

lk_status lk_program_add_copy(lk_program *program, lk_dtype dtype, int64_t count, void *to,
                              void *from, double *guard)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, compute_type(dtype), count);
    int value = lk_bound_load(&bound, dtype, from);
    lk_map_store(&bound.map, lk_bound_dense(&bound, dtype, to), value);
    return lk_program_add_bound(program, &bound, guard);
}

lk_status lk_program_add_zero(lk_program *program, lk_dtype dtype, int64_t count, void *values,
                              double *guard)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, compute_type(dtype), count);
    int zero = lk_map_constant(&bound.map, 0);
    lk_map_store(&bound.map, lk_bound_dense(&bound, dtype, values), zero);
    return lk_program_add_bound(program, &bound, guard);
}

lk_status lk_program_add_reduce(lk_program *program, lk_reduce_op op, lk_dtype dtype, int64_t count,
                                void *values, void *result)
{
    lk_kernel_desc desc = {.kind = LK_KERNEL_REDUCE, .dtype = dtype, .reduce = {op, 1, count, 1}};
    return lk_program_add(program, &desc, (void *const[]){values, result}, 2);
}

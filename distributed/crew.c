#include "distributed/crew.h"

void lk_crew_free(lk_crew *crew)
{
    for (size_t i = 0; i < crew->memory.count; i++)
        lk_device_free(crew->device, LK_MEMORY_DEVICE, crew->memory.items[i]);
    for (size_t i = 0; i < crew->tables.count; i++)
        free(crew->tables.items[i]);
    free(crew->memory.items);
    free(crew->tables.items);
}

lk_status lk_crew_allocate(lk_crew *crew, lk_dtype dtype, int64_t count, void *pointer)
{
    LK_TRY(LK_PUSH(crew->memory, NULL));
    void **memory = &crew->memory.items[crew->memory.count - 1];
    LK_TRY(lk_device_alloc(crew->device, LK_MEMORY_DEVICE, lk_size_mul(count, lk_dtype_size(dtype)),
                           memory));
    memcpy(pointer, memory, sizeof *memory);
    return LK_OK;
}

lk_status lk_crew_allocate_each(lk_crew *crew, lk_dtype dtype, int64_t count, void ***each)
{
    LK_TRY(LK_RESERVE(crew->tables, crew->tables.count + 1));
    LK_TRY(LK_NEW(*each, crew->turns));
    crew->tables.items[crew->tables.count++] = *each;
    for (int64_t turn = 0; turn < crew->turns; turn++)
        LK_TRY(lk_crew_allocate(crew, dtype, count, *each + turn));
    return LK_OK;
}

lk_status lk_crew_copy(const lk_crew *crew, void *to, const void *from, int64_t count)
{
    if (!count)
        return LK_OK;
    return crew->device->backend->copy(crew->device, LK_STREAM_COMPUTE, LK_ON_DEVICE, to, from,
                                       count * lk_dtype_size(crew->flat->dtype));
}

/* Takes `path` over. */
static lk_status add_state(const lk_crew *crew, char *path, lk_dtype dtype, const lk_shape *shape,
                           lk_state **out)
{
    if (!path)
        return LK_ERR_NOMEM;
    lk_status status = lk_registry_add(crew->registry, path, dtype, shape, crew->device, out);
    free(path);
    return status;
}

lk_status lk_crew_register(const lk_crew *crew, const char *prefix, const char *name,
                           lk_dtype dtype, lk_range row, void *const each[])
{
    int64_t count = lk_range_size(row);
    lk_state *state;
    LK_TRY(add_state(crew, lk_format("worker/%s%s", prefix, name), dtype,
                     &(lk_shape){2, {crew->workers, count}}, &state));
    for (int64_t turn = 0; turn < lk_range_size(crew->own); turn++)
        LK_TRY(LK_PUSH(state->pieces, (lk_piece){(crew->own.first + turn) * count, count,
                                                 lk_element(each[turn], dtype, row.first)}));
    return LK_OK;
}

lk_status lk_crew_register_tensor(const lk_crew *crew, const char *kind,
                                  const lk_flat_tensor *tensor, lk_state **out)
{
    return add_state(crew, lk_format("strategy/%s/%s", kind, tensor->name), crew->flat->dtype,
                     &tensor->shape, out);
}

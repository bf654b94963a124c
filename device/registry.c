#include "device/registry.h"

lk_status lk_registry_add(lk_registry *registry, const char *name, lk_dtype dtype,
                          const lk_shape *shape, lk_device *device, lk_state **out)
{
    if (lk_table_get(&registry->by_name, name, strlen(name)))
        return lk_fail(LK_ERR_ARGUMENT, "two tensors of the state are called '%s'", name);
    lk_state *state;
    LK_TRY(LK_RESERVE(registry->states, registry->states.count + 1));
    LK_TRY(LK_NEW(state, 1));
    registry->states.items[registry->states.count++] = *out = state;
    *state = (lk_state){
        .name = lk_format("%s", name), .dtype = dtype, .shape = *shape, .device = device};
    return state->name ? lk_table_put(&registry->by_name, state->name, strlen(name), state)
                       : LK_ERR_NOMEM;
}

lk_status lk_registry_add_shared(lk_registry *registry, const char *name, lk_dtype dtype,
                                 const lk_shape *shape, lk_device *device, void *data)
{
    lk_state *state;
    LK_TRY(lk_registry_add(registry, name, dtype, shape, device, &state));
    state->shared = true;
    return LK_PUSH(state->pieces, (lk_piece){0, lk_shape_count(shape), data});
}

void lk_registry_free(lk_registry *registry)
{
    for (size_t i = 0; i < registry->states.count; i++) {
        lk_state *state = registry->states.items[i];
        free(state->pieces.items);
        free(state->name);
        free(state);
    }
    free(registry->states.items);
    lk_table_free(&registry->by_name);
    *registry = (lk_registry){0};
}

lk_status lk_state_read(const lk_state *state, const lk_piece *piece, void *to)
{
    int64_t bytes = piece->count * lk_dtype_size(state->dtype);
    if (state->device)
        return lk_device_read(state->device, to, piece->data, bytes);
    memcpy(to, piece->data, (size_t)bytes);
    return LK_OK;
}

lk_status lk_state_write(const lk_state *state, const lk_piece *piece, const void *from)
{
    int64_t bytes = piece->count * lk_dtype_size(state->dtype);
    if (state->device)
        return lk_device_write(state->device, piece->data, from, bytes);
    memcpy(piece->data, from, (size_t)bytes);
    return LK_OK;
}

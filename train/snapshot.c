#include "train/snapshot.h"

/* What precedes a piece's values on their way to rank 0. */
typedef struct label {
    size_t state;
    int64_t offset, bytes;
} label;

static lk_status pack_piece(const lk_state *state, size_t index, const lk_piece *piece,
                            lk_bytes *packed)
{
    int64_t size = lk_dtype_size(state->dtype);
    label head = {index, piece->first * size, piece->count * size};
    LK_TRY(lk_bytes_append(packed, &head, sizeof head));
    LK_TRY(LK_RESERVE(*packed, packed->count + (size_t)head.bytes));
    LK_TRY(lk_state_read(state, piece, packed->items + packed->count));
    packed->count += (size_t)head.bytes;
    return LK_OK;
}

static lk_status pack_unshared(const lk_registry *registry, lk_bytes *packed)
{
    for (size_t i = 0; i < registry->states.count; i++) {
        const lk_state *state = registry->states.items[i];
        for (size_t p = 0; !state->shared && p < state->pieces.count; p++)
            LK_TRY(pack_piece(state, i, &state->pieces.items[p], packed));
    }
    return LK_OK;
}

static lk_status start_file(const lk_registry *registry, const lk_attr *metadata,
                            lk_tensor_file *file)
{
    for (size_t i = 0; i < registry->states.count; i++) {
        const lk_state *state = registry->states.items[i];
        LK_TRY(LK_PUSH(file->tensors, (lk_tensor){state->name, state->dtype, state->shape}));
    }
    LK_TRY(lk_safetensors_lay_out(file, metadata));
    for (size_t i = 0; i < registry->states.count; i++) {
        const lk_state *state = registry->states.items[i];
        for (size_t p = 0; p < state->pieces.count; p++) {
            const lk_piece *piece = &state->pieces.items[p];
            LK_TRY(lk_state_read(
                state, piece, lk_element(file->tensors.items[i].data, state->dtype, piece->first)));
        }
    }
    return LK_OK;
}

static void unpack(const lk_bytes *packed, const lk_tensor_file *file)
{
    label head;
    for (size_t at = 0; at < packed->count; at += sizeof head + (size_t)head.bytes) {
        memcpy(&head, packed->items + at, sizeof head);
        memcpy(file->tensors.items[head.state].data + head.offset, packed->items + at + sizeof head,
               (size_t)head.bytes);
    }
}

lk_status lk_snapshot_take(lk_comm *comm, const lk_registry *registry, const lk_attr *metadata,
                           lk_tensor_file *file)
{
    lk_bytes own = {0}, all = {0};
    lk_status status =
        lk_comm_agree(comm, lk_comm_rank(comm) ? pack_unshared(registry, &own)
                                               : start_file(registry, metadata, file));
    if (status == LK_OK)
        status = lk_comm_gather(comm, &own, &all);
    if (status == LK_OK)
        unpack(&all, file);
    free(own.items);
    free(all.items);
    return status;
}

lk_status lk_snapshot_restore(const lk_tensor_file *file, const lk_registry *registry)
{
    for (int writing = 0; writing < 2; writing++) {
        for (size_t i = 0; i < registry->states.count; i++) {
            const lk_state *state = registry->states.items[i];
            const lk_tensor *tensor;
            LK_TRY(lk_safetensors_find(file, state->name, state->dtype, &state->shape, &tensor));
            for (size_t p = 0; writing && p < state->pieces.count; p++) {
                const lk_piece *piece = &state->pieces.items[p];
                LK_TRY(lk_state_write(state, piece,
                                      lk_element(tensor->data, state->dtype, piece->first)));
            }
        }
    }
    return LK_OK;
}

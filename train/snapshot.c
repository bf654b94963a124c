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

static lk_status pack_unshared(const lk_registry *registry, size_t first, size_t end,
                               lk_bytes *packed)
{
    for (size_t i = first; i < end; i++) {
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

/* Keeps the memory. */
static void empty(lk_snapshot *snapshot)
{
    lk_bytes kept = {snapshot->file.bytes.items, 0, snapshot->file.bytes.capacity};
    snapshot->file.bytes = (lk_bytes){0};
    lk_tensor_file_free(&snapshot->file);
    snapshot->file.bytes = kept;
}

static int64_t whole_bytes(const lk_state *state)
{
    return lk_shape_count(&state->shape) * lk_dtype_size(state->dtype);
}

/* Collective. The other ranks' pieces of the states [first, end). */
static lk_status gather_round(lk_snapshot *snapshot, lk_comm *comm, const lk_registry *registry,
                              size_t first, size_t end)
{
    snapshot->own.count = snapshot->all.count = 0;
    LK_TRY(lk_comm_agree(
        comm, lk_comm_rank(comm) ? pack_unshared(registry, first, end, &snapshot->own) : LK_OK));
    LK_TRY(lk_comm_gather(comm, &snapshot->own, &snapshot->all));
    unpack(&snapshot->all, &snapshot->file);
    return LK_OK;
}

/* The pieces come in a few rounds, so that no rank holds one more copy of them all. */
static lk_status gather(lk_snapshot *snapshot, lk_comm *comm, const lk_registry *registry)
{
    enum { ROUNDS = 8, LEAST_ROUND = 1 << 20 };
    size_t count = registry->states.count;
    int64_t total = 0, bytes = 0;
    for (size_t i = 0; i < count; i++)
        total += whole_bytes(registry->states.items[i]);
    for (size_t first = 0, end = 1; end <= count; end++) {
        bytes += whole_bytes(registry->states.items[end - 1]);
        if (end < count && bytes < lk_max(total / ROUNDS, LEAST_ROUND))
            continue;
        LK_TRY(gather_round(snapshot, comm, registry, first, end));
        first = end;
        bytes = 0;
    }
    return LK_OK;
}

lk_status lk_snapshot_take(lk_snapshot *snapshot, lk_comm *comm, const lk_registry *registry,
                           const lk_attr *metadata)
{
    empty(snapshot);
    LK_TRY(lk_comm_agree(
        comm, lk_comm_rank(comm) ? LK_OK : start_file(registry, metadata, &snapshot->file)));
    return gather(snapshot, comm, registry);
}

void lk_snapshot_free(lk_snapshot *snapshot)
{
    lk_tensor_file_free(&snapshot->file);
    free(snapshot->own.items);
    free(snapshot->all.items);
}

static const char *after(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

/* Of a tensor that starts as a copy of a parameter, or as one for each worker. */
static const lk_tensor *find_original(const lk_tensor_file *file, const char *name)
{
    static const char *const copies[] = {"worker/model/", "strategy/start/", "best/"};
    for (size_t i = 0; i < LK_COUNT(copies); i++)
        for (size_t k = 0; after(name, copies[i]) && k < file->tensors.count; k++) {
            const char *parameter = after(file->tensors.items[k].name, "model/");
            if (parameter && strcmp(parameter, after(name, copies[i])) == 0)
                return &file->tensors.items[k];
        }
    return NULL;
}

/* `*source` is NULL if the tensor stays as it is. */
static lk_status find_source(const lk_tensor_file *file, const lk_state *state,
                             const lk_leniency *leniency, const lk_tensor **source, bool *is_kept)
{
    lk_status status = lk_safetensors_find(file, state->name, state->dtype, &state->shape, source);
    *is_kept = status == LK_OK;
    if (!leniency->job_changed)
        return status;
    if (status != LK_OK && after(state->name, "model/"))
        return lk_fail_context(LK_ERR_MISMATCH, "the changed model cannot use the checkpoint");
    for (size_t i = 0; i < leniency->stale_count; i++)
        *is_kept = *is_kept && !after(state->name, leniency->stale[i]);
    if (!*is_kept)
        *source = find_original(file, state->name);
    return LK_OK;
}

static lk_status write_state(const lk_state *state, const lk_tensor *source)
{
    int64_t count = lk_max(1, lk_shape_count(&source->shape));
    for (size_t p = 0; p < state->pieces.count; p++) {
        const lk_piece *piece = &state->pieces.items[p];
        LK_TRY(lk_state_write(state, piece,
                              lk_element(source->data, state->dtype, piece->first % count)));
    }
    return LK_OK;
}

lk_status lk_snapshot_restore(const lk_tensor_file *file, const lk_registry *registry,
                              const lk_leniency *leniency, const lk_log *log)
{
    const char *first_fresh = NULL;
    size_t fresh = 0;
    for (int writing = 0; writing < 2; writing++) {
        for (size_t i = 0; i < registry->states.count; i++) {
            const lk_state *state = registry->states.items[i];
            const lk_tensor *source;
            bool is_kept;
            LK_TRY(find_source(file, state, leniency, &source, &is_kept));
            if (writing && source)
                LK_TRY(write_state(state, source));
            if (writing && !is_kept && !fresh++)
                first_fresh = state->name;
        }
    }
    if (fresh)
        lk_say(log, "warning: %zu tensors of the state start anew, from '%s' on", fresh,
               first_fresh);
    return LK_OK;
}

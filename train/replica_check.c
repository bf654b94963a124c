#include "train/replica_check.h"

/* Below 2^63, so that it can be negated. */
static int64_t chain(int64_t hash, const void *data, int64_t bytes)
{
    return (int64_t)(lk_hash((uint64_t)hash, data, (size_t)bytes) >> 1);
}

static lk_status hash_state(const lk_state *state, lk_bytes *scratch, int64_t *hash)
{
    for (size_t p = 0; state->shared && p < state->pieces.count; p++) {
        const lk_piece *piece = &state->pieces.items[p];
        int64_t bytes = piece->count * lk_dtype_size(state->dtype);
        bool in_reach = !state->device || state->device->backend->is_host;
        if (!in_reach) {
            LK_TRY(LK_RESERVE(*scratch, (size_t)bytes + 1));
            LK_TRY(lk_state_read(state, piece, scratch->items));
        }
        *hash = chain(*hash, in_reach ? piece->data : scratch->items, bytes);
    }
    return LK_OK;
}

/* Each tensor's hash and then its negative, so that the least over the ranks gives both extremes.
 */
static lk_status hash_all(const lk_registry *registry, int64_t **hashes)
{
    lk_bytes scratch = {0};
    lk_status status = LK_NEW(*hashes, 2 * registry->states.count);
    for (size_t i = 0; status == LK_OK && i < registry->states.count; i++) {
        status = hash_state(registry->states.items[i], &scratch, &(*hashes)[2 * i]);
        (*hashes)[2 * i + 1] = -(*hashes)[2 * i];
    }
    free(scratch.items);
    return status;
}

static int count_alike(const int64_t all[], int ranks, int rank)
{
    int count = 0;
    for (int other = 0; other < ranks; other++)
        count += all[other] == all[rank];
    return count;
}

static lk_status name_the_odd_rank(lk_comm *comm, const char *tensor, int64_t own, int64_t all[])
{
    LK_TRY(lk_comm_all_gather(comm, &own, sizeof own, all));
    int ranks = lk_comm_size(comm), odd = 0, usual = 0;
    for (int rank = 0, fewest = ranks, most = 0; rank < ranks; rank++) {
        int alike = count_alike(all, ranks, rank);
        odd = alike <= fewest ? rank : odd;
        usual = alike > most ? rank : usual;
        fewest = (int)lk_min(fewest, alike);
        most = (int)lk_max(most, alike);
    }
    return lk_fail(
        LK_ERR_DEVICE,
        "the replicas differ: rank %d on host %s holds another '%s' than rank %d, with "
        "which %d of %d ranks agree; suspect its memory or its device. No checkpoint was "
        "taken, so the same command goes on from the one before",
        odd, lk_comm_host(comm, odd), tensor, usual, count_alike(all, ranks, usual), ranks);
}

static lk_status compare(lk_comm *comm, const lk_registry *registry, int64_t hashes[],
                         int64_t all[])
{
    LK_TRY(lk_comm_least(comm, hashes, 2 * (int)registry->states.count));
    for (size_t i = 0; i < registry->states.count; i++) {
        if (hashes[2 * i] == -hashes[2 * i + 1])
            continue;
        const lk_state *state = registry->states.items[i];
        lk_bytes scratch = {0};
        int64_t own = 0;
        lk_status status = lk_comm_agree(comm, hash_state(state, &scratch, &own));
        free(scratch.items);
        return status == LK_OK ? name_the_odd_rank(comm, state->name, own, all) : status;
    }
    return LK_OK;
}

lk_status lk_replicas_check(lk_comm *comm, const lk_registry *registry)
{
    if (lk_comm_size(comm) == 1)
        return LK_OK;
    int64_t *hashes = NULL, *all;
    lk_status status = LK_NEW(all, lk_comm_size(comm));
    status = lk_comm_agree(comm, status == LK_OK ? hash_all(registry, &hashes) : status);
    if (status == LK_OK && hashes && all)
        status = compare(comm, registry, hashes, all);
    free(hashes);
    free(all);
    return status;
}

#include "train/carried.h"

#include "device/bound_map.h"

static const lk_type *type_of(const lk_feed *feed, size_t carry)
{
    return feed->plan->ports.items[feed->plan->carries.items[carry].state].type;
}

/* A turn's values of a carry, within those of the whole minibatch. */
static lk_piece piece_of(const lk_feed *feed, size_t carry, int64_t turn)
{
    lk_range places = lk_feed_places(feed, turn, feed->slots);
    int64_t size = lk_shape_count(&type_of(feed, carry)->shape);
    return (lk_piece){lk_size_mul(places.first, size), lk_size_mul(lk_range_size(places), size)};
}

int64_t lk_carried_bytes(const lk_feed *feed)
{
    int64_t bytes = 0;
    for (size_t carry = 0; carry < feed->plan->carries.count; carry++)
        for (int64_t turn = 0; turn < lk_range_size(feed->own); turn++)
            bytes = lk_size_add(bytes, lk_size_mul(piece_of(feed, carry, turn).count,
                                                   2 * lk_dtype_size(type_of(feed, carry)->dtype)));
    return bytes;
}

static void **pair_of(const lk_carried *c, size_t carry, int64_t turn)
{
    return c->memory.items + 2 * ((size_t)turn * c->feed->plan->carries.count + carry);
}

static lk_status allocate_turn(lk_carried *c, size_t carry, int64_t turn, double *accepted,
                               lk_state *state)
{
    lk_dtype dtype = type_of(c->feed, carry)->dtype;
    lk_piece piece = piece_of(c->feed, carry, turn);
    void **pair = pair_of(c, carry, turn);
    if (!piece.count)
        return LK_OK;
    for (int i = 0; i < 2; i++)
        LK_TRY(lk_device_alloc(c->keep.device, LK_MEMORY_DEVICE, piece.count * lk_dtype_size(dtype),
                               &pair[i]));
    lk_bound_map bound;
    lk_bound_map_init(&bound, dtype, piece.count);
    int next = lk_bound_load(&bound, dtype, pair[1]);
    lk_map_store(&bound.map, lk_bound_dense(&bound, dtype, piece.data = pair[0]), next);
    LK_TRY(lk_program_add_bound(&c->keep, &bound, accepted));
    return state ? LK_PUSH(state->pieces, piece) : LK_OK;
}

lk_status lk_carried_allocate(lk_carried *c, const lk_feed *feed, double *accepted,
                              lk_registry *registry)
{
    size_t carries = feed->plan->carries.count;
    *c = (lk_carried){feed, .keep.device = feed->device};
    for (size_t i = 0; i < 2 * carries * (size_t)lk_range_size(feed->own); i++)
        LK_TRY(LK_PUSH(c->memory, NULL));
    for (size_t carry = 0; carry < carries; carry++) {
        const lk_type *type = type_of(feed, carry);
        lk_shape shape = {3, {feed->slots, type->shape.dims[0], type->shape.dims[1]}};
        lk_state *state = NULL;
        if (registry)
            LK_TRY(lk_registry_add(registry, lk_phrase_of("carried/%zu", carry).text, type->dtype,
                                   &shape, feed->device, &state));
        for (int64_t turn = 0; turn < lk_range_size(feed->own); turn++)
            LK_TRY(allocate_turn(c, carry, turn, accepted, state));
    }
    return LK_OK;
}

void lk_carried_free(lk_carried *c)
{
    lk_program_free(&c->keep);
    for (size_t i = 0; i < c->memory.count; i++)
        lk_device_free(c->keep.device, LK_MEMORY_DEVICE, c->memory.items[i]);
    free(c->memory.items);
}

void lk_carried_attach(const lk_carried *c, int64_t turn, void *ports[])
{
    const lk_plan *plan = c->feed->plan;
    for (size_t carry = 0; carry < plan->carries.count; carry++) {
        ports[plan->carries.items[carry].state] = pair_of(c, carry, turn)[0];
        ports[plan->carries.items[carry].next] = pair_of(c, carry, turn)[1];
    }
}

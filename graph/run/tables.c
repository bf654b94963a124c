#include "graph/run/tables.h"

#include "graph/cycles.h"

/* Sorts the ties by the row that they make, and keeps their order within it. */
static lk_status append_table(lk_tables *t, int64_t rows, bool transposed)
{
    lk_table_place place = {(int64_t)t->made.count};
    place.links = lk_size_add(place.starts,
                              lk_round_up(lk_size_mul(rows + 2, sizeof(int64_t)), LK_ALIGNMENT));
    int64_t end = lk_size_add(
        place.links, lk_round_up((int64_t)((t->ties.count + 1) * sizeof(lk_link)), LK_ALIGNMENT));
    LK_TRY(LK_RESERVE(t->made, (size_t)end));
    t->made.count = (size_t)end;
    int64_t *starts = memset(t->made.items + place.starts, 0, (size_t)(end - place.starts));
    lk_link *links = (lk_link *)(t->made.items + place.links);
    const lk_tie *ties = t->ties.items;
    for (size_t k = 0; k < t->ties.count; k++)
        starts[(transposed ? ties[k].from : ties[k].to) + 2]++;
    for (int64_t row = 0; row < rows; row++)
        starts[row + 2] += starts[row + 1];
    for (size_t k = 0; k < t->ties.count; k++)
        links[starts[(transposed ? ties[k].from : ties[k].to) + 1]++] =
            (lk_link){transposed ? ties[k].to : ties[k].from, ties[k].weight};
    return LK_PUSH(t->places, place);
}

static lk_status blame(const lk_plan *plan, size_t relation, lk_status status)
{
    const lk_step *step = plan->steps.items;
    while (step->relation != relation)
        step++;
    return lk_fail_context(status, "%s", lk_node_phrase(lk_step_host(plan, step)).text);
}

static lk_status send(lk_tables *t)
{
    lk_device *device = t->device;
    struct lk_table_stage *stage = &t->stages[t->sends++ % LK_TABLE_STAGES];
    int64_t bytes = (int64_t)t->made.count;
    LK_TRY(lk_device_reserve(device, LK_MEMORY_DEVICE, bytes, &t->memory, &t->capacity));
    if (device->backend->is_host)
        return lk_device_write(device, t->memory, t->made.items, bytes);
    if (!stage->sent)
        LK_TRY(device->backend->event_create(device, &stage->sent));
    LK_TRY(lk_device_wait(device, stage->sent, "the device to take a minibatch's lengths"));
    LK_TRY(
        lk_device_reserve(device, LK_MEMORY_PINNED, t->capacity, &stage->pinned, &stage->capacity));
    memcpy(stage->pinned, t->made.items, (size_t)bytes);
    LK_TRY(device->backend->copy(device, LK_STREAM_COMPUTE, LK_TO_DEVICE, t->memory, stage->pinned,
                                 bytes));
    return device->backend->event_record(device, stage->sent, LK_STREAM_COMPUTE);
}

lk_status lk_tables_send(lk_tables *t, const lk_plan *plan, const lk_packings *packings,
                         const lk_sizes *sizes)
{
    t->made.count = t->places.count = 0;
    for (size_t i = 0; i < plan->relations.count; i++) {
        const lk_relation *relation = &plan->relations.items[i];
        lk_status status = lk_relation_ties(relation, packings, &t->ties);
        if (status != LK_OK)
            return blame(plan, i, status);
        LK_TRY(append_table(
            t, lk_side_rows(relation->transposed ? relation->from : relation->to, sizes),
            relation->transposed));
    }
    lk_status status = plan->relations.count ? send(t) : LK_OK;
    return status == LK_OK ? LK_OK : lk_fail_context(status, "the table of a minibatch's steps");
}

void lk_tables_free(lk_tables *t)
{
    for (int i = 0; i < LK_TABLE_STAGES; i++) {
        lk_event_destroy(t->device, t->stages[i].sent);
        lk_device_free(t->device, LK_MEMORY_PINNED, t->stages[i].pinned);
    }
    lk_device_free(t->device, LK_MEMORY_DEVICE, t->memory);
    free(t->ties.items);
    free(t->made.items);
    free(t->places.items);
}

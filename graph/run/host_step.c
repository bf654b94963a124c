#include "graph/run/host_step.h"

#include "graph/cycles.h"
#include "graph/ops/host.h"

/* The CPU's own memory needs no copy. */
static lk_status bring(lk_value *value, void *buffer, bool is_input, lk_device *device, void **rows)
{
    int64_t bytes = value->rows * lk_samples_row_bytes(value);
    if (!device->backend->is_host)
        LK_TRY(LK_RESERVE(value->owned, (size_t)bytes + 1));
    value->borrowed = *rows = device->backend->is_host ? buffer : value->owned.items;
    if (!is_input)
        memset(*rows, 0, (size_t)bytes);
    return is_input && *rows != buffer ? lk_device_read(device, *rows, buffer, bytes) : LK_OK;
}

lk_status lk_host_step_run(lk_host_room *room, const lk_node *node, void *const buffers[],
                           const lk_sizes *sizes, const lk_packings *packings, lk_device *device)
{
    size_t inputs = node->input_count, all = inputs + node->output_count;
    void *rows[LK_COUNT(room->values)] = {0};
    for (size_t i = 0; i < all; i++) {
        lk_value *value = &room->values[i];
        lk_var var = i < inputs ? node->inputs[i] : lk_output(node, i - inputs);
        lk_samples_clear(value);
        LK_TRY(lk_outline(node->args.stepwise ? NULL : packings, &var->type, sizes, value));
        LK_TRY(bring(value, buffers[i], i < inputs, device, &rows[i]));
    }
    const lk_node *owner = node->args.owner;
    lk_status status = node->op->run(&(lk_host_call){
        node, owner ? owner->attrs : NULL, room->values, room->values + inputs, rows + inputs});
    if (status != LK_OK)
        return lk_fail_context(status, "%s", lk_node_phrase(node).text);
    for (size_t i = inputs; !device->backend->is_host && i < all; i++)
        LK_TRY(lk_device_write(device, buffers[i], rows[i],
                               room->values[i].rows * lk_samples_row_bytes(&room->values[i])));
    return LK_OK;
}

void lk_host_room_free(lk_host_room *room)
{
    for (size_t i = 0; i < LK_COUNT(room->values); i++)
        lk_samples_free(&room->values[i]);
}

#include "train/feed.h"

#include "graph/op.h"

lk_status lk_feed_lay_out(lk_feed *feed, const lk_plan *plan, int64_t largest_part)
{
    for (size_t i = plan->output_count; i < plan->ports.count; i++) {
        const lk_port *port = &plan->ports.items[i];
        if (port->leaf && port->leaf->op != &lk_op_input)
            continue;
        lk_feed_port fed = {i, port->leaf ? lk_dataset_field(feed->data, port->leaf->name) : -1,
                            feed->block_bytes,
                            lk_shape_count(&port->type->shape) * lk_dtype_size(port->type->dtype)};
        if (port->leaf && fed.field < 0)
            return lk_fail(LK_ERR_ARGUMENT,
                           "the model needs the input %s; add it to inputs, with a source",
                           lk_var_phrase(port->leaf->outputs).text);
        int64_t bytes = lk_size_mul(fed.sample_bytes, port->leaf ? largest_part : 1);
        feed->block_bytes = lk_size_add(feed->block_bytes, lk_round_up(bytes, LK_ALIGNMENT));
        LK_TRY(LK_PUSH(feed->ports, fed));
    }
    return LK_OK;
}

int64_t lk_feed_bytes(const lk_feed *feed)
{
    return lk_size_mul(feed->block_bytes, LK_LANES * lk_range_size(feed->own));
}

lk_status lk_feed_allocate(lk_feed *feed, lk_device *device)
{
    feed->device = device;
    for (int lane = 0; lane < LK_LANES; lane++) {
        int64_t bytes = lk_feed_bytes(feed) / LK_LANES;
        LK_TRY(lk_device_alloc(device, LK_MEMORY_PINNED, bytes, &feed->staged[lane]));
        LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, bytes, &feed->arrived[lane]));
    }
    LK_TRY(device->backend->event_create(device, &feed->copied));
    /* The compute stream zeroes new memory, and must not do that over the first minibatch. */
    return lk_stream_follow(device, LK_STREAM_FEED, LK_STREAM_COMPUTE, feed->copied);
}

void lk_feed_free(lk_feed *feed)
{
    for (int lane = 0; lane < LK_LANES; lane++) {
        lk_device_free(feed->device, LK_MEMORY_PINNED, feed->staged[lane]);
        lk_device_free(feed->device, LK_MEMORY_DEVICE, feed->arrived[lane]);
    }
    lk_event_destroy(feed->device, feed->copied);
    free(feed->ports.items);
}

/* A turn's part, as places within the minibatch. */
static lk_range part_of(const lk_feed *feed, int64_t turn, const lk_minibatch *minibatch)
{
    int64_t count = lk_range_size(minibatch->places), worker = feed->own.first + turn;
    if (worker >= feed->own.end)
        return (lk_range){0, 0};
    return (lk_range){lk_part_start(count, feed->workers, worker),
                      lk_part_start(count, feed->workers, worker + 1)};
}

static void stage_part(const lk_feed *feed, const lk_minibatch *minibatch, lk_range part,
                       char *block)
{
    const lk_feed_port *first = feed->ports.items, *end = first + feed->ports.count;
    for (int64_t i = 0; i < lk_range_size(part); i++) {
        int64_t sample = lk_order_at(&minibatch->order, minibatch->places.first + part.first + i);
        for (const lk_feed_port *fed = first; fed < end; fed++) {
            if (fed->field >= 0)
                lk_dataset_read(feed->data, fed->field, sample,
                                block + fed->offset + i * fed->sample_bytes);
            else if (i == 0)
                memcpy(block + fed->offset, &(lk_clock){minibatch->step, part.first},
                       sizeof(lk_clock));
        }
    }
}

lk_status lk_feed_send(lk_feed *feed, int lane, const lk_minibatch *minibatch)
{
    int64_t turns = lk_range_size(feed->own);
    if (!turns)
        return LK_OK;
    for (int64_t turn = 0; turn < turns; turn++)
        stage_part(feed, minibatch, part_of(feed, turn, minibatch),
                   feed->staged[lane] + turn * feed->block_bytes);
    lk_device *device = feed->device;
    LK_TRY(device->backend->copy(device, LK_STREAM_FEED, LK_TO_DEVICE, feed->arrived[lane],
                                 feed->staged[lane], turns * feed->block_bytes));
    return lk_stream_follow(device, LK_STREAM_COMPUTE, LK_STREAM_FEED, feed->copied);
}

int64_t lk_feed_attach(const lk_feed *feed, int lane, int64_t turn, const lk_minibatch *minibatch,
                       void *ports[])
{
    int64_t samples = lk_range_size(part_of(feed, turn, minibatch));
    for (size_t i = 0; samples && i < feed->ports.count; i++)
        ports[feed->ports.items[i].port] =
            feed->arrived[lane] + turn * feed->block_bytes + feed->ports.items[i].offset;
    return samples;
}

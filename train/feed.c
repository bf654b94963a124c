#include "train/feed.h"

#include "graph/op.h"

lk_field lk_field_of(lk_var input)
{
    const lk_node *node = input->node;
    return (lk_field){node->name,
                      input->type.dtype,
                      input->type.shape,
                      lk_get_int(node->attrs, "classes"),
                      lk_var_is_sequence(input) ? lk_axis_name(input) : NULL,
                      lk_input_is_sparse(node)};
}

lk_status lk_check_fixed(lk_var input)
{
    if (!lk_has_free_axis(&input->type.shape))
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE,
                   "%s has a free axis, which only an executor takes; give each size as a whole "
                   "number of 1 or more, or make it a sequence",
                   lk_var_phrase(input).text);
}

static bool is_input(const lk_feed *feed, size_t port)
{
    return feed->plan->ports.items[port].kind == LK_PORT_INPUT;
}

static int field_of(const lk_feed *feed, size_t port)
{
    return lk_dataset_field(feed->data, feed->plan->ports.items[port].leaf->name);
}

static bool has_steps(const lk_feed *feed, size_t port)
{
    return feed->plan->ports.items[port].type->rows != LK_BATCH;
}

/* Every piece of a sequence has those inputs that are one for each sequence. */
static lk_steps steps_of(const lk_feed *feed, size_t port, int field, lk_steps dealt)
{
    if (!has_steps(feed, port))
        return (lk_steps){dealt.sequence, 0, 1};
    dealt.count =
        lk_min(dealt.count, lk_dataset_length(feed->data, field, dealt.sequence) - dealt.first);
    return dealt;
}

static lk_status outline_input(const lk_feed *feed, lk_feed_part *part, size_t port)
{
    lk_value *value = &part->values[port];
    int field = field_of(feed, port);
    lk_samples_clear(value);
    for (size_t i = 0; i < part->dealt.count; i++) {
        lk_dealt dealt = part->dealt.items[i];
        lk_steps steps = steps_of(feed, port, field, dealt.steps);
        if (value->sparse)
            LK_TRY(lk_dataset_read_sparse(feed->data, field, steps, value));
        else
            value->rows += steps.count;
        if (!has_steps(feed, port))
            continue;
        bool continues = dealt.continues || lk_dataset_continues(feed->data, field, steps.sequence);
        if (continues && !feed->slots)
            return lk_fail(LK_ERR_ARGUMENT,
                           "a sequence of '%s' continues, but no state is carried here",
                           feed->plan->ports.items[port].leaf->name);
        LK_TRY(lk_samples_end_sequence(value));
        LK_TRY(LK_PUSH(value->continues, continues));
    }
    return LK_OK;
}

/* Reads all but the dense values, and gives those their place after `*bytes`. Each is aligned, so
 * its address has the same promises on any rank. */
static lk_status outline_part(const lk_feed *feed, lk_feed_part *part, int64_t *bytes)
{
    for (size_t port = 0; part->dealt.count && port < feed->plan->ports.count; port++) {
        const lk_value *value = &part->values[port];
        int64_t size = sizeof(lk_clock);
        if (is_input(feed, port)) {
            LK_TRY(outline_input(feed, part, port));
            size = value->sparse ? 0 : lk_size_mul(value->rows, lk_samples_row_bytes(value));
        } else if (feed->plan->ports.items[port].kind != LK_PORT_CLOCK) {
            continue;
        }
        part->offsets[port] = *bytes;
        *bytes = lk_size_add(*bytes, lk_round_up(lk_max(size, 1), LK_ALIGNMENT));
    }
    return LK_OK;
}

static lk_status create_part(const lk_feed *feed, lk_feed_part *part)
{
    size_t ports = feed->plan->ports.count;
    LK_TRY(LK_NEW(part->given, ports));
    LK_TRY(LK_NEW(part->offsets, ports));
    LK_TRY(LK_NEW(part->values, ports));
    for (size_t port = 0; port < ports; port++) {
        const lk_port *own = &feed->plan->ports.items[port];
        if (is_input(feed, port))
            part->values[port] =
                (lk_value){own->type->dtype, own->type->shape, lk_input_is_sparse(own->leaf)};
        part->given[port] = &part->values[port];
    }
    return LK_OK;
}

static int by_falling_length(const void *a, const void *b)
{
    int64_t first = ((const lk_dealt *)a)->steps.count, second = ((const lk_dealt *)b)->steps.count;
    return (first < second) - (first > second);
}

/* It sorts a list twice the part's size whenever that is full. */
static lk_status deal_longest(const lk_feed *feed, lk_feed_part *part, size_t count)
{
    int64_t limit =
        lk_dataset_truncation(feed->data) ? lk_dataset_truncation(feed->data) : LK_TOO_LARGE;
    int64_t sequences = lk_dataset_sequences(feed->data), shortest = 0;
    for (int64_t i = 0; i < lk_max(sequences, (int64_t)count); i++) {
        lk_steps whole = {i % sequences, 0,
                          lk_min(limit, lk_dataset_longest(feed->data, i % sequences))};
        if (whole.count > shortest)
            LK_TRY(LK_PUSH(part->dealt, (lk_dealt){whole}));
        if (part->dealt.count == 2 * count || i + 1 == lk_max(sequences, (int64_t)count)) {
            qsort(part->dealt.items, part->dealt.count, sizeof(lk_dealt), by_falling_length);
            part->dealt.count = count;
            shortest = part->dealt.items[count - 1].steps.count;
        }
    }
    return LK_OK;
}

lk_status lk_feed_lay_out(lk_feed *feed, const lk_plan *plan, int64_t largest_part,
                          const lk_value *const **given)
{
    int64_t turns = lk_range_size(feed->own);
    feed->plan = plan;
    *given = NULL;
    for (size_t port = 0; port < plan->ports.count; port++)
        if (feed->data && is_input(feed, port) && field_of(feed, port) < 0)
            return lk_fail(LK_ERR_ARGUMENT,
                           "the model needs the input %s; add it to inputs, with a source",
                           lk_var_phrase(plan->ports.items[port].leaf->outputs).text);
    for (size_t port = 0; port < plan->ports.count; port++)
        if (is_input(feed, port))
            LK_TRY(lk_check_fixed(plan->ports.items[port].leaf->outputs));
    for (int lane = 0; turns && lane < LK_LANES; lane++) {
        LK_TRY(LK_NEW(feed->lanes[lane].parts, turns));
        for (int64_t turn = 0; turn < turns; turn++)
            LK_TRY(create_part(feed, &feed->lanes[lane].parts[turn]));
    }
    if (!turns || !feed->data)
        return LK_OK;
    lk_feed_part *part = feed->lanes[0].parts;
    *given = part->given;
    LK_TRY(deal_longest(feed, part, (size_t)largest_part));
    return outline_part(feed, part, &feed->largest_bytes);
}

int64_t lk_feed_bytes(const lk_feed *feed)
{
    return lk_size_mul(feed->largest_bytes, LK_LANES * lk_range_size(feed->own));
}

static lk_status reserve(lk_feed *feed, struct lk_feed_lane *lane, int64_t bytes)
{
    lk_device *device = feed->device;
    if (lane->staged && lane->arrived && bytes <= lk_min(lane->capacity, lane->staged_capacity))
        return LK_OK;
    lk_status status =
        lk_device_reserve(device, LK_MEMORY_DEVICE, bytes, &lane->arrived, &lane->capacity);
    if (status == LK_OK)
        status = lk_device_reserve(device, LK_MEMORY_PINNED, lane->capacity, &lane->staged,
                                   &lane->staged_capacity);
    if (status != LK_OK)
        return lk_fail_context(status, "a rank's part of a minibatch");
    /* The compute stream zeroes new memory, and must not do that over the minibatch. */
    return lk_stream_follow(device, LK_STREAM_FEED, LK_STREAM_COMPUTE, feed->copied);
}

lk_status lk_feed_allocate(lk_feed *feed, lk_device *device)
{
    feed->device = device;
    LK_TRY(device->backend->event_create(device, &feed->copied));
    for (int lane = 0; lane < LK_LANES; lane++)
        LK_TRY(reserve(feed, &feed->lanes[lane], lk_feed_bytes(feed) / LK_LANES));
    return LK_OK;
}

static void free_part(const lk_feed *feed, lk_feed_part *part)
{
    for (size_t port = 0; part->values && port < feed->plan->ports.count; port++)
        lk_samples_free(&part->values[port]);
    free(part->dealt.items);
    free(part->values);
    free(part->given);
    free(part->offsets);
}

void lk_feed_free(lk_feed *feed)
{
    for (struct lk_feed_lane *lane = feed->lanes; lane < feed->lanes + LK_LANES; lane++) {
        for (int64_t turn = 0; lane->parts && turn < lk_range_size(feed->own); turn++)
            free_part(feed, &lane->parts[turn]);
        free(lane->parts);
        lk_device_free(feed->device, LK_MEMORY_PINNED, lane->staged);
        lk_device_free(feed->device, LK_MEMORY_DEVICE, lane->arrived);
    }
    lk_event_destroy(feed->device, feed->copied);
    free(feed->dealer.ends.items);
}

lk_range lk_feed_places(const lk_feed *feed, int64_t turn, int64_t count)
{
    int64_t all = feed->slots ? feed->slots : count, worker = feed->own.first + turn;
    return (lk_range){lk_part_start(all, feed->workers, worker),
                      lk_min(count, lk_part_start(all, feed->workers, worker + 1))};
}

static lk_status deal_part(lk_feed *feed, lk_feed_part *part, int64_t turn,
                           const lk_minibatch *minibatch)
{
    lk_range places = lk_feed_places(feed, turn, lk_range_size(minibatch->places));
    part->first = places.first;
    part->dealt.count = 0;
    for (int64_t place = places.first; place < places.end; place++) {
        lk_dealt dealt;
        LK_TRY(lk_deal(&feed->dealer, feed->data, &minibatch->order, feed->slots,
                       minibatch->places.first + place, &dealt));
        LK_TRY(LK_PUSH(part->dealt, dealt));
    }
    return LK_OK;
}

static void stage_part(const lk_feed *feed, const lk_feed_part *part, int64_t step, char *staged)
{
    for (size_t port = 0; part->dealt.count && port < feed->plan->ports.count; port++) {
        char *next = staged + part->offsets[port];
        if (feed->plan->ports.items[port].kind == LK_PORT_CLOCK)
            memcpy(next, &(lk_clock){step, part->first}, sizeof(lk_clock));
        if (!is_input(feed, port) || part->values[port].sparse)
            continue;
        int field = field_of(feed, port);
        for (size_t i = 0; i < part->dealt.count; i++) {
            lk_steps steps = steps_of(feed, port, field, part->dealt.items[i].steps);
            lk_dataset_read(feed->data, field, steps, next);
            next += steps.count * lk_samples_row_bytes(&part->values[port]);
        }
    }
}

lk_status lk_feed_send(lk_feed *feed, int lane, const lk_minibatch *minibatch)
{
    struct lk_feed_lane *own = &feed->lanes[lane];
    int64_t turns = lk_range_size(feed->own), bytes = 0;
    feed->data = minibatch->data ? minibatch->data : feed->data;
    for (int64_t turn = 0; turn < turns; turn++) {
        LK_TRY(deal_part(feed, &own->parts[turn], turn, minibatch));
        LK_TRY(outline_part(feed, &own->parts[turn], &bytes));
    }
    if (!bytes)
        return LK_OK;
    LK_TRY(reserve(feed, own, bytes));
    for (int64_t turn = 0; turn < turns; turn++)
        stage_part(feed, &own->parts[turn], minibatch->step, own->staged);
    lk_device *device = feed->device;
    LK_TRY(device->backend->copy(device, LK_STREAM_FEED, LK_TO_DEVICE, own->arrived, own->staged,
                                 bytes));
    return lk_stream_follow(device, LK_STREAM_COMPUTE, LK_STREAM_FEED, feed->copied);
}

const lk_value *const *lk_feed_attach(const lk_feed *feed, int lane, int64_t turn, void *ports[])
{
    if (turn >= lk_range_size(feed->own) || !feed->lanes[lane].parts[turn].dealt.count)
        return NULL;
    const lk_feed_part *part = &feed->lanes[lane].parts[turn];
    for (size_t port = 0; port < feed->plan->ports.count; port++)
        if (is_input(feed, port) || feed->plan->ports.items[port].kind == LK_PORT_CLOCK)
            ports[port] = feed->lanes[lane].arrived + part->offsets[port];
    return part->given;
}

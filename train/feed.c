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

static bool has_steps(const lk_feed *feed, size_t port)
{
    return feed->plan->ports.items[port].type->rows != LK_BATCH;
}

/* Of a part's sequence in the loaded minibatch. */
static size_t item_of(const lk_feed *feed, const lk_feed_part *part, int64_t index)
{
    return (size_t)(part->first - feed->first_place + index);
}

/* To plan memory by, they serve as well as real ones, whose records may be costly to decode. */
static lk_status make_up_labels(lk_value *value, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        LK_TRY(LK_PUSH(value->entries, (lk_link){value->rows % lk_shape_count(&value->shape), 1}));
        LK_TRY(lk_samples_end_row(value));
    }
    return LK_OK;
}

static lk_status outline_input(const lk_feed *feed, lk_feed_part *part, size_t port)
{
    lk_value *value = &part->values[port];
    lk_samples_clear(value);
    for (int64_t i = 0; i < part->count; i++) {
        size_t item = item_of(feed, part, i);
        lk_read_rows rows = lk_loader_rows(feed->loader, item, feed->fields[port]);
        if (value->sparse && !feed->wanted[feed->fields[port]])
            LK_TRY(make_up_labels(value, rows.count));
        else if (value->sparse)
            LK_TRY(lk_rows_append(rows, value));
        else
            value->rows += rows.count;
        if (!has_steps(feed, port))
            continue;
        bool continues = feed->dealt.items[item].continues ||
                         (rows.value->continues.count && rows.value->continues.items[0]);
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
    for (size_t port = 0; part->count && port < feed->plan->ports.count; port++) {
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

/* Finds each port's field, and has the loader read them all, or only those whose size the index
 * does not tell. */
static lk_status choose_fields(lk_feed *feed, bool all)
{
    const lk_dataset *data = feed->dealer.data;
    size_t count = lk_facts_of(data)->field_count;
    if (!feed->wanted)
        LK_TRY(LK_NEW(feed->wanted, count));
    for (size_t port = 0; port < feed->plan->ports.count; port++) {
        const lk_node *leaf = feed->plan->ports.items[port].leaf;
        if (!is_input(feed, port))
            continue;
        if ((feed->fields[port] = lk_dataset_field(data, leaf->name)) < 0)
            return lk_fail(LK_ERR_ARGUMENT,
                           "the model needs the input %s; add it to inputs, with a source",
                           lk_var_phrase(feed->plan->ports.items[port].leaf->outputs).text);
        feed->wanted[feed->fields[port]] =
            all ||
            (lk_input_is_sparse(leaf) && !lk_facts_of(data)->fields[feed->fields[port]].classes);
    }
    return LK_OK;
}

static lk_status start_loading(lk_feed *feed, int64_t epoch)
{
    return lk_loader_start(feed->loader, feed->dealer.data, feed->dealt.items, feed->dealt.count,
                           (lk_draw){epoch, feed->wanted});
}

static lk_status outline_longest(lk_feed *feed, lk_feed_part *part, int64_t count)
{
    LK_TRY(LK_RESERVE(feed->dealt, 2 * (size_t)count));
    LK_TRY(lk_deal_longest(&feed->dealer, count, feed->dealt.items, &part->count));
    feed->dealt.count = (size_t)part->count;
    LK_TRY(start_loading(feed, 0));
    LK_TRY(lk_loader_finish(feed->loader));
    LK_TRY(outline_part(feed, part, &feed->largest_bytes));
    lk_loader_forget(feed->loader);
    return choose_fields(feed, true);
}

lk_status lk_feed_lay_out(lk_feed *feed, const lk_plan *plan, int64_t largest_part,
                          const lk_value *const **given)
{
    const lk_dataset *data = feed->dealer.data;
    int64_t turns = lk_range_size(feed->own);
    feed->plan = plan;
    *given = NULL;
    LK_TRY(LK_NEW(feed->fields, plan->ports.count));
    if (data)
        LK_TRY(choose_fields(feed, false));
    for (size_t port = 0; port < plan->ports.count; port++)
        if (is_input(feed, port))
            LK_TRY(lk_check_fixed(plan->ports.items[port].leaf->outputs));
    if (!turns)
        return LK_OK;
    for (int lane = 0; lane < LK_LANES; lane++) {
        LK_TRY(LK_NEW(feed->lanes[lane].parts, turns));
        for (int64_t turn = 0; turn < turns; turn++)
            LK_TRY(create_part(feed, &feed->lanes[lane].parts[turn]));
    }
    LK_TRY(lk_loader_create(data ? lk_facts_of(data)->threads : 0, &feed->loader));
    if (!data)
        return LK_OK;
    *given = feed->lanes[0].parts->given;
    return outline_longest(feed, feed->lanes[0].parts, largest_part);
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
    free(part->values);
    free(part->given);
    free(part->offsets);
}

void lk_feed_free(lk_feed *feed)
{
    lk_loader_destroy(feed->loader);
    for (struct lk_feed_lane *lane = feed->lanes; lane < feed->lanes + LK_LANES; lane++) {
        for (int64_t turn = 0; lane->parts && turn < lk_range_size(feed->own); turn++)
            free_part(feed, &lane->parts[turn]);
        free(lane->parts);
        lk_device_free(feed->device, LK_MEMORY_PINNED, lane->staged);
        lk_device_free(feed->device, LK_MEMORY_DEVICE, lane->arrived);
    }
    lk_event_destroy(feed->device, feed->copied);
    lk_dealer_free(&feed->dealer);
    free(feed->dealt.items);
    free(feed->fields);
    free(feed->wanted);
}

lk_status lk_feed_cut(lk_feed *feed, const lk_order *order, int64_t place, lk_range *places)
{
    places->first = place;
    return lk_deal_end(&feed->dealer, order, place, &places->end);
}

lk_range lk_feed_places(const lk_feed *feed, int64_t turn, int64_t count)
{
    int64_t all = feed->slots ? feed->slots : count, worker = feed->own.first + turn;
    return (lk_range){lk_part_start(all, feed->workers, worker),
                      lk_min(count, lk_part_start(all, feed->workers, worker + 1))};
}

static lk_status begin_minibatch(lk_feed *feed, const lk_minibatch *minibatch)
{
    int64_t count = lk_range_size(minibatch->places);
    int64_t end = lk_feed_places(feed, lk_range_size(feed->own) - 1, count).end;
    lk_loader_cancel(feed->loader);
    feed->loading = (lk_minibatch){0};
    if (minibatch->data) {
        feed->dealer.data = minibatch->data;
        lk_loader_forget(feed->loader);
        LK_TRY(choose_fields(feed, true));
    }
    feed->first_place = lk_feed_places(feed, 0, count).first;
    feed->dealt.count = 0;
    for (int64_t place = feed->first_place; place < end; place++) {
        lk_dealt dealt;
        LK_TRY(lk_deal(&feed->dealer, &minibatch->order, minibatch->places.first + place, &dealt));
        LK_TRY(LK_PUSH(feed->dealt, dealt));
    }
    LK_TRY(start_loading(feed, minibatch->order.epoch));
    feed->loading = *minibatch;
    return LK_OK;
}

static lk_status load(lk_feed *feed, const lk_minibatch *minibatch)
{
    const lk_minibatch *begun = &feed->loading;
    if (minibatch->data || begun->order.key != minibatch->order.key ||
        begun->places.first != minibatch->places.first ||
        begun->places.end != minibatch->places.end)
        LK_TRY(begin_minibatch(feed, minibatch));
    return lk_loader_finish(feed->loader);
}

/* A wrong guess, or a failure here, only leaves the work for the step that needs it. */
static void load_ahead(lk_feed *feed, const lk_minibatch *minibatch)
{
    int64_t place = minibatch->places.end, size = lk_range_size(minibatch->places);
    lk_minibatch next = {minibatch->order, {place, lk_min(place + size, minibatch->order.count)}};
    feed->loading = (lk_minibatch){0};
    if (!lk_facts_of(feed->dealer.data)->threads || place == next.order.count)
        return;
    if (!feed->dealer.batching.in_tokens ||
        lk_feed_cut(feed, &next.order, place, &next.places) == LK_OK)
        (void)begin_minibatch(feed, &next);
}

static void stage_part(const lk_feed *feed, const lk_feed_part *part, int64_t step, char *staged)
{
    for (size_t port = 0; part->count && port < feed->plan->ports.count; port++) {
        const lk_value *value = &part->values[port];
        char *next = staged + part->offsets[port];
        if (feed->plan->ports.items[port].kind == LK_PORT_CLOCK)
            memcpy(next, &(lk_clock){step, part->first}, sizeof(lk_clock));
        for (int64_t i = 0; is_input(feed, port) && !value->sparse && i < part->count; i++) {
            lk_read_rows rows =
                lk_loader_rows(feed->loader, item_of(feed, part, i), feed->fields[port]);
            lk_samples_read(rows.value, rows.first, rows.count, value->dtype, next);
            next += rows.count * lk_samples_row_bytes(value);
        }
    }
}

lk_status lk_feed_send(lk_feed *feed, int lane, const lk_minibatch *minibatch)
{
    struct lk_feed_lane *own = &feed->lanes[lane];
    int64_t turns = lk_range_size(feed->own), bytes = 0;
    if (!turns)
        return LK_OK;
    LK_TRY(load(feed, minibatch));
    for (int64_t turn = 0; turn < turns; turn++) {
        lk_range places = lk_feed_places(feed, turn, lk_range_size(minibatch->places));
        own->parts[turn].first = places.first;
        own->parts[turn].count = lk_max(0, places.end - places.first);
        LK_TRY(outline_part(feed, &own->parts[turn], &bytes));
    }
    if (bytes)
        LK_TRY(reserve(feed, own, bytes));
    for (int64_t turn = 0; bytes && turn < turns; turn++)
        stage_part(feed, &own->parts[turn], minibatch->step, own->staged);
    load_ahead(feed, minibatch);
    if (!bytes)
        return LK_OK;
    lk_device *device = feed->device;
    LK_TRY(device->backend->copy(device, LK_STREAM_FEED, LK_TO_DEVICE, own->arrived, own->staged,
                                 bytes));
    return lk_stream_follow(device, LK_STREAM_COMPUTE, LK_STREAM_FEED, feed->copied);
}

const lk_value *const *lk_feed_attach(const lk_feed *feed, int lane, int64_t turn, void *ports[])
{
    if (turn >= lk_range_size(feed->own) || !feed->lanes[lane].parts[turn].count)
        return NULL;
    const lk_feed_part *part = &feed->lanes[lane].parts[turn];
    for (size_t port = 0; port < feed->plan->ports.count; port++)
        if (is_input(feed, port) || feed->plan->ports.items[port].kind == LK_PORT_CLOCK)
            ports[port] = feed->lanes[lane].arrived + part->offsets[port];
    return part->given;
}

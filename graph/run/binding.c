#include "graph/run/binding.h"

/* A loop is unrolled into calls, which leave in lists of this length: memory follows no length. */
enum { CALLS_AT_ONCE = 1024 };

static const lk_buffer *last_result(const lk_plan *plan, const lk_step *step)
{
    return &plan->buffers.items[plan->uses.items[step->first_use + step->use_count - 1]];
}

static void find_sole_users(lk_binding *b)
{
    const lk_plan *plan = b->plan;
    for (size_t port = 0; port < plan->ports.count; port++)
        b->addends[port].step = LK_NONE;
    for (size_t s = 0; s < plan->steps.count; s++) {
        const lk_step *step = &plan->steps.items[s];
        const lk_buffer *result = last_result(plan, step);
        if (result->port != LK_NONE && result->last_step == s && !lk_step_loop(plan, step))
            b->addends[result->port].step = s;
    }
}

/* About so many may overlap on a GPU: a weight's gradient, and the next layer's steps. */
enum { STEPS_AT_ONCE = 6 };

lk_status lk_binding_create(lk_binding *b, const lk_plan *plan, lk_device *device,
                            const lk_packings *packings)
{
    *b = (lk_binding){plan, device, packings, .tables.device = device};
    b->arena.delay = device && !device->backend->is_host ? STEPS_AT_ONCE : 0;
    LK_TRY(LK_NEW(b->block_symbols, plan->graph->axes.count));
    LK_TRY(LK_NEW(b->present, plan->steps.count));
    LK_TRY(LK_NEW(b->addends, plan->ports.count));
    find_sole_users(b);
    return lk_kernels_create(&b->kernels, plan, device);
}

void lk_binding_free(lk_binding *b)
{
    lk_kernels_free(&b->kernels);
    lk_tables_free(&b->tables);
    lk_device_free(b->device, LK_MEMORY_DEVICE, b->memory);
    lk_arena_free(&b->arena);
    free(b->sizes.items);
    free(b->block_sizes.items);
    free(b->block_symbols);
    free(b->present);
    free(b->addends);
    free(b->calls.items);
    lk_host_room_free(&b->host);
}

/* Gives the axes that step with `axis`, or all if it is 0, the rows of their block at step t. */
static lk_status bind_block(lk_binding *b, lk_dim axis, int64_t t, bool *changed)
{
    const lk_graph *graph = b->plan->graph;
    for (size_t i = 0; i < graph->axes.count; i++) {
        lk_dim rows = graph->axes.items[i].dim;
        bool steps = axis ? lk_steps_with(graph, rows, axis) : lk_is_sequence(graph, rows);
        int64_t size = steps ? lk_block_rows(&b->packings->axes[i], t) : b->packings->symbols[i];
        *changed = *changed || size != b->block_symbols[i];
        b->block_symbols[i] = size;
    }
    return *changed ? lk_sizes_bind(&graph->terms, b->block_symbols, &b->block_sizes) : LK_OK;
}

lk_status lk_binding_measure(lk_binding *b)
{
    LK_TRY(lk_sizes_bind(&b->plan->graph->terms, b->packings->symbols, &b->sizes));
    LK_TRY(bind_block(b, 0, 0, &(bool){true}));
    return lk_arena_lay_out(&b->arena, b->plan, &b->sizes, &b->block_sizes);
}

/* Where a step's work is: everywhere, or at step t of a loop. */
typedef struct moment {
    void *const *ports;
    const lk_loop *loop;
    int64_t t;
} moment;

static int64_t first_row(const lk_binding *b, moment at, lk_dim rows)
{
    return at.loop && lk_steps_with(b->plan->graph, rows, at.loop->axis)
               ? lk_packing_of(b->packings, rows)->blocks.items[at.t]
               : 0;
}

static void *locate(const lk_binding *b, moment at, size_t index, bool whole)
{
    const lk_buffer *buffer = &b->plan->buffers.items[index];
    char *start = buffer->port == LK_NONE ? b->memory + b->arena.held.items[index].offset
                                          : at.ports[buffer->port];
    int64_t row = whole || buffer->in_passing ? 0 : first_row(b, at, buffer->type->rows);
    if (!row)
        return start;
    lk_type sample = {buffer->type->dtype, 0, buffer->type->shape};
    return start + row * lk_type_bytes(&sample, &b->sizes);
}

/* Returns the place of the first result among the call's buffers. */
static size_t fill_call(const lk_binding *b, moment at, const lk_step *step, bool zeroes,
                        lk_call *call)
{
    const size_t *uses = b->plan->uses.items + step->first_use;
    size_t inputs = step->use_count - step->output_count, next = 0;
    bool has_table = step->relation != LK_NONE;
    for (size_t i = 0; !zeroes && i < inputs; i++)
        call->buffers[next++] = locate(b, at, uses[i], has_table);
    if (has_table) {
        lk_table_place place = b->tables.places.items[step->relation];
        int64_t row = first_row(b, at, b->plan->buffers.items[uses[inputs]].type->rows);
        call->buffers[next++] = (int64_t *)(b->tables.memory + place.starts) + row;
        call->buffers[next++] = b->tables.memory + place.links;
    }
    for (size_t i = 0; i < step->output_count; i++)
        call->buffers[next + i] = locate(b, at, uses[inputs + i], false);
    size_t port = last_result(b->plan, step)->port;
    for (int i = 0; port != LK_NONE && i < b->addends[port].count; i++)
        call->buffers[next + step->output_count + (size_t)i] = b->addends[port].arrays[i];
    return next;
}

/* Without a visitor, it only finds the kernels. */
static lk_status visit_steps(lk_binding *b, moment at, size_t first, size_t end, bool resized,
                             lk_call_visitor *visit, void *user)
{
    const lk_sizes *sizes = at.loop ? &b->block_sizes : &b->sizes;
    for (size_t s = first; s < end; s++) {
        const lk_step *step = &b->plan->steps.items[s];
        if (step->is_steady && b->skips_steady)
            continue;
        if (resized)
            LK_TRY(lk_kernels_find(&b->kernels, s, sizes, &b->present[s]));
        lk_call call = {b->present[s].kernel};
        if (visit && (call.kernel || b->present[s].on_host))
            LK_TRY(visit(b, user, step, sizes, &call,
                         fill_call(b, at, step, b->present[s].zeroes, &call)));
    }
    return LK_OK;
}

static lk_status visit_loop(lk_binding *b, moment at, lk_call_visitor *visit, void *user)
{
    int64_t steps = lk_step_count(lk_packing_of(b->packings, at.loop->axis));
    for (int64_t done = 0; done < steps; done++) {
        bool resized = done == 0;
        at.t = at.loop->backward ? steps - 1 - done : done;
        LK_TRY(bind_block(b, at.loop->axis, at.t, &resized));
        LK_TRY(visit_steps(b, at, at.loop->first_step, at.loop->end_step, resized, visit, user));
    }
    return LK_OK;
}

lk_status lk_binding_walk(lk_binding *b, void *const ports[], size_t first, size_t end,
                          lk_call_visitor *visit, void *user)
{
    for (size_t s = first; s < end;) {
        moment at = {ports, lk_step_loop(b->plan, &b->plan->steps.items[s])};
        LK_TRY(at.loop ? visit_loop(b, at, visit, user)
                       : visit_steps(b, at, s, s + 1, true, visit, user));
        s = at.loop ? at.loop->end_step : s + 1;
    }
    return LK_OK;
}

lk_status lk_binding_prepare(lk_binding *b)
{
    for (size_t port = 0; port < b->plan->ports.count; port++)
        b->addends[port].count = 0;
    LK_TRY(lk_binding_measure(b));
    b->is_new = b->arena.peak > b->capacity;
    b->skips_steady = false;
    lk_status status =
        lk_device_reserve(b->device, LK_MEMORY_DEVICE, b->arena.peak, &b->memory, &b->capacity);
    if (status == LK_ERR_NOMEM)
        return lk_fail_context(status, "use fewer samples at a time: the arena of the activations");
    LK_TRY(status);

    lk_kernels_next_round(&b->kernels);
    return lk_binding_walk(b, NULL, 0, b->plan->steps.count, NULL, NULL);
}

lk_status lk_binding_update(lk_binding *b)
{
    LK_TRY(lk_binding_prepare(b));
    return lk_tables_send(&b->tables, b->plan, b->packings, &b->sizes);
}

static lk_status launch(lk_binding *b)
{
    size_t count = b->calls.count;
    b->calls.count = 0;
    return count ? b->device->backend->launch(b->device, b->calls.items, count) : LK_OK;
}

lk_status lk_binding_launch(lk_binding *b, const lk_step *step, const lk_sizes *sizes,
                            const lk_call *call)
{
    LK_TRY(launch(b));
    return call->kernel ? b->device->backend->launch(b->device, call, 1)
                        : lk_host_step_run(&b->host, lk_step_host(b->plan, step), call->buffers,
                                           sizes, b->packings, b->device);
}

static lk_status queue(lk_binding *b, void *user, const lk_step *step, const lk_sizes *sizes,
                       const lk_call *call, size_t result)
{
    (void)user, (void)result;
    if (!call->kernel)
        return lk_binding_launch(b, step, sizes, call);
    LK_TRY(LK_PUSH(b->calls, *call));
    return b->calls.count == CALLS_AT_ONCE ? launch(b) : LK_OK;
}

lk_status lk_binding_run(lk_binding *b, void *const ports[], size_t first, size_t end)
{
    b->calls.count = 0;
    LK_TRY(lk_binding_walk(b, ports, first, end, queue, NULL));
    return launch(b);
}

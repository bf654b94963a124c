#include "graph/run/executor.h"

#include "device/gpu.h"
#include "graph/op.h"
#include "graph/ops/totals.h"
#include "graph/parameter.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>

/* Executors of one graph may be on several threads. Compiling reads the graph, and may add gradient
 * nodes to it; and a parameter gets its initial values when the first of them needs those. */
static pthread_mutex_t graph_lock = PTHREAD_MUTEX_INITIALIZER;

static const lk_option options_table[] = {
    {"device", LK_OPTION_WORD, "auto", "where to compute", LK_DEVICE_WORDS},
    {"exclude_gpus", LK_OPTION_WHOLE, "[]", "cards to leave alone", .list_limit = LK_ANY_LENGTH},
    {"threads", LK_OPTION_COUNT, "1", "of the CPU"},
    {"training", LK_OPTION_BOOL, "false", "dropout on, and the minibatch's own statistics"},
    {"optimize", LK_OPTION_BOOL, "true", "whether the passes run"},
    LK_RECOMPUTE_OPTION,
    {0},
};

void lk_executor_destroy(lk_executor *executor)
{
    if (!executor)
        return;
    for (size_t i = 0; executor->states && i < executor->plan->ports.count; i++) {
        lk_device_free(executor->device, LK_MEMORY_DEVICE, executor->memory[i]);
        lk_samples_free(&executor->states[i].fed);
    }
    lk_runner_destroy(executor->runner);
    lk_plan_destroy(executor->plan);
    if (!executor->borrows_device)
        lk_device_close(executor->device);
    free(executor->memory);
    free(executor->states);
    free(executor->given);
    free(executor->seeds.items);
    free(executor);
}

/* The gradients of the sum of each output times its root gradient. */
static lk_status add_gradients(lk_executor *e, lk_vars *outputs, const lk_var wrt[], size_t count)
{
    lk_var sum = NULL;
    for (size_t i = 0; i < outputs->count; i++) {
        lk_var y = outputs->items[i], seed = NULL;
        if (lk_dtype_is_real(y->type.dtype)) {
            seed = lk_node_add(y->graph, &lk_op_seed, NULL, 0, NULL, (const lk_type[]){y->type}, 1);
            sum = lk_add_products(sum, y, seed);
        }
        LK_TRY(LK_PUSH(e->seeds, seed));
    }
    if (!sum)
        return lk_fail(LK_ERR_SHAPE, "no output is real, so none has a gradient");
    LK_TRY(LK_RESERVE(*outputs, outputs->count + count));
    outputs->count += count;
    return lk_gradients(sum, wrt, count, outputs->items + e->forward_outputs);
}

static lk_status compile(lk_executor *e, const lk_var outputs[], const lk_var wrt[],
                         size_t wrt_count, const lk_attr *settings)
{
    lk_compile_options how = {.training = lk_get_int(settings, "training"),
                              .unoptimized = !lk_get_int(settings, "optimize"),
                              .assignments = true,
                              .own_convolutions = e->device->own_convolutions,
                              .carries = true,
                              .touched_rows = true,
                              .own_products = e->device->own_products,
                              .early = wrt_count ? e->forward_outputs : 0,
                              .recompute = lk_attr_get(settings, "recompute")};
    lk_vars all = {0};
    lk_status status = lk_vars_check(outputs, e->forward_outputs);
    for (size_t i = 0; status == LK_OK && i < e->forward_outputs; i++)
        status = LK_PUSH(all, outputs[i]);
    if (status == LK_OK && wrt_count)
        status = add_gradients(e, &all, wrt, wrt_count);
    if (status == LK_OK)
        status = lk_plan_compile(all.items, all.count, how, &e->plan);
    free(all.items);
    return status;
}

static lk_status open_device(lk_executor *e, const lk_attr *settings)
{
    lk_device_request request = {
        .kind = lk_get_text(settings, "device"),
        .threads = (int)lk_min(lk_get_int(settings, "threads"), LK_MAX_THREADS),
        .excluded_gpus = lk_gpu_set_of(lk_attr_get(settings, "exclude_gpus"))};
    return e->borrows_device ? LK_OK : lk_device_open(&request, &e->device);
}

/* No pass may move work that needs a root gradient to before there is one. */
static inline bool reads_seed(const lk_plan *plan, size_t steps)
{
    size_t uses = steps < plan->steps.count ? plan->steps.items[steps].first_use : plan->uses.count;
    for (size_t i = 0; i < uses; i++) {
        size_t port = plan->buffers.items[plan->uses.items[i]].port;
        if (port != LK_NONE && plan->ports.items[port].kind == LK_PORT_SEED)
            return true;
    }
    return false;
}

static lk_status set_up(lk_executor *e)
{
    const lk_plan *plan = e->plan;
    for (size_t i = 0; i < plan->result_count; i++)
        if ((i < e->forward_outputs || i >= plan->output_count || !e->seeds.count) &&
            plan->ports.items[i].steps_before > e->forward_steps)
            e->forward_steps = plan->ports.items[i].steps_before;
    assert(!reads_seed(plan, e->forward_steps));
    LK_TRY(LK_NEW(e->memory, plan->ports.count));
    LK_TRY(LK_NEW(e->given, plan->ports.count));
    LK_TRY(LK_NEW(e->states, plan->ports.count));
    return lk_runner_create(plan, e->device, &e->runner);
}

static lk_status create(lk_device *device, const lk_var outputs[], size_t count, const lk_var wrt[],
                        size_t wrt_count, const char *options, lk_executor **out)
{
    if (!out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_create: out is NULL");
    *out = NULL;
    lk_attr *settings;
    LK_TRY(lk_options_read(options, options_table, "an executor", &settings));
    lk_executor *executor;
    lk_status status = LK_NEW(executor, 1);
    if (status == LK_OK) {
        executor->device = device;
        executor->borrows_device = device;
        executor->forward_outputs = count;
        status = open_device(executor, settings);
    }
    if (status == LK_OK) {
        pthread_mutex_lock(&graph_lock);
        status = compile(executor, outputs, wrt, wrt_count, settings);
        pthread_mutex_unlock(&graph_lock);
    }
    if (status == LK_OK) {
        executor->graph = outputs[0]->graph;
        status = set_up(executor);
    }
    lk_attr_free(settings);
    if (status == LK_OK)
        *out = executor;
    else
        lk_executor_destroy(executor);
    return status;
}

lk_status lk_executor_create_with_gradients(const lk_var outputs[], size_t count,
                                            const lk_var wrt[], size_t wrt_count,
                                            const char *options, lk_executor **out)
{
    return create(NULL, outputs, count, wrt, wrt_count, options, out);
}

lk_status lk_executor_create(const lk_var outputs[], size_t count, const char *options,
                             lk_executor **out)
{
    return create(NULL, outputs, count, NULL, 0, options, out);
}

lk_status lk_executor_create_on(lk_device *device, const lk_var outputs[], size_t count,
                                lk_executor **out)
{
    return create(device, outputs, count, NULL, 0, NULL, out);
}

/* Its contents may be lost. */
static lk_status reserve_port(lk_executor *e, size_t port, int64_t bytes)
{
    char *memory = e->memory[port];
    lk_status status =
        lk_device_reserve(e->device, LK_MEMORY_DEVICE, bytes, &memory, &e->states[port].capacity);
    e->memory[port] = memory;
    return status == LK_OK
               ? LK_OK
               : lk_fail_context(status, "a value of shape %s",
                                 lk_shape_text(&e->plan->ports.items[port].type->shape).text);
}

static lk_status write_port(lk_executor *e, size_t port, const void *values, int64_t bytes)
{
    LK_TRY(reserve_port(e, port, bytes));
    return bytes ? lk_device_write(e->device, e->memory[port], values, bytes) : LK_OK;
}

lk_status lk_executor_write(lk_executor *e, size_t port, const lk_value *value)
{
    lk_value dense = {e->plan->ports.items[port].type->dtype, value->shape};
    int64_t bytes = lk_size_mul(value->rows, lk_samples_row_bytes(&dense));
    if (!value->sparse && value->dtype == dense.dtype)
        return write_port(e, port, bytes ? lk_samples_row(value, 0) : NULL, bytes);
    void *rows;
    LK_TRY(lk_samples_add_dense(&dense, value->rows, &rows));
    lk_samples_read(value, 0, value->rows, dense.dtype, rows);
    lk_status status = write_port(e, port, rows, bytes);
    lk_samples_free(&dense);
    return status;
}

static lk_status check_input(const lk_executor *e, size_t port)
{
    const lk_value *value = e->given[port];
    const char *name = e->plan->ports.items[port].leaf->name;
    if (!value)
        return lk_fail(LK_ERR_ARGUMENT, "the input '%s' has not been fed", name);
    for (size_t i = (size_t)e->carried_sequences;
         e->plan->carries.count && i < value->continues.count; i++)
        if (value->continues.items[i])
            return lk_fail(LK_ERR_SHAPE,
                           "sequence %zu of '%s' continues, but the run before had %" PRId64
                           " sequences; let it start",
                           i, name, e->carried_sequences);
    return LK_OK;
}

static lk_status prepare_leaf(lk_executor *e, size_t port)
{
    const lk_port *own = &e->plan->ports.items[port];
    lk_node *leaf = own->leaf;
    if (own->kind == LK_PORT_INPUT)
        return check_input(e, port);
    if (own->kind == LK_PORT_CLOCK)
        return write_port(e, port, &(lk_clock){.step = e->runs}, sizeof(lk_clock));
    if (own->kind != LK_PORT_PARAMETER)
        return reserve_port(e, port, 0);
    if (e->states[port].revision == leaf->revision + 1)
        return LK_OK;
    LK_TRY(reserve_port(e, port, lk_parameter_bytes(leaf))); /* so one too large is never made */
    pthread_mutex_lock(&graph_lock);
    lk_status status = lk_parameter_realize(leaf);
    pthread_mutex_unlock(&graph_lock);
    LK_TRY(status);
    LK_TRY(write_port(e, port, leaf->values, lk_parameter_bytes(leaf)));
    e->states[port].revision = leaf->revision + 1;
    return LK_OK;
}

static void swap_carries(lk_executor *e)
{
    for (size_t i = 0; i < e->plan->carries.count; i++) {
        lk_plan_carry carry = e->plan->carries.items[i];
        void *memory = e->memory[carry.state];
        lk_port_state state = e->states[carry.state];
        e->memory[carry.state] = e->memory[carry.next];
        e->states[carry.state] = e->states[carry.next];
        e->memory[carry.next] = memory;
        e->states[carry.next] = state;
    }
    e->carries_are_new = false;
}

lk_status lk_executor_run(lk_executor *e)
{
    if (!e)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_run: the executor is NULL");
    const lk_plan *plan = e->plan;
    e->stage = LK_NOT_RUN;
    if (e->carries_are_new)
        swap_carries(e);
    for (size_t port = plan->result_count; port < plan->ports.count; port++)
        LK_TRY(prepare_leaf(e, port));
    LK_TRY(lk_runner_bind(e->runner, e->given, e->memory));
    const lk_sizes *sizes = lk_runner_sizes(e->runner);
    for (size_t port = 0; port < plan->result_count; port++)
        LK_TRY(reserve_port(e, port, lk_type_bytes(plan->ports.items[port].type, sizes)));
    LK_TRY(lk_runner_run(e->runner, e->memory, 0, e->forward_steps));
    e->runs++;
    e->stage = LK_FORWARD_DONE;
    e->fed_since_run = false;
    e->carries_are_new = true;
    e->carried_sequences = lk_size_of(sizes, LK_BATCH);
    return e->seeds.count ? LK_OK : lk_executor_assign(e);
}

static lk_status check_unchanged(const lk_executor *e)
{
    if (e->stage == LK_NOT_RUN || e->fed_since_run)
        return lk_fail(LK_ERR_ARGUMENT, "a backward pass needs a run since the inputs were fed");
    for (size_t port = 0; port < e->plan->ports.count; port++) {
        const lk_port *own = &e->plan->ports.items[port];
        if (own->kind == LK_PORT_PARAMETER && e->states[port].revision != own->leaf->revision + 1)
            return lk_fail(LK_ERR_ARGUMENT, "'%s' has changed since the run; run again",
                           own->leaf->name);
    }
    return LK_OK;
}

static lk_status check_seed(const lk_value *given, const lk_value *wanted, size_t output)
{
    bool fits = lk_shape_equal(&given->shape, &wanted->shape) &&
                lk_samples_count(given) == lk_samples_count(wanted);
    for (int64_t i = 0; fits && i < lk_samples_count(wanted); i++)
        fits = lk_samples_length(given, i) == lk_samples_length(wanted, i);
    return fits ? LK_OK
                : lk_fail(LK_ERR_SHAPE,
                          "root gradient %zu must have its output's lengths, and %" PRId64
                          " samples of %s; it has %" PRId64 " of %s",
                          output, wanted->rows, lk_shape_text(&wanted->shape).text, given->rows,
                          lk_shape_text(&given->shape).text);
}

static lk_status write_seed(lk_executor *e, size_t output, const lk_value *given)
{
    lk_var seed = e->seeds.items[output];
    size_t port = lk_plan_find_leaf(e->plan, &(lk_port){.leaf = seed->node});
    if (!given) {
        int64_t bytes = lk_type_bytes(&seed->type, lk_runner_sizes(e->runner));
        LK_TRY(reserve_port(e, port, bytes));
        return bytes
                   ? e->device->backend->zero(e->device, LK_STREAM_COMPUTE, e->memory[port], bytes)
                   : LK_OK;
    }
    lk_value wanted = {0};
    lk_status status = lk_runner_outline(e->runner, &seed->type, &wanted);
    if (status == LK_OK)
        status = check_seed(given, &wanted, output);
    lk_samples_free(&wanted);
    return status == LK_OK ? lk_executor_write(e, port, given) : status;
}

lk_status lk_executor_backward(lk_executor *e, const lk_value *const root_gradients[])
{
    if (!e || !root_gradients)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_backward: an argument is NULL");
    if (!e->seeds.count)
        return lk_fail(LK_ERR_ARGUMENT,
                       "the executor has no gradients; use lk_executor_create_with_gradients()");
    LK_TRY(check_unchanged(e));
    for (size_t i = 0; i < e->seeds.count; i++)
        if (e->seeds.items[i])
            LK_TRY(write_seed(e, i, root_gradients[i]));
    /* A backward pass reuses the memory of the forward one, so a second needs that again. */
    size_t first = e->stage == LK_FORWARD_DONE ? e->forward_steps : 0;
    e->stage = LK_NOT_RUN;
    LK_TRY(lk_runner_run(e->runner, e->memory, first, e->plan->steps.count));
    e->stage = LK_BACKWARD_DONE;
    return lk_executor_assign(e);
}

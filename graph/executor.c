/* The public executor: a plan, a runner, and device memory for every port. */
#include "lockstep/executor.h"

#include "graph/op.h"
#include "graph/parameter.h"
#include "graph/runner.h"

#include <inttypes.h>

static const lk_option options_table[] = {
    {"device", LK_OPTION_WORD, "auto", "where to compute", LK_DEVICE_WORDS},
    {"threads", LK_OPTION_COUNT, "1", "of the CPU"},
    {"training", LK_OPTION_BOOL, "false", "dropout on, and the minibatch's own statistics"},
    {"optimize", LK_OPTION_BOOL, "true", "whether the passes run"},
    {0},
};

typedef struct port_state {
    int64_t capacity;
    uint64_t revision; /* of a parameter's values on the device */
} port_state;

/* An input under the outputs. It may have no port, yet give the batch its size: the gradient of
 * x + p reads nothing of x, but counts its samples. */
typedef struct input_state {
    const lk_node *node;
    int64_t samples; /* 0 until it is fed */
} input_state;

struct lk_executor {
    const lk_graph *graph;
    lk_device *device;
    lk_plan *plan;
    lk_runner *runner;
    void **memory; /* of each port */
    port_state *states;
    LK_LIST(input_state) inputs;
    lk_sizes sizes; /* of the latest run */
    bool has_results;
    int64_t runs;
};

void lk_executor_destroy(lk_executor *executor)
{
    if (!executor)
        return;
    for (size_t i = 0; executor->memory && i < executor->plan->ports.count; i++)
        lk_device_free(executor->device, LK_MEMORY_DEVICE, executor->memory[i]);
    lk_runner_destroy(executor->runner);
    lk_plan_destroy(executor->plan);
    lk_device_close(executor->device);
    free(executor->memory);
    free(executor->states);
    free(executor->inputs.items);
    free(executor->sizes.items);
    free(executor);
}

static lk_status find_inputs(lk_executor *e, const lk_var outputs[], size_t count)
{
    size_t *uses;
    LK_TRY(lk_graph_count_uses(e->graph, outputs, count, &uses));
    lk_status status = LK_OK;
    for (size_t n = 0; status == LK_OK && n < e->graph->nodes.count; n++) {
        const lk_node *node = e->graph->nodes.items[n];
        if (node->op == &lk_op_input && lk_node_is_live(node, uses))
            status = LK_PUSH(e->inputs, (input_state){node});
    }
    free(uses);
    return status;
}

static lk_status set_up(lk_executor *e, const lk_var outputs[], size_t count,
                        const lk_attr *settings)
{
    lk_compile_options how = {.training = lk_get_int(settings, "training"),
                              .unoptimized = !lk_get_int(settings, "optimize")};
    lk_device_request request = {.kind = lk_get_text(settings, "device"),
                                 .threads =
                                     (int)lk_min(lk_get_int(settings, "threads"), LK_MAX_THREADS)};
    LK_TRY(lk_plan_compile(outputs, count, how, &e->plan));
    e->graph = outputs[0]->graph;
    LK_TRY(find_inputs(e, outputs, count));
    LK_TRY(lk_device_open(&request, &e->device));
    LK_TRY(LK_NEW(e->memory, e->plan->ports.count));
    LK_TRY(LK_NEW(e->states, e->plan->ports.count));
    return lk_runner_create(e->plan, e->device, &e->runner);
}

lk_status lk_executor_create(const lk_var outputs[], size_t count, const char *options,
                             lk_executor **out)
{
    if (!out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_create: out is NULL");
    *out = NULL;
    lk_attr *settings;
    LK_TRY(lk_options_read(options, options_table, "an executor", &settings));
    lk_executor *executor;
    lk_status status = LK_NEW(executor, 1);
    if (status == LK_OK)
        status = set_up(executor, outputs, count, settings);
    lk_attr_free(settings);
    if (status == LK_OK)
        *out = executor;
    else
        lk_executor_destroy(executor);
    return status;
}

static lk_status reserve(lk_executor *e, size_t port, int64_t bytes)
{
    if (bytes <= e->states[port].capacity)
        return LK_OK;
    lk_device_free(e->device, LK_MEMORY_DEVICE, e->memory[port]);
    e->memory[port] = NULL;
    e->states[port] = (port_state){0};
    int64_t available = e->device->backend->memory_available(e->device);
    if (bytes > available)
        return lk_fail(LK_ERR_NOMEM, "a value of shape %s needs %s of memory, and %s is free",
                       lk_shape_text(&e->plan->ports.items[port].type->shape).text,
                       lk_bytes_text(bytes).text, lk_bytes_text(available).text);
    LK_TRY(lk_device_alloc(e->device, LK_MEMORY_DEVICE, bytes, &e->memory[port]));
    e->states[port].capacity = bytes;
    return LK_OK;
}

static lk_status write_port(lk_executor *e, size_t port, const void *values, int64_t bytes)
{
    LK_TRY(reserve(e, port, bytes));
    return lk_device_write(e->device, e->memory[port], values, bytes);
}

static lk_status feed(lk_executor *e, input_state *input, const void *values, int64_t samples,
                      int64_t bytes)
{
    input->samples = 0;
    for (size_t port = 0; port < e->plan->ports.count; port++)
        if (e->plan->ports.items[port].leaf == input->node)
            LK_TRY(write_port(e, port, values, bytes));
    input->samples = samples;
    return LK_OK;
}

lk_status lk_executor_feed(lk_executor *executor, lk_var input, const void *values, size_t bytes)
{
    LK_TRY(lk_var_status(input));
    if (!executor || !values)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_feed: the executor or the values are NULL");
    if (input->graph != executor->graph || input->node->op != &lk_op_input)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not an input of the executor's graph",
                       lk_var_phrase(input).text);
    int64_t sample = lk_shape_count(&input->type.shape) * lk_dtype_size(input->type.dtype);
    if (!bytes || bytes > (size_t)LK_TOO_LARGE || bytes % (size_t)sample)
        return lk_fail(LK_ERR_SHAPE,
                       "%s takes whole samples of %" PRId64 " bytes of %s, not %zu bytes",
                       lk_var_phrase(input).text, sample, lk_dtype_name(input->type.dtype), bytes);
    for (size_t i = 0; i < executor->inputs.count; i++)
        if (executor->inputs.items[i].node == input->node)
            return feed(executor, &executor->inputs.items[i], values, (int64_t)bytes / sample,
                        (int64_t)bytes);
    return LK_OK;
}

static lk_status count_samples(const lk_executor *e, int64_t *samples)
{
    const lk_node *first = NULL;
    for (size_t i = 0; i < e->inputs.count; i++) {
        const lk_node *leaf = e->inputs.items[i].node;
        int64_t own = e->inputs.items[i].samples;
        if (!own)
            return lk_fail(LK_ERR_ARGUMENT, "the input '%s' has not been fed", leaf->name);
        if (first && own != *samples)
            return lk_fail(LK_ERR_SHAPE, "'%s' has %" PRId64 " samples, but '%s' has %" PRId64,
                           first->name, *samples, leaf->name, own);
        first = leaf;
        *samples = own;
    }
    return LK_OK;
}

static lk_status prepare_port(lk_executor *e, size_t port)
{
    lk_node *leaf = e->plan->ports.items[port].leaf;
    if (port < e->plan->output_count)
        return reserve(e, port, lk_type_bytes(e->plan->ports.items[port].type, &e->sizes));
    if (!leaf)
        return write_port(e, port, &(lk_clock){.step = e->runs}, sizeof(lk_clock));
    if (leaf->op != &lk_op_parameter || e->states[port].revision == leaf->revision + 1)
        return LK_OK;
    LK_TRY(reserve(e, port, lk_parameter_bytes(leaf))); /* so that one too large is never made */
    LK_TRY(lk_parameter_realize(leaf));
    LK_TRY(write_port(e, port, leaf->values, lk_parameter_bytes(leaf)));
    e->states[port].revision = leaf->revision + 1; /* 0 is for none at all */
    return LK_OK;
}

lk_status lk_executor_run(lk_executor *executor)
{
    if (!executor)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_run: the executor is NULL");
    const lk_plan *plan = executor->plan;
    int64_t samples = 1;
    executor->has_results = false;
    LK_TRY(count_samples(executor, &samples));
    LK_TRY(lk_sizes_bind(&plan->graph->terms, &samples, &executor->sizes));
    for (size_t port = 0; port < plan->ports.count; port++)
        LK_TRY(prepare_port(executor, port));
    LK_TRY(lk_runner_bind(executor->runner, &samples));
    LK_TRY(lk_runner_run(executor->runner, executor->memory, 0, plan->steps.count));
    executor->runs++;
    executor->has_results = true;
    return LK_OK;
}

lk_status lk_executor_fetch(lk_executor *executor, size_t index, void *values, size_t bytes)
{
    if (!executor || !values)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_fetch: the executor or the values are NULL");
    if (index >= executor->plan->output_count)
        return lk_fail(LK_ERR_ARGUMENT, "there is no output %zu: the executor has %zu", index,
                       executor->plan->output_count);
    if (!executor->has_results)
        return lk_fail(LK_ERR_ARGUMENT, "there is nothing to fetch until a run has succeeded");
    int64_t size = lk_type_bytes(executor->plan->ports.items[index].type, &executor->sizes);
    if (bytes != (size_t)size)
        return lk_fail(LK_ERR_SHAPE, "output %zu has %" PRId64 " bytes, not %zu", index, size,
                       bytes);
    return lk_device_read(executor->device, values, executor->memory[index], size);
}

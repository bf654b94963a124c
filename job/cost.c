#include "job/cost.h"

#include "graph/flops.h"
#include "graph/op.h"
#include "graph/runner.h"

typedef struct trial {
    lk_plan *plan;
    lk_device *device;
    lk_runner *runner;
    lk_value *inputs; /* these two by port */
    const lk_value **given;
} trial;

/* Only its sizes count. A sparse row has one entry. */
static lk_status outline_input(const lk_node *input, const lk_cost *cost, lk_value *value)
{
    const lk_type *type = &input->outputs[0].type;
    int64_t steps = type->rows == LK_BATCH ? 1 : cost->steps;
    *value = (lk_value){type->dtype, type->shape, lk_input_is_sparse(input)};
    for (int i = 0; i < value->shape.rank; i++)
        value->shape.dims[i] = type->shape.dims[i] < 0 ? cost->steps : type->shape.dims[i];
    for (int64_t row = 0; value->sparse && row < cost->batch * steps; row++) {
        LK_TRY(LK_PUSH(value->entries, (lk_link){row % lk_shape_count(&value->shape), 1}));
        LK_TRY(lk_samples_end_row(value));
    }
    value->rows = cost->batch * steps;
    for (int64_t i = 1; type->rows != LK_BATCH && i <= cost->batch; i++)
        LK_TRY(LK_PUSH(value->sequence_ends, i * steps));
    return LK_OK;
}

static lk_status measure(trial *t, const lk_vars *outputs, lk_cost *cost)
{
    lk_compile_options how = {.training = cost->training, .touched_rows = true};
    LK_TRY(lk_plan_compile(outputs->items, outputs->count, how, &t->plan));
    const lk_plan *plan = t->plan;
    LK_TRY(LK_NEW(t->given, plan->ports.count));
    LK_TRY(LK_NEW(t->inputs, plan->ports.count));
    for (size_t i = 0; i < plan->ports.count; i++) {
        if (plan->ports.items[i].kind != LK_PORT_INPUT)
            continue;
        t->given[i] = &t->inputs[i];
        LK_TRY(outline_input(plan->ports.items[i].leaf, cost, &t->inputs[i]));
    }
    LK_TRY(lk_device_open(&(lk_device_request){"cpu", 1}, &t->device));
    LK_TRY(lk_runner_create(plan, t->device, &t->runner));
    LK_TRY(lk_runner_estimate(t->runner, t->given, &cost->bytes));
    const lk_sizes *sizes = lk_runner_sizes(t->runner);
    for (size_t i = 0; i < plan->ports.count; i++)
        if (i < plan->result_count || (t->given[i] && !t->given[i]->sparse))
            cost->bytes = lk_size_add(cost->bytes, lk_type_bytes(plan->ports.items[i].type, sizes));
    cost->flops = lk_size_add(cost->flops, lk_plan_flops(plan, sizes, cost->flops_by_node));
    return LK_OK;
}

lk_status lk_cost_estimate(const lk_vars *outputs, lk_cost *cost)
{
    enum { MOST_ROWS = 1 << 24 };
    if (lk_size_mul(cost->batch, cost->steps) > MOST_ROWS)
        return lk_fail(LK_ERR_ARGUMENT, "the minibatch times the steps may be at most %d",
                       MOST_ROWS);
    trial t = {0};
    lk_status status = measure(&t, outputs, cost);
    for (size_t i = 0; t.inputs && i < t.plan->ports.count; i++)
        lk_samples_free(&t.inputs[i]);
    lk_runner_destroy(t.runner);
    lk_plan_destroy(t.plan);
    lk_device_close(t.device);
    free(t.inputs);
    free(t.given);
    return status;
}

#include "graph/diagnose.h"

#include "graph/cycles.h"
#include "graph/run/binding.h"

typedef struct inquiry {
    lk_device *device;
    lk_plan *plan; /* with a kernel for every op */
    lk_runner *runner;
    const lk_value **given;
    void **ports;
    lk_bytes values;
    lk_phrase *culprit;
} inquiry;

static lk_status inspect(lk_binding *b, void *user, const lk_step *step, const lk_sizes *sizes,
                         const lk_call *call, size_t result)
{
    inquiry *q = user;
    const lk_node *host = lk_step_host(b->plan, step);
    if (*q->culprit->text)
        return LK_OK;
    LK_TRY(lk_binding_launch(b, step, sizes, call));
    for (size_t i = 0; i < host->output_count; i++) {
        const lk_type *type = &host->outputs[i].type;
        LK_TRY(LK_RESERVE(q->values, (size_t)lk_type_bytes(type, sizes)));
        LK_TRY(lk_device_read(q->device, q->values.items, call->buffers[result + i],
                              lk_type_bytes(type, sizes)));
        int64_t left = lk_type_count(type, sizes);
        while (left && isfinite(lk_value_get(q->values.items, type->dtype, left - 1)))
            left--;
        if (left)
            *q->culprit = lk_node_phrase(host);
    }
    return LK_OK;
}

static lk_status inquire(inquiry *q, const lk_plan *original, const lk_value *const given[],
                         void *const ports[])
{
    const lk_plan *plan = q->plan;
    LK_TRY(LK_NEW(q->given, plan->ports.count));
    LK_TRY(LK_NEW(q->ports, plan->ports.count));
    for (size_t i = plan->result_count; i < plan->ports.count; i++) {
        size_t same = lk_plan_find_leaf(original, &plan->ports.items[i]);
        q->given[i] = given[same];
        q->ports[i] = ports[same];
    }
    LK_TRY(lk_runner_create(plan, q->device, &q->runner));
    LK_TRY(lk_runner_bind(q->runner, q->given, q->ports));
    for (size_t i = 0; i < plan->result_count; i++)
        LK_TRY(lk_device_alloc(q->device, LK_MEMORY_DEVICE,
                               lk_type_bytes(plan->ports.items[i].type, lk_runner_sizes(q->runner)),
                               &q->ports[i]));
    return lk_binding_walk(lk_runner_binding(q->runner), q->ports, 0, plan->steps.count, inspect,
                           q);
}

lk_status lk_find_non_finite(const lk_var outputs[], size_t count, lk_compile_options options,
                             const lk_plan *plan, lk_device *device, const lk_value *const given[],
                             void *const ports[], lk_phrase *culprit)
{
    inquiry q = {device, .culprit = culprit};
    *culprit = (lk_phrase){""};
    options.unoptimized = true;
    LK_TRY(lk_plan_compile(outputs, count, options, &q.plan));
    lk_status status = inquire(&q, plan, given, ports);
    for (size_t i = 0; q.ports && i < q.plan->result_count; i++)
        lk_device_free(device, LK_MEMORY_DEVICE, q.ports[i]);
    lk_runner_destroy(q.runner);
    lk_plan_destroy(q.plan);
    free(q.given);
    free(q.ports);
    free(q.values.items);
    return status;
}

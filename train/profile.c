#include "train/profile.h"

#include "graph/flops.h"
#include "graph/op.h"
#include "graph/run/binding.h"

void lk_profile_free(lk_profile *profile)
{
    free(profile->laps.items);
    free(profile->ops.items);
}

static const char *kernel_name(lk_kernel_kind kind)
{
    static const char *const names[LK_KERNEL_KIND_COUNT] = {
        [LK_KERNEL_MAP] = "map",
        [LK_KERNEL_REDUCE] = "reduction",
        [LK_KERNEL_MATMUL] = "product",
        [LK_KERNEL_CONV] = "convolution",
        [LK_KERNEL_CONV_INPUT_GRAD] = "input gradient",
        [LK_KERNEL_CONV_WEIGHT_GRAD] = "weight gradient",
        [LK_KERNEL_MAX_POOL] = "pooling",
        [LK_KERNEL_MAX_POOL_GRAD] = "pooling gradient",
        [LK_KERNEL_SUM_POOL] = "pooling",
        [LK_KERNEL_SUM_POOL_GRAD] = "pooling gradient",
        [LK_KERNEL_MOMENTS] = "moments",
        [LK_KERNEL_CENTERED_SUMS] = "centered sums",
        [LK_KERNEL_RANDOM] = "random",
        [LK_KERNEL_SCAN] = "scan",
        [LK_KERNEL_TOP_K] = "top k",
        [LK_KERNEL_ROWWISE] = "rows",
        [LK_KERNEL_ATTENTION] = "attention",
        [LK_KERNEL_ATTENTION_GRAD] = "attention gradient",
    };
    return names[kind] ? names[kind] : "move";
}

/* A fused map goes to the layer of its last node. */
static lk_op_time name_step(const lk_plan *plan, const lk_step *step, const lk_sizes *sizes,
                            const lk_call *call)
{
    const lk_node *node = lk_step_host(plan, step), *own = node->source ? node->source : node;
    lk_op_time named = {.op = (own->wanted ? own->wanted : own->op)->name, .kernel = "host"};
    const char *layer = own->name ? own->name : own->wanted_name;
    named.layer = node->source && layer ? layer : named.op;
    if (call->kernel) {
        lk_kernel_desc desc;
        lk_step_describe(plan, step, sizes, &desc);
        named.kernel = kernel_name(desc.kind);
    }
    return named;
}

typedef struct timed_run {
    lk_profile *profile;
    lk_stopwatch *watch;
} timed_run;

static lk_status time_call(lk_binding *binding, void *user, const lk_step *step,
                           const lk_sizes *sizes, const lk_call *call, size_t result)
{
    (void)result;
    const timed_run *run = user;
    const lk_plan *plan = binding->plan;
    size_t index = (size_t)(step - plan->steps.items);
    lk_op_time *op = &run->profile->ops.items[index];
    if (!op->kernel)
        *op = name_step(plan, step, sizes, call);
    lk_stopwatch_switch(run->watch, (lk_task){LK_TIME_COMPUTE, NULL, index + 1,
                                              lk_node_flops(lk_step_host(plan, step), sizes)});
    return lk_binding_launch(binding, step, sizes, call);
}

lk_status lk_profile_run(lk_profile *profile, lk_stopwatch *watch, lk_runner *runner,
                         void *const ports[], size_t first, size_t end)
{
    lk_binding *binding = lk_runner_binding(runner);
    while (profile->ops.count < binding->plan->steps.count)
        LK_TRY(LK_PUSH(profile->ops, (lk_op_time){0}));
    return lk_binding_walk(binding, ports, first, end, time_call, &(timed_run){profile, watch});
}

static void forget_times(lk_profile *profile)
{
    profile->seconds = 0;
    for (lk_op_time *op = profile->ops.items; op < profile->ops.items + profile->ops.count; op++)
        *op = (lk_op_time){op->layer, op->op, op->kernel};
}

lk_status lk_profile_add(lk_profile *profile, int64_t step, const lk_lap *lap)
{
    bool has_room = profile->laps.count < profile->most_laps;
    if (step > profile->steps) {
        profile->steps = step;
        profile->traced_steps += has_room;
        if (step == 2)
            forget_times(profile);
    }
    if (step)
        profile->seconds += lap->end - lap->start;
    if (lap->task.op) {
        lk_op_time *op = &profile->ops.items[lap->task.op - 1];
        op->calls++;
        op->flops += (double)lap->task.flops;
        op->seconds += lap->end - lap->start;
    }
    return profile->traced_steps == profile->steps
               ? LK_PUSH(profile->laps, (lk_traced_lap){*lap, step})
               : LK_OK;
}

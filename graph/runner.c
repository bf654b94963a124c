#include "graph/runner.h"

/* An epoch has up to four part sizes: two for the usual minibatch, and two for the last. */
enum { MAX_BINDINGS = 8 };

typedef struct binding {
    lk_sizes sizes;
    int64_t *offsets;
    lk_program program;
} binding;

struct lk_runner {
    const lk_plan *plan;
    lk_device *device;
    char *arena;
    int64_t arena_bytes;
    lk_sizes wanted;
    binding bindings[MAX_BINDINGS]; /* the latest first */
    int binding_count;
};

lk_status lk_runner_create(const lk_plan *plan, lk_device *device, lk_runner **out)
{
    LK_TRY(LK_NEW(*out, 1));
    (*out)->plan = plan;
    (*out)->device = device;
    return LK_OK;
}

static void free_binding(binding *b)
{
    lk_program_free(&b->program);
    free(b->offsets);
    free(b->sizes.items);
}

static void drop_bindings(lk_runner *runner, int kept)
{
    while (runner->binding_count > kept)
        free_binding(&runner->bindings[--runner->binding_count]);
}

void lk_runner_destroy(lk_runner *runner)
{
    if (!runner)
        return;
    drop_bindings(runner, 0);
    lk_device_free(runner->device, LK_MEMORY_DEVICE, runner->arena);
    free(runner->wanted.items);
    free(runner);
}

lk_status lk_plan_arena_bytes(const lk_plan *plan, const int64_t symbols[], int64_t *bytes)
{
    lk_sizes sizes = {0};
    lk_status status = lk_sizes_bind(&plan->graph->terms, symbols, &sizes);
    if (status == LK_OK)
        status = lk_plan_lay_out(plan, &sizes, NULL, bytes);
    free(sizes.items);
    return status;
}

static lk_status grow_arena(lk_runner *runner, int64_t bytes)
{
    lk_device *device = runner->device;
    if (bytes <= runner->arena_bytes)
        return LK_OK;
    lk_device_free(device, LK_MEMORY_DEVICE, runner->arena);
    runner->arena = NULL;
    runner->arena_bytes = 0;
    int64_t available = device->backend->memory_available(device);
    if (bytes > available)
        return lk_fail(
            LK_ERR_NOMEM,
            "the activations need %s of memory, and %s is free; use fewer samples at a time",
            lk_bytes_text(bytes).text, lk_bytes_text(available).text);
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, bytes, &runner->arena));
    runner->arena_bytes = bytes;
    return LK_OK;
}

static lk_status make_binding(lk_runner *runner, const int64_t symbols[], binding *b)
{
    const lk_plan *plan = runner->plan;
    int64_t bytes;
    LK_TRY(lk_sizes_bind(&plan->graph->terms, symbols, &b->sizes));
    LK_TRY(LK_NEW(b->offsets, plan->buffers.count));
    LK_TRY(lk_plan_lay_out(plan, &b->sizes, b->offsets, &bytes));
    LK_TRY(grow_arena(runner, bytes));
    for (size_t i = 0; i < plan->steps.count; i++) {
        lk_kernel_desc desc;
        lk_step_describe(plan, &plan->steps.items[i], &b->sizes, &desc);
        LK_TRY(lk_program_add(&b->program, &desc, NULL, 0));
    }
    return LK_OK;
}

lk_status lk_runner_bind(lk_runner *runner, const int64_t symbols[])
{
    LK_TRY(lk_sizes_bind(&runner->plan->graph->terms, symbols, &runner->wanted));
    int found = 0;
    while (found < runner->binding_count &&
           memcmp(runner->bindings[found].sizes.items, runner->wanted.items,
                  runner->wanted.count * sizeof(int64_t)) != 0)
        found++;
    if (found == runner->binding_count) {
        binding fresh = {.program.device = runner->device};
        lk_status status = make_binding(runner, symbols, &fresh);
        if (status != LK_OK) {
            free_binding(&fresh);
            drop_bindings(runner, 0); /* their arena may be gone */
            return status;
        }
        drop_bindings(runner, MAX_BINDINGS - 1);
        found = runner->binding_count++;
        runner->bindings[found] = fresh;
    }
    binding chosen = runner->bindings[found];
    memmove(runner->bindings + 1, runner->bindings, (size_t)found * sizeof chosen);
    runner->bindings[0] = chosen;
    return LK_OK;
}

lk_status lk_runner_run(lk_runner *runner, void *const ports[], size_t first, size_t end)
{
    const lk_plan *plan = runner->plan;
    const binding *b = &runner->bindings[0];
    if (first == end)
        return LK_OK;
    for (size_t s = first; s < end; s++) {
        const lk_step *step = &plan->steps.items[s];
        for (size_t i = 0; i < step->use_count; i++) {
            size_t buffer = plan->uses.items[step->first_use + i];
            size_t port = plan->buffers.items[buffer].port;
            b->program.calls.items[s].buffers[i] =
                port == LK_NONE ? runner->arena + b->offsets[buffer] : ports[port];
        }
    }
    return runner->device->backend->launch(runner->device, b->program.calls.items + first,
                                           end - first);
}

#include "graph/runner.h"

#include "graph/run/binding.h"

/* The run of a plan that computes an axis's `var`. */
typedef struct probe {
    lk_binding binding;
    void **ports;
    char *result;
    int64_t capacity;
    lk_value value;
} probe;

struct lk_runner {
    const lk_plan *plan;
    lk_packings packings;
    lk_binding binding;
    probe *probes; /* by axis */
};

static lk_status create_probe(const lk_runner *r, const lk_plan *plan, probe *p)
{
    LK_TRY(lk_binding_create(&p->binding, plan, r->binding.device, &r->packings));
    return LK_NEW(p->ports, plan->ports.count);
}

lk_status lk_runner_create(const lk_plan *plan, lk_device *device, lk_runner **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_runner *r = *out;
    r->plan = plan;
    LK_TRY(lk_packings_create(&r->packings, plan->graph));
    LK_TRY(lk_binding_create(&r->binding, plan, device, &r->packings));
    LK_TRY(LK_NEW(r->probes, plan->axes.count));
    for (size_t i = 0; i < plan->axes.count; i++)
        if (plan->axes.items[i].probe)
            LK_TRY(create_probe(r, plan->axes.items[i].probe, &r->probes[i]));
    return LK_OK;
}

void lk_runner_destroy(lk_runner *r)
{
    if (!r)
        return;
    for (size_t i = 0; r->probes && i < r->plan->axes.count; i++) {
        lk_binding_free(&r->probes[i].binding);
        lk_device_free(r->binding.device, LK_MEMORY_DEVICE, r->probes[i].result);
        lk_samples_free(&r->probes[i].value);
        free(r->probes[i].ports);
    }
    lk_binding_free(&r->binding);
    lk_packings_free(&r->packings);
    free(r->probes);
    free(r);
}

lk_status lk_runner_outline(const lk_runner *r, const lk_type *type, lk_value *value)
{
    return lk_outline(&r->packings, type, &r->binding.sizes, value);
}

static lk_status run_probe(const lk_runner *r, probe *p, void *const ports[])
{
    lk_binding *b = &p->binding;
    const lk_plan *plan = b->plan;
    const lk_type *type = plan->ports.items[0].type;
    LK_TRY(lk_binding_update(b));
    int64_t bytes = lk_type_bytes(type, &b->sizes);
    LK_TRY(lk_device_reserve(b->device, LK_MEMORY_DEVICE, bytes, &p->result, &p->capacity));
    p->ports[0] = p->result;
    for (size_t i = 1; i < plan->ports.count; i++)
        p->ports[i] = ports[lk_plan_find_leaf(r->plan, &plan->ports.items[i])];
    LK_TRY(lk_binding_run(b, p->ports, 0, plan->steps.count));
    lk_samples_clear(&p->value);
    LK_TRY(lk_outline(b->packings, type, &b->sizes, &p->value));
    LK_TRY(LK_RESERVE(p->value.owned, (size_t)bytes + 1));
    return lk_device_read(b->device, p->value.owned.items, p->result, bytes);
}

/* With no `ports`, nothing is computed. */
static lk_status pack(lk_runner *r, const lk_value *const given[], void *const ports[])
{
    for (size_t i = 0; i < r->plan->axes.count; i++) {
        bool computes = ports && r->plan->axes.items[i].probe;
        if (computes)
            LK_TRY(run_probe(r, &r->probes[i], ports));
        if (r->plan->axes.items[i].needed)
            LK_TRY(lk_pack_axis(&r->packings, r->plan, i, given,
                                computes ? &r->probes[i].value : NULL));
    }
    return LK_OK;
}

lk_status lk_runner_bind(lk_runner *r, const lk_value *const given[], void *const ports[])
{
    LK_TRY(pack(r, given, ports));
    return lk_binding_update(&r->binding);
}

lk_status lk_runner_estimate(lk_runner *r, const lk_value *const given[], int64_t *bytes)
{
    LK_TRY(pack(r, given, NULL));
    LK_TRY(lk_binding_measure(&r->binding));
    *bytes = r->binding.arena.peak;
    return LK_OK;
}

lk_status lk_runner_prepare(lk_runner *r, const lk_value *const given[])
{
    LK_TRY(pack(r, given, NULL));
    return lk_binding_prepare(&r->binding);
}

lk_status lk_runner_run(lk_runner *r, void *const ports[], size_t first, size_t end)
{
    return lk_binding_run(&r->binding, ports, first, end);
}

bool lk_runner_add_to_output(lk_runner *r, size_t port, void *const addends[], int count)
{
    lk_binding *b = &r->binding;
    lk_output_addends *output = &b->addends[port];
    bool (*takes)(const lk_kernel *) = b->device->backend->takes_addends;
    const lk_kernel *kernel = output->step == LK_NONE ? NULL : b->present[output->step].kernel;
    if (count > LK_MAX_ADDENDS || !takes || !kernel || !takes(kernel))
        return false;
    memcpy(output->arrays, addends, (size_t)count * sizeof *addends);
    output->count = count;
    return true;
}

void lk_runner_reuse_weights(lk_runner *r)
{
    r->binding.skips_steady = !r->binding.is_new;
}

const lk_sizes *lk_runner_sizes(const lk_runner *r)
{
    return &r->binding.sizes;
}

const int64_t *lk_runner_touched(const lk_runner *r, size_t port, int64_t *count)
{
    const lk_packing *touched = lk_packing_of(&r->packings, r->plan->ports.items[port].type->rows);
    *count = (int64_t)touched->sources.count;
    return touched->sources.items;
}

lk_binding *lk_runner_binding(lk_runner *r)
{
    return &r->binding;
}

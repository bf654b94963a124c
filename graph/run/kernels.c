#include "graph/run/kernels.h"

#include "base/pulse.h"
#include "graph/op.h"

enum { KERNELS_PER_STEP = 64, ROUNDS_KEPT = 8 };

typedef struct lk_kernel_entry {
    lk_step_kernel own;
    int64_t round; /* of its latest use */
    int64_t key[]; /* the step, and the terms that it depends on */
} entry;

static size_t key_bytes(const lk_kernels *k)
{
    return (1 + k->plan->graph->terms.count) * sizeof(int64_t);
}

lk_status lk_kernels_create(lk_kernels *k, const lk_plan *plan, lk_device *device)
{
    size_t terms = plan->graph->terms.count;
    *k = (lk_kernels){plan, device};
    LK_TRY(LK_NEW(k->key, 1 + terms));
    LK_TRY(LK_NEW(k->terms_used, plan->steps.count * terms));
    for (size_t s = 0; s < plan->steps.count; s++)
        for (size_t i = 0; i < plan->steps.items[s].node_count; i++)
            lk_node_mark_terms(plan->members.items[plan->steps.items[s].first_node + i],
                               k->terms_used + s * terms);
    return LK_OK;
}

static void free_entry(const lk_kernels *k, entry *e)
{
    if (e->own.kernel)
        k->device->backend->kernel_destroy(k->device, e->own.kernel);
    free(e);
}

void lk_kernels_free(lk_kernels *k)
{
    for (size_t i = 0; i < k->entries.count; i++)
        free_entry(k, k->entries.items[i]);
    lk_table_free(&k->by_key);
    free(k->entries.items);
    free(k->terms_used);
    free(k->key);
}

/* Of the first result that is not empty. */
static int64_t result_count(const lk_node *host, const lk_sizes *sizes)
{
    int64_t count = 0;
    for (size_t i = 0; !count && i < host->output_count; i++)
        count = lk_type_count(&host->outputs[i].type, sizes);
    return count;
}

static void describe_zeroes(const lk_node *host, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    int64_t count = result_count(host, sizes);
    *desc = (lk_kernel_desc){LK_KERNEL_MAP, LK_FLOAT32};
    lk_map_init(&desc->map, LK_FLOAT32, 1, &count);
    int zero = lk_map_constant(&desc->map, 0);
    for (size_t i = 0; i < host->output_count; i++) {
        int operand = lk_map_dense(&desc->map, host->outputs[i].type.dtype);
        if (lk_type_count(&host->outputs[i].type, sizes))
            lk_map_store(&desc->map, operand, zero);
    }
}

/* A block starts at a whole row of its buffer, which is all the alignment that it has. */
static int64_t block_alignment(const lk_plan *plan, const lk_step *step, const lk_sizes *sizes)
{
    int64_t bits = LK_ALIGNMENT;
    for (size_t i = 0; i < step->use_count; i++) {
        lk_type row = *plan->buffers.items[plan->uses.items[step->first_use + i]].type;
        bool has_blocks = row.rows;
        row.rows = 0;
        bits |= has_blocks ? lk_type_bytes(&row, sizes) : 0;
    }
    return bits & -bits;
}

/* Only a plan that shares its weights keeps anything, and whoever runs it counts the revisions. */
static bool has_steady_weight(const lk_plan *plan, const lk_step *step)
{
    if (!plan->kept_bytes || step->use_count < 3)
        return false;
    const lk_buffer *second = &plan->buffers.items[plan->uses.items[step->first_use + 1]];
    return second->port == LK_NONE ? second->is_kept
                                   : plan->ports.items[second->port].kind == LK_PORT_PARAMETER;
}

static lk_status create(const lk_kernels *k, const lk_step *step, const lk_sizes *sizes,
                        lk_step_kernel *own)
{
    const lk_node *host = lk_step_host(k->plan, step);
    bool takes_empty = host->op->takes_empty;
    if (takes_empty || host->op->lowering == LK_LOWER_KERNEL
            ? !result_count(host, sizes)
            : !lk_type_count(&host->outputs[0].type, sizes))
        return LK_OK;
    if ((own->on_host = host->op->lowering == LK_LOWER_HOST))
        return LK_OK;
    for (size_t i = 0; !takes_empty && step->relation == LK_NONE && i < host->input_count; i++)
        own->zeroes = own->zeroes || !lk_type_count(&host->inputs[i]->type, sizes);
    lk_kernel_desc desc;
    if (own->zeroes)
        describe_zeroes(host, sizes, &desc);
    else
        lk_step_describe(k->plan, step, sizes, &desc);
    desc.steady_weight = has_steady_weight(k->plan, step);
    desc.alignment = host->loop ? block_alignment(k->plan, step, sizes) : 0;
    lk_pulse(); /* compiling all of a large model's kernels can outlast the deadline */
    return k->device->backend->kernel_create(k->device, &desc, &own->kernel);
}

static lk_status add_entry(lk_kernels *k, size_t step, const lk_sizes *sizes, entry **out)
{
    LK_TRY(LK_RESERVE(k->entries, k->entries.count + 1));
    entry *e = *out = lk_alloc(1, sizeof *e + key_bytes(k));
    if (!e)
        return LK_ERR_NOMEM;
    memcpy(e->key, k->key, key_bytes(k));
    lk_status status = create(k, &k->plan->steps.items[step], sizes, &e->own);
    if (status == LK_OK)
        status = lk_table_put(&k->by_key, e->key, key_bytes(k), e);
    if (status == LK_OK)
        k->entries.items[k->entries.count++] = e;
    else
        free_entry(k, e);
    return status;
}

lk_status lk_kernels_find(lk_kernels *k, size_t step, const lk_sizes *sizes, lk_step_kernel *found)
{
    k->key[0] = (int64_t)step;
    for (size_t i = 0; i < sizes->count; i++)
        k->key[1 + i] = k->terms_used[step * sizes->count + i] ? sizes->items[i] : 0;
    entry *e = lk_table_get(&k->by_key, k->key, key_bytes(k));
    if (!e)
        LK_TRY(add_entry(k, step, sizes, &e));
    e->round = k->round;
    *found = e->own;
    return LK_OK;
}

void lk_kernels_next_round(lk_kernels *k)
{
    size_t all = k->entries.count;
    if (++k->round % ROUNDS_KEPT || all <= KERNELS_PER_STEP * k->plan->steps.count)
        return;
    lk_table_clear(&k->by_key);
    k->entries.count = 0;
    for (size_t i = 0; i < all; i++) {
        entry *e = k->entries.items[i];
        if (e->round < k->round - ROUNDS_KEPT) {
            free_entry(k, e);
        } else {
            k->entries.items[k->entries.count++] = e;
            (void)lk_table_put(&k->by_key, e->key, key_bytes(k), e);
        }
    }
}

#include "graph/run/packing.h"

#include <inttypes.h>

lk_status lk_packings_create(lk_packings *p, const lk_graph *graph)
{
    p->graph = graph;
    LK_TRY(LK_NEW(p->axes, graph->axes.count));
    return LK_NEW(p->symbols, graph->axes.count);
}

void lk_packings_free(lk_packings *p)
{
    for (size_t i = 0; p->axes && i < p->graph->axes.count; i++) {
        free(p->axes[i].firsts.items);
        free(p->axes[i].places.items);
        free(p->axes[i].blocks.items);
        free(p->axes[i].sources.items);
    }
    free(p->axes);
    free(p->symbols);
    free(p->scratch.items);
}

static lk_status make_zeros(lk_numbers *numbers, int64_t count)
{
    LK_TRY(LK_RESERVE(*numbers, (size_t)count + 1));
    memset(numbers->items, 0, (size_t)count * sizeof(int64_t));
    numbers->count = (size_t)count;
    return LK_OK;
}

static lk_status add_length(lk_packing *own, int64_t length)
{
    int64_t end = lk_size_add(own->firsts.items[own->firsts.count - 1], length);
    return LK_PUSH(own->firsts, end);
}

/* From the lengths, by a counting sort, which keeps equal ones in the caller's order. */
static lk_status pack_by_length(lk_packings *p, lk_packing *own)
{
    int64_t longest = 0;
    for (int64_t i = 0; i < p->count; i++)
        longest = lk_max(longest, lk_length(own, i));
    LK_TRY(make_zeros(&p->scratch, longest + 1));
    LK_TRY(make_zeros(&own->blocks, longest + 1));
    LK_TRY(make_zeros(&own->places, p->count));
    int64_t *longer = p->scratch.items; /* than each length */
    for (int64_t i = 0; i < p->count; i++)
        if (lk_length(own, i))
            longer[lk_length(own, i) - 1]++;
    for (int64_t t = longest; t-- > 0;)
        longer[t] += longer[t + 1];
    for (int64_t t = 0; t < longest; t++)
        own->blocks.items[t + 1] = own->blocks.items[t] + longer[t];
    for (int64_t i = 0; i < p->count; i++)
        own->places.items[i] = longer[lk_length(own, i)]++;
    return LK_OK;
}

static lk_status pack_nested(lk_packings *p, lk_packing *own, const lk_packing *outer)
{
    LK_TRY(make_zeros(&p->scratch, p->count + 1));
    LK_TRY(make_zeros(&own->blocks, lk_step_count(outer) + 1));
    LK_TRY(make_zeros(&own->places, p->count));
    int64_t *before = p->scratch.items; /* the inner steps of the sequences before each place */
    for (int64_t i = 0; i < p->count; i++) {
        before[outer->places.items[i] + 1] = lk_length(own->inner, i);
        LK_TRY(add_length(own, lk_size_mul(lk_length(outer, i), lk_length(own->inner, i))));
    }
    for (int64_t place = 0; place < p->count; place++)
        before[place + 1] += before[place];
    for (int64_t i = 0; i < p->count; i++)
        own->places.items[i] = before[outer->places.items[i]];
    for (int64_t t = 0; t < lk_step_count(outer); t++)
        own->blocks.items[t + 1] = own->blocks.items[t] + before[lk_block_rows(outer, t)];
    return LK_OK;
}

/* With no input, to_batch may say how many sequences there are. */
static int64_t count_without_inputs(const lk_plan *plan)
{
    for (size_t i = 0; i < plan->relations.count; i++) {
        const lk_relation *relation = &plan->relations.items[i];
        if (relation->kind == LK_ALIGNED && relation->from.order == LK_FLAT &&
            relation->from.dim > 0)
            return relation->from.dim;
    }
    return 1;
}

static lk_status count_sequences(lk_packings *p, const lk_plan *plan, const lk_value *const given[])
{
    const lk_port *first = NULL;
    p->count = count_without_inputs(plan);
    for (size_t i = plan->result_count; i < plan->ports.count; i++) {
        const lk_port *port = &plan->ports.items[i];
        if (port->kind != LK_PORT_INPUT)
            continue;
        if (first && lk_samples_count(given[i]) != p->count)
            return lk_fail(LK_ERR_SHAPE, "'%s' has %" PRId64 " %s, but '%s' has %" PRId64,
                           first->leaf->name, p->count,
                           first->type->rows == LK_BATCH ? "samples" : "sequences",
                           port->leaf->name, lk_samples_count(given[i]));
        first = port;
        p->count = lk_samples_count(given[i]);
    }
    return LK_OK;
}

static lk_status measure_inputs(const lk_packings *p, lk_packing *own, const lk_axis *axis,
                                const lk_plan *plan, const lk_value *const given[])
{
    const lk_port *first = NULL;
    for (size_t k = plan->result_count; k < plan->ports.count; k++) {
        const lk_port *port = &plan->ports.items[k];
        if (port->kind != LK_PORT_INPUT || port->type->rows != axis->dim)
            continue;
        for (int64_t i = 0; i < p->count; i++) {
            int64_t length = lk_samples_length(given[k], i);
            if (!first)
                LK_TRY(add_length(own, length));
            else if (length != lk_length(own, i))
                return lk_fail(
                    LK_ERR_SHAPE,
                    "sequence %" PRId64 " has %" PRId64 " steps in '%s' and %" PRId64
                    " in '%s', which share the axis '%s'; give one its own, as sequence: "
                    "NAME",
                    i, lk_length(own, i), first->leaf->name, length, port->leaf->name, axis->name);
        }
        if (!own->given || !own->given->continues.count)
            own->given = given[k];
        first = port;
    }
    return LK_OK;
}

static lk_status add_sources(lk_packing *own, int64_t first, int64_t end)
{
    for (int64_t t = first; t < end; t++)
        LK_TRY(LK_PUSH(own->sources, t));
    return add_length(own, lk_max(0, end - first));
}

static double computed_at(const lk_value *computed, int64_t row)
{
    return lk_value_get(lk_samples_row(computed, 0), computed->dtype, row);
}

static lk_status refuse_computed(const lk_axis *axis, int64_t sequence, double value,
                                 const char *wanted)
{
    return lk_fail(LK_ERR_SHAPE, "%s is %s in sequence %" PRId64 ", but must be %s",
                   lk_var_phrase(axis->var).text, lk_real_text(value).text, sequence, wanted);
}

static lk_status add_repeats(lk_packing *own, const lk_axis *axis, const lk_value *computed,
                             int64_t i)
{
    double wanted = 0;
    int64_t length = 0;
    for (int64_t t = 0; t < lk_samples_length(computed, i); t++) {
        double count = computed_at(computed, lk_samples_first(computed, i) + t);
        if (!(count >= 0 && (wanted += count) <= INT32_MAX))
            return refuse_computed(axis, i, count, "how often to keep a step");
        for (; (double)length < wanted; length++)
            LK_TRY(LK_PUSH(own->sources, t));
    }
    return add_length(own, length);
}

static lk_status read_whole(const lk_axis *axis, const lk_value *computed, int64_t i, int64_t t,
                            int64_t most, int64_t *number)
{
    double value = computed_at(computed, lk_samples_first(computed, i) + t);
    if (!(value >= 0 && value <= (double)most && value == floor(value)))
        return refuse_computed(axis, i, value,
                               lk_phrase_of("a whole number from 0 to %" PRId64, most).text);
    *number = (int64_t)value;
    return LK_OK;
}

static lk_status add_listed(lk_packing *own, const lk_axis *axis, const lk_value *computed,
                            int64_t i, int64_t available)
{
    for (int64_t t = 0, step; t < lk_samples_length(computed, i); t++) {
        LK_TRY(read_whole(axis, computed, i, t, available - 1, &step));
        LK_TRY(LK_PUSH(own->sources, step));
    }
    return add_length(own, lk_samples_length(computed, i));
}

static lk_status derive_sequence(const lk_packings *p, lk_packing *own, const lk_axis *axis,
                                 const lk_value *computed, int64_t i)
{
    int64_t length = axis->parent ? lk_length(lk_packing_of(p, axis->parent), i)
                     : axis->span ? lk_packed_size(p, axis->span)
                                  : 1;
    if (axis->kind == LK_AXIS_SLICE)
        return add_sources(own, axis->begin < 0 ? lk_max(0, length + axis->begin) : axis->begin,
                           axis->end <= 0 ? length + axis->end : lk_min(axis->end, length));
    if (computed && axis->kind == LK_AXIS_WHERE)
        return add_repeats(own, axis, computed, i);
    if (computed && axis->kind == LK_AXIS_INDEXED)
        return add_listed(own, axis, computed, i, length);
    if (computed)
        LK_TRY(read_whole(axis, computed, i, 0, length, &length));
    return add_length(own, length);
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static lk_status list_touched(lk_packing *own)
{
    lk_numbers *indices = &own->sources;
    for (size_t k = 0; k < own->given->entries.count; k++)
        LK_TRY(LK_PUSH(*indices, own->given->entries.items[k].index));
    size_t all = indices->count;
    if (all)
        qsort(indices->items, all, sizeof(int64_t), by_value);
    indices->count = 0;
    for (size_t k = 0; k < all; k++)
        if (!k || indices->items[k] != indices->items[indices->count - 1])
            indices->items[indices->count++] = indices->items[k];
    return LK_OK;
}

static lk_status pack_steps(lk_packings *p, lk_packing *own, const lk_axis *axis,
                            const lk_plan *plan, const lk_value *const given[],
                            const lk_value *computed)
{
    LK_TRY(make_zeros(&own->firsts, 1));
    if (axis->kind == LK_AXIS_NESTED) {
        own->inner = lk_packing_of(p, axis->inner);
        return pack_nested(p, own, lk_packing_of(p, axis->parent));
    }
    if (axis->kind == LK_AXIS_BATCH)
        LK_TRY(count_sequences(p, plan, given));
    if (axis->kind == LK_AXIS_NAMED)
        LK_TRY(measure_inputs(p, own, axis, plan, given));
    for (int64_t i = 0; axis->kind != LK_AXIS_NAMED && i < p->count; i++)
        LK_TRY(derive_sequence(p, own, axis, computed, i));
    return pack_by_length(p, own);
}

static lk_status measure_free_axis(const lk_axis *axis, const lk_plan *plan,
                                   const lk_value *const given[], int64_t *size)
{
    const lk_port *first = NULL;
    for (size_t k = plan->result_count; k < plan->ports.count; k++) {
        const lk_port *port = &plan->ports.items[k];
        int64_t at = port->type->shape.rank + axis->begin;
        if (port->kind != LK_PORT_INPUT || at < 0 || port->type->shape.dims[at] != axis->dim)
            continue;
        if (first && given[k]->shape.dims[at] != *size)
            return lk_fail(LK_ERR_SHAPE,
                           "'%s' and '%s' share a free axis, but have the sizes %" PRId64
                           " and %" PRId64 " along it",
                           first->leaf->name, port->leaf->name, *size, given[k]->shape.dims[at]);
        first = port;
        *size = given[k]->shape.dims[at];
    }
    return LK_OK;
}

lk_status lk_pack_axis(lk_packings *p, const lk_plan *plan, size_t index,
                       const lk_value *const given[], const lk_value *computed)
{
    const lk_axis *axis = &p->graph->axes.items[index];
    lk_packing *own = &p->axes[index];
    own->sources.count = 0;
    own->given = axis->parent ? lk_packing_of(p, axis->parent)->given : NULL;
    if (axis->kind == LK_AXIS_FREE) {
        LK_TRY(measure_free_axis(axis, plan, given, &p->symbols[index]));
    } else if (axis->kind == LK_AXIS_LONGEST) {
        p->symbols[index] = lk_step_count(lk_packing_of(p, axis->parent));
    } else if (axis->kind == LK_AXIS_TOUCHED) {
        own->given = given[lk_plan_find_leaf(plan, &(lk_port){.leaf = axis->var->node})];
        LK_TRY(list_touched(own));
        p->symbols[index] = (int64_t)own->sources.count;
    } else {
        LK_TRY(pack_steps(p, own, axis, plan, given, computed));
        p->symbols[index] = own->firsts.items[p->count];
    }
    return LK_OK;
}

lk_status lk_outline(const lk_packings *p, const lk_type *type, const lk_sizes *sizes,
                     lk_value *value)
{
    value->dtype = type->dtype;
    value->shape.rank = type->shape.rank;
    for (int i = 0; i < type->shape.rank; i++)
        value->shape.dims[i] = lk_size_of(sizes, type->shape.dims[i]);
    value->rows = type->rows ? lk_size_of(sizes, type->rows) : 1;
    if (!p || !lk_is_sequence(p->graph, type->rows))
        return LK_OK;
    const lk_packing *packing = lk_packing_of(p, type->rows);
    for (int64_t i = 0; i < p->count; i++) {
        LK_TRY(LK_PUSH(value->sequence_ends, packing->firsts.items[i + 1]));
        LK_TRY(LK_PUSH(value->continues, lk_continues(packing, i)));
    }
    return LK_OK;
}

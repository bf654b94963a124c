/* Dealing the tensors out to the rules, and keeping their state. */
#include "learners/parts.h"

lk_status lk_learner_alloc(lk_learner *learner, lk_dtype dtype, int64_t count, void *pointer)
{
    LK_TRY(LK_PUSH(learner->owned, NULL));
    void **memory = &learner->owned.items[learner->owned.count - 1];
    LK_TRY(lk_device_alloc(learner->desc.device, LK_MEMORY_DEVICE,
                           lk_size_mul(count, lk_dtype_size(dtype)), memory));
    memcpy(pointer, memory, sizeof *memory);
    return LK_OK;
}

lk_status lk_learner_reserve_scratch(lk_learner *learner, int count)
{
    for (int i = 0; i < count; i++)
        if (!learner->scratch[i])
            LK_TRY(lk_learner_alloc(learner, learner->desc.flat->dtype, learner->largest_part,
                                    &learner->scratch[i]));
    return LK_OK;
}

static lk_status list_groups(lk_learner *learner)
{
    for (size_t i = 0; i < lk_attr_count(learner->desc.settings); i++) {
        const lk_attr *settings = lk_attr_item(learner->desc.settings, i);
        const lk_learner_rule *rule = lk_rule_of(settings);
        LK_TRY(LK_PUSH(learner->groups, (lk_group){settings, rule, i}));
        if (rule->reach == LK_RULE_MATRICES)
            LK_TRY(LK_PUSH(learner->groups, (lk_group){settings, lk_rule_for_vectors(), i, true}));
    }
    return LK_OK;
}

static lk_group *find_group(const lk_learner *learner, const lk_flat_tensor *tensor)
{
    for (size_t i = 0; i < learner->groups.count; i++) {
        lk_group *group = &learner->groups.items[i];
        if (lk_rule_takes(group->settings, tensor->name) &&
            (group->rule->reach != LK_RULE_MATRICES || tensor->shape.rank >= 2))
            return group;
    }
    return NULL;
}

static lk_status deal_tensor(lk_learner *learner, size_t index)
{
    const lk_learner_desc *desc = &learner->desc;
    const lk_flat_tensor *tensor = &desc->flat->tensors.items[index];
    lk_group *group = learner->group_of[index] = find_group(learner, tensor);
    lk_range padded = {tensor->range.first, lk_round_up(tensor->range.end, LK_SPAN)};
    for (size_t i = 0; group && i < desc->stripe_count; i++) {
        const lk_stripe *stripe = &desc->stripes[i];
        lk_range held = lk_overlap(stripe->range, padded);
        if (!lk_range_size(held))
            continue;
        int64_t offset = held.first - stripe->range.first;
        LK_TRY(
            LK_PUSH(group->parts,
                    (lk_held_part){index, held, lk_element(stripe->sums, desc->flat->dtype, offset),
                                   group->held,
                                   stripe->touched ? stripe->touched + offset / LK_SPAN : NULL}));
        group->held += lk_range_size(held);
        learner->largest_part = lk_max(learner->largest_part, lk_range_size(held));
    }
    return LK_OK;
}

static lk_status keep_scalars(lk_learner *learner, lk_group *group, lk_registry *registry)
{
    lk_phrase name =
        lk_phrase_of("learner/scalars/%zu%s", group->index, group->of_vectors ? ".vectors" : "");
    LK_TRY(lk_learner_alloc(learner, LK_FLOAT64, LK_SCALARS, &group->scalars));
    return lk_registry_add_shared(registry, name.text, LK_FLOAT64,
                                  &(lk_shape){1, {LK_KEPT_SCALARS}}, learner->desc.device,
                                  group->scalars);
}

static lk_status register_state(const lk_learner *learner, const lk_group *group, int index,
                                size_t of_tensor, lk_registry *registry)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    const lk_flat_tensor *tensor = &learner->desc.flat->tensors.items[of_tensor];
    lk_state *state;
    char *name =
        lk_format("learner/%s/%s", group->rule->state(group->settings, index), tensor->name);
    lk_status status =
        name ? lk_registry_add(registry, name, dtype, &tensor->shape, learner->desc.device, &state)
             : LK_ERR_NOMEM;
    free(name);
    LK_TRY(status);
    state->shared = learner->desc.replicated;
    for (size_t p = 0; p < group->parts.count; p++) {
        lk_held_part part = lk_part_trimmed(learner, group->parts.items[p]);
        if (part.tensor == of_tensor)
            LK_TRY(LK_PUSH(state->pieces,
                           (lk_piece){part.range.first - tensor->range.first,
                                      lk_range_size(part.range),
                                      lk_element(group->states[index], dtype, part.state_offset)}));
    }
    return LK_OK;
}

static lk_status keep_state(lk_learner *learner, lk_group *group, int index, lk_registry *registry)
{
    const lk_flat *flat = learner->desc.flat;
    LK_TRY(lk_learner_alloc(learner, flat->dtype, group->held, &group->states[index]));
    for (size_t i = 0; i < flat->tensors.count; i++)
        if (learner->group_of[i] == group)
            LK_TRY(register_state(learner, group, index, i, registry));
    return LK_OK;
}

lk_status lk_learner_create(const lk_learner_desc *desc, lk_registry *registry, lk_learner **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_learner *learner = *out;
    learner->desc = *desc;
    for (int phase = 0; phase < LK_UPDATE_PHASES; phase++)
        learner->phases[phase].device = desc->device;
    LK_TRY(list_groups(learner));
    LK_TRY(LK_NEW(learner->group_of, desc->flat->tensors.count));
    for (size_t i = 0; i < desc->flat->tensors.count; i++)
        LK_TRY(deal_tensor(learner, i));
    for (size_t i = 0; i < learner->groups.count; i++) {
        lk_group *group = &learner->groups.items[i];
        LK_TRY(keep_scalars(learner, group, registry));
        for (int k = 0; k < LK_MAX_RULE_STATES; k++)
            if (group->rule->state(group->settings, k))
                LK_TRY(keep_state(learner, group, k, registry));
    }
    return lk_update_plan(learner);
}

void lk_learner_destroy(lk_learner *learner)
{
    if (!learner)
        return;
    for (int phase = 0; phase < LK_UPDATE_PHASES; phase++)
        lk_program_free(&learner->phases[phase]);
    for (size_t i = 0; i < learner->owned.count; i++)
        lk_device_free(learner->desc.device, LK_MEMORY_DEVICE, learner->owned.items[i]);
    for (size_t i = 0; i < learner->groups.count; i++)
        free(learner->groups.items[i].parts.items);
    free(learner->groups.items);
    free(learner->owned.items);
    free(learner->group_of);
    free(learner->span_offsets);
    free(learner->host_arrays);
    free(learner);
}

static lk_status run_measuring(lk_learner *learner, lk_update_phase phase, bool measures)
{
    const lk_span_pool *pool = &learner->desc.pool;
    if (measures)
        LK_TRY(lk_spans_clear(learner));
    LK_TRY(lk_program_run(&learner->phases[phase]));
    return measures && pool->add_up ? pool->add_up(pool->context) : LK_OK;
}

lk_status lk_learner_update(lk_learner *learner)
{
    LK_TRY(run_measuring(learner, LK_SIZE_UP, learner->clips_by_norm));
    LK_TRY(lk_program_run(&learner->phases[LK_CLIP]));
    LK_TRY(run_measuring(learner, LK_ADVANCE, learner->scales_tensors));
    LK_TRY(lk_program_run(&learner->phases[LK_MOVE]));
    for (size_t i = 0; i < learner->groups.count; i++)
        if (learner->groups.items[i].gradients)
            LK_TRY(lk_custom_update(learner, &learner->groups.items[i]));
    return lk_program_run(&learner->phases[LK_FINISH]);
}

static lk_status add_zeroing(lk_program *program, lk_dtype dtype, int64_t count, void *values,
                             double *guard)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, dtype, count);
    int zero = lk_map_constant(&bound.map, 0);
    lk_map_store(&bound.map, lk_bound_dense(&bound, dtype, values), zero);
    return lk_program_add_bound(program, &bound, guard);
}

lk_status lk_learner_plan_reset(const lk_learner *learner, lk_program *program, double *guard)
{
    for (size_t i = 0; i < learner->groups.count; i++) {
        const lk_group *group = &learner->groups.items[i];
        LK_TRY(add_zeroing(program, LK_FLOAT64, LK_KEPT_SCALARS, group->scalars, guard));
        for (int k = 0; group->held && k < LK_MAX_RULE_STATES; k++)
            if (group->states[k])
                LK_TRY(add_zeroing(program, learner->desc.flat->dtype, group->held,
                                   group->states[k], guard));
    }
    return LK_OK;
}

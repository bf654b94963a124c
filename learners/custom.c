/* A user's rule. It runs on the host, which must therefore wait for the device at every step. */
#include "learners/parts.h"

enum { WEIGHTS, GRADIENT, STATES, ARRAYS = STATES + LK_MAX_RULE_STATES };

static lk_named_rule *find_rule(const lk_learner_host *host, const char *name)
{
    for (size_t i = 0; i < host->rules.count; i++)
        if (strcmp(host->rules.items[i].name, name) == 0)
            return &host->rules.items[i];
    return NULL;
}

lk_status lk_learner_set_rule(lk_learner_host *host, const lk_attr *settings, const char *name,
                              lk_rule_fn *update, void *user)
{
    if (!name || !update)
        return lk_fail(LK_ERR_ARGUMENT, "a rule's name or function is NULL");
    size_t i = 0;
    while (i < lk_attr_count(settings) && !lk_text_is(lk_attr_item(settings, i), "name", name))
        i++;
    if (i == lk_attr_count(settings))
        return lk_fail(LK_ERR_ARGUMENT, "no learner is {type: custom, name: %s}", name);
    lk_named_rule rule = {lk_get_text(lk_attr_item(settings, i), "name"), update, user};
    lk_named_rule *known = find_rule(host, name);
    if (!known)
        return LK_PUSH(host->rules, rule);
    *known = rule;
    return LK_OK;
}

lk_status lk_learner_check_rules(const lk_learner_host *host, const lk_attr *settings)
{
    for (size_t i = 0; i < lk_attr_count(settings); i++) {
        const lk_attr *name = lk_attr_get(lk_attr_item(settings, i), "name");
        if (name && !find_rule(host, name->text))
            return lk_fail_at(LK_ERR_ARGUMENT, name->place,
                              "the custom learner '%s' has no rule; a program gives it one with "
                              "lk_trainer_set_rule() or lk_session_set_rule()",
                              name->text);
    }
    return LK_OK;
}

lk_status lk_custom_plan(lk_learner *learner, lk_group *group)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    if (!group->held)
        return LK_OK;
    if (!learner->host_arrays)
        LK_TRY(
            LK_NEW(learner->host_arrays, (STATES + lk_learner_state_count(learner->desc.settings)) *
                                             learner->largest_part * lk_dtype_size(dtype)));
    LK_TRY(lk_learner_alloc(learner, dtype, group->held, &group->gradients));
    for (size_t p = 0; p < group->parts.count; p++) {
        const lk_held_part *part = &group->parts.items[p];
        lk_rule_map m;
        lk_update_open(&m, learner, group, part);
        int g = lk_update_gradient(&m, learner, group, part);
        void *to = lk_element(group->gradients, dtype, part->state_offset);
        lk_map_store(&m.bound.map, lk_bound_dense(&m.bound, dtype, to), g);
        LK_TRY(lk_update_add(learner, LK_MOVE, &m));
    }
    return LK_OK;
}

static lk_status update_tensor(lk_learner *learner, const lk_group *group, const lk_held_part *part,
                               const double scalars[LK_SCALARS])
{
    const lk_learner_desc *desc = &learner->desc;
    const lk_flat_tensor *tensor = lk_tensor_of(learner, part);
    const lk_named_rule *rule = find_rule(desc->scalars.host, lk_get_text(group->settings, "name"));
    lk_dtype dtype = desc->flat->dtype;
    int64_t count = lk_range_size(tensor->range), bytes = count * lk_dtype_size(dtype);
    int arrays = STATES + (int)lk_get_int(group->settings, "states");
    void *on_device[ARRAYS] = {lk_element(desc->parameters, dtype, part->range.first),
                               lk_element(group->gradients, dtype, part->state_offset)};
    void *on_host[ARRAYS] = {NULL};
    for (int i = 0; i < arrays; i++) {
        if (i >= STATES)
            on_device[i] = lk_element(group->states[i - STATES], dtype, part->state_offset);
        on_host[i] = lk_element(learner->host_arrays, dtype, i * learner->largest_part);
        LK_TRY(lk_device_read(desc->device, on_host[i], on_device[i], bytes));
    }
    lk_rule_update update = {
        .size = sizeof update,
        .name = tensor->name,
        .dtype = dtype,
        .shape = tensor->shape,
        .count = count,
        .weights = on_host[WEIGHTS],
        .gradient = on_host[GRADIENT],
        .states = on_host + STATES,
        .rate = scalars[LK_RATE],
        .momentum = scalars[LK_BETA1],
        .updates = (int64_t)scalars[LK_UPDATES],
        .state_count = (size_t)(arrays - STATES),
    };
    lk_status status = rule->update(rule->user, &update);
    if (status != LK_OK)
        lk_error_keep(&desc->scalars.host->failure,
                      lk_fail(status, "the rule '%s' failed on '%s'", rule->name, tensor->name));
    for (int i = 0; status == LK_OK && i < arrays; i++)
        if (i != GRADIENT)
            LK_TRY(lk_device_write(desc->device, on_device[i], on_host[i], bytes));
    return LK_OK;
}

lk_status lk_custom_update(lk_learner *learner, const lk_group *group)
{
    const lk_learner_desc *desc = &learner->desc;
    const lk_error *failure = &desc->scalars.host->failure;
    double accepted, scalars[LK_SCALARS];
    LK_TRY(lk_device_read(desc->device, &accepted, desc->scalars.accepted, sizeof accepted));
    LK_TRY(lk_device_read(desc->device, scalars, group->scalars, sizeof scalars));
    for (size_t p = 0; accepted != 0 && failure->status == LK_OK && p < group->parts.count; p++)
        LK_TRY(update_tensor(learner, group, &group->parts.items[p], scalars));
    return LK_OK;
}

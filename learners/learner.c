#include "learners/learner.h"

#include "device/bound_map.h"
#include "learners/rule.h"

static const lk_option common_options[] = {
    {"type", LK_OPTION_TEXT, NULL, "the rule"},
    {"rate", LK_OPTION_NON_NEGATIVE, "0.001", "or a list by epoch, whose last holds",
     .list_limit = LK_ANY_LENGTH},
    {"weight_decay", LK_OPTION_NON_NEGATIVE, "0", "this times the weight is added to the gradient"},
    {0},
};

struct lk_learner {
    const lk_learner_rule *rule;
    lk_program update;
    double *scalars;                  /* the rule's, then 1 / samples */
    void *states[LK_MAX_RULE_STATES]; /* the stripes', back to back */
};

static const char *name_at(size_t index)
{
    return lk_learner_rule_at(index)->name;
}

static const lk_learner_rule *rule_of(const lk_attr *settings)
{
    size_t index = 0;
    while (index + 1 < lk_learner_rule_count() && !lk_text_is(settings, "type", name_at(index)))
        index++;
    return lk_learner_rule_at(index);
}

lk_status lk_learner_check(lk_attr *settings)
{
    size_t index;
    LK_TRY(
        lk_options_select(settings, "type", "learner", name_at, lk_learner_rule_count(), &index));
    const lk_learner_rule *rule = lk_learner_rule_at(index);
    LK_TRY(lk_options_check_all(settings,
                                (const lk_option *const[]){common_options, rule->options, NULL},
                                lk_phrase_of("the %s learner", rule->name).text));
    if (!lk_attr_count(lk_attr_get(settings, "rate")))
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(settings, "rate"),
                          "'rate' is [], but must have a rate for at least the first epoch");
    return rule->check ? rule->check(settings) : LK_OK;
}

double lk_learner_rate(const lk_attr *settings, int64_t epoch)
{
    const lk_attr *rates = lk_attr_get(settings, "rate");
    return lk_attr_item(rates, (size_t)lk_min(epoch, (int64_t)lk_attr_count(rates) - 1))->real;
}

int lk_learner_state_count(const lk_attr *settings)
{
    const lk_learner_rule *rule = rule_of(settings);
    int count = 0;
    while (count < LK_MAX_RULE_STATES && rule->states[count])
        count++;
    return count;
}

static lk_status add_scalar_step(lk_learner *learner, const lk_learner_desc *desc)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, 1);
    lk_map *map = &bound.map;
    lk_rule_step step = {map, desc->settings, lk_bound_scalar(&bound, desc->scalars.rate)};
    int count = learner->rule->scalar_count;
    for (int i = 0; i < count; i++) {
        step.scalars[i].operand = lk_bound_dense(&bound, LK_FLOAT64, learner->scalars + i);
        step.scalars[i].value = lk_map_load(map, step.scalars[i].operand);
    }
    learner->rule->step(&step);
    int one = lk_map_constant(map, 1), samples = lk_bound_scalar(&bound, desc->scalars.samples);
    lk_map_store(map, lk_bound_dense(&bound, LK_FLOAT64, learner->scalars + count),
                 LK_MAP(map, DIVIDE, one, samples));
    return lk_program_add_bound(&learner->update, &bound, desc->scalars.accepted);
}

static lk_kept load_kept(lk_bound_map *bound, void *values, int64_t first)
{
    lk_dtype dtype = bound->map.compute;
    int operand = lk_bound_dense(bound, dtype, lk_element(values, dtype, first));
    return (lk_kept){lk_map_load(&bound->map, operand), operand};
}

static lk_status add_stripe_update(lk_learner *learner, const lk_learner_desc *desc,
                                   const lk_stripe *stripe, int64_t state_offset)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, desc->flat->dtype, lk_range_size(stripe->range));
    lk_map *map = &bound.map;
    lk_rule_element element = {map, desc->settings};
    element.weight = load_kept(&bound, desc->parameters, stripe->range.first);
    for (int i = 0; i < lk_learner_state_count(desc->settings); i++)
        element.states[i] = load_kept(&bound, learner->states[i], state_offset);
    int count = learner->rule->scalar_count;
    for (int i = 0; i < count; i++)
        element.scalars[i] = lk_bound_scalar(&bound, learner->scalars + i);
    int sum = load_kept(&bound, stripe->sums, 0).value;
    element.gradient =
        LK_MAP(map, MULTIPLY, sum, lk_bound_scalar(&bound, learner->scalars + count));
    double decay = lk_get_real(desc->settings, "weight_decay");
    if (decay != 0)
        element.gradient = LK_MAP(map, MULTIPLY_ADD, element.weight.value,
                                  lk_map_constant(map, decay), element.gradient);
    learner->rule->element(&element);
    return lk_program_add_bound(&learner->update, &bound, desc->scalars.accepted);
}

static lk_status register_state(const lk_learner_desc *desc, const lk_flat_tensor *tensor,
                                const char *kind, void *values, lk_registry *registry)
{
    lk_dtype dtype = desc->flat->dtype;
    lk_state *state;
    char *name = lk_format("learner/%s/%s", kind, tensor->name);
    lk_status status =
        name ? lk_registry_add(registry, name, dtype, &tensor->shape, desc->device, &state)
             : LK_ERR_NOMEM;
    free(name);
    int64_t offset = 0;
    for (size_t i = 0; status == LK_OK && i < desc->stripe_count; i++) {
        lk_range stripe = desc->stripes[i].range, held = lk_overlap(stripe, tensor->range);
        if (lk_range_size(held))
            status =
                LK_PUSH(state->pieces,
                        (lk_piece){held.first - tensor->range.first, lk_range_size(held),
                                   lk_element(values, dtype, offset + held.first - stripe.first)});
        offset += lk_range_size(stripe);
    }
    return status;
}

static lk_status set_up(lk_learner *learner, const lk_learner_desc *desc, lk_registry *registry)
{
    const lk_learner_rule *rule = learner->rule;
    int64_t owned = 0;
    for (size_t i = 0; i < desc->stripe_count; i++)
        owned += lk_range_size(desc->stripes[i].range);
    LK_TRY(lk_device_alloc(desc->device, LK_MEMORY_DEVICE,
                           (rule->scalar_count + 1) * (int64_t)sizeof(double), &learner->scalars));
    LK_TRY(lk_registry_add_shared(registry, "learner/scalars", LK_FLOAT64,
                                  &(lk_shape){1, {rule->scalar_count}}, desc->device,
                                  learner->scalars));
    for (int k = 0; k < lk_learner_state_count(desc->settings); k++) {
        LK_TRY(lk_device_alloc(desc->device, LK_MEMORY_DEVICE,
                               owned * lk_dtype_size(desc->flat->dtype), &learner->states[k]));
        for (size_t i = 0; i < desc->flat->tensors.count; i++)
            LK_TRY(register_state(desc, &desc->flat->tensors.items[i], rule->states[k],
                                  learner->states[k], registry));
    }
    LK_TRY(add_scalar_step(learner, desc));
    owned = 0;
    for (size_t i = 0; i < desc->stripe_count; owned += lk_range_size(desc->stripes[i++].range))
        if (lk_range_size(desc->stripes[i].range))
            LK_TRY(add_stripe_update(learner, desc, &desc->stripes[i], owned));
    return LK_OK;
}

lk_status lk_learner_create(const lk_learner_desc *desc, lk_registry *registry, lk_learner **out)
{
    LK_TRY(LK_NEW(*out, 1));
    (*out)->rule = rule_of(desc->settings);
    (*out)->update.device = desc->device;
    return set_up(*out, desc, registry);
}

void lk_learner_destroy(lk_learner *learner)
{
    if (!learner)
        return;
    lk_device *device = learner->update.device;
    lk_program_free(&learner->update);
    lk_device_free(device, LK_MEMORY_DEVICE, learner->scalars);
    for (int i = 0; i < LK_MAX_RULE_STATES; i++)
        lk_device_free(device, LK_MEMORY_DEVICE, learner->states[i]);
    free(learner);
}

lk_status lk_learner_update(lk_learner *learner)
{
    return lk_program_run(&learner->update);
}

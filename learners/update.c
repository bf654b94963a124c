/* The kernels of an update. All that rules share is here: their scalars, clipping, decay, scaling
 * by tensor, and L1. */
#include "learners/parts.h"

/* Added to a norm before it divides the limit, as in PyTorch. */
static const double NORM_EPS = 1e-6;

static void open_map(lk_rule_map *m, const lk_group *group, lk_dtype compute, int64_t count)
{
    *m = (lk_rule_map){.settings = group->settings};
    lk_bound_map_init(&m->bound, compute, count);
    for (int slot = 0; slot < LK_SCALARS; slot++)
        m->slots[slot].memory = group->scalars + slot;
}

void lk_update_open(lk_rule_map *m, const lk_learner *learner, const lk_group *group,
                    const lk_held_part *part)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    open_map(m, group, dtype, lk_range_size(part->range));
    m->slots[LK_WEIGHT].memory = lk_element(learner->desc.parameters, dtype, part->range.first);
    for (int i = 0; i < LK_MAX_RULE_STATES; i++)
        if (group->states[i])
            m->slots[LK_STATE + i].memory = lk_element(group->states[i], dtype, part->state_offset);
}

static lk_status add_guarded(lk_learner *learner, lk_update_phase phase, lk_rule_map *m,
                             double *guard)
{
    lk_rule_prune(m);
    return lk_program_add_bound(&learner->phases[phase], &m->bound, guard);
}

lk_status lk_update_add(lk_learner *learner, lk_update_phase phase, lk_rule_map *m)
{
    return add_guarded(learner, phase, m, learner->desc.scalars.accepted);
}

/* Sets a beta, its gain and its mass. A time constant of 0 gives exp(-inf). */
static void set_decay(lk_rule_map *m, int value, const char *time_constant, lk_slot beta_slot,
                      lk_slot gain_slot, lk_slot mass_slot)
{
    if (time_constant && lk_attr_get(m->settings, time_constant))
        value =
            LK_DO(m, EXP, LK_DO(m, NEGATE, LK_DO(m, DIVIDE, lk_rule_get(m, LK_SAMPLES), value)));
    int beta = lk_rule_set(m, beta_slot, value);
    int gain = lk_rule_set(m, gain_slot, LK_DO(m, SUBTRACT, lk_rule_number(m, 1), beta));
    lk_rule_set(m, mass_slot, LK_DO(m, MULTIPLY_ADD, lk_rule_get(m, mass_slot), beta, gain));
}

static lk_status add_common_scalars(lk_learner *learner, const lk_group *group)
{
    struct lk_scheduled_values *now = &learner->desc.scalars.scheduled->learners[group->index];
    lk_rule_map m;
    open_map(&m, group, LK_FLOAT64, 1);
    m.writes_scalars = true;
    int one = lk_rule_number(&m, 1);
    /* A minibatch whose loss has no samples has sums of 0. */
    int samples =
        lk_rule_greatest(&m, one, lk_bound_scalar(&m.bound, learner->desc.scalars.samples));
    lk_rule_set(&m, LK_SAMPLES, samples);
    lk_rule_set(&m, LK_PER_SAMPLE, LK_DO(&m, DIVIDE, one, samples));
    lk_rule_set(&m, LK_UPDATES, LK_DO(&m, ADD, lk_rule_get(&m, LK_UPDATES), one));
    lk_rule_set(&m, LK_RATE, lk_bound_scalar(&m.bound, &now->rate));
    if (group->of_vectors) /* the momentum is the matrices' */
        set_decay(&m, lk_rule_number(&m, lk_attr_item(lk_attr_get(m.settings, "betas"), 0)->real),
                  NULL, LK_BETA1, LK_GAIN1, LK_FIRST_MASS);
    else
        set_decay(&m, lk_bound_scalar(&m.bound, &now->momentum), "momentum_time_constant", LK_BETA1,
                  LK_GAIN1, LK_FIRST_MASS);
    set_decay(&m, lk_bound_scalar(&m.bound, &now->variance_momentum), "variance_time_constant",
              LK_BETA2, LK_GAIN2, LK_SECOND_MASS);
    return lk_update_add(learner, LK_SIZE_UP, &m);
}

static int per_sample_too(lk_rule_map *m, int value)
{
    return lk_get_int(m->settings, "rate_per_sample")
               ? LK_DO(m, MULTIPLY, value, lk_rule_get(m, LK_SAMPLES))
               : value;
}

static lk_status add_rule_scalars(lk_learner *learner, const lk_group *group)
{
    lk_rule_map m;
    open_map(&m, group, LK_FLOAT64, 1);
    m.writes_scalars = true;
    int rate = lk_rule_get(&m, LK_RATE), descent = LK_DO(&m, NEGATE, rate);
    lk_rule_set(&m, LK_STEP_SIZE, group->rule->scalars ? group->rule->scalars(&m) : descent);
    int decay = lk_rule_option(&m, "weight_decay");
    lk_rule_set(&m, LK_SHRINK, LK_DO(&m, MULTIPLY_ADD, descent, decay, lk_rule_number(&m, 1)));
    lk_rule_set(&m, LK_L1_THRESHOLD,
                per_sample_too(&m, LK_DO(&m, MULTIPLY, rate, lk_rule_option(&m, "l1"))));
    return lk_update_add(learner, LK_SIZE_UP, &m);
}

static bool any_group_has(const lk_learner *learner, const char *key)
{
    for (size_t i = 0; i < learner->groups.count; i++)
        if (lk_attr_get(learner->groups.items[i].settings, key))
            return true;
    return false;
}

/* Lowers the scale of the sums to what brings the norm within the limit under `key`, if there is
 * one. */
static int within_limit(lk_rule_map *m, int scale, const char *key, int sum_of_squares)
{
    if (!lk_attr_get(m->settings, key))
        return scale;
    int root = LK_DO(m, SQRT, sum_of_squares);
    int norm = LK_DO(m, MULTIPLY_ADD, root, scale, lk_rule_number(m, NORM_EPS));
    int share = LK_DO(m, DIVIDE, lk_rule_option(m, key), norm);
    return LK_DO(m, MULTIPLY, scale, lk_rule_least(m, lk_rule_number(m, 1), share));
}

/* `squares` has each tensor's sum, and then that of them all. */
static lk_status add_scales(lk_learner *learner, lk_group *group, double *squares)
{
    int64_t tensors = (int64_t)learner->desc.flat->tensors.count;
    LK_TRY(lk_learner_alloc(learner, LK_FLOAT64, tensors, &group->scales));
    lk_rule_map m;
    open_map(&m, group, LK_FLOAT64, tensors);
    int scale = lk_rule_get(&m, LK_PER_SAMPLE);
    scale =
        within_limit(&m, scale, "clip_global_norm", lk_bound_scalar(&m.bound, squares + tensors));
    scale = within_limit(&m, scale, "clip_norm", lk_bound_load(&m.bound, LK_FLOAT64, squares));
    lk_map_store(&m.bound.map, lk_bound_dense(&m.bound, LK_FLOAT64, group->scales), scale);
    return lk_update_add(learner, LK_CLIP, &m);
}

static lk_status plan_clipping(lk_learner *learner)
{
    size_t tensors = learner->desc.flat->tensors.count;
    bool global = any_group_has(learner, "clip_global_norm");
    double *squares;
    LK_TRY(lk_learner_alloc(learner, LK_FLOAT64, (int64_t)tensors + 1, &squares));
    if (global)
        LK_TRY(lk_spans_total(learner, LK_CLIP, 0, tensors, 0, squares + tensors));
    for (size_t i = 0; i < learner->groups.count; i++) {
        lk_group *group = &learner->groups.items[i];
        bool own = lk_attr_get(group->settings, "clip_norm");
        for (size_t p = 0; (global || own) && p < group->parts.count; p++) {
            const lk_held_part *part = &group->parts.items[p];
            LK_TRY(lk_spans_add(learner, LK_SIZE_UP, part, part->sums, true, 0));
            if (own)
                LK_TRY(lk_spans_total(learner, LK_CLIP, part->tensor, part->tensor + 1, 0,
                                      squares + part->tensor));
        }
        if (lk_rule_clips_by_norm(group->settings))
            LK_TRY(add_scales(learner, group, squares));
    }
    return LK_OK;
}

int lk_update_gradient(lk_rule_map *m, const lk_learner *learner, const lk_group *group,
                       const lk_held_part *part)
{
    int sum = lk_bound_load(&m->bound, learner->desc.flat->dtype, part->sums);
    int g = LK_DO(m, MULTIPLY, sum,
                  group->scales ? lk_bound_scalar(&m->bound, group->scales + part->tensor)
                                : lk_rule_get(m, LK_PER_SAMPLE));
    double limit = lk_get_real(m->settings, "clip_value");
    if (limit != 0) {
        g = lk_rule_least(m, g, lk_rule_number(m, limit));
        g = lk_rule_greatest(m, g, lk_rule_number(m, -limit));
    }
    if (group->rule->decay == LK_DECAY_COUPLED && lk_get_real(m->settings, "weight_decay") != 0) {
        int weight = lk_rule_get(m, LK_WEIGHT);
        g = LK_DO(m, MULTIPLY_ADD, weight, lk_rule_option(m, "weight_decay"), g);
    }
    return per_sample_too(m, g);
}

void lk_update_move(lk_rule_map *m, const lk_group *group, int direction)
{
    int weight = lk_rule_get(m, LK_WEIGHT);
    if (group->rule->decay == LK_DECAY_DECOUPLED && lk_get_real(m->settings, "weight_decay") != 0)
        weight = LK_DO(m, MULTIPLY, weight, lk_rule_get(m, LK_SHRINK));
    lk_rule_set(m, LK_WEIGHT,
                LK_DO(m, MULTIPLY_ADD, direction, lk_rule_get(m, LK_STEP_SIZE), weight));
}

/* The part at `*next`, with the neighbours that one map can take together with it. */
static lk_held_part next_run(const lk_learner *learner, const lk_group *group, size_t *next)
{
    lk_held_part run = group->parts.items[(*next)++];
    for (; *next < group->parts.count && !lk_attr_get(group->settings, "clip_norm"); ++*next) {
        const lk_held_part *part = &group->parts.items[*next];
        if (part->range.first != run.range.end || part->touched || run.touched ||
            part->sums != lk_element(run.sums, learner->desc.flat->dtype, lk_range_size(run.range)))
            break;
        run.range.end = part->range.end;
    }
    return run;
}

static lk_status plan_elements(lk_learner *learner, const lk_group *group)
{
    for (size_t next = 0; next < group->parts.count;) {
        lk_held_part run = next_run(learner, group, &next);
        lk_rule_map m;
        lk_update_open(&m, learner, group, &run);
        int g = lk_update_gradient(&m, learner, group, &run);
        if (group->rule->advance)
            group->rule->advance(&m, g);
        lk_update_move(&m, group, group->rule->direction(&m, g));
        bool skips =
            run.touched && group->rule->rests && lk_get_real(m.settings, "weight_decay") == 0;
        m.bound.map.guard_by_span = skips;
        LK_TRY(add_guarded(learner, LK_MOVE, &m,
                           skips ? run.touched : learner->desc.scalars.accepted));
    }
    return LK_OK;
}

static lk_status add_measures(lk_learner *learner, const lk_group *group, const lk_held_part *part)
{
    lk_rule_map m;
    int measures[LK_MEASURES];
    lk_update_open(&m, learner, group, part);
    int g = lk_update_gradient(&m, learner, group, part);
    group->rule->advance(&m, g);
    group->rule->measure(&m, g, measures);
    for (int i = 0; i < LK_MEASURES; i++)
        lk_map_store(&m.bound.map,
                     lk_bound_dense(&m.bound, learner->desc.flat->dtype, learner->scratch[i]),
                     measures[i]);
    LK_TRY(lk_update_add(learner, LK_ADVANCE, &m));
    for (int i = 0; i < LK_MEASURES; i++)
        LK_TRY(lk_spans_add(learner, LK_ADVANCE, part, learner->scratch[i], false, i));
    return LK_OK;
}

static lk_status add_factors(lk_learner *learner, lk_group *group)
{
    int64_t tensors = (int64_t)learner->desc.flat->tensors.count;
    int sums[LK_MEASURES];
    lk_rule_map m;
    open_map(&m, group, LK_FLOAT64, tensors);
    for (int i = 0; i < LK_MEASURES; i++) {
        double *totals;
        LK_TRY(lk_learner_alloc(learner, LK_FLOAT64, tensors, &totals));
        for (size_t p = 0; p < group->parts.count; p++) {
            size_t tensor = group->parts.items[p].tensor;
            LK_TRY(lk_spans_total(learner, LK_MOVE, tensor, tensor + 1, i, totals + tensor));
        }
        sums[i] = lk_bound_load(&m.bound, LK_FLOAT64, totals);
    }
    LK_TRY(lk_learner_alloc(learner, LK_FLOAT64, tensors, &group->factors));
    int factor = group->rule->factor(&m, sums);
    lk_map_store(&m.bound.map, lk_bound_dense(&m.bound, LK_FLOAT64, group->factors), factor);
    return lk_update_add(learner, LK_MOVE, &m);
}

/* The direction is computed twice, which costs less than keeping it. */
static lk_status plan_scaled(lk_learner *learner, lk_group *group)
{
    learner->scales_tensors = true;
    LK_TRY(lk_learner_reserve_scratch(learner, LK_MEASURES));
    LK_TRY(add_factors(learner, group));
    for (size_t p = 0; p < group->parts.count; p++) {
        const lk_held_part *part = &group->parts.items[p];
        LK_TRY(add_measures(learner, group, part));
        lk_rule_map m;
        lk_update_open(&m, learner, group, part);
        int direction = group->rule->direction(&m, lk_update_gradient(&m, learner, group, part));
        int factor = lk_bound_scalar(&m.bound, group->factors + part->tensor);
        lk_update_move(&m, group, LK_DO(&m, MULTIPLY, direction, factor));
        LK_TRY(lk_update_add(learner, LK_MOVE, &m));
    }
    return LK_OK;
}

static lk_status plan_l1(lk_learner *learner, const lk_group *group)
{
    for (size_t next = 0; next < group->parts.count;) {
        lk_held_part run = next_run(learner, group, &next);
        lk_rule_map m;
        lk_update_open(&m, learner, group, &run);
        int weight = lk_rule_get(&m, LK_WEIGHT), threshold = lk_rule_get(&m, LK_L1_THRESHOLD);
        int pull = lk_rule_least(&m, weight, threshold);
        pull = lk_rule_greatest(&m, pull, LK_DO(&m, NEGATE, threshold));
        lk_rule_set(&m, LK_WEIGHT, LK_DO(&m, SUBTRACT, weight, pull));
        LK_TRY(lk_update_add(learner, LK_FINISH, &m));
    }
    return LK_OK;
}

static lk_status plan_rule(lk_learner *learner, lk_group *group)
{
    if (group->rule->reach == LK_RULE_HOST)
        return lk_custom_plan(learner, group);
    if (group->rule->reach == LK_RULE_ELEMENTS)
        return lk_rule_is_scaled(group->rule, group->settings) ? plan_scaled(learner, group)
                                                               : plan_elements(learner, group);
    for (size_t p = 0; p < group->parts.count; p++)
        LK_TRY(lk_muon_plan(learner, group, &group->parts.items[p]));
    return LK_OK;
}

lk_status lk_update_plan(lk_learner *learner)
{
    learner->clips_by_norm =
        any_group_has(learner, "clip_norm") || any_group_has(learner, "clip_global_norm");
    LK_TRY(lk_spans_lay_out(learner));
    if (learner->clips_by_norm)
        LK_TRY(plan_clipping(learner));
    for (size_t i = 0; i < learner->groups.count; i++) {
        lk_group *group = &learner->groups.items[i];
        LK_TRY(add_common_scalars(learner, group));
        LK_TRY(add_rule_scalars(learner, group));
        LK_TRY(plan_rule(learner, group));
        if (lk_attr_get(group->settings, "noise"))
            LK_TRY(lk_noise_plan(learner, group));
        if (lk_get_real(group->settings, "l1") != 0)
            LK_TRY(plan_l1(learner, group));
    }
    return LK_OK;
}

/* Gaussian noise on the weights, keyed by seed, tensor, element and step. To the random kernel, a
 * span is a sample. */
#include "learners/parts.h"

enum { DRAWS = 2 };

/* Box and Muller's method, with sin(x) over half a turn, which is distributed like a cosine over a
 * whole one. Its Taylor series is good to 6e-8 there. */
static int gaussian(lk_rule_map *m, const int uniform[DRAWS])
{
    int one = lk_rule_number(m, 1), log = LK_DO(m, LOG, LK_DO(m, SUBTRACT, one, uniform[0]));
    int radius = LK_DO(m, SQRT, LK_DO(m, MULTIPLY, log, lk_rule_number(m, -2)));
    int pi = lk_rule_number(m, M_PI);
    int x = LK_DO(m, MULTIPLY_ADD, uniform[1], pi, lk_rule_number(m, -M_PI / 2));
    int square = LK_DO(m, MULTIPLY, x, x), series = lk_rule_number(m, -1.0 / 39916800);
    static const double terms[] = {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1};
    for (size_t i = 0; i < LK_COUNT(terms); i++)
        series = LK_DO(m, MULTIPLY_ADD, series, square, lk_rule_number(m, terms[i]));
    return LK_DO(m, MULTIPLY, radius, LK_DO(m, MULTIPLY, series, x));
}

static lk_status add_clock(lk_learner *learner, const lk_held_part *part, lk_clock *clock)
{
    int64_t span = (part->range.first - lk_tensor_of(learner, part)->range.first) / LK_SPAN;
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, 1);
    int step = lk_bound_scalar(&bound, &learner->desc.scalars.scheduled->step);
    lk_map_store(&bound.map, lk_bound_dense(&bound, LK_INT64, &clock->step), step);
    int first = lk_map_constant(&bound.map, (double)span);
    lk_map_store(&bound.map, lk_bound_dense(&bound, LK_INT64, &clock->first_sample), first);
    return lk_program_add_bound(&learner->phases[LK_FINISH], &bound, NULL);
}

static lk_status add_noise(lk_learner *learner, const lk_group *group, const lk_held_part *part,
                           lk_clock *clock)
{
    const lk_learner_desc *desc = &learner->desc;
    uint64_t key =
        lk_random_key(desc->scalars.host->seed, "noise", lk_tensor_of(learner, part)->name);
    lk_held_part values = lk_part_trimmed(learner, *part);
    int uniform[DRAWS];
    lk_rule_map m;
    lk_update_open(&m, learner, group, &values);
    LK_TRY(add_clock(learner, part, clock));
    for (int i = 0; i < DRAWS; i++) {
        lk_kernel_desc draw = {LK_KERNEL_RANDOM, desc->flat->dtype,
                               .random = {lk_hash(key, &i, sizeof i),
                                          lk_range_size(part->range) / LK_SPAN, LK_SPAN, true}};
        LK_TRY(lk_program_add(&learner->phases[LK_FINISH], &draw,
                              (void *const[]){clock, learner->scratch[i]}, 2));
        uniform[i] = lk_bound_load(&m.bound, draw.dtype, learner->scratch[i]);
    }
    int noise = gaussian(&m, uniform);
    int deviation =
        lk_bound_scalar(&m.bound, &desc->scalars.scheduled->learners[group->index].noise);
    lk_rule_set(&m, LK_WEIGHT,
                LK_DO(&m, MULTIPLY_ADD, noise, deviation, lk_rule_get(&m, LK_WEIGHT)));
    return lk_update_add(learner, LK_FINISH, &m);
}

lk_status lk_noise_plan(lk_learner *learner, const lk_group *group)
{
    lk_clock *clock;
    LK_TRY(lk_learner_reserve_scratch(learner, DRAWS));
    LK_TRY(lk_learner_alloc(learner, LK_INT64, sizeof *clock / sizeof(int64_t), &clock));
    for (size_t p = 0; p < group->parts.count; p++)
        LK_TRY(add_noise(learner, group, &group->parts.items[p], clock));
    return LK_OK;
}

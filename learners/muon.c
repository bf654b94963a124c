/* Muon (Jordan and others, 2024) moves a matrix by the orthogonal factor of its momentum, which it
 * nears by Newton and Schulz's iteration: X = a X + (b G + c G G) X, with G = X X'. A tall X takes
 * the mirrored form, so that G is the smaller square. */
#include "learners/parts.h"

static const double A = 3.4445, B = -4.775, C = 2.0315, LEAST_NORM = 1e-7;

enum { X, PRODUCT, GRAM, GRAM_SQUARED }; /* the scratch buffers */

static lk_status add_product(lk_learner *learner, lk_matmul matmul, int a, int b, int c)
{
    void *const *scratch = learner->scratch;
    lk_kernel_desc desc = {LK_KERNEL_MATMUL, learner->desc.flat->dtype, .matmul = matmul};
    return lk_program_add(&learner->phases[LK_MOVE], &desc,
                          (void *const[]){scratch[a], scratch[b], scratch[c]}, 3);
}

/* to = keep * to + weight * from */
static lk_status add_blend(lk_learner *learner, int64_t count, int to, double keep, int from,
                           double weight)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    lk_bound_map bound;
    lk_map *map = &bound.map;
    lk_bound_map_init(&bound, dtype, count);
    int operand = lk_bound_dense(&bound, dtype, learner->scratch[to]);
    int old = lk_map_load(map, operand),
        kept = LK_MAP(map, MULTIPLY, old, lk_map_constant(map, keep));
    int more = lk_bound_load(&bound, dtype, learner->scratch[from]);
    lk_map_store(map, operand, LK_MAP(map, MULTIPLY_ADD, more, lk_map_constant(map, weight), kept));
    return lk_program_add_bound(&learner->phases[LK_MOVE], &bound, NULL);
}

static lk_status add_iteration(lk_learner *learner, int64_t rows, int64_t columns)
{
    bool tall = rows > columns;
    int64_t side = lk_min(rows, columns), length = lk_max(rows, columns);
    LK_TRY(add_product(learner, (lk_matmul){side, side, length, tall, !tall}, X, X, GRAM));
    LK_TRY(add_product(learner, (lk_matmul){side, side, side}, GRAM, GRAM, GRAM_SQUARED));
    LK_TRY(add_blend(learner, side * side, GRAM, B, GRAM_SQUARED, C));
    LK_TRY(add_product(learner, (lk_matmul){rows, columns, side}, tall ? X : GRAM, tall ? GRAM : X,
                       PRODUCT));
    return add_blend(learner, rows * columns, X, A, PRODUCT, 1);
}

/* Leaves the direction in X, with a norm of 1. */
static lk_status add_start(lk_learner *learner, const lk_group *group, const lk_held_part *part)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    void *const *scratch = learner->scratch;
    lk_rule_map m;
    lk_map *map = &m.bound.map;
    lk_update_open(&m, learner, group, part);
    int x = group->rule->direction(&m, lk_update_gradient(&m, learner, group, part));
    lk_map_store(map, lk_bound_dense(&m.bound, dtype, scratch[X]), x);
    int square = LK_DO(&m, MULTIPLY, x, x);
    lk_map_store(map, lk_bound_dense(&m.bound, dtype, scratch[PRODUCT]), square);
    LK_TRY(lk_update_add(learner, LK_MOVE, &m));
    LK_TRY(lk_program_add_reduce(&learner->phases[LK_MOVE], LK_REDUCE_SUM, dtype,
                                 lk_range_size(part->range), scratch[PRODUCT], scratch[GRAM]));

    lk_update_open(&m, learner, group, part);
    int total = lk_map_scalar(map, dtype), operand = lk_bound_dense(&m.bound, dtype, scratch[X]);
    m.bound.buffers[total] = scratch[GRAM];
    int norm = LK_DO(&m, SQRT, lk_map_load(map, total));
    norm = lk_rule_greatest(&m, norm, lk_rule_number(&m, LEAST_NORM));
    lk_map_store(map, operand, LK_DO(&m, DIVIDE, lk_map_load(map, operand), norm));
    return lk_update_add(learner, LK_MOVE, &m);
}

lk_status lk_muon_plan(lk_learner *learner, const lk_group *group, const lk_held_part *part)
{
    lk_held_part matrix = lk_part_trimmed(learner, *part);
    int64_t rows = lk_tensor_of(learner, part)->shape.dims[0];
    int64_t columns = lk_range_size(matrix.range) / rows;
    LK_TRY(lk_learner_reserve_scratch(learner, GRAM_SQUARED + 1));
    LK_TRY(add_start(learner, group, &matrix));
    for (int64_t i = 0; i < lk_get_int(group->settings, "iterations"); i++)
        LK_TRY(add_iteration(learner, rows, columns));
    double adjustment = lk_text_is(group->settings, "adjust_rate", "original")
                            ? sqrt(fmax(1, (double)rows / (double)columns))
                            : 0.2 * sqrt((double)lk_max(rows, columns));
    lk_rule_map m;
    lk_update_open(&m, learner, group, &matrix);
    int x = lk_bound_load(&m.bound, learner->desc.flat->dtype, learner->scratch[X]);
    lk_update_move(&m, group, LK_DO(&m, MULTIPLY, x, lk_rule_number(&m, adjustment)));
    return lk_update_add(learner, LK_MOVE, &m);
}

#include "device/map.h"

#include <assert.h>

int lk_map_arity(lk_map_op op)
{
#define ARITY(name, arity, formula) [LK_MAP_##name] = (arity),
    static const int arities[LK_MAP_OP_COUNT] = {[LK_MAP_STORE] = 1,
                                                 LK_EXACT_FORMULAS(ARITY) LK_REAL_FORMULAS(ARITY)};
    return arities[op];
}

void lk_map_init(lk_map *map, lk_dtype compute, int rank, const int64_t dims[])
{
    memset(map, 0, sizeof *map);
    map->compute = compute;
    map->rank = rank;
    for (int i = 0; i < rank; i++)
        map->dims[i] = dims[i];
}

int lk_map_strided(lk_map *map, lk_dtype dtype, const int64_t strides[])
{
    assert(map->operand_count < LK_MAP_MAX_OPERANDS);
    lk_map_operand *operand = &map->operands[map->operand_count];
    operand->dtype = dtype;
    for (int i = 0; i < map->rank; i++)
        operand->strides[i] = strides[i];
    return map->operand_count++;
}

int lk_map_dense(lk_map *map, lk_dtype dtype)
{
    int64_t strides[LK_MAX_DIMS] = {0}, stride = 1;
    for (int i = map->rank; i-- > 0; stride = lk_size_mul(stride, map->dims[i]))
        strides[i] = stride;
    return lk_map_strided(map, dtype, strides);
}

int lk_map_scalar(lk_map *map, lk_dtype dtype)
{
    return lk_map_strided(map, dtype, (const int64_t[LK_MAX_DIMS]){0});
}

static int add_step(lk_map *map, lk_map_step step)
{
    assert(map->step_count < LK_MAP_MAX_STEPS);
    map->steps[map->step_count] = step;
    return map->step_count++;
}

int lk_map_load(lk_map *map, int operand)
{
    return add_step(map, (lk_map_step){.op = LK_MAP_LOAD, .operand = (uint8_t)operand});
}

int lk_map_constant(lk_map *map, double value)
{
    return add_step(map, (lk_map_step){.op = LK_MAP_CONSTANT, .constant = value});
}

int lk_map_apply(lk_map *map, lk_map_op op, const int args[])
{
    lk_map_step step = {.op = op};
    for (int i = 0; i < lk_map_arity(op); i++)
        step.args[i] = (uint8_t)args[i];
    return add_step(map, step);
}

void lk_map_store(lk_map *map, int operand, int value)
{
    add_step(map, (lk_map_step){
                      .op = LK_MAP_STORE, .operand = (uint8_t)operand, .args = {(uint8_t)value}});
}

static bool walked_as_one(const lk_map *map, int outer, int inner)
{
    for (int k = 0; k < map->operand_count; k++) {
        const int64_t *strides = map->operands[k].strides;
        if (strides[outer] != strides[inner] * map->dims[inner])
            return false;
    }
    return true;
}

void lk_map_collapse(lk_map *map)
{
    int rank = 0;
    for (int axis = 0; axis < map->rank; axis++) {
        if (map->dims[axis] == 1)
            continue;
        if (rank && walked_as_one(map, rank - 1, axis))
            map->dims[rank - 1] *= map->dims[axis];
        else
            map->dims[rank++] = map->dims[axis];
        for (int k = 0; k < map->operand_count; k++)
            map->operands[k].strides[rank - 1] = map->operands[k].strides[axis];
    }
    if (!rank) {
        map->dims[rank++] = 1;
        for (int k = 0; k < map->operand_count; k++)
            map->operands[k].strides[0] = 1;
    }
    map->rank = rank;
}

#define EVALUATE(name, arity, formula) \
    case LK_MAP_##name:                \
        return formula;

static float evaluate_f32(lk_map_op op, float a, float b, float c, float d)
{
    switch (op) {
        LK_EXACT_FORMULAS(EVALUATE)
        LK_REAL_FORMULAS(EVALUATE)
    default:
        return NAN;
    }
}

static double evaluate_f64(lk_map_op op, double a, double b, double c, double d)
{
    switch (op) {
        LK_EXACT_FORMULAS(EVALUATE)
        LK_REAL_FORMULAS(EVALUATE)
    default:
        return NAN;
    }
}

double lk_map_evaluate(lk_map_op op, lk_dtype compute, const double args[LK_MAP_MAX_ARGS])
{
    if (compute == LK_FLOAT64)
        return evaluate_f64(op, args[0], args[1], args[2], args[3]);
    return evaluate_f32(op, (float)args[0], (float)args[1], (float)args[2], (float)args[3]);
}

/* A fused map: a short element-wise program over one iteration space. It is also the strided copy,
 * the cast, the sum along the workers' tree, and every learner's update. */
#ifndef LK_DEVICE_MAP_H
#define LK_DEVICE_MAP_H

#include "device/formulas.h"
#include "device/value.h"

enum {
    LK_MAX_DIMS = LK_MAX_RANK + 1, /* a sample's axes, after the batch axis */
    LK_MAP_MAX_OPERANDS = 16,
    LK_MAP_MAX_STEPS = 64,
    LK_MAP_MAX_ARGS = 4,
};

#define LK_MAP_ENUMERATOR(name, arity, formula) LK_MAP_##name,

typedef enum lk_map_op {
    LK_MAP_LOAD,     /* an operand's element, converted to the type that the map computes in */
    LK_MAP_STORE,    /* args[0], converted, into an operand */
    LK_MAP_CONSTANT, /* `constant`, converted */
    LK_EXACT_FORMULAS(LK_MAP_ENUMERATOR) LK_REAL_FORMULAS(LK_MAP_ENUMERATOR) LK_MAP_OP_COUNT
} lk_map_op;

/* A step's value is known by the step's index. */
typedef struct lk_map_step {
    lk_map_op op;
    uint8_t operand;
    uint8_t args[LK_MAP_MAX_ARGS];
    double constant;
} lk_map_step;

typedef struct lk_map_operand {
    lk_dtype dtype;
    int64_t strides[LK_MAX_DIMS]; /* in elements; 0 broadcasts. What is stored to is dense. */
    int64_t offset;               /* of its first element in its buffer; 0 if it is stored to */
} lk_map_operand;

/* Its buffers are its operands, then the guard if it has one.
 *
 * A store may overwrite a dense operand that was loaded, provided no later step uses that load's
 * value. Conversions are those of lk_value_get() and lk_value_set(), except that integers pass
 * among themselves without going through a real. Integer arithmetic wraps. */
typedef struct lk_map {
    lk_dtype compute;   /* float32, float64, or int64 with only the exact formulas */
    bool guarded;       /* by a float64 in device memory: while that is 0, the map does nothing */
    bool guard_by_span; /* one axis of whole spans, with a guard for each LK_CODEC_SPAN values */
    /* Only where the device is the host, and in place of a guard: a float64 is set to 1 if the last
     * step, a store, is given a value that is not finite. Otherwise it stays as it is. */
    bool checked;
    int rank;
    int64_t dims[LK_MAX_DIMS];
    int operand_count, step_count;
    lk_map_operand operands[LK_MAP_MAX_OPERANDS];
    lk_map_step steps[LK_MAP_MAX_STEPS];
} lk_map;

/* How many of a step's args it uses. */
int lk_map_arity(lk_map_op op);

static inline bool lk_map_is_exact(lk_map_op op)
{
    return op < LK_MAP_SQRT;
}

/* The builders return the index of what they add. Their callers stay within the limits above. */
void lk_map_init(lk_map *map, lk_dtype compute, int rank, const int64_t dims[]);
int lk_map_strided(lk_map *map, lk_dtype dtype, const int64_t strides[]);
int lk_map_dense(lk_map *map, lk_dtype dtype);
int lk_map_scalar(lk_map *map, lk_dtype dtype);
int lk_map_load(lk_map *map, int operand);
int lk_map_constant(lk_map *map, double value);
int lk_map_apply(lk_map *map, lk_map_op op, const int args[]);
void lk_map_store(lk_map *map, int operand, int value);

#define LK_MAP(map, op, ...) lk_map_apply((map), LK_MAP_##op, (const int[]){__VA_ARGS__})

/* Drops axes of size 1, and merges neighbours that all operands walk as one. Leaves at least one.
 */
void lk_map_collapse(lk_map *map);

/* One formula on the host, in float32 or float64. */
double lk_map_evaluate(lk_map_op op, lk_dtype compute, const double args[LK_MAP_MAX_ARGS]);

#endif

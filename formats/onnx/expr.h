/* Tensors as ONNX sees them, and an algebra on them from which every ONNX op is composed.
 *
 * ONNX has the batch among a tensor's axes; a Lockstep value has rows, and a sample's shape. So an
 * axis here is a number times the symbols for the batch and for the steps of a sequence, and the
 * sample is what is left when each symbol is 1. An op that would mix rows fails.
 *
 * The values of a small constant are known, and what follows from known values is computed at once.
 * They may hold the symbols too. That is how exporters' shape arithmetic disappears.
 *
 * No function returns NULL. After a failure, which the builder keeps, all give a harmless scalar.
 */
#ifndef LK_FORMATS_ONNX_EXPR_H
#define LK_FORMATS_ONNX_EXPR_H

#include "formats/onnx/onnx.pb-c.h"
#include "formats/protobuf.h"
#include "graph/build.h"

#include <inttypes.h>

/* One of ONNX's element types, and the value type that holds it. */
typedef struct lk_expr_type {
    const char *name;
    lk_dtype dtype;
    int bits; /* 0 if it is not supported */
    bool is_signed;
} lk_expr_type;

const lk_expr_type *lk_expr_type_of(int64_t number);
#define LK_ONNX_TYPE(NAME) lk_expr_type_of(ONNX__TENSOR__TYPE__##NAME)

enum {
    LK_BY_BATCH = 1,
    LK_BY_TIME = 2,
    LK_BY_ROWS = LK_BY_BATCH | LK_BY_TIME,
    LK_TIME_FIRST = 4, /* of an axis with both: the batch runs faster */
    LK_OPAQUE = 8,     /* of a known value: some other function of the symbols, and so of no use */
};

typedef struct lk_extent {
    int64_t size;
    unsigned symbols;
    int64_t outer; /* with symbols: the factor of `size` that runs slower than they do */
} lk_extent;

/* A symbol is in at most one axis. */
typedef struct lk_extents {
    int rank;
    lk_extent at[LK_MAX_RANK];
} lk_extents;

/* A real; or an integer times its symbols, plus `per_sample` times the sample's own index. */
typedef struct lk_known {
    union {
        int64_t integer;
        double real;
    };
    int32_t per_sample;
    uint32_t symbols;
} lk_known;

typedef struct lk_builder lk_builder;

typedef struct lk_expr_value {
    lk_builder *builder;
    const lk_expr_type *type;
    lk_extents shape;
    const lk_known *known; /* one sample's, or NULL */
    lk_var var;            /* it has no rows if all are alike; a known one gets it when asked */
} * lk_expr;

struct lk_builder {
    lk_graph *graph;
    lk_messages memory;  /* its budget also bounds the graph, and the time that building takes */
    int64_t largest;     /* the most values that a sample may have */
    bool whole;          /* there is one row, whose sample is the whole tensor */
    bool may_mix;        /* a reduction over the batch is allowed, and sees a worker's part */
    int64_t fixed_batch; /* the number that stands for the batch in the file, or 0 */
    lk_var rows[LK_BY_ROWS]; /* by symbol: an input that has those rows */
    lk_error error;
    struct lk_expr_value harmless;
};

/* Known values beyond so many are left to the graph. */
enum { LK_MOST_FOLDED = 1 << 14 };

void lk_builder_start(lk_builder *b, lk_graph *graph, size_t file_size);

static inline bool lk_builder_failed(const lk_builder *b)
{
    return b->error.status != LK_OK;
}

/* These keep a failure, unless there is one already. */
bool lk_builder_check(lk_builder *b, lk_status status);
lk_expr lk_builder_fail(lk_builder *b, const char *format, ...) LK_PRINTF(2, 3);

/* Zeroed memory that lasts as long as the builder, or NULL. */
void *lk_builder_alloc(lk_builder *b, int64_t count, size_t size);
bool lk_builder_spend(lk_builder *b, int64_t bytes);

/* Lockstep's own ops, on samples, with attributes in YAML. They give NULL after a failure. */
#define LK_VARS(...) \
    (const lk_var[]){__VA_ARGS__}, sizeof((const lk_var[]){__VA_ARGS__}) / sizeof(lk_var)
lk_var lk_builder_apply(lk_builder *b, const char *op, const lk_var inputs[], size_t count,
                        const char *format, ...) LK_PRINTF(5, 6);
lk_var lk_builder_add(lk_builder *b, const lk_op_def *op, const char *name, const lk_var inputs[],
                      size_t count, const char *attributes);
lk_var lk_builder_view(lk_builder *b, lk_var x, const lk_shape *shape);

/* Its values are for the caller to write. `name` may be NULL. */
lk_var lk_builder_parameter(lk_builder *b, const char *name, lk_dtype dtype, const lk_shape *shape,
                            bool trainable, void **values);

/* Repeats those that have a row for each sequence, if another has one for each step. */
void lk_builder_align_rows(lk_builder *b, lk_var vars[], size_t count);

/* The first `count` steps of a sequence, as a fixed first axis. */
lk_var lk_builder_unpack(lk_builder *b, lk_var steps, int64_t count);

/* Extents */

static inline lk_extent lk_fixed(int64_t size)
{
    return (lk_extent){size, 0, 1};
}

static inline bool lk_extent_is(lk_extent axis, int64_t size)
{
    return !axis.symbols && axis.size == size;
}

/* Then the sample lacks it. */
static inline bool lk_extent_is_rows(lk_extent axis)
{
    return axis.symbols && axis.size == 1;
}

bool lk_extent_equal(lk_extent a, lk_extent b);
lk_extents lk_extents_of(const lk_shape *shape);
lk_shape lk_extents_sizes(const lk_extents *shape);  /* with each symbol as 1 */
lk_shape lk_extents_sample(const lk_extents *shape); /* without the axes that are just rows */
int64_t lk_extents_count(const lk_extents *shape);
unsigned lk_extents_symbols(const lk_extents *shape);
lk_extent lk_extents_product(const lk_extents *shape, int first, int end);
lk_phrase lk_extents_text(const lk_extents *shape); /* "[batch, 3 time]" */

/* Puts `count` axes in the place of `removed` ones. */
void lk_extents_splice(lk_builder *b, lk_extents *shape, int first, int removed,
                       const lk_extent added[], int count);

/* Widens `shape` to take in `other`, by NumPy's rule. */
void lk_extents_broadcast(lk_builder *b, lk_extents *shape, const lk_extents *other);

/* Making and reading */

/* `var` is viewed in the sample's shape. */
lk_expr lk_expr_of(lk_builder *b, const lk_expr_type *type, const lk_extents *shape, lk_var var);

/* Its values are for the caller to write; after a failure `*values` is NULL. */
lk_expr lk_expr_known(lk_builder *b, const lk_expr_type *type, const lk_extents *shape,
                      lk_known **values);

lk_expr lk_expr_scalar(lk_builder *b, const lk_expr_type *type, lk_known value);
lk_expr lk_expr_number(lk_builder *b, const lk_expr_type *type, double value);
lk_expr lk_expr_int64(lk_builder *b, int64_t value);
lk_expr lk_expr_size(lk_builder *b, lk_extent axis);

/* The int64 indices along an axis, shaped to broadcast against `shape`. They are 0 along rows. */
lk_expr lk_expr_indices(lk_builder *b, const lk_extents *shape, int axis);

static inline bool lk_expr_failed(lk_expr x)
{
    return lk_builder_failed(x->builder);
}

static inline lk_expr lk_expr_like(lk_expr x, double value)
{
    return lk_expr_number(x->builder, x->type, value);
}

static inline bool lk_expr_is_real(lk_expr x)
{
    return lk_dtype_is_real(x->type->dtype);
}

static inline int64_t lk_expr_count(lk_expr x)
{
    return lk_extents_count(&x->shape);
}

static inline bool lk_known_is_plain(lk_known value)
{
    return !value.symbols && !value.per_sample;
}

static inline lk_known lk_known_size(lk_extent axis)
{
    return (lk_known){.integer = axis.size, .symbols = axis.size ? axis.symbols & LK_BY_ROWS : 0};
}

/* One value, which must be known; after a failure, 1. Only an extent may have symbols. */
lk_known lk_expr_known_at(lk_expr x, int64_t index, const lk_expr_type *type);
lk_extent lk_expr_extent_at(lk_expr x, int64_t index);
int64_t lk_expr_integer_at(lk_expr x, int64_t index);
double lk_expr_real_at(lk_expr x, int64_t index);

/* Its variable: as it is; reshaped to broadcast against a sample of `shape`; with the rows that its
 * symbols stand for, or else the batch's; and with no rows, as a weight must be. */
lk_var lk_expr_var(lk_expr x);
lk_var lk_expr_var_within(lk_expr x, const lk_extents *shape);
lk_var lk_expr_var_with_rows(lk_expr x);
lk_var lk_expr_var_shared(lk_expr x);

/* The sample's axis for one of ONNX's, which may have no symbols. */
int lk_expr_sample_axis(lk_expr x, int axis);

/* An op of Lockstep's that keeps the shape and the type. */
#define lk_expr_through(x, op, ...)                  \
    lk_expr_of((x)->builder, (x)->type, &(x)->shape, \
               lk_builder_apply((x)->builder, (op), LK_VARS(lk_expr_var(x)), __VA_ARGS__))

/* Element by element, with broadcasting. Integers wrap, and divide towards zero. */

lk_expr lk_expr_each(lk_map_op formula, const lk_expr inputs[]);
#define LK_EXPR(formula, ...) lk_expr_each(LK_MAP_##formula, (const lk_expr[3]){__VA_ARGS__})

lk_expr lk_expr_cast(lk_expr x, const lk_expr_type *type);
lk_expr lk_expr_plus(lk_expr x, double term);
lk_expr lk_expr_times(lk_expr x, double factor);
lk_expr lk_expr_not(lk_expr x);
lk_expr lk_expr_and(lk_expr a, lk_expr b);
lk_expr lk_expr_or(lk_expr a, lk_expr b);

/* The same for single known values. `type` is that of the last operand. */
lk_known lk_known_each(lk_map_op formula, const lk_expr_type *type, const lk_known operands[]);
lk_known lk_known_cast(lk_known value, const lk_expr_type *from, const lk_expr_type *to);

/* One element of a host array. */
void lk_known_store(lk_known value, lk_dtype dtype, void *values, int64_t index);

/* Moving values. Axes count from 0, and callers keep them and all ranges within bounds. */

lk_expr lk_expr_reshape(lk_expr x, const lk_extents *shape);
lk_expr lk_expr_splice(lk_expr x, int first, int removed, const lk_extent added[], int count);
lk_expr lk_expr_merge(lk_expr x, int first, int end); /* into one axis */
lk_expr lk_expr_squeeze(lk_expr x, int axis);
lk_expr lk_expr_unsqueeze(lk_expr x, int axis);
lk_expr lk_expr_permute(lk_expr x, const int order[]);
lk_expr lk_expr_move_axis(lk_expr x, int from, int to);
lk_expr lk_expr_expand(lk_expr x, const lk_extents *shape);
lk_expr lk_expr_slice(lk_expr x, int axis, int64_t first, int64_t step, int64_t count);
lk_expr lk_expr_concat(const lk_expr parts[], size_t count, int axis);

/* Known values, read from `first` on with a stride for each axis of `shape`. */
lk_expr lk_expr_strided(lk_expr x, const lk_extents *shape, int64_t first, const int64_t strides[]);

/* A known `x` that is the same all along the axis, which is the file's fixed batch, loses it. */
lk_expr lk_expr_for_any_batch(lk_expr x, int axis);

/* The indices' axes take the place of `axis`. A negative index counts from the end. */
lk_expr lk_expr_take(lk_expr x, int axis, lk_expr indices);

/* For each position, that value of the row's own flattened sample. */
lk_expr lk_expr_pick(lk_expr x, lk_expr positions);

/* Sums and products. Reduced axes stay, with size 1. */

typedef enum lk_expr_reduction {
    LK_EXPR_SUM,
    LK_EXPR_PRODUCT,
    LK_EXPR_MAX,
    LK_EXPR_MIN,
    LK_EXPR_MEAN,
    LK_EXPR_LOG_SUM_EXP,
} lk_expr_reduction;

lk_expr lk_expr_reduce(lk_expr x, lk_expr_reduction kind, lk_axes axes);
lk_expr lk_expr_drop_axes(lk_expr x, lk_axes axes);
lk_expr lk_expr_running_sum(lk_expr x, int axis, bool reverse);
lk_expr lk_expr_matmul(lk_expr a, lk_expr b);

/* Rows */

/* Axis 0 becomes the steps of a sequence, and so the symbol for time; and back. */
lk_expr lk_expr_to_steps(lk_expr x);
lk_expr lk_expr_from_steps(lk_expr x, lk_extent axis);

/* An axis of steps is left with only its first, or its last. */
lk_expr lk_expr_end_step(lk_expr x, int axis, bool last);

#endif

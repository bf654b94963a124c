/* Ops that make tensors: from attributes, from shapes, and at random. */
#include "formats/onnx/import.h"

#include <math.h>

static lk_expr constant(lk_onnx_node *n)
{
    static const char *const names[] = {"value", "value_float", "value_floats", "value_int",
                                        "value_ints"};
    for (size_t i = 0; i < LK_COUNT(names); i++) {
        lk_expr value = lk_onnx_numbers(n, names[i]);
        if (value)
            return value;
    }
    return lk_onnx_fail(n, "only dense tensors of numbers are supported");
}

/* Weights that happen to be equal, as new biases are, must still be trained apart. */
static lk_expr identity(lk_onnx_node *n)
{
    const lk_onnx_file *file = n->walk->file;
    const Onnx__Tensor *source = lk_onnx_role_of(file, n->proto->input[0]).initializer;
    return source && file->merges_weights && !n->walk->depth
               ? lk_onnx_tensor(n->walk, source, n->proto->output[0])
               : n->in[0];
}

lk_extents lk_onnx_extents(lk_expr list)
{
    lk_extents shape = {0};
    for (int64_t i = 0; i < lk_expr_count(list) && !lk_expr_failed(list); i++)
        lk_extents_splice(list->builder, &shape, shape.rank, 0,
                          (lk_extent[]){lk_expr_extent_at(list, i)}, 1);
    return shape;
}

static lk_expr constant_of_shape(lk_onnx_node *n)
{
    lk_expr value = lk_onnx_numbers(n, "value");
    lk_extents shape = lk_onnx_extents(n->in[0]);
    return lk_expr_expand(value ? lk_expr_reshape(value, &(lk_extents){0})
                                : lk_expr_number(n->builder, LK_ONNX_TYPE(FLOAT), 0),
                          &shape);
}

static int64_t clamped(int64_t index, int rank)
{
    return lk_max(0, lk_min(index < 0 ? index + rank : index, rank));
}

static lk_expr shape_of(lk_onnx_node *n)
{
    const lk_extents *shape = &n->in[0]->shape;
    int64_t first = clamped(lk_onnx_int(n, "start", 0), shape->rank);
    int64_t count = lk_max(0, clamped(lk_onnx_int(n, "end", shape->rank), shape->rank) - first);
    lk_known *sizes;
    lk_expr list =
        lk_expr_known(n->builder, LK_ONNX_TYPE(INT64), &(lk_extents){1, {lk_fixed(count)}}, &sizes);
    for (int64_t i = 0; sizes && i < count; i++)
        sizes[i] = lk_known_size(shape->at[first + i]);
    return list;
}

static lk_expr size_of(lk_onnx_node *n)
{
    const lk_extents *shape = &n->in[0]->shape;
    return lk_expr_size(n->builder, lk_extents_product(shape, 0, shape->rank));
}

/* Attention masks are built from each sample's own index. */
static lk_expr sample_indices(lk_onnx_node *n, lk_extent limit)
{
    if (!lk_extent_equal(limit, (lk_extent){1, LK_BY_BATCH, 1}) ||
        lk_expr_integer_at(n->in[0], 0) != 0 || lk_expr_integer_at(n->in[2], 0) != 1)
        return lk_onnx_fail(n, "it counts along the steps of a sequence, or parts of the batch");
    lk_known *index;
    lk_expr indices = lk_expr_known(n->builder, n->in[0]->type, &(lk_extents){1, {limit}}, &index);
    if (index)
        index->per_sample = 1;
    return indices;
}

static lk_expr range(lk_onnx_node *n)
{
    lk_expr start = n->in[0], step = n->in[2];
    lk_onnx_attribute(n, "stash_type");
    if (!lk_expr_is_real(start) && lk_expr_extent_at(n->in[1], 0).symbols)
        return sample_indices(n, lk_expr_extent_at(n->in[1], 0));
    double count =
        ceil(lk_expr_real_at(LK_EXPR(SUBTRACT, n->in[1], start), 0) / lk_expr_real_at(step, 0));
    if (!(count < 0x1p53))
        return lk_onnx_fail(n, "it has no end");
    lk_extents shape = {1, {lk_fixed(count > 0 ? (int64_t)count : 0)}};
    lk_known *values;
    lk_expr y = lk_expr_known(n->builder, start->type, &shape, &values);
    lk_known first = lk_expr_known_at(start, 0, y->type);
    lk_known stride = lk_expr_known_at(step, 0, y->type);
    for (int64_t i = 0; values && i < shape.at[0].size; i++) {
        lk_known index = lk_known_cast((lk_known){.integer = i}, LK_ONNX_TYPE(INT64), y->type);
        lk_known offset = lk_known_each(LK_MAP_MULTIPLY, y->type, (lk_known[]){index, stride});
        values[i] = lk_known_each(LK_MAP_ADD, y->type, (lk_known[]){first, offset});
    }
    return y;
}

static const lk_expr_type *result_type(lk_onnx_node *n, const lk_expr_type *otherwise)
{
    int64_t number = lk_onnx_int(n, "dtype", 0);
    return number ? lk_expr_type_of(number) : otherwise;
}

static lk_expr eye_like(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    if (!lk_onnx_check_rank(n, 0, 2, 2))
        return x;
    lk_expr diagonal = lk_expr_int64(n->builder, lk_onnx_int(n, "k", 0));
    return lk_expr_cast(LK_EXPR(EQUAL, lk_onnx_diagonals(x), diagonal), result_type(n, x->type));
}

static lk_expr random_like(lk_onnx_node *n)
{
    bool is_normal = n->op->variant;
    lk_expr x = lk_expr_cast(n->in[0], result_type(n, n->in[0]->type));
    lk_phrase first = lk_real_text(lk_onnx_real(n, is_normal ? "mean" : "low", 0));
    lk_phrase second = lk_real_text(lk_onnx_real(n, is_normal ? "scale" : "high", 1));
    lk_onnx_attribute(n, "seed"); /* the job's seed decides */
    if (!lk_expr_is_real(x))
        return lk_onnx_fail(n, "it cannot draw %s", x->type->name);
    lk_var like = lk_extents_symbols(&x->shape) ? lk_expr_var_with_rows(x) : lk_expr_var(x);
    lk_var drawn = lk_builder_apply(
        n->builder, is_normal ? "random_normal_like" : "random_uniform_like", &like, 1,
        is_normal ? "{mean: %s, deviation: %s}" : "{low: %s, high: %s}", first.text, second.text);
    return lk_expr_of(n->builder, x->type, &x->shape, drawn);
}

static const lk_onnx_op ops[] = {
    {"Constant", constant, 0, 0, .since = 1},
    {"Identity", identity, 1, 1, .since = 1},
    {"ConstantOfShape", constant_of_shape, 1, 1, .decisive = LK_INPUT(0)},
    {"Shape", shape_of, 1, 1, .only_shapes = LK_INPUT(0), .since = 1},
    {"Size", size_of, 1, 1, .only_shapes = LK_INPUT(0), .since = 1},
    {"Range", range, 3, 3, .decisive = LK_INPUT(0) | LK_INPUT(1) | LK_INPUT(2)},
    {"EyeLike", eye_like, 1, 1, .only_shapes = LK_INPUT(0)},
    {"RandomUniformLike", random_like, 1, 1, false, .only_shapes = LK_INPUT(0)},
    {"RandomNormalLike", random_like, 1, 1, true, .only_shapes = LK_INPUT(0)},
};

const lk_onnx_family lk_onnx_constants = {ops, LK_COUNT(ops)};

/* The ops without parameters: element-wise, reducing, reordering, and the losses. */
#include "tests/unit/ops/reference.h"

static bool is(const reference_call *call, const char *op)
{
    return strcmp(call->op, op) == 0;
}

static void unravel(const lk_shape *shape, int64_t flat, int64_t index[LK_MAX_RANK])
{
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index[axis] = flat % shape->dims[axis];
        flat /= shape->dims[axis];
    }
}

/* The place in `t` that is broadcast to place `at` of `whole`. */
static int64_t source_of(const tensor *t, const tensor *whole, int64_t at)
{
    int64_t index[LK_MAX_RANK] = {0}, flat = t->batched ? at / whole->width : 0;
    unravel(&whole->shape, at % whole->width, index);
    for (int axis = 0; axis < t->shape.rank; axis++) {
        int64_t size = t->shape.dims[axis];
        flat = flat * size + (size == 1 ? 0 : index[whole->shape.rank - t->shape.rank + axis]);
    }
    return flat;
}

static tensor broadcast_result(const reference_call *call)
{
    lk_shape shape = {0};
    int64_t samples = 0;
    for (size_t k = 0; k < call->count; k++)
        shape.rank = (int)lk_max(shape.rank, call->in[k].shape.rank);
    for (size_t k = 0; k < call->count; k++) {
        const tensor *t = &call->in[k];
        int64_t *dims = shape.dims + shape.rank - t->shape.rank;
        for (int axis = 0; axis < t->shape.rank; axis++)
            dims[axis] = lk_max(dims[axis], t->shape.dims[axis]);
        samples = t->batched ? t->samples : samples;
    }
    return tensor_new(samples, samples > 0, shape);
}

#define FORMULAS(X)               \
    X(relu, fmax(a, 0))           \
    X(tanh, tanh(a))              \
    X(sigmoid, 1 / (1 + exp(-a))) \
    X(negate, -a)                 \
    X(sqrt, sqrt(a))              \
    X(exp, exp(a))                \
    X(log, log(a))                \
    X(add, a + b)                 \
    X(subtract, a - b)            \
    X(multiply, (a) * (b))        \
    X(divide, a / b)              \
    X(equal, a == b)              \
    X(less, a < b)

typedef double formula_fn(double a, double b);

#define DEFINE_FORMULA(name, formula)                \
    static double formula_##name(double a, double b) \
    {                                                \
        (void)b;                                     \
        return formula;                              \
    }
FORMULAS(DEFINE_FORMULA)

/* More than two inputs are taken from left to right. */
static tensor elementwise(const reference_call *call, formula_fn *formula)
{
    const tensor *in = call->in;
    tensor y = broadcast_result(call);
    for (int64_t i = 0; i < y.count; i++) {
        double value = in[0].values[source_of(&in[0], &y, i)];
        for (size_t k = 1; k < call->count; k++)
            value = formula(value, in[k].values[source_of(&in[k], &y, i)]);
        y.values[i] = call->count == 1 ? formula(value, 0) : value;
    }
    return y;
}

static tensor where(const reference_call *call)
{
    const tensor *in = call->in;
    tensor y = broadcast_result(call);
    for (int64_t i = 0; i < y.count; i++) {
        const tensor *chosen = &in[in[0].values[source_of(&in[0], &y, i)] != 0 ? 1 : 2];
        y.values[i] = chosen->values[source_of(chosen, &y, i)];
    }
    return y;
}

static tensor reshaped(const tensor *x, lk_shape shape)
{
    tensor y = tensor_new(x->samples, x->batched, shape);
    expect_true(y.count == x->count);
    memcpy(y.values, x->values, (size_t)x->count * sizeof(double));
    return y;
}

static tensor identity(const reference_call *call)
{
    return reshaped(call->in, call->in->shape);
}

/* Rounding to a narrower real is left to the harness, since it has no derivative. */
static tensor cast(const reference_call *call)
{
    tensor y = identity(call);
    const char *type = lk_get_text(call->options, "type");
    for (int64_t i = 0; !strstr(type, "float") && i < y.count; i++)
        y.values[i] = strcmp(type, "bool") == 0 ? y.values[i] != 0 : trunc(y.values[i]);
    return y;
}

static tensor reshape(const reference_call *call)
{
    lk_shape shape = lk_get_shape(call->options, "shape");
    int64_t known = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        known *= llabs(shape.dims[axis]);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == -1)
            shape.dims[axis] = call->in->width / known;
    return reshaped(call->in, shape);
}

static tensor transpose(const reference_call *call)
{
    const tensor *x = call->in;
    int rank = x->shape.rank;
    lk_shape axes = lk_get_shape(call->options, "axes"), shape = {rank};
    for (int i = 0; i < rank; i++) {
        axes.dims[i] = axes.rank ? (axes.dims[i] + rank) % rank : rank - 1 - i;
        shape.dims[i] = x->shape.dims[axes.dims[i]];
    }
    tensor y = tensor_new(x->samples, x->batched, shape);
    for (int64_t from = 0; from < x->count; from++) {
        int64_t index[LK_MAX_RANK] = {0}, to = from / x->width;
        unravel(&x->shape, from % x->width, index);
        for (int i = 0; i < rank; i++)
            to = to * shape.dims[i] + index[axes.dims[i]];
        y.values[to] = x->values[from];
    }
    return y;
}

/* The shape of `x` without the listed axes, or with 1 in their place. No list is all of them. */
static lk_shape reduced_shape(const tensor *x, lk_shape axes, bool keep_dims)
{
    lk_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool reduced = axes.rank == 0;
        for (int i = 0; i < axes.rank; i++)
            reduced = reduced || axes.dims[i] == axis || axes.dims[i] == axis - x->shape.rank;
        if (!reduced || keep_dims)
            shape.dims[shape.rank++] = reduced ? 1 : x->shape.dims[axis];
    }
    return shape;
}

static tensor reduction(const reference_call *call)
{
    const tensor *x = call->in;
    lk_shape axes = lk_get_shape(call->options, is(call, "argmax") ? "axis" : "axes");
    tensor sum = tensor_new(x->samples, x->batched, reduced_shape(x, axes, true));
    tensor top = tensor_like(&sum), place = tensor_like(&sum), seen = tensor_like(&sum);
    for (int64_t i = 0; i < x->count; i++) {
        int64_t at = source_of(&sum, x, i);
        sum.values[at] += x->values[i];
        if (seen.values[at] == 0 || x->values[i] > top.values[at]) {
            top.values[at] = x->values[i];
            place.values[at] = seen.values[at];
        }
        seen.values[at]++;
    }
    for (int64_t i = 0; is(call, "reduce_mean") && i < sum.count; i++)
        sum.values[i] /= seen.values[i];
    const tensor *result = is(call, "argmax") ? &place : is(call, "reduce_max") ? &top : &sum;
    tensor y = reshaped(result, reduced_shape(x, axes, lk_get_int(call->options, "keep_dims")));
    free(sum.values);
    free(top.values);
    free(place.values);
    free(seen.values);
    return y;
}

static tensor softmax(const reference_call *call)
{
    const tensor *x = call->in;
    int64_t axis = lk_attr_get(call->options, "axis") ? lk_get_int(call->options, "axis") : -1;
    tensor sum = tensor_new(x->samples, x->batched, reduced_shape(x, (lk_shape){1, {axis}}, true));
    tensor y = tensor_like(x);
    for (int64_t i = 0; i < x->count; i++)
        sum.values[source_of(&sum, x, i)] += exp(x->values[i]);
    for (int64_t i = 0; i < x->count; i++)
        y.values[i] = exp(x->values[i]) / sum.values[source_of(&sum, x, i)];
    free(sum.values);
    return y;
}

static tensor loss(const reference_call *call)
{
    const tensor *x = &call->in[0], *target = &call->in[1];
    tensor y = tensor_new(lk_max(x->samples, target->samples), x->batched || target->batched,
                          (lk_shape){0});
    for (int64_t s = 0; s < y.samples; s++) {
        const double *a = x->values + s % x->samples * x->width;
        const double *b = target->values + s % target->samples * x->width;
        double powers = 0, products = 0, squares = 0;
        int64_t top_a = 0, top_b = 0;
        for (int64_t i = 0; i < x->width; i++) {
            powers += exp(a[i]);
            products += a[i] * b[i];
            squares += (a[i] - b[i]) * (a[i] - b[i]);
            top_a = a[i] > a[top_a] ? i : top_a;
            top_b = b[i] > b[top_b] ? i : top_b;
        }
        y.values[s] = is(call, "squared_error")          ? squares
                      : is(call, "classification_error") ? top_a != top_b
                                                         : log(powers) - products;
    }
    return y;
}

#define FORMULA_ROW(name, formula) {#name, NULL, formula_##name},

static const struct {
    const char *op;
    reference_fn *whole;
    formula_fn *formula;
} references[] = {{"input", identity},
                  {"parameter", identity},
                  {"constant", identity},
                  {"stop_gradient", identity},
                  {"dense", reference_dense},
                  {"conv", reference_conv},
                  {"max_pool", reference_max_pool},
                  {"global_average_pool", reference_global_average_pool},
                  {"batch_norm", reference_batch_norm},
                  {"dropout", reference_dropout},
                  {"residual_block", reference_residual_block},
                  {"softmax", softmax},
                  {"cross_entropy_with_softmax", loss},
                  {"squared_error", loss},
                  {"classification_error", loss},
                  {"where", where},
                  {"reduce_sum", reduction},
                  {"reduce_mean", reduction},
                  {"reduce_max", reduction},
                  {"argmax", reduction},
                  {"reshape", reshape},
                  {"transpose", transpose},
                  {"cast", cast},
                  FORMULAS(FORMULA_ROW)};

tensor reference_apply(const reference_call *call)
{
    for (size_t i = 0; i < LK_COUNT(references); i++)
        if (is(call, references[i].op))
            return references[i].whole ? references[i].whole(call)
                                       : elementwise(call, references[i].formula);
    fail_row(__FILE__, __LINE__, "the op %s has no reference", call->op);
}

#include "tests/unit/support/tensor.h"

#include <inttypes.h>

static const size_t value_bytes[] = {[LK_FLOAT32] = 4, [LK_FLOAT64] = 8, [LK_BFLOAT16] = 2,
                                     [LK_INT32] = 4,   [LK_INT64] = 8,   [LK_BOOL] = 1};

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

tensor tensor_new(int64_t samples, bool batched, lk_shape shape)
{
    tensor t = {batched ? samples : 1, batched, shape, 1};
    for (int i = 0; i < shape.rank; i++)
        t.width *= shape.dims[i];
    t.count = t.samples * t.width;
    t.values = new_array(t.count, sizeof(double));
    return t;
}

tensor tensor_like(const tensor *model)
{
    return tensor_new(model->samples, model->batched, model->shape);
}

tensor tensor_for(lk_var var, int64_t samples)
{
    lk_shape shape;
    bool batched;
    expect_ok(lk_var_type(var, NULL, &shape, &batched));
    return tensor_new(samples, batched, shape);
}

void tensor_draw(tensor *t, uint64_t *random, double low, double high)
{
    for (int64_t i = 0; i < t->count; i++)
        t->values[i] = next_real(random, low, high);
}

double tensor_largest(const tensor *t)
{
    double largest = 0;
    for (int64_t i = 0; i < t->count; i++) {
        expect(isfinite(t->values[i]), "value %" PRId64 " is %g", i, t->values[i]);
        largest = fmax(largest, fabs(t->values[i]));
    }
    return largest;
}

double round_to_bfloat16(double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(nearbyint(ldexp(fraction, 8)), exponent - 8);
}

const char *test_device(void)
{
    const char *name = getenv("LOCKSTEP_TEST_DEVICE");
    return name && *name ? name : "cpu";
}

lk_executor *open_executor(const lk_var outputs[], size_t count, bool optimize, bool training)
{
    lk_phrase options = lk_phrase_of("device: %s, optimize: %s, training: %s", test_device(),
                                     optimize ? "true" : "false", training ? "true" : "false");
    lk_executor *executor;
    expect_ok(lk_executor_create(outputs, count, options.text, &executor));
    return executor;
}

static void store(void *to, lk_dtype dtype, int64_t i, double value)
{
    if (dtype == LK_FLOAT32)
        ((float *)to)[i] = (float)value;
    else if (dtype == LK_FLOAT64)
        ((double *)to)[i] = value;
    else if (dtype == LK_BFLOAT16)
        ((uint16_t *)to)[i] = (uint16_t)((float_bits){(float)value}.bits >> 16);
    else if (dtype == LK_INT32)
        ((int32_t *)to)[i] = (int32_t)value;
    else if (dtype == LK_INT64)
        ((int64_t *)to)[i] = (int64_t)value;
    else
        ((uint8_t *)to)[i] = (uint8_t)value;
}

static double load(const void *from, lk_dtype dtype, int64_t i)
{
    switch (dtype) {
    case LK_FLOAT32:
        return ((const float *)from)[i];
    case LK_FLOAT64:
        return ((const double *)from)[i];
    case LK_BFLOAT16:
        return (float_bits){.bits = (uint32_t)((const uint16_t *)from)[i] << 16}.value;
    case LK_INT32:
        return ((const int32_t *)from)[i];
    case LK_INT64:
        return (double)((const int64_t *)from)[i];
    default:
        return ((const uint8_t *)from)[i];
    }
}

void tensor_give(lk_executor *executor, lk_var var, const tensor *t)
{
    lk_dtype dtype;
    expect_ok(lk_var_type(var, &dtype, NULL, NULL));
    void *raw = new_array(t->count, value_bytes[dtype]);
    for (int64_t i = 0; i < t->count; i++)
        store(raw, dtype, i, t->values[i]);
    size_t bytes = (size_t)t->count * value_bytes[dtype];
    expect_ok(t->batched ? lk_executor_feed(executor, var, raw, bytes)
                         : lk_parameter_write(var, raw, bytes));
    free(raw);
}

tensor tensor_fetch(lk_executor *executor, size_t index, lk_var output, int64_t samples)
{
    lk_dtype dtype;
    expect_ok(lk_var_type(output, &dtype, NULL, NULL));
    tensor t = tensor_for(output, samples);
    void *raw = new_array(t.count, value_bytes[dtype]);
    expect_ok(lk_executor_fetch(executor, index, raw, (size_t)t.count * value_bytes[dtype]));
    for (int64_t i = 0; i < t.count; i++)
        t.values[i] = load(raw, dtype, i);
    free(raw);
    return t;
}

void expect_close(const char *what, const tensor *got, const tensor *want, double tolerance)
{
    lk_phrase got_shape = lk_shape_text(&got->shape), want_shape = lk_shape_text(&want->shape);
    expect(got->batched == want->batched && got->count == want->count &&
               strcmp(got_shape.text, want_shape.text) == 0,
           "%s is %" PRId64 " of %s, not %" PRId64 " of %s", what, got->samples, got_shape.text,
           want->samples, want_shape.text);
    for (int64_t i = 0; i < want->count; i++) {
        double a = got->values[i], b = want->values[i];
        expect(isnan(b) ? isnan(a) : a == b || fabs(a - b) <= tolerance,
               "%s: value %" PRId64 " is %.17g, not %.17g within %.3g", what, i, a, b, tolerance);
    }
}

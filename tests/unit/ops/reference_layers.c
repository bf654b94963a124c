/* The layers, with the layouts of torch.nn. */
#include "tests/unit/ops/reference.h"

static double real_option(const reference_call *call, const char *key, double fallback)
{
    return lk_attr_get(call->options, key) ? lk_get_real(call->options, key) : fallback;
}

static int64_t axis_option(const reference_call *call, const char *key, int axis, int64_t fallback)
{
    const lk_attr *value = lk_attr_get(call->options, key);
    if (!value || value->kind == LK_ATTR_TEXT)
        return fallback;
    return lk_attr_item(value, value->kind == LK_ATTR_LIST ? (size_t)axis : 0)->integer;
}

static tensor activated(tensor y, const char *activation)
{
    for (int64_t i = 0; activation && i < y.count; i++) {
        double x = y.values[i];
        y.values[i] = strcmp(activation, "relu") == 0      ? fmax(x, 0)
                      : strcmp(activation, "tanh") == 0    ? tanh(x)
                      : strcmp(activation, "sigmoid") == 0 ? 1 / (1 + exp(-x))
                                                           : x;
    }
    return y;
}

tensor reference_dense(const reference_call *call)
{
    const tensor *x = &call->in[0], *weight = &call->in[1]; /* [units, inputs] */
    int64_t units = lk_get_int(call->options, "units");
    expect_true(weight->shape.dims[0] == units && weight->shape.dims[1] == x->width);
    tensor y = tensor_new(x->samples, x->batched, (lk_shape){1, {units}});
    for (int64_t s = 0; s < x->samples; s++) {
        for (int64_t u = 0; u < units; u++) {
            double sum = call->count > 2 ? call->in[2].values[u] : 0;
            for (int64_t i = 0; i < x->width; i++)
                sum += weight->values[u * x->width + i] * x->values[s * x->width + i];
            y.values[s * units + u] = sum;
        }
    }
    return activated(y, lk_get_text(call->options, "activation"));
}

/* A window along one axis of an image. */
typedef struct slide {
    int64_t in, size, stride, before, out;
} slide;

static slide padded(int64_t in, int64_t size, int64_t stride, int64_t pad)
{
    expect_true(stride > 0);
    return (slide){in, size, stride, pad, (in + 2 * pad - size) / stride + 1};
}

static slide read_slide(const reference_call *call, const char *size_key, int axis)
{
    int64_t in = call->in->shape.dims[1 + axis], size = axis_option(call, size_key, axis, 0);
    int64_t stride = axis_option(call, "stride", axis, strcmp(size_key, "window") == 0 ? size : 1);
    expect_true(stride > 0);
    if (!lk_text_is(call->options, "pad", "same"))
        return padded(in, size, stride, axis_option(call, "pad", axis, 0));
    int64_t out = (in + stride - 1) / stride, covered = (out - 1) * stride + size;
    return (slide){in, size, stride, covered > in ? (covered - in) / 2 : 0, out};
}

/* The place of cell (i, j) of the window at `position`, within one channel; -1 in the padding. */
static int64_t cell_of(const slide *down, const slide *across, int64_t position, int64_t i,
                       int64_t j)
{
    int64_t row = position / across->out * down->stride - down->before + i;
    int64_t column = position % across->out * across->stride - across->before + j;
    bool inside = row >= 0 && row < down->in && column >= 0 && column < across->in;
    return inside ? row * across->in + column : -1;
}

/* x [channels, height, width], weight [filters, channels, rows, columns], bias [filters] */
static tensor convolve(const tensor *x, const tensor *weight, const tensor *bias, slide down,
                       slide across)
{
    int64_t filters = weight->shape.dims[0], channels = x->shape.dims[0];
    int64_t plane = down.in * across.in, taps = down.size * across.size;
    int64_t positions = down.out * across.out;
    expect_true(weight->shape.dims[1] == channels && weight->shape.dims[2] == down.size &&
                weight->shape.dims[3] == across.size);
    tensor y = tensor_new(x->samples, x->batched, (lk_shape){3, {filters, down.out, across.out}});
    for (int64_t at = 0; at < y.count; at++) {
        int64_t filter = at / positions % filters, position = at % positions;
        const double *image = x->values + at / y.width * x->width;
        const double *kernel = weight->values + filter * channels * taps;
        double sum = bias ? bias->values[filter] : 0;
        for (int64_t i = 0; i < down.size; i++) {
            for (int64_t j = 0; j < across.size; j++) {
                int64_t cell = cell_of(&down, &across, position, i, j);
                for (int64_t c = 0; cell >= 0 && c < channels; c++)
                    sum += image[c * plane + cell] * kernel[c * taps + i * across.size + j];
            }
        }
        y.values[at] = sum;
    }
    return y;
}

tensor reference_conv(const reference_call *call)
{
    expect_true(call->in[1].shape.dims[0] == lk_get_int(call->options, "filters"));
    return activated(convolve(&call->in[0], &call->in[1], call->count > 2 ? &call->in[2] : NULL,
                              read_slide(call, "kernel", 0), read_slide(call, "kernel", 1)),
                     lk_get_text(call->options, "activation"));
}

tensor reference_max_pool(const reference_call *call)
{
    const tensor *x = call->in;
    slide down = read_slide(call, "window", 0), across = read_slide(call, "window", 1);
    int64_t positions = down.out * across.out;
    tensor y =
        tensor_new(x->samples, x->batched, (lk_shape){3, {x->shape.dims[0], down.out, across.out}});
    for (int64_t at = 0; at < y.count; at++) {
        const double *plane = x->values + at / positions * down.in * across.in;
        y.values[at] = -INFINITY;
        for (int64_t i = 0; i < down.size; i++) {
            for (int64_t j = 0; j < across.size; j++) {
                int64_t cell = cell_of(&down, &across, at % positions, i, j);
                if (cell >= 0)
                    y.values[at] = fmax(y.values[at], plane[cell]);
            }
        }
    }
    return y;
}

tensor reference_global_average_pool(const reference_call *call)
{
    const tensor *x = call->in;
    int64_t cells = x->width / x->shape.dims[0];
    tensor y = tensor_new(x->samples, x->batched, (lk_shape){1, {x->shape.dims[0]}});
    for (int64_t i = 0; i < x->count; i++)
        y.values[i / cells] += x->values[i] / (double)cells;
    return y;
}

/* `operands` are the weight, the bias, the running mean and the running variance. */
static tensor normalize(const tensor *x, const tensor operands[], double eps, bool training)
{
    int64_t channels = x->shape.dims[0], cells = x->width / channels, n = x->samples * cells;
    tensor y = tensor_like(x);
    for (int64_t c = 0; c < channels; c++) {
        const double *in = x->values + c * cells;
        double *out = y.values + c * cells, sum = 0, squares = 0;
        for (int64_t i = 0; i < n; i++)
            sum += in[i / cells * x->width + i % cells];
        double mean = training ? sum / (double)n : operands[2].values[c];
        for (int64_t i = 0; i < n; i++)
            squares += pow(in[i / cells * x->width + i % cells] - mean, 2);
        double deviation = sqrt((training ? squares / (double)n : operands[3].values[c]) + eps);
        for (int64_t i = 0; i < n; i++) {
            int64_t at = i / cells * x->width + i % cells;
            out[at] = (in[at] - mean) / deviation * operands[0].values[c] + operands[1].values[c];
        }
    }
    return y;
}

tensor reference_batch_norm(const reference_call *call)
{
    return activated(
        normalize(call->in, call->in + 1, real_option(call, "eps", 1e-5), call->training),
        lk_get_text(call->options, "activation"));
}

/* `operands` are the convolution's weight, then the normalisation's four. */
static tensor convolve_and_normalize(const tensor *x, const tensor operands[], int64_t size,
                                     int64_t stride, bool training)
{
    tensor maps = convolve(x, operands, NULL, padded(x->shape.dims[1], size, stride, size / 2),
                           padded(x->shape.dims[2], size, stride, size / 2));
    tensor y = normalize(&maps, operands + 1, 1e-5, training);
    free(maps.values);
    return y;
}

tensor reference_residual_block(const reference_call *call)
{
    const tensor *x = call->in;
    int64_t stride = axis_option(call, "stride", 0, 1);
    bool projects = stride != 1 || lk_get_int(call->options, "filters") != x->shape.dims[0];
    expect_true(call->count == (projects ? 16 : 11));
    tensor hidden = activated(convolve_and_normalize(x, x + 1, 3, stride, call->training), "relu");
    tensor y = convolve_and_normalize(&hidden, x + 6, 3, 1, call->training);
    tensor shortcut = projects ? convolve_and_normalize(x, x + 11, 1, stride, call->training) : *x;
    for (int64_t i = 0; i < y.count; i++)
        y.values[i] += shortcut.values[i];
    free(hidden.values);
    if (projects)
        free(shortcut.values);
    return activated(y, "relu");
}

void reference_philox(uint32_t counter[4], const uint32_t key[2])
{
    static const uint64_t multipliers[2] = {0xD2511F53, 0xCD9E8D57};
    static const uint32_t key_steps[2] = {0x9E3779B9, 0xBB67AE85};
    for (uint32_t round = 0; round < 10; round++) {
        uint32_t next[4];
        for (size_t half = 0; half < 2; half++) {
            uint64_t product = multipliers[1 - half] * counter[2 - 2 * half];
            uint32_t round_key = key[half] + round * key_steps[half];
            next[2 * half] = (uint32_t)(product >> 32) ^ round_key ^ counter[2 * half + 1];
            next[2 * half + 1] = (uint32_t)product;
        }
        memcpy(counter, next, sizeof next);
    }
}

tensor reference_dropout(const reference_call *call)
{
    const tensor *x = call->in;
    const uint32_t key[2] = {(uint32_t)call->random_key, (uint32_t)(call->random_key >> 32)};
    double rate = call->training ? real_option(call, "rate", 0.5) : 0;
    tensor y = tensor_like(x);
    for (int64_t at = 0; at < x->count; at++) {
        int64_t i = at % x->width;
        uint32_t block[4] = {(uint32_t)(i / 4), (uint32_t)(at / x->width), (uint32_t)call->step};
        reference_philox(block, key);
        y.values[at] = ldexp(block[i % 4] >> 8, -24) < rate ? 0 : x->values[at] / (1 - rate);
    }
    return y;
}

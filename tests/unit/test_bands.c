/* The CPU's own float32 convolutions, against the definition in float64. The rows of the table lead
 * to each method and form, and to each way of cutting the work. */
#include "device/arrays.h"
#include "device/cpu/bands.h"
#include "device/cpu/open.h"
#include "device/sizes.h"
#include "tests/unit/support/tensor.h"

extern const lk_conv_loops lk_conv_wide;
extern lk_winograd_loop *const lk_winograd_wide[LK_WINOGRAD_FORMS];

typedef struct shape {
    const char *name;
    int64_t batch, height, width, channels, filters, kernel, stride, pad;
    bool fused, depthwise;
} shape;

static const shape shapes[] = {
    {"a first layer", 5, 28, 28, 1, 32, 5, 1, 2},
    {"a strided one", 2, 37, 41, 3, 20, 7, 2, 3, true},
    {"narrow", 3, 9, 7, 5, 3, 3, 1, 1, true},
    {"pointwise, in place", 3, 20, 19, 24, 50, 1, 1, 0},
    {"pointwise, with phases that no tap reaches", 2, 11, 12, 16, 33, 1, 3, 0},
    {"crowded rows", 1, 4, 5, 1024, 40, 1, 1, 0},
    {"slices that tasks pack", 1, 4, 4, 300, 330, 3, 2, 1, true},
    {"skipped cells", 2, 9, 9, 6, 17, 2, 2, -1},
    {"padding beyond the kernel", 2, 5, 6, 4, 9, 2, 3, 4, true},
    {"depthwise", 9, 21, 22, 19, 19, 3, 1, 1, true, true},
    {"depthwise in slices", 2, 14, 14, 520, 520, 3, 2, 1, true, true},
    {"F(4, 3)", 20, 16, 16, 16, 16, 3, 1, 1, true},
    {"F(4, 3), odd", 3, 15, 22, 21, 35, 3, 1, 0},
    {"F(4, 3), padded far", 3, 9, 11, 32, 17, 3, 1, 5, true},
    {"F(4, 3) in slices", 2, 7, 7, 160, 150, 3, 1, 1, true},
    {"F(2, 3)", 40, 2, 2, 48, 64, 3, 1, 1},
    {"F(2, 5) and F(4, 5)", 4, 14, 14, 32, 24, 5, 1, 2},
};

static lk_kernel_desc describe(const shape *s, lk_kernel_kind kind)
{
    lk_window window = {{1, s->kernel, s->kernel},
                        {1, s->stride, s->stride},
                        {1, 1, 1},
                        {0, s->pad, s->pad},
                        {0, s->pad, s->pad}};
    int64_t span = 2 * s->pad - s->kernel;
    bool forward = kind == LK_KERNEL_CONV;
    return (lk_kernel_desc){.kind = kind,
                            .dtype = LK_FLOAT32,
                            .epilogue = {forward, forward && !s->fused},
                            .rectified = s->fused && kind != LK_KERNEL_CONV_INPUT_GRAD,
                            .moments = s->fused && forward,
                            .sliding = {window, s->batch, s->channels, s->filters,
                                        s->depthwise ? s->channels : 1,
                                        .in = {1, s->height, s->width},
                                        .out = {1, (s->height + span) / s->stride + 1,
                                                (s->width + span) / s->stride + 1}}};
}

/* A kernel's buffers, as they are given and as they should end. */
typedef struct call {
    lk_kernel_desc desc;
    int count, result;
    tensor values[LK_MAX_BUFFERS];
} call;

/* For one tap at one position. */
static void add_tap(const lk_kernel_desc *desc, double *x, double *weight, double *y)
{
    const lk_sliding *s = &desc->sliding;
    int64_t depth = s->channels / s->groups, filter = lk_cell_count(s->window.size) * depth;
    for (int64_t f = 0; f<s->filters; f++, weight += filter, x += s->groups> 1) {
        for (int64_t c = 0; desc->kind == LK_KERNEL_CONV && c < depth; c++)
            y[f] += x[c] * weight[c];
        for (int64_t c = 0; desc->kind == LK_KERNEL_CONV_INPUT_GRAD && c < depth; c++)
            x[c] += y[f] * weight[c];
        for (int64_t c = 0; desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD && c < depth; c++)
            weight[c] += y[f] * x[c];
    }
}

static void slide(const lk_kernel_desc *desc, double *x, double *weight, double *y)
{
    const lk_sliding *s = &desc->sliding;
    int64_t size = s->window.size[1], stride = s->window.stride[1], pad = s->window.pad_before[1];
    for (int64_t at = 0; at < s->batch * s->out[1] * s->out[2]; at++) {
        for (int64_t tap = 0; tap < size * size; tap++) {
            int64_t row = at / s->out[2] % s->out[1] * stride + tap / size - pad;
            int64_t column = at % s->out[2] * stride + tap % size - pad;
            int64_t pixel = (at / s->out[2] / s->out[1] * s->in[1] + row) * s->in[2] + column;
            if (row >= 0 && row < s->in[1] && column >= 0 && column < s->in[2])
                add_tap(desc, x + pixel * s->channels, weight + tap * s->channels / s->groups,
                        y + at * s->filters);
        }
    }
}

static void finish(call *c)
{
    tensor *y = &c->values[c->result];
    int64_t filters = c->desc.sliding.filters, rows = y->count / filters;
    for (int64_t i = 0; i < y->count; i++) {
        y->values[i] += c->values[2].values[i % filters];
        y->values[i] = c->desc.epilogue.relu ? fmax(0, y->values[i]) : y->values[i];
    }
    for (int64_t i = 0; c->desc.moments && i < y->count; i++)
        y[1].values[i % filters] += y->values[i] / (double)rows;
    for (int64_t i = 0; c->desc.moments && i < y->count; i++)
        y[2].values[i % filters] += pow(y->values[i] - y[1].values[i % filters], 2) / (double)rows;
}

static void work_out(call *c)
{
    tensor *v = c->values, *result = &v[c->result];
    if (c->desc.kind == LK_KERNEL_CONV_INPUT_GRAD) {
        slide(&c->desc, result->values, v[1].values, v[0].values);
        return;
    }
    bool forward = c->desc.kind == LK_KERNEL_CONV;
    tensor x = tensor_like(&v[!forward]);
    for (int64_t i = 0; i < x.count; i++) {
        int64_t j = i % c->desc.sliding.channels;
        x.values[i] = v[!forward].values[i];
        if (c->desc.rectified)
            x.values[i] = fmax(0, (x.values[i] - result[-3].values[j]) * result[-2].values[j] +
                                      result[-1].values[j]);
    }
    slide(&c->desc, x.values, forward ? v[1].values : result->values,
          forward ? result->values : v[0].values);
    if (forward)
        finish(c);
    free(x.values);
}

static call draw_call(lk_kernel_desc desc)
{
    lk_arrays arrays = lk_arrays_of(&desc);
    call c = {desc, arrays.count, arrays.count - (desc.moments ? 3 : 1)};
    uint64_t random = 1;
    for (int i = 0; i < c.count; i++) {
        c.values[i] = tensor_new(1, false, (lk_shape){1, {arrays.items[i].count}});
        if (i < c.result)
            tensor_draw(&c.values[i], &random, -1, 1);
    }
    return c;
}

static void free_call(call *c)
{
    for (int i = 0; i < c->count; i++)
        free(c->values[i].values);
}

/* Each buffer is just long enough, so that a sanitizer sees any overrun. */
static call launch(lk_device *device, lk_kernel *kernel, const call *given)
{
    call got = {given->desc, given->count, given->result};
    lk_call one = {kernel};
    for (int i = 0; i < got.count; i++) {
        float *buffer = one.buffers[i] = new_array(given->values[i].count, sizeof *buffer);
        for (int64_t j = 0; j < given->values[i].count; j++)
            buffer[j] = i < got.result ? (float)given->values[i].values[j] : NAN;
    }
    expect_ok(device->backend->launch(device, &one, 1));
    for (int i = 0; i < got.count; i++) {
        got.values[i] = tensor_like(&given->values[i]);
        for (int64_t j = 0; j < got.values[i].count; j++)
            got.values[i].values[j] = ((float *)one.buffers[i])[j];
        free(one.buffers[i]);
    }
    return got;
}

static call run(int threads, bool wide, const call *given)
{
    lk_device *device;
    expect_ok(lk_cpu_open(threads, &device));
    lk_cpu *cpu = (lk_cpu *)device;
    lk_loops loops = *cpu->loops;
    loops.conv = &lk_conv_wide;
    loops.winograd = lk_winograd_wide;
    cpu->loops = wide ? &loops : cpu->loops;
    lk_kernel *kernel;
    expect_ok(device->backend->kernel_create(device, &given->desc, &kernel));
    memset(cpu->workspace, 0xFF, (size_t)cpu->workspace_bytes); /* NaNs */
    call got = launch(device, kernel, given);
    device->backend->kernel_destroy(device, kernel);
    lk_device_close(device);
    return got;
}

/* Frees `got`. */
static void expect_call(call got, const call *want, double share)
{
    for (int i = 0; i < got.count; i++)
        expect_close(lk_phrase_of("buffer %d", i).text, &got.values[i], &want->values[i],
                     i < got.result ? 0 : share * tensor_largest(&want->values[i]));
    free_call(&got);
}

static void all_directions_follow_the_definition(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(shapes); i++) {
        for (int kind = LK_KERNEL_CONV; kind <= LK_KERNEL_CONV_WEIGHT_GRAD; kind++) {
            set_row("%s, direction %d", shapes[i].name, kind - LK_KERNEL_CONV);
            call want = draw_call(describe(&shapes[i], (lk_kernel_kind)kind));
            work_out(&want);
            call alone = run(1, false, &want);
            expect_call(run(3, false, &want), &alone, 0);
            expect_call(alone, &want, 1e-5);
            expect_call(run(1, true, &want), &want, 1e-5);
            free_call(&want);
        }
    }
}

/* Winograd's tiles would leave rounding errors there, from the pixels beside the window. */
static void a_blank_window_gives_exactly_the_bias(void **state)
{
    (void)state;
    for (int64_t kernel = 3; kernel <= 5; kernel += 2) {
        shape s = {"", 4, 15, 17, 20, 32, kernel, 1, kernel / 2};
        call want = draw_call(describe(&s, LK_KERNEL_CONV));
        expect_true(want.count == 4);
        uint64_t random = 2;
        for (int64_t i = 0; i < want.values[0].count; i++) /* of either sign */
            want.values[0].values[i] *= next_below(&random, 300) == 0;
        memset(want.values[2].values, 0, (size_t)s.filters * sizeof(double));
        want.desc.epilogue.relu = false;
        work_out(&want);
        call got = run(1, false, &want);
        expect_true(got.count == 4);
        int64_t blanks = 0;
        for (int64_t i = 0; i < want.values[3].count; i++) {
            blanks += want.values[3].values[i] == 0;
            expect_true(want.values[3].values[i] != 0 || got.values[3].values[i] == 0);
        }
        expect_true(blanks > 0);
        expect_call(got, &want, 1e-5);
        free_call(&want);
    }
}

static void a_steady_weight_is_packed_once_a_revision(void **state)
{
    (void)state;
    lk_device *device;
    lk_kernel *kernel;
    lk_kernel_desc desc = describe(&shapes[3], LK_KERNEL_CONV_INPUT_GRAD);
    desc.steady_weight = true;
    expect_ok(lk_cpu_open(1, &device));
    expect_ok(device->backend->kernel_create(device, &desc, &kernel));
    static const struct {
        int64_t revision;
        double weight, used;
    } launches[] = {{0, 1, 1}, {0, 2, 2}, {1, 3, 3}, {1, 4, 3}, {2, 5, 5}};
    call c = draw_call(desc);
    expect_true(c.count == 3);
    for (size_t i = 0; i < LK_COUNT(launches); i++) {
        set_row("launch %zu", i);
        for (int b = 0; b < 2; b++)
            for (int64_t j = 0; j < c.values[b].count; j++)
                c.values[b].values[j] = b ? launches[i].weight : 1;
        device->parameter_revision = launches[i].revision;
        call got = launch(device, kernel, &c);
        expect_true(got.count == 3);
        expect_true(got.values[2].values[0] == launches[i].used * (double)desc.sliding.filters);
        free_call(&got);
    }
    free_call(&c);
    device->backend->kernel_destroy(device, kernel);
    lk_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(all_directions_follow_the_definition),
                                       UNIT_TEST(a_blank_window_gives_exactly_the_bias),
                                       UNIT_TEST(a_steady_weight_is_packed_once_a_revision)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

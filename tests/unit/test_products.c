/* The float32 product: every edge of its tiles, blocks and parts, against plain loops. Small whole
 * numbers make every sum exact, so the two must be equal. */
#include "device/cpu/cpu.h"
#include "device/cpu/open.h"
#include "tests/unit/support/check.h"

#include <inttypes.h>

/* The instance for AVX-512, made of whatever registers this processor has. */
#pragma GCC diagnostic ignored "-Wpsabi"
#ifndef __clang__
#pragma GCC optimize("O0") /* or else it takes a minute to compile */
#endif
#define LK_VECTOR_BYTES 64
#define LK_PRODUCT widest_product
extern const lk_product_loops widest_product;
#include "device/cpu/loops/product.c" // NOLINT(bugprone-suspicious-include)
#ifndef __clang__
#pragma GCC reset_options
#endif

enum { PLAIN, BIAS_AND_RELU, MASKED, PACKED, ROW_SUMS, ADDENDS, VARIANTS };

static float *whole_numbers(int64_t count, uint64_t *seed)
{
    float *values = new_array(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(next_below(seed, 9) - 4);
    return values;
}

static void run(lk_device *device, const lk_kernel_desc *desc, lk_call call)
{
    expect_ok(device->backend->kernel_create(device, desc, &call.kernel));
    expect_ok(device->backend->launch(device, &call, 1));
    device->backend->kernel_destroy(device, call.kernel);
}

static float of_a(const lk_matmul *s, const float *a, int64_t i, int64_t p)
{
    return a[s->transpose_a ? p * s->m + i : i * s->k + p];
}

static float plain_product(const lk_matmul *s, const float *a, const float *b, int64_t at)
{
    float sum = 0;
    for (int64_t p = 0, i = at / s->n, j = at % s->n; p < s->k; p++)
        sum += of_a(s, a, i, p) * b[s->transpose_b ? j * s->k + p : p * s->n + j];
    return sum;
}

static void check_variant(lk_device *device, lk_matmul s, int variant, float *a, float *b,
                          const float products[])
{
    uint64_t seed = 2;
    int64_t count = s.m * s.n;
    float *other = whole_numbers(count, &seed), *c = whole_numbers(count, &seed);
    float *before = memcpy(new_array(count, sizeof *c), c, (size_t)count * sizeof *c);
    float *sums = whole_numbers(s.m, &seed), *bias = whole_numbers(s.n, &seed);
    float *packed = new_array(s.k * lk_round_up(s.n, LK_PACKED_COLUMNS), sizeof *packed);
    lk_kernel_desc desc = {LK_KERNEL_MATMUL, LK_FLOAT32,
                           .matmul = {0, s.n, s.k, false, s.transpose_b, .only_packs = true}};
    if (variant == PACKED)
        run(device, &desc, (lk_call){NULL, {b, packed}});
    s.packed_b = variant == PACKED;
    s.masked = variant == MASKED;
    s.row_sums = variant == ROW_SUMS;
    desc.matmul = s;
    desc.epilogue = (lk_epilogue){variant == BIAS_AND_RELU, variant == BIAS_AND_RELU};
    const lk_call calls[VARIANTS] = {
        [PLAIN] = {NULL, {a, b, c}},          [BIAS_AND_RELU] = {NULL, {a, b, bias, c}},
        [MASKED] = {NULL, {a, b, other, c}},  [PACKED] = {NULL, {a, packed, c}},
        [ROW_SUMS] = {NULL, {a, b, sums, c}}, [ADDENDS] = {NULL, {a, b, c, other, c}},
    };
    run(device, &desc, calls[variant]);

    for (int64_t i = 0; i < count; i++) {
        float want = variant == BIAS_AND_RELU ? fmaxf(0, products[i] + bias[i % s.n])
                     : variant == MASKED      ? products[i] * (float)(other[i] > 0)
                     : variant == ADDENDS     ? products[i] + other[i] + before[i]
                                              : products[i];
        expect(c[i] == want, "variant %d: element %" PRId64 " is %g, not %g", variant, i, c[i],
               want);
    }
    for (int64_t i = 0; variant == ROW_SUMS && i < s.m; i++) {
        for (int64_t p = 0; p < s.k; p++)
            sums[i] -= of_a(&s, a, i, p);
        expect(sums[i] == 0, "the sum of row %" PRId64 " is off by %g", i, sums[i]);
    }
    float *const owned[] = {other, c, before, sums, bias, packed};
    for (size_t i = 0; i < LK_COUNT(owned); i++)
        free(owned[i]);
}

static bool is_allowed(const lk_device *device, const lk_matmul *s, int variant)
{
    if (variant == ROW_SUMS)
        return s->transpose_a;
    return s->k && (variant != ADDENDS || (s->transpose_a && device->own_products));
}

static void check_sizes(lk_device *device, lk_matmul s)
{
    uint64_t seed = 1;
    float *a = whole_numbers(s.m * s.k, &seed), *b = whole_numbers(s.k * s.n, &seed);
    float *products = new_array(s.m * s.n, sizeof *products);
    for (int64_t i = 0; i < s.m * s.n; i++)
        products[i] = plain_product(&s, a, b, i);
    for (int variant = 0; variant < VARIANTS; variant++)
        if (is_allowed(device, &s, variant))
            check_variant(device, s, variant, a, b, products);
    free(a);
    free(b);
    free(products);
}

static void check_all(const lk_product_loops *instead)
{
    static const int64_t sizes[][3] = {
        {1, 1, 1},      {9, 20, 0},    {2, 7, 3},     {3, 16, 4},     {4, 24, 9},
        {5, 33, 17},    {7, 48, 8},    {11, 64, 35},  {16, 130, 321}, {49, 5, 650},
        {103, 200, 20}, {400, 9, 330}, {9, 300, 260}, {800, 65, 2},
    };
    lk_device *device;
    expect_ok(lk_cpu_open(2, &device));
    lk_loops loops = *((lk_cpu *)device)->loops;
    loops.product = instead ? instead : loops.product;
    ((lk_cpu *)device)->loops = &loops;
    for (size_t i = 0; i < 4 * LK_COUNT(sizes); i++) {
        lk_matmul s = {sizes[i / 4][0], sizes[i / 4][1], sizes[i / 4][2], i & 1, i & 2};
        set_row("%" PRId64 " x %" PRId64 " x %" PRId64 ", transposed %d %d", s.m, s.n, s.k,
                s.transpose_a, s.transpose_b);
        check_sizes(device, s);
    }
    lk_device_close(device);
}

static void the_processors_own_instance_is_right(void **state)
{
    (void)state;
    check_all(NULL);
}

static void the_widest_instance_is_right(void **state)
{
    (void)state;
    check_all(&widest_product);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(the_processors_own_instance_is_right),
        UNIT_TEST(the_widest_instance_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

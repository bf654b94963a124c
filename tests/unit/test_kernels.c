/* The parts of the kernels' contract that learners and strategies use, and graphs do not. */
#include "device/device.h"
#include "tests/unit/support/tensor.h"

#include <inttypes.h>

static lk_device *open_device(void)
{
    lk_device *device;
    expect_ok(lk_device_open(&(lk_device_request){test_device(), 2}, &device));
    return device;
}

typedef struct array {
    void *values;
    size_t bytes;
} array;

/* Copies host arrays in, runs one kernel on them, and copies them all back. */
static void run_kernel(lk_device *device, const lk_kernel_desc *desc, const array arrays[],
                       size_t count)
{
    void *buffers[LK_MAX_BUFFERS] = {0};
    lk_program program = {.device = device};
    for (size_t i = 0; i < count; i++) {
        int64_t bytes = (int64_t)arrays[i].bytes;
        expect_ok(lk_device_alloc(device, LK_MEMORY_DEVICE, bytes, &buffers[i]));
        expect_ok(lk_device_write(device, buffers[i], arrays[i].values, bytes));
    }
    expect_ok(lk_program_add(&program, desc, buffers, count));
    expect_ok(lk_program_run(&program));
    for (size_t i = 0; i < count; i++) {
        expect_ok(lk_device_read(device, arrays[i].values, buffers[i], (int64_t)arrays[i].bytes));
        lk_device_free(device, LK_MEMORY_DEVICE, buffers[i]);
    }
    lk_program_free(&program);
}

/* Replaces `count` values by the sum of every real formula of them. */
static void apply_all_formulas(lk_device *device, lk_dtype dtype, void *values, int64_t count)
{
    lk_kernel_desc desc = {.kind = LK_KERNEL_MAP, .dtype = dtype};
    lk_map *map = &desc.map;
    lk_map_init(map, dtype, 1, &count);
    int operand = lk_map_dense(map, dtype), x = lk_map_load(map, operand), sum = x;
    int third = lk_map_constant(map, 1.0 / 3);
    for (int op = LK_MAP_SQRT; op < LK_MAP_OP_COUNT; op++)
        sum = LK_MAP(map, ADD, sum, lk_map_apply(map, (lk_map_op)op, (int[]){x, third, sum, x}));
    lk_map_store(map, operand, sum);
    run_kernel(device, &desc, &(array){values, (size_t)(count * lk_dtype_size(dtype))}, 1);
}

static void an_element_does_not_depend_on_where_the_range_is_cut(void **state)
{
    enum { COUNT = 40000 };
    static const int64_t cuts[] = {0, 1, 3, 10, 25, 42, 75, 586, 1099, 1100, 34001, COUNT};
    (void)state;
    lk_device *device = open_device();
    for (int wide = 0; wide < 2; wide++) {
        lk_dtype dtype = wide ? LK_FLOAT64 : LK_FLOAT32;
        size_t size = (size_t)lk_dtype_size(dtype);
        void *whole = new_array(COUNT, size), *parts = new_array(COUNT, size);
        uint64_t random = 1;
        for (int64_t i = 0; i < COUNT; i++)
            lk_value_set(whole, dtype, i, next_real(&random, 0.1, 1));
        memcpy(parts, whole, COUNT * size);
        apply_all_formulas(device, dtype, whole, COUNT);
        for (size_t i = 1; i < LK_COUNT(cuts); i++)
            apply_all_formulas(device, dtype, lk_element(parts, dtype, cuts[i - 1]),
                               cuts[i] - cuts[i - 1]);
        for (int64_t i = 0; i < COUNT; i++) {
            double want = lk_value_get(whole, dtype, i);
            expect(want > 3 && lk_value_get(parts, dtype, i) == want,
                   "%s value %" PRId64 " differs", lk_dtype_name(dtype), i);
        }
        free(whole);
        free(parts);
    }
    lk_device_close(device);
}

/* velocity = velocity / 2 + gradient; weight -= rate * velocity; and a float64 copy of the weight
 */
static void describe_update(lk_map *map, int64_t count)
{
    lk_map_init(map, LK_FLOAT32, 1, &count);
    map->guarded = true;
    int weight = lk_map_dense(map, LK_FLOAT32), velocity = lk_map_dense(map, LK_FLOAT32);
    int gradient = lk_map_load(map, lk_map_dense(map, LK_INT32));
    int rate = lk_map_load(map, lk_map_scalar(map, LK_FLOAT64));
    int half = lk_map_constant(map, 0.5);
    int moved = LK_MAP(map, MULTIPLY_ADD, lk_map_load(map, velocity), half, gradient);
    lk_map_store(map, velocity, moved);
    int change = LK_MAP(map, MULTIPLY, rate, moved);
    int updated = LK_MAP(map, SUBTRACT, lk_map_load(map, weight), change);
    lk_map_store(map, lk_map_dense(map, LK_FLOAT64), updated);
    lk_map_store(map, weight, updated);
}

static void a_map_updates_several_operands_unless_its_guard_is_0(void **state)
{
    enum { COUNT = 1301 };
    (void)state;
    lk_device *device = open_device();
    lk_kernel_desc desc = {.kind = LK_KERNEL_MAP, .dtype = LK_FLOAT32};
    describe_update(&desc.map, COUNT);
    for (int open = 0; open < 2; open++) {
        set_row("guard %d", open);
        float weight[COUNT], velocity[COUNT];
        int32_t gradient[COUNT];
        double copy[COUNT] = {0}, rate = 0.25, guard = open;
        for (int i = 0; i < COUNT; i++) {
            weight[i] = (float)i;
            velocity[i] = (float)(2 * i);
            gradient[i] = 4 - 3 * i;
        }
        const array arrays[] = {{weight, sizeof weight},     {velocity, sizeof velocity},
                                {gradient, sizeof gradient}, {&rate, sizeof rate},
                                {copy, sizeof copy},         {&guard, sizeof guard}};
        run_kernel(device, &desc, arrays, LK_COUNT(arrays));
        for (int i = 0; i < COUNT; i++) {
            expect_true(velocity[i] == (float)(open ? 4 - 2 * i : 2 * i));
            expect_true(weight[i] == (open ? 1.5 * i - 1 : i));
            expect_true(copy[i] == (open ? 1.5 * i - 1 : 0));
        }
    }
    lk_device_close(device);
}

static void int64_arithmetic_keeps_every_bit_and_wraps(void **state)
{
    (void)state;
    int64_t x[] = {(INT64_C(1) << 60) + 1, INT64_MAX, -5};
    lk_kernel_desc desc = {.kind = LK_KERNEL_MAP, .dtype = LK_INT64};
    lk_map *map = &desc.map;
    lk_map_init(map, LK_INT64, 1, (const int64_t[]){3});
    int operand = lk_map_dense(map, LK_INT64), two = lk_map_constant(map, 2);
    lk_map_store(map, operand, LK_MAP(map, ADD, lk_map_load(map, operand), two));
    lk_device *device = open_device();
    run_kernel(device, &desc, &(array){x, sizeof x}, 1);
    expect_true(x[0] == (INT64_C(1) << 60) + 3 && x[1] == INT64_MIN + 1 && x[2] == -3);
    lk_device_close(device);
}

static void one_non_finite_value_is_found_wherever_it_lies(void **state)
{
    enum { LENGTH = 9001 };
    static const struct {
        int64_t at;
        double value, found;
    } rows[] = {
        {0, 3e38, 0}, {0, NAN, 1}, {4000, INFINITY, 1}, {7, 1e-44, 0}, {LENGTH - 1, -INFINITY, 1},
        {0, 0, 0}};
    (void)state;
    lk_device *device = open_device();
    for (int wide = 0; wide < 2; wide++) {
        lk_dtype dtype = wide ? LK_FLOAT64 : LK_FLOAT32;
        size_t bytes = LK_COUNT(rows) * LENGTH * (size_t)lk_dtype_size(dtype);
        void *x = new_array(1, bytes);
        double found[LK_COUNT(rows)] = {-1};
        for (size_t i = 0; i < LK_COUNT(rows); i++)
            lk_value_set(x, dtype, (int64_t)i * LENGTH + rows[i].at, rows[i].value);
        lk_kernel_desc desc = {LK_KERNEL_REDUCE, dtype,
                               .reduce = {LK_REDUCE_NON_FINITE, LK_COUNT(rows), LENGTH, 1}};
        run_kernel(device, &desc, (const array[]){{x, bytes}, {found, sizeof found}}, 2);
        for (size_t i = 0; i < LK_COUNT(rows); i++)
            expect(found[i] == rows[i].found, "%s row %zu gives %g", lk_dtype_name(dtype), i,
                   found[i]);
        free(x);
    }
    lk_device_close(device);
}

static void random_numbers_follow_a_samples_place_in_the_minibatch(void **state)
{
    enum { SAMPLES = 3, WIDTH = 71, KEY = 99, FIRST = 1000 };
    (void)state;
    lk_device *device = open_device();
    lk_clock clock = {(INT64_C(5) << 32) + 6, FIRST};
    for (uint32_t batched = 0; batched < 2; batched++) {
        float y[SAMPLES][WIDTH] = {{0}};
        lk_kernel_desc desc = {LK_KERNEL_RANDOM, LK_FLOAT32,
                               .random = {KEY, batched ? SAMPLES : 1, WIDTH, batched}};
        run_kernel(device, &desc, (const array[]){{&clock, sizeof clock}, {y, sizeof y}}, 2);
        for (uint32_t s = 0; s < desc.random.samples; s++) {
            for (uint32_t i = 0; i < WIDTH; i++) {
                uint32_t word = lk_philox(KEY, i / 4, batched ? FIRST + s : 0, 6, 5).word[i % 4];
                expect(y[s][i] == ldexp(word >> 8, -24), "value %u of sample %u", i, s);
            }
        }
    }
    lk_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(an_element_does_not_depend_on_where_the_range_is_cut),
        UNIT_TEST(a_map_updates_several_operands_unless_its_guard_is_0),
        UNIT_TEST(int64_arithmetic_keeps_every_bit_and_wraps),
        UNIT_TEST(one_non_finite_value_is_found_wherever_it_lies),
        UNIT_TEST(random_numbers_follow_a_samples_place_in_the_minibatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Generated kernels against the CPU back end. */
#include "tests/gpu/agreement.h"

static const lk_dtype computes[] = {LK_FLOAT32, LK_FLOAT64, LK_INT64};

typedef void prepare_fn(const lk_kernel_desc *desc, lk_array buffers[]);

static void compare_map(const char *name, const lk_map *map, double tolerance, prepare_fn *prepare)
{
    compare(&(lk_comparison){name, {LK_KERNEL_MAP, map->compute, .map = *map}, tolerance, prepare});
}

static int load_dense(lk_map *map, lk_dtype dtype)
{
    return lk_map_load(map, lk_map_dense(map, dtype));
}

static void store_dense(lk_map *map, lk_dtype dtype, int value)
{
    lk_map_store(map, lk_map_dense(map, dtype), value);
}

/* Every pair of special values, in the first two operands. */
static void put_special_pairs(const lk_kernel_desc *desc, lk_array buffers[])
{
    static const double reals[] = {0, -0.0, 1, -1, 80, -80, 1e30, INFINITY, -INFINITY, NAN};
    static const int64_t integers[LK_COUNT(reals)] = {
        0, 1, -1, 3, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, INT64_MAX - 1, 1LL << 53 | 1};
    const int64_t n = LK_COUNT(reals);
    for (int64_t i = 0; i < n * n; i++) {
        for (int b = 0; b < 2; b++) {
            int64_t which = b ? i % n : i / n;
            if (desc->dtype == LK_INT64)
                ((int64_t *)buffers[b].values)[i] = integers[which];
            else
                lk_value_set(buffers[b].values, desc->dtype, i, reals[which]);
        }
    }
}

static lk_map formulas(lk_dtype compute, int first, int end)
{
    lk_map map;
    lk_map_init(&map, compute, 1, (const int64_t[]){2500});
    int args[LK_MAP_MAX_ARGS];
    for (int i = 0; i < LK_MAP_MAX_ARGS; i++)
        args[i] = load_dense(&map, compute);
    for (int op = first; op < end; op++)
        store_dense(&map, compute, lk_map_apply(&map, (lk_map_op)op, args));
    return map;
}

static void compare_formulas(lk_dtype compute, int first, int end, double tolerance,
                             prepare_fn *prepare)
{
    enum { PER_MAP = LK_MAP_MAX_OPERANDS - LK_MAP_MAX_ARGS };
    for (; first < end; first += PER_MAP) {
        lk_map map = formulas(compute, first, (int)lk_min(end, first + PER_MAP));
        compare_map(lk_phrase_of("the formulas from %d", first).text, &map, tolerance, prepare);
    }
}

static void exact_formulas_give_the_same_bits(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(computes); i++)
        compare_formulas(computes[i], LK_MAP_COPY, LK_MAP_SQRT, 0, put_special_pairs);
    expect_all_agreed();
}

static void float32_functions_give_the_same_bits(void **state)
{
    (void)state;
    if (strstr(cpu->hardware.text, "baseline")) {
        print_message("this CPU has no fused multiply-add\n");
        skip();
    }
    compare_formulas(LK_FLOAT32, LK_MAP_SQRT, LK_MAP_SIN, 0, put_special_pairs);
    compare_formulas(LK_FLOAT32, LK_MAP_POW + 1, LK_MAP_OP_COUNT, 0, put_special_pairs);
    expect_all_agreed();
}

/* These come from each side's own mathematics library, and are good to a few units. */
static void library_functions_agree(void **state)
{
    (void)state;
    compare_formulas(LK_FLOAT64, LK_MAP_SQRT, LK_MAP_OP_COUNT, 4 * 0x1p-52, NULL);
    compare_formulas(LK_FLOAT32, LK_MAP_SIN, LK_MAP_POW + 1, 0x1p-23, NULL);
    expect_all_agreed();
}

static void put_hard_conversions(const lk_kernel_desc *desc, lk_array buffers[])
{
    /* Ties of bfloat16, and values at and beyond the ends of the integers. */
    static const double reals[] = {1.00390625, 1.01171875, -2.75, 0.5, 3e9,      -3e9, 0x1p63,
                                   -0x1p63,    1e30,       -0.0,  256, INFINITY, NAN};
    static const int64_t integers[] = {INT64_MAX, INT64_MIN, 1LL << 53 | 1,
                                       1LL << 32, 16777217,  (1LL << 60) + (1LL << 36) + 1};
    for (int b = 0; b < desc->map.operand_count; b++) {
        for (size_t i = 0; i < LK_COUNT(reals); i++)
            lk_value_set(buffers[b].values, buffers[b].dtype, (int64_t)i, reals[i]);
        if (buffers[b].dtype == LK_INT64)
            memcpy((int64_t *)buffers[b].values + LK_COUNT(reals), integers, sizeof integers);
    }
}

static void every_type_is_loaded_and_stored(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(computes); i++) {
        lk_map loads, stores;
        lk_map_init(&loads, computes[i], 1, (const int64_t[]){77});
        stores = loads;
        int value = load_dense(&stores, computes[i]);
        for (int dtype = 0; dtype < LK_DTYPE_COUNT; dtype++) {
            store_dense(&loads, computes[i], load_dense(&loads, (lk_dtype)dtype));
            store_dense(&stores, (lk_dtype)dtype, value);
        }
        store_dense(&stores, computes[i], lk_map_constant(&stores, -7.3));
        compare_map("loads", &loads, 0, put_hard_conversions);
        compare_map("stores", &stores, 0, put_hard_conversions);
    }
    expect_all_agreed();
}

static void operands_broadcast_and_transpose(void **state)
{
    static const struct {
        const char *name;
        int rank;
        int64_t dims[LK_MAX_DIMS], a[LK_MAX_DIMS], b[LK_MAX_DIMS];
    } cases[] = {
        {"a scalar", 0},
        {"a row and a column", 2, {67, 45}, {0, 1}, {1, 0}},
        {"to channels-last, and one value", 4, {3, 5, 7, 11}, {385, 7, 1, 35}, {0}},
        {"slices with gaps", 3, {9, 1, 130}, {300, 17, 2}, {130, 0, 1}},
        {"nine axes",
         9,
         {2, 3, 2, 2, 3, 2, 2, 2, 2},
         {1, 2, 6, 12, 24, 72, 144, 288, 576},
         {16, 0, 8, 0, 4, 0, 2, 0, 1}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_map map;
        lk_map_init(&map, LK_FLOAT32, cases[i].rank, cases[i].dims);
        int a = lk_map_load(&map, lk_map_strided(&map, LK_FLOAT32, cases[i].a));
        int b = lk_map_load(&map, lk_map_strided(&map, LK_FLOAT32, cases[i].b));
        store_dense(&map, LK_FLOAT32, LK_MAP(&map, SUBTRACT, a, b));
        compare_map(cases[i].name, &map, 0, NULL);
    }
    expect_all_agreed();
}

static void close_guard(const lk_kernel_desc *desc, lk_array buffers[])
{
    *(double *)buffers[desc->map.operand_count].values = 0;
}

/* The product and the sum would round once, and not twice, if they were contracted. */
static void an_update_in_place_obeys_its_guard_at_any_size(void **state)
{
    static const int64_t counts[] = {1, 255, 256, 1023, 1024, 1025, 5000};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(counts); i++) {
        lk_map map;
        lk_map_init(&map, LK_FLOAT32, 1, &counts[i]);
        map.guarded = true;
        int weight = load_dense(&map, LK_FLOAT32), speed = load_dense(&map, LK_FLOAT32);
        int gradient = load_dense(&map, LK_FLOAT32);
        int kept = LK_MAP(&map, MULTIPLY, speed, lk_map_constant(&map, 0.9));
        speed = LK_MAP(&map, ADD, kept, gradient);
        lk_map_store(&map, 1, speed);
        lk_map_store(&map, 0, LK_MAP(&map, SUBTRACT, weight, speed));
        compare_map("an open guard", &map, 0, NULL);
        compare_map("a closed guard", &map, 0, close_guard);
    }
    expect_all_agreed();
}

/* Only a large map moves runs of elements, and several for each thread. */
static void large_maps_read_runs_of_every_kind(void **state)
{
    static const int64_t shapes[][2] = {{3301, 40}, {53001, 40}, {13001, 41}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(shapes); i++) {
        int64_t rows = shapes[i][0], columns = shapes[i][1];
        lk_map map;
        lk_map_init(&map, LK_FLOAT32, 2, shapes[i]);
        const int64_t strides[][2] = {
            {0, 1}, {1, 0}, {1, rows}, {columns + 1, 1}, {columns + 4, 1}};
        int sum = load_dense(&map, LK_BFLOAT16);
        for (size_t k = 0; k < (i ? 1 : LK_COUNT(strides)); k++)
            sum = LK_MAP(&map, ADD, sum,
                         lk_map_load(&map, lk_map_strided(&map, LK_FLOAT32, strides[k])));
        store_dense(&map, LK_BOOL, LK_MAP(&map, RELU, sum));
        lk_map_store(&map, 0, sum);
        compare_map(lk_phrase_of("shape %zu", i).text, &map, 0, NULL);
    }
    expect_all_agreed();
}

/* Its indices are wider. It is too large to run here. */
static void a_map_beyond_32_bits_compiles(void **state)
{
    (void)state;
    lk_kernel_desc desc = scaled_add(INT64_C(5) << 30, 2);
    lk_kernel *kernel;
    expect_ok(gpu->backend->kernel_create(gpu, &desc, &kernel));
    gpu->backend->kernel_destroy(gpu, kernel);
    desc = scaled_add(INT64_C(1) << 50, 2);
    expect_failure(gpu->backend->kernel_create(gpu, &desc, &kernel), LK_ERR_NOMEM, "too large");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_formulas_give_the_same_bits),
        cmocka_unit_test(float32_functions_give_the_same_bits),
        cmocka_unit_test(library_functions_agree),
        cmocka_unit_test(every_type_is_loaded_and_stored),
        cmocka_unit_test(operands_broadcast_and_transpose),
        cmocka_unit_test(an_update_in_place_obeys_its_guard_at_any_size),
        cmocka_unit_test(large_maps_read_runs_of_every_kind),
        cmocka_unit_test(a_map_beyond_32_bits_compiles),
    };
    return cmocka_run_group_tests(tests, open_both, close_both);
}

/* Products on cuBLASLt and convolutions on cuDNN, against the CPU back end. */
#include "tests/gpu/agreement.h"

/* TF32 is wrong by some 3e-4 of the largest result, and so cannot pass. cuDNN may take Winograd's
 * algorithm or an FFT, which round more than a plain sum does. */
static const double PRODUCTS = 1e-5, CONVOLUTIONS = 5e-5;

static const lk_kernel_kind directions[] = {LK_KERNEL_CONV, LK_KERNEL_CONV_INPUT_GRAD,
                                            LK_KERNEL_CONV_WEIGHT_GRAD};

static const lk_sliding wide_images = {
    {{1, 3, 3}, {1, 1, 1}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}}, 2, 16, 32, 1, {1, 6, 7}, {1, 6, 7}};

static const struct {
    const char *name;
    lk_sliding sliding;
} other_forms[] = {
    {"1-D",
     {{{1, 1, 3}, {1, 1, 2}, {1, 1, 1}, {0, 0, 1}, {0, 0, 1}}, 2, 4, 6, 1, {1, 1, 9}, {1, 1, 5}}},
    {"3-D",
     {{{2, 3, 2}, {2, 1, 1}, {1, 1, 1}, {1, 1, 0}, {1, 1, 0}}, 2, 3, 4, 1, {4, 3, 5}, {3, 3, 4}}},
    {"dilated",
     {{{1, 3, 2}, {1, 2, 1}, {1, 2, 3}, {0, 2, 1}, {0, 2, 1}}, 2, 4, 4, 1, {1, 7, 6}, {1, 4, 5}}},
    {"groups",
     {{{1, 3, 3}, {1, 1, 1}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}}, 2, 4, 6, 2, {1, 4, 5}, {1, 4, 5}}},
    {"depthwise",
     {{{1, 3, 3}, {1, 2, 2}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}}, 2, 8, 8, 8, {1, 6, 5}, {1, 3, 3}}},
    {"3-D groups", {{{2, 2, 2}, {1, 1, 1}, {2, 1, 1}}, 1, 4, 4, 2, {4, 3, 3}, {2, 2, 2}}},
};

static void products_agree_in_every_layout_and_epilogue(void **state)
{
    static const int64_t shapes[][3] = {{1, 1, 1},  {2, 3, 5},     {1, 70, 33},  {64, 1, 9},
                                        {7, 11, 1}, {33, 10, 256}, {16, 600, 48}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(shapes); i++) {
        for (int variant = 0; variant < 16; variant++) {
            lk_kernel_desc desc = {
                LK_KERNEL_MATMUL, .epilogue = {variant & 4, variant & 8},
                .matmul = {shapes[i][0], shapes[i][1], shapes[i][2], variant & 1, variant & 2}};
            lk_phrase name = lk_phrase_of("shape %zu, variant %d", i, variant);
            compare_all_types((lk_comparison){name.text, desc, PRODUCTS});
            desc.dtype = LK_BFLOAT16;
            desc.wide_result = true;
            compare(&(lk_comparison){name.text, desc, PRODUCTS});
        }
    }
    expect_all_agreed();
}

static void batched_products_agree(void **state)
{
    (void)state;
    for (int variant = 0; variant < 4; variant++) {
        lk_matmul batched = {33, 19, 21, variant & 1, variant & 2, .batch = 5};
        compare_all_types((lk_comparison){lk_phrase_of("variant %d", variant).text,
                                          {LK_KERNEL_MATMUL, .matmul = batched},
                                          PRODUCTS});
    }
    expect_all_agreed();
}

static void a_bias_is_fused_where_cublaslt_can(void **state)
{
    (void)state;
    double_counts before = *counted();
    compare(&(lk_comparison){
        "a bias", {LK_KERNEL_MATMUL, LK_FLOAT32, {true}, .matmul = {8, 9, 10}}, PRODUCTS});
    expect_all_agreed();
    assert_int_equal(counted()->fused_biases - before.fused_biases, 2);
    assert_int_equal(counted()->kernel_launches, before.kernel_launches);
}

static void a_failure_does_not_unfuse_the_bias(void **state)
{
    (void)state;
    counted();
    setenv("LK_DOUBLE_FAULT", "bias-heuristics", 1);
    lk_kernel_desc desc = {LK_KERNEL_MATMUL, LK_FLOAT32, {true}, .matmul = {8, 9, 10}};
    lk_kernel *kernel;
    expect_failure(gpu->backend->kernel_create(gpu, &desc, &kernel), LK_ERR_DEVICE,
                   "cuBLASLt failed on the float32 product");
}

static void start_with_nan(const lk_kernel_desc *desc, lk_array buffers[])
{
    lk_value_set(buffers->values, desc->dtype, 0, NAN);
}

static void relu_keeps_a_nan(void **state)
{
    (void)state;
    compare_all_types((lk_comparison){"a NaN",
                                      {LK_KERNEL_MATMUL, 0, {true, true}, .matmul = {8, 9, 10}},
                                      PRODUCTS,
                                      start_with_nan});
    expect_all_agreed();
}

static void compare_directions(const char *name, lk_sliding sliding, size_t variant)
{
    for (size_t d = 0; d < LK_COUNT(directions); d++) {
        lk_kernel_desc desc = {directions[d], .sliding = sliding};
        if (desc.kind == LK_KERNEL_CONV)
            desc.epilogue = (lk_epilogue){variant % 2 == 0, variant % 4 < 2};
        compare_all_types((lk_comparison){name, desc, CONVOLUTIONS});
    }
}

static void compare_convolutions(void)
{
    const struct {
        const char *name;
        lk_sliding sliding;
    } cases[] = {
        {"3x3 on many channels", wide_images},
        {"5x5 on one channel",
         {{{1, 5, 5}, {1, 1, 1}, {1, 1, 1}, {0, 2, 2}, {0, 2, 2}},
          3,
          1,
          8,
          1,
          {1, 9, 8},
          {1, 9, 8}}},
        {"1x1 with a stride",
         {{{1, 1, 1}, {1, 2, 2}, {1, 1, 1}}, 2, 4, 8, 1, {1, 6, 6}, {1, 3, 3}}},
        {"uneven in every way",
         {{{1, 2, 3}, {1, 2, 1}, {1, 1, 1}, {0, 0, 2}, {0, 1, 0}},
          2,
          3,
          5,
          1,
          {1, 7, 5},
          {1, 4, 5}}},
        {"a row left over", {{{1, 3, 3}, {1, 2, 2}, {1, 1, 1}}, 1, 2, 3, 1, {1, 8, 7}, {1, 3, 3}}},
        {"padding wider than the window",
         {{{1, 2, 2}, {1, 1, 1}, {1, 1, 1}, {0, 3, 0}, {0, 3, 0}},
          1,
          2,
          2,
          1,
          {1, 2, 3},
          {1, 7, 2}}},
        {"skipping cells",
         {{{1, 1, 2}, {1, 4, 4}, {1, 1, 1}, {0, -1, -1}}, 2, 3, 2, 1, {1, 7, 8}, {1, 2, 2}}},
        {"one value", {{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}, 1, 1, 1, 1, {1, 1, 1}, {1, 1, 1}}},
    };
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        compare_directions(cases[i].name, cases[i].sliding, i);
    for (size_t i = 0; i < LK_COUNT(other_forms); i++)
        compare_directions(other_forms[i].name, other_forms[i].sliding, i);
    expect_all_agreed();
}

static void convolutions_agree(void **state)
{
    (void)state;
    compare_convolutions();
}

static void our_own_kernels_serve_where_cudnn_has_no_engine(void **state)
{
    (void)state;
    long launches = counted()->kernel_launches;
    setenv("LK_DOUBLE_FAULT", "no-engine", 1);
    compare(&(lk_comparison){"plain", {LK_KERNEL_CONV, .sliding = wide_images}, CONVOLUTIONS});
    assert_int_equal(counted()->kernel_launches, launches + 1);
    compare_convolutions();
}

static void tf32_is_used_when_it_is_allowed(void **state)
{
    (void)state;
    counted(); /* a real library is free to stay exact */
    lk_device *fast;
    expect_ok(lk_device_open(&(lk_device_request){"gpu", 1, .allow_tf32 = true}, &fast));
    /* Large enough that cuDNN's first choice has tensor cores. */
    lk_sliding images = {wide_images.window, 8, 32, 64, 1, {1, 14, 14}, {1, 14, 14}};
    lk_comparison cases[] = {{"a product", {LK_KERNEL_MATMUL, .matmul = {32, 32, 64}}, PRODUCTS},
                             {"a convolution", {LK_KERNEL_CONV, .sliding = images}, CONVOLUTIONS}};
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        expect_ok(lk_compare(gpu, cpu, &cases[i]));
        expect_failure(lk_compare(fast, cpu, &cases[i]), LK_ERR_MISMATCH, "the CPU's");
        cases[i].tolerance = 0x1p-9;
        expect_ok(lk_compare(fast, cpu, &cases[i]));
    }
    lk_device_close(fast);
}

static void expect_plans(lk_device *device, const char *name, lk_sliding sliding)
{
    static const lk_dtype dtypes[] = {LK_FLOAT32, LK_FLOAT64, LK_BFLOAT16};
    for (size_t d = 0; d < LK_COUNT(directions); d++) {
        for (size_t t = 0; t < LK_COUNT(dtypes); t++) {
            long plans = counted()->live_plans;
            lk_kernel *kernel;
            expect_ok(device->backend->kernel_create(
                device, &(lk_kernel_desc){directions[d], dtypes[t], .sliding = sliding}, &kernel));
            if (counted()->live_plans != plans + 1)
                fail_msg("%s, batch %d, direction %zu, %s: no plan", name, (int)sliding.batch, d,
                         lk_dtype_name(dtypes[t]));
            device->backend->kernel_destroy(device, kernel);
            assert_int_equal(counted()->live_plans, plans);
        }
    }
}

/* The batches are a worker's part on one and on two workers, with an epoch's short last ones. In
 * true float32, Lockstep's own tiles take most of them. */
static void cudnn_plans_every_convolution_of_the_example_jobs(void **state)
{
    static const struct {
        const char *name;
        int64_t channels, filters, in, size, stride;
        int64_t batches[6];
    } cases[] = {
        {"convnet, first", 1, 32, 28, 5, 1, {256, 128, 64, 96, 48, 8}},
        {"convnet, second", 32, 64, 14, 5, 1, {256, 128, 64, 96, 48, 8}},
        {"ResNet, stem", 3, 16, 32, 3, 1, {128, 64}},
        {"ResNet, 16", 16, 16, 32, 3, 1, {128, 64}},
        {"ResNet, 16 to 32", 16, 32, 32, 3, 2, {128, 64}},
        {"ResNet, shortcut to 32", 16, 32, 32, 1, 2, {128, 64}},
        {"ResNet, 32", 32, 32, 16, 3, 1, {128, 64}},
        {"ResNet, 32 to 64", 32, 64, 16, 3, 2, {128, 64}},
        {"ResNet, shortcut to 64", 32, 64, 16, 1, 2, {128, 64}},
        {"ResNet, 64", 64, 64, 8, 3, 1, {128, 64}},
        /* At its own batches, the workspaces would not fit on the 1 GiB of the double. */
        {"ResNet-50, stem", 3, 64, 224, 7, 2, {8}},
        {"ResNet-50, narrowing", 256, 64, 56, 1, 1, {8}},
        {"ResNet-50, strided", 128, 128, 56, 3, 2, {8}},
        {"ResNet-50, last shortcut", 1024, 2048, 14, 1, 2, {8}},
    };
    (void)state;
    counted();
    lk_device *fast;
    expect_ok(lk_device_open(&(lk_device_request){"gpu", 1, .allow_tf32 = true}, &fast));
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        int64_t size = cases[i].size, stride = cases[i].stride, pad = size / 2, in = cases[i].in;
        lk_window window = {
            {1, size, size}, {1, stride, stride}, {1, 1, 1}, {0, pad, pad}, {0, pad, pad}};
        for (size_t b = 0; b < LK_COUNT(cases[i].batches) && cases[i].batches[b]; b++)
            expect_plans(fast, cases[i].name,
                         (lk_sliding){window,
                                      cases[i].batches[b],
                                      cases[i].channels,
                                      cases[i].filters,
                                      1,
                                      {1, in, in},
                                      {1, in / stride, in / stride}});
    }
    lk_device_close(fast);
}

static void cudnn_plans_the_other_forms(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(other_forms); i++)
        expect_plans(gpu, other_forms[i].name, other_forms[i].sliding);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_in_every_layout_and_epilogue),
        cmocka_unit_test(batched_products_agree),
        cmocka_unit_test(a_bias_is_fused_where_cublaslt_can),
        cmocka_unit_test_teardown(a_failure_does_not_unfuse_the_bias, reset_doubles),
        cmocka_unit_test(relu_keeps_a_nan),
        cmocka_unit_test(convolutions_agree),
        cmocka_unit_test_teardown(our_own_kernels_serve_where_cudnn_has_no_engine, reset_doubles),
        cmocka_unit_test(tf32_is_used_when_it_is_allowed),
        cmocka_unit_test(cudnn_plans_every_convolution_of_the_example_jobs),
        cmocka_unit_test(cudnn_plans_the_other_forms),
    };
    return cmocka_run_group_tests(tests, open_both, close_both);
}

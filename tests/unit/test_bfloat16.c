/* Mixed precision: what the pass stores in bfloat16, and the CPU's kernels for it. */
#include "device/compare.h"
#include "device/cpu/bfloat16.h"
#include "device/cpu/libraries.h"
#include "graph/op.h"
#include "graph/plan.h"
#include "tests/unit/support/nets.h"

#include <inttypes.h>

static lk_plan *plan_of_gradients(lk_var y)
{
    lk_var gradients[MAX_NET_LEAVES];
    lk_plan *plan;
    const lk_vars *parameters = &y->graph->parameters;
    expect_ok(lk_gradients(y, parameters->items, parameters->count, gradients));
    expect_ok(lk_plan_compile(gradients, parameters->count, (lk_compile_options){.training = true},
                              &plan));
    return plan;
}

/* Of the images, only the last block's result, which no product reads, takes four bytes. */
static void a_residual_net_stores_its_images_narrow(void **state)
{
    static const layer layers[MAX_LAYERS] = {
        {"conv", "filters: 8, kernel: 3, bias: false"},
        {"batch_norm", "activation: relu"},
        {"max_pool", "window: 2"},
        {"residual_block", "filters: 8"},
        {"residual_block", "filters: 16, bottleneck: 4, stride: 2"},
        {"global_average_pool"},
        {"dense", "units: 3"},
    };
    (void)state;
    lk_graph *graph = new_graph("precision: bfloat16");
    lk_plan *plan = plan_of_gradients(stack(lk_input(graph, "x", "shape: [3, 14, 14]"), layers));
    int wide = 0, narrow = 0;
    for (size_t b = 0; b < plan->buffers.count; b++) {
        const lk_buffer *buffer = &plan->buffers.items[b];
        const lk_type *type = buffer->type;
        bool is_image = type->rows && type->shape.rank == 3 && type->shape.dims[1] > 1;
        if (buffer->port != LK_NONE)
            expect_true(type->dtype != LK_BFLOAT16);
        wide += is_image && buffer->port == LK_NONE && type->dtype == LK_FLOAT32;
        narrow += is_image && type->dtype == LK_BFLOAT16;
    }
    expect(wide == 1 && narrow > 30, "%d images are wide, and %d narrow", wide, narrow);
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

static void a_weight_is_cast_once_and_outside_its_loop(void **state)
{
    (void)state;
    lk_graph *graph = new_graph("precision: bfloat16");
    lk_var x = lk_input(graph, "x", "shape: 5, sequence: true");
    lk_plan *plan = plan_of_gradients(lk_apply1("lstm", x, "units: 6"));
    int weights = 0, products_in_loops = 0;
    for (size_t n = 0; n < plan->graph->nodes.count; n++) {
        const lk_node *node = plan->graph->nodes.items[n];
        if (node->op == &lk_op_cast && node->inputs[0]->type.shape.rank == 2) {
            expect_true(!node->loop);
            weights++;
        } else if (node->op == &lk_op_matmul) {
            expect_true(node->inputs[0]->type.dtype == LK_BFLOAT16);
            expect_true(node->inputs[1]->type.dtype == LK_BFLOAT16);
            products_in_loops += node->loop != 0;
        }
    }
    expect(weights == 2 && products_in_loops == 2, "%d casts, and %d products in loops", weights,
           products_in_loops);
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

/* The maximum is no bfloat16, and a product reads it. */
static void the_winner_of_a_maximum_still_gets_the_gradient(void **state)
{
    (void)state;
    lk_graph *graph = new_graph("precision: bfloat16");
    lk_var greater =
        lk_apply2("maximum", lk_input(graph, "x", "shape: 7"), lk_constant(graph, -2), NULL);
    problem p = pose(lk_apply1("dense", greater, "units: 1, bias: false"), 3);
    answer a = solve(&p, lk_phrase_of("device: %s", test_device()).text);
    for (int64_t i = 0; i < a.outputs[1].count; i++)
        expect_true(a.outputs[1].values[i] == round_to_bfloat16(p.data[1].values[i % 7]));
    answer_free(&a);
    problem_free(&p);
    lk_graph_destroy(graph);
}

#define PRODUCT(...)                               \
    {                                              \
        LK_KERNEL_MATMUL, LK_BFLOAT16, __VA_ARGS__ \
    }

static const lk_kernel_desc products[] = {
    PRODUCT(.matmul = {5, 7, 3}),
    PRODUCT({true, true}, .matmul = {33, 421, 19, false, true}),
    PRODUCT({true, false}, true, .matmul = {401, 37, 8, false, true}),
    PRODUCT(.wide_result = true, .matmul = {391, 403, 6, true, false}),
    PRODUCT({false, true}, .matmul = {390, 385, 5, true, true}),
    PRODUCT(.matmul = {40, 400, 9}),
    PRODUCT(.matmul = {9, 10, 11, false, true, 3}),
    PRODUCT(.wide_result = true, .matmul = {9, 10, 11, true, false, 2}),
    PRODUCT({true, true}, .matmul = {1, 9, 30, false, true}),
};

/* Eighths up to 4, whose sums are exact in float32, and mostly not in bfloat16. */
static lk_arrays draw_arrays(const lk_kernel_desc *desc, lk_dtype operands)
{
    lk_arrays arrays = lk_arrays_of(desc);
    uint64_t random = 1;
    arrays.items[0].dtype = arrays.items[1].dtype = operands;
    for (lk_array *a = arrays.items; a < arrays.items + arrays.count; a++) {
        a->values = new_array(a->count, (size_t)lk_dtype_size(a->dtype));
        for (int64_t i = 0; i < a->count; i++)
            lk_value_set(a->values, a->dtype, i, (double)(next_below(&random, 65) - 32) / 8);
    }
    return arrays;
}

static double at(const lk_array *array, int64_t index)
{
    return lk_value_get(array->values, array->dtype, index);
}

static void expect_product(const lk_kernel_desc *desc, const lk_arrays *arrays)
{
    const lk_matmul *p = &desc->matmul;
    const lk_array *a = arrays->items, *b = a + 1, *c = a + arrays->count - 1;
    for (int64_t e = 0; e < c->count; e++) {
        int64_t matrix = e / p->n / p->m, i = e / p->n % p->m, j = e % p->n;
        double sum = desc->epilogue.bias ? at(a + 2, j) : 0;
        for (int64_t k = 0; k < p->k; k++)
            sum += at(a, matrix * p->m * p->k + (p->transpose_a ? k * p->m + i : i * p->k + k)) *
                   at(b, matrix * p->k * p->n + (p->transpose_b ? j * p->k + k : k * p->n + j));
        sum = desc->epilogue.relu ? fmax(sum, 0) : sum;
        sum = desc->wide_result ? sum : round_to_bfloat16(sum);
        expect(at(c, e) == sum, "element %" PRId64 " is %g, not %g", e, at(c, e), sum);
    }
}

static lk_device *open_cpu(void)
{
    lk_device *cpu;
    expect_ok(lk_device_open(&(lk_device_request){"cpu", 2}, &cpu));
    return cpu;
}

/* Takes the kernel over. */
static void check_product(lk_device *cpu, lk_kernel *kernel, const lk_kernel_desc *desc,
                          lk_dtype operands)
{
    lk_arrays arrays = draw_arrays(desc, operands);
    lk_call call = {kernel};
    for (int i = 0; i < arrays.count; i++)
        call.buffers[i] = arrays.items[i].values;
    expect_ok(cpu->backend->launch(cpu, &call, 1));
    expect_product(desc, &arrays);
    cpu->backend->kernel_destroy(cpu, kernel);
    for (int i = 0; i < arrays.count; i++)
        free(arrays.items[i].values);
}

/* Where the processor has no bfloat16, the second round shows that oneDNN's refusal is harmless. */
static void products_round_their_exact_sums(void **state)
{
    (void)state;
    lk_device *cpu = open_cpu();
    for (size_t i = 0; i < 2 * LK_COUNT(products); i++) {
        const lk_kernel_desc *desc = &products[i % LK_COUNT(products)];
        lk_kernel *kernel;
        cpu->emulates_bfloat16 = i < LK_COUNT(products);
        set_row("product %zu", i);
        expect_ok(cpu->backend->kernel_create(cpu, desc, &kernel));
        check_product(cpu, kernel, desc, LK_BFLOAT16);
    }
    lk_device_close(cpu);
}

/* Returns NULL where oneDNN has no code. */
static lk_kernel *on_onednn(lk_device *cpu, const lk_kernel_desc *desc, lk_dtype operands)
{
    lk_kernel *kernel = NULL;
    lk_thread_mode callers = lk_thread_mode_enter();
    expect_ok(lk_native_bfloat16(desc, operands, &kernel));
    lk_thread_mode_restore(callers);
    if (kernel)
        expect_ok(lk_cpu_reserve_workspace((lk_cpu *)cpu, kernel));
    return kernel;
}

static bool skipped;

static void skip_for_want_of_code(void)
{
    skipped = true;
    skip();
}

static void check_onednn_products(lk_dtype operands)
{
    lk_device *cpu = open_cpu();
    size_t made = 0;
    for (size_t i = 0; i < LK_COUNT(products); i++) {
        set_row("product %zu", i);
        lk_kernel *kernel = on_onednn(cpu, &products[i], operands);
        made += kernel != NULL;
        if (kernel)
            check_product(cpu, kernel, &products[i], operands);
    }
    bool has_code = made || !cpu->emulates_bfloat16;
    lk_device_close(cpu);
    if (!has_code)
        skip_for_want_of_code();
    expect(made == LK_COUNT(products) - 1, "oneDNN took %zu", made); /* all but the vector's */
}

static void onednns_tiles_are_right_on_widened_operands(void **state)
{
    (void)state;
    check_onednn_products(LK_FLOAT32);
}

static void onednn_multiplies_in_bfloat16(void **state)
{
    (void)state;
    check_onednn_products(LK_BFLOAT16);
}

static lk_sliding square(int64_t channels, int64_t filters, int64_t size, int64_t stride,
                         int64_t groups)
{
    enum { SIDE = 24, SAMPLES = 5 }; /* the last task has fewer samples */
    int64_t pad = size / 2, out = (SIDE + 2 * pad - size) / stride + 1;
    lk_window window = {
        {1, size, size}, {1, stride, stride}, {1, 1, 1}, {0, pad, pad}, {0, pad, pad}};
    return (lk_sliding){window, SAMPLES, channels, filters, groups, {1, SIDE, SIDE}, {1, out, out}};
}

/* Both sides round sums that differ a little, so a value may be one step of bfloat16 off. */
static void onednn_convolves_in_bfloat16(void **state)
{
    (void)state;
    const lk_sliding shapes[] = {square(32, 32, 3, 1, 1), square(3, 16, 7, 2, 1),
                                 square(16, 40, 1, 1, 1), square(19, 7, 3, 2, 1),
                                 square(32, 16, 1, 2, 1), square(16, 16, 3, 1, 16)};
    lk_device *tuned = open_cpu(), *plain = open_cpu();
    lk_kernel_desc first = {LK_KERNEL_CONV, LK_BFLOAT16, .sliding = shapes[0]};
    lk_kernel *kernel = on_onednn(tuned, &first, LK_BFLOAT16);
    bool has_code = kernel;
    expect_true(has_code || tuned->emulates_bfloat16);
    tuned->backend->kernel_destroy(tuned, kernel);
    tuned->emulates_bfloat16 = false;
    plain->emulates_bfloat16 = true;
    for (size_t i = 0; i < 3 * (has_code ? LK_COUNT(shapes) : 1); i++) {
        lk_kernel_kind kind = (lk_kernel_kind)(LK_KERNEL_CONV + i % 3);
        bool with_epilogue = kind == LK_KERNEL_CONV && i % 2 == 0;
        lk_comparison comparison = {
            "a convolution",
            {kind, LK_BFLOAT16, {with_epilogue, with_epilogue}, .sliding = shapes[i / 3]},
            0x1p-7};
        set_row("shape %zu, direction %zu", i / 3, i % 3);
        expect_ok(lk_compare(tuned, plain, &comparison));
    }
    lk_device_close(tuned);
    lk_device_close(plain);
    if (!has_code)
        skip_for_want_of_code();
}

/* With an argument, the tests that need AVX-512: CTest shows a skip only for a whole program. */
int main(int argc, char **argv)
{
    enum { CTEST_SKIPPED = 77 };
    (void)argv;
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_residual_net_stores_its_images_narrow),
        UNIT_TEST(a_weight_is_cast_once_and_outside_its_loop),
        UNIT_TEST(the_winner_of_a_maximum_still_gets_the_gradient),
        UNIT_TEST(products_round_their_exact_sums),
        UNIT_TEST(onednns_tiles_are_right_on_widened_operands),
    };
    const struct CMUnitTest native[] = {
        UNIT_TEST(onednn_multiplies_in_bfloat16),
        UNIT_TEST(onednn_convolves_in_bfloat16),
    };
    if (argc == 1)
        return cmocka_run_group_tests(tests, NULL, NULL);
    return cmocka_run_group_tests(native, NULL, NULL) ? 1 : skipped ? CTEST_SKIPPED : 0;
}

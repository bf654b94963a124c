/* Lockstep's own products and convolutions in float32, against the CPU back end. */
#include "tests/gpu/agreement.h"

/* TF32 is wrong by some 3e-4 of the largest result, and so cannot pass. */
static const double SUMS = 1e-5;

static void compare_own(const char *name, lk_kernel_desc desc)
{
    compare(&(lk_comparison){name, desc, SUMS});
}

static void products_agree(void **state)
{
    static const struct {
        const char *name;
        lk_matmul shape;
        lk_epilogue epilogue;
        int64_t alignment;
    } cases[] = {
        {"a step of a loop", {30, 200, 300, false, true}, {true, true}, 16},
        {"its gradient", {30, 100, 604}},
        {"a weight's gradient", {76, 132, 130, true, false}},
        {"odd sizes", {35, 129, 301, true, true}, {true}},
        {"rows that are not aligned", {32, 128, 260}, {false, true}, 4},
        {"a long sum", {12, 20, 9000, false, true}, {true, true}},
        {"a long sum of odd columns", {11, 10, 10001}, {true, true}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        compare_own(cases[i].name,
                    (lk_kernel_desc){LK_KERNEL_MATMUL, LK_FLOAT32, cases[i].epilogue,
                                     .matmul = cases[i].shape, .alignment = cases[i].alignment});
    expect_all_agreed();
}

static void convolutions_agree(void **state)
{
    static const struct {
        const char *name;
        lk_sliding sliding;
    } cases[] = {
        {"3x3",
         {{{1, 3, 3}, {1, 1, 1}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}},
          5,
          16,
          20,
          1,
          {1, 11, 9},
          {1, 11, 9}}},
        {"uneven strides over odd channels",
         {{{1, 5, 2}, {1, 2, 3}, {1, 1, 1}, {0, 2, 0}, {0, 1, 1}},
          40,
          3,
          17,
          1,
          {1, 19, 20},
          {1, 9, 7}}},
        {"3-D, dilated",
         {{{2, 3, 2}, {1, 1, 1}, {2, 1, 3}, {1, 1, 0}, {1, 0, 0}},
          9,
          12,
          16,
          1,
          {4, 5, 7},
          {4, 4, 4}}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_kernel_desc desc = {.sliding = cases[i].sliding};
        for (desc.kind = LK_KERNEL_CONV; desc.kind <= LK_KERNEL_CONV_WEIGHT_GRAD; desc.kind++) {
            bool forward = desc.kind == LK_KERNEL_CONV;
            desc.epilogue = (lk_epilogue){forward && i != 2, forward && i != 1};
            compare_own(cases[i].name, desc);
        }
    }
    expect_all_agreed();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree),
        cmocka_unit_test(convolutions_agree),
    };
    return cmocka_run_group_tests(tests, open_both, close_both);
}

/* The row kernels and attention against the CPU back end. */
#include "tests/gpu/agreement.h"
#include "tests/unit/support/row_cases.h"

static void row_kernels_and_attention_agree(void **state)
{
    (void)state;
    compare_row_kernels(compare);
    compare_attention(compare);
    expect_all_agreed();
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(row_kernels_and_attention_agree)};
    return cmocka_run_group_tests(tests, open_both, close_both);
}

/* The CPU's row kernels and attention give the same with every width of vector, and the same bits
 * on any number of threads. */
#include "device/cpu/cpu.h"
#include "device/cpu/open.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/row_cases.h"

/* The instances for AVX-512, made of whatever registers this processor has. */
#pragma GCC diagnostic ignored "-Wpsabi"
#ifndef __clang__
#pragma GCC optimize("O0") /* or else they are slow to compile */
#endif
#define LK_VECTOR_BYTES 64
#define LK_LOOPS lk_loops_baseline
#define LK_ROWWISE widest_rowwise
#define LK_ATTENTION widest_attention
extern const lk_rowwise_loops widest_rowwise;
extern const lk_attention_loops widest_attention;
#include "device/cpu/loops/attention.c" // NOLINT(bugprone-suspicious-include)
#include "device/cpu/loops/rowwise.c"   // NOLINT(bugprone-suspicious-include)
#ifndef __clang__
#pragma GCC reset_options
#endif

enum { PLAIN, THREADED, WIDEST, BASELINE, DEVICES };

static lk_device *devices[DEVICES];

static void compare_with_plain(const lk_comparison *comparison)
{
    for (int i = THREADED; i < DEVICES; i++) {
        lk_comparison own = *comparison;
        own.tolerance = i == THREADED ? 0 : own.tolerance;
        set_row("device %d", i);
        expect_ok(lk_compare(devices[i], devices[PLAIN], &own));
    }
}

static void widths_and_threads_agree(void **state)
{
    (void)state;
    for (int i = 0; i < DEVICES; i++)
        expect_ok(lk_cpu_open(i == THREADED ? 3 : 1, &devices[i]));
    static lk_loops widest;
    widest = lk_loops_baseline;
    widest.rowwise = &widest_rowwise;
    widest.attention = &widest_attention;
    ((lk_cpu *)devices[WIDEST])->loops = &widest;
    ((lk_cpu *)devices[BASELINE])->loops = &lk_loops_baseline;
    compare_row_kernels(compare_with_plain);
    compare_attention(compare_with_plain);
    for (int i = 0; i < DEVICES; i++)
        lk_device_close(devices[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(widths_and_threads_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

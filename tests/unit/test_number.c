/* Decimal numbers, against the C library's exact arithmetic. */
#include "base/number.h"
#include "tests/unit/support/check.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

/* A run of the number twice reads it as it is read alone, unless something else follows it. */
static void expect_run(const char *text, bool single)
{
    char line[2100 + LK_NUMBER_PADDING] = "";
    double alone, run[3];
    const char *at = line, *stop = lk_scan_real(text, '.', single, &alone);
    int size = snprintf(line, sizeof line, "%s;%s\n1;", text, text);
    int64_t count = lk_scan_run(&at, '.', ';', single, run, 3);
    expect(stop && !*stop ? count == 2 && at == line + size - 3 && run[0] == alone &&
                                run[1] == alone && !signbit(run[0]) == !signbit(alone)
                          : count == 0 && at == line,
           "a run of %s", text);
}

static void expect_as_the_library(const char *text)
{
    char *end;
    float single, want_single = strtof(text, &end);
    double full, want_full = strtod(text, &end);
    const char *stop = lk_scan_float(text, '.', &single);
    expect(isfinite(want_single)
               ? stop == end && single == want_single && !signbit(single) == !signbit(want_single)
               : !stop,
           "%s as float32", text);
    stop = lk_scan_double(text, '.', &full);
    expect(isfinite(want_full)
               ? stop == end && full == want_full && !signbit(full) == !signbit(want_full)
               : !stop,
           "%s as float64", text);
    expect_run(text, true);
    expect_run(text, false);
}

static void hard_cases_round_correctly(void **state)
{
    static const char *const cases[] = {
        "0",
        "-0",
        "+0.0e999",
        ".5",
        "1.e5",
        "45.",
        "1e+008",
        "1e",
        "1e+",
        "1.5.5",
        "0e-400",
        "16777217",
        "16777219",
        "9007199254740993",
        "9007199254740993.0000000000000000001",
        "1.00000005960464477539062500001", /* wrong if it is rounded twice */
        "7.038531e-26",
        "3.4028235e38",
        "3.4028236e38",
        "1e39",
        "1.7976931348623158e308",
        "1.7976931348623159e308",
        "1e-45",
        "7e-46",
        "2.2250738585072011e-308",
        "2.47e-324",
        "2.48e-324",
        "1e99999999999999999999999",
        "1e-99999999999999999999999",
        "1e23",
        "18446744073709551616",
        "0.000000000000000000000000000001",
        "000000000000000000000012"};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        expect_as_the_library(cases[i]);
}

/* Ties between neighbours, written to any length, lie just below, on and just above them. */
static void ties_and_random_digits_round_correctly(void **state)
{
    const char *asked = getenv("LOCKSTEP_RANDOM_NUMBERS");
    uint64_t random = 1;
    char text[1000];
    (void)state;
    for (int64_t i = asked ? strtoll(asked, NULL, 10) : 5000; i > 0; i--) {
        int digits = (int)next_below(&random, i % 100 ? 25 : 900);
        int precision = i % 2 ? FLT_MANT_DIG : DBL_MANT_DIG, range = i % 2 ? 150 : 1080;
        long double tie = ldexpl((next_bits(&random) | UINT64_C(1) << 63) >> (63 - precision) | 1,
                                 (int)next_below(&random, 2 * (int64_t)range) - range - precision);
        /* glibc 2.36 misrounds some subnormal numbers that are written out in full. */
        snprintf(text, sizeof text, "%.*Le", tie < DBL_MIN ? digits % 25 : digits, tie);
        expect_as_the_library(text);
        snprintf(text, sizeof text, "%.*f", digits % 16,
                 next_real(&random, -1, 1) * pow(10, (double)(i % 17)));
        expect_as_the_library(text);
        snprintf(text, sizeof text, "-%" PRIu64 ".%" PRIu64 "e%d",
                 next_bits(&random) >> next_below(&random, 64),
                 next_bits(&random) >> next_below(&random, 64), (int)next_below(&random, 90) - 50);
        expect_as_the_library(text);
    }
}

static void only_decimal_numbers_are_read(void **state)
{
    static const char *const refused[] = {"", ".", "-", "-.e1", "e5", " 1", "nan", "inf", "--1"};
    double real;
    int64_t whole;
    (void)state;
    for (size_t i = 0; i < LK_COUNT(refused); i++) {
        expect(!lk_scan_double(refused[i], '.', &real) && !lk_scan_integer(refused[i], &whole),
               "'%s' is read", refused[i]);
        expect_run(refused[i], true);
    }
    expect_text(lk_scan_double("0x10", '.', &real), "x10");
    expect_text(lk_scan_double("-1,25.5", ',', &real), ".5");
    expect_true(real == -1.25);
    expect_text(lk_scan_integer("-9223372036854775808.5", &whole), ".5");
    expect_true(whole == INT64_MIN && !lk_scan_integer("9223372036854775808", &whole));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(hard_cases_round_correctly),
        UNIT_TEST(ties_and_random_digits_round_correctly),
        UNIT_TEST(only_decimal_numbers_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

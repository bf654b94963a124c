/* The speed and the time left, on a clock that the test keeps, and how they are shown. */
#include "base/figures.h"
#include "job/pace.h"
#include "tests/unit/support/check.h"

#include <math.h>

static void take_steps(lk_pace *pace, double *now, int steps, double seconds_each)
{
    for (int i = 0; i < steps; i++)
        lk_pace_count(pace, *now += seconds_each, 50);
}

static void a_slow_first_step_does_not_count(void **state)
{
    (void)state;
    lk_pace pace = {0};
    double now = 0;
    take_steps(&pace, &now, 1, 100);
    assert_true(isnan(lk_pace_seconds_for(&pace, 1000)));
    assert_true(isnan(lk_pace_samples_per_second(&pace)));
    take_steps(&pace, &now, 30, 0.01);
    assert_float_equal(lk_pace_seconds_for(&pace, 1000), 10, 1e-4);
    assert_float_equal(lk_pace_samples_per_second(&pace), 5000, 1e-2);
}

static void the_pace_follows_a_lasting_change(void **state)
{
    (void)state;
    lk_pace pace = {0};
    double now = 0;
    take_steps(&pace, &now, 10000, 0.1);
    take_steps(&pace, &now, 2000, 0.3);
    assert_float_equal(lk_pace_seconds_for(&pace, 1000), 300, 1);
}

/* Each round takes 30 s, two thirds of it in a validation. */
static void validations_count_by_their_share(void **state)
{
    (void)state;
    lk_pace pace = {0};
    double now = 0;
    for (int round = 0; round < 20; round++) {
        take_steps(&pace, &now, 1, 20.1);
        take_steps(&pace, &now, 99, 0.1);
    }
    assert_float_equal(lk_pace_seconds_for(&pace, 100), 30, 5);
}

static void figures_are_short(void **state)
{
    (void)state;
    static const struct {
        double value;
        const char *duration, *amount;
    } cases[] = {
        {0, "0s", "0"},
        {7.25, "8s", "7.25"},
        {59.5, "1m00s", "59.5"},
        {999.7, "16m40s", "1k"},
        {12345, "3h25m", "12.3k"},
        {187200, "2d04h", "187k"},
        {4.5e6, "52d02h", "4.5M"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_string_equal(lk_duration_figure(cases[i].value).text, cases[i].duration);
        assert_string_equal(lk_amount_figure(cases[i].value).text, cases[i].amount);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_slow_first_step_does_not_count),
        UNIT_TEST(the_pace_follows_a_lasting_change),
        UNIT_TEST(validations_count_by_their_share),
        UNIT_TEST(figures_are_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

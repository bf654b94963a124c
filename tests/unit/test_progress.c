/* The evidence of progress, and stopping in time. */
#include "base/pulse.h"
#include "device/bound_map.h"
#include "tests/unit/support/check.h"
#include "train/curfew.h"

/* Else a long step would be taken for a hang. */
static void a_kernel_on_the_cpu_gives_a_pulse(void **state)
{
    (void)state;
    lk_device *cpu;
    double from = 1, to = 0;
    expect_ok(lk_device_open(&(lk_device_request){"cpu", 1}, &cpu));
    lk_program program = {cpu};
    expect_ok(lk_program_add_reduce(&program, LK_REDUCE_SUM, LK_FLOAT64, 1, &from, &to));
    int64_t before = lk_pulse_count();
    assert_int_equal(lk_pulse_count(), before);
    expect_ok(lk_program_run(&program));
    assert_true(lk_pulse_count() > before);
    lk_program_free(&program);
    lk_device_close(cpu);
}

static void phases_nest_and_keep_the_step(void **state)
{
    (void)state;
    lk_phase outside = lk_phase_begin_step("computing", 7);
    lk_phase step = lk_phase_begin("reading");
    assert_int_equal(lk_phase_now().step, 7);
    assert_true(lk_phase_now().has_clock);
    lk_phase_end(step);
    assert_string_equal(lk_phase_now().doing, "computing");
    assert_false(lk_phase_now().has_clock);
    lk_phase_end(outside);
    assert_null(lk_phase_now().doing);
}

static void the_curfew_leaves_time_for_steps_and_a_checkpoint(void **state)
{
    static const struct {
        double limit, other_limit, step, comes_at;
    } rows[] = {
        {100, 500, 1, 87},      /* a tenth, and three steps */
        {500, 100, 1, 87},      /* the earlier limit */
        {3600, 9000, 10, 3510}, /* at most a minute */
        {100, 500, 20, 40},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(rows); i++) {
        const double start = 1000;
        lk_curfew curfew = {0};
        assert_false(lk_curfew_has_come(&curfew, start, &(lk_log){0}));
        lk_curfew_set(&curfew, start, start + rows[i].limit, "one");
        lk_curfew_set(&curfew, start, start + rows[i].other_limit, "another");
        int steps = 0;
        while (!lk_curfew_has_come(&curfew, start + steps * rows[i].step, &(lk_log){0}))
            steps++;
        assert_int_equal((int)(steps * rows[i].step), (int)rows[i].comes_at);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_kernel_on_the_cpu_gives_a_pulse),
        UNIT_TEST(phases_nest_and_keep_the_step),
        UNIT_TEST(the_curfew_leaves_time_for_steps_and_a_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The one wait function: it ends when the work does, when the work fails, or at its deadline. */
#include "base/clock.h"
#include "base/wait.h"
#include "tests/unit/support/check.h"

typedef struct script {
    int64_t polls, done_at, fails_at; /* 0 is never */
    double first_poll_takes;
} script;

static lk_status follow(void *context, bool *done)
{
    script *s = context;
    if (++s->polls == 1)
        lk_sleep(s->first_poll_takes);
    *done = s->polls == s->done_at;
    return s->polls == s->fails_at ? lk_fail(LK_ERR_COMM, "the link is down") : LK_OK;
}

static void a_wait_ends_with_its_work(void **state)
{
    (void)state;
    script finishing = {.done_at = 50}, failing = {.fails_at = 7};
    expect_ok(lk_wait(LK_DEFAULT_TIMEOUT, "rank 1", follow, &finishing));
    expect_failure(lk_wait(LK_DEFAULT_TIMEOUT, "rank 1", follow, &failing), LK_ERR_COMM, "is down");
    expect_true(finishing.polls == 50 && failing.polls == 7);
}

static void a_wait_fails_at_its_deadline_and_not_before(void **state)
{
    (void)state;
    double start = lk_now();
    expect_failure(lk_wait(0.05, "rank 1", follow, &(script){0}), LK_ERR_TIMEOUT,
                   "waited 0.05 s for rank 1");
    expect_true(lk_now() - start >= 0.05);
}

/* A process that was itself suspended must not blame its peer. */
static void work_gets_a_last_look_after_the_deadline(void **state)
{
    (void)state;
    expect_ok(lk_wait(0.001, "rank 1", follow, &(script){.done_at = 2, .first_poll_takes = 0.01}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_wait_ends_with_its_work),
        UNIT_TEST(a_wait_fails_at_its_deadline_and_not_before),
        UNIT_TEST(work_gets_a_last_look_after_the_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

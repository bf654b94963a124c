#include "train/accounts.h"

#include "base/clock.h"

enum { SAMPLED_EVERY = 61 }; /* a prime, to meet every place of a block or an epoch */

/* `step` counts from 1. The first ones are timed more often, for a short run. */
static bool is_timed(const lk_accounts *accounts, int64_t step)
{
    if (step == accounts->wanted_step || accounts->profile ||
        !accounts->watch.device->backend->timer_create)
        return true;
    return step < SAMPLED_EVERY ? (step & (step - 1)) == 0 : step % SAMPLED_EVERY == 0;
}

void lk_accounts_begin_step(lk_accounts *accounts)
{
    if (is_timed(accounts, ++accounts->begun))
        lk_stopwatch_start(&accounts->watch, (lk_task){LK_TIME_DATA});
}

static lk_status book_lap(void *user, const lk_lap *lap)
{
    lk_accounts *accounts = user;
    double steps = (double)(accounts->ended - accounts->last_timed);
    accounts->seconds[lap->task.activity] += steps * (lap->end - lap->start);
    return accounts->profile ? lk_profile_add(accounts->profile, accounts->ended, lap) : LK_OK;
}

lk_status lk_accounts_end_step(lk_accounts *accounts)
{
    if (!is_timed(accounts, ++accounts->ended))
        return LK_OK;
    LK_TRY(lk_stopwatch_read(&accounts->watch, book_lap, accounts));
    accounts->last_timed = accounts->ended;
    return LK_OK;
}

lk_status lk_accounts_book(lk_accounts *accounts, lk_time_kind activity, double start)
{
    lk_lap lap = {{activity}, start, lk_now()};
    accounts->seconds[activity] += lap.end - lap.start;
    return accounts->profile ? lk_profile_add(accounts->profile, 0, &lap) : LK_OK;
}

void lk_accounts_total(const lk_accounts *accounts, double step_seconds,
                       double seconds[LK_TIME_KINDS])
{
    memcpy(seconds, accounts->seconds, sizeof accounts->seconds);
    for (int i = 0; accounts->last_timed && i < LK_TIME_KINDS_OF_STEPS; i++)
        seconds[i] *= (double)accounts->ended / (double)accounts->last_timed;
    lk_balance_steps(seconds, step_seconds);
}

void lk_balance_steps(double seconds[LK_TIME_KINDS], double total)
{
    double timed = 0;
    for (int i = 0; i < LK_TIME_OTHER; i++)
        timed += seconds[i];
    for (int i = 0; timed > total && i < LK_TIME_OTHER; i++)
        seconds[i] *= total / timed;
    seconds[LK_TIME_OTHER] = timed > total ? 0 : total - timed;
}

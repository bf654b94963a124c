#include "base/clock.h"
#include "comm/world.h"

#include <inttypes.h>
#include <string.h>

void lk_alarm_init(lk_alarm *alarm)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&alarm->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&alarm->lock, NULL);
}

void lk_alarm_free(lk_alarm *alarm)
{
    pthread_cond_destroy(&alarm->wake);
    pthread_mutex_destroy(&alarm->lock);
}

void lk_alarm_raise(lk_comm *comm, lk_status status)
{
    lk_alarm *alarm = &comm->alarm;
    pthread_mutex_lock(&alarm->lock);
    if (!alarm->raised)
        lk_error_keep(&alarm->cause, status);
    alarm->raised = true;
    pthread_cond_broadcast(&alarm->wake);
    pthread_mutex_unlock(&alarm->lock);
    if (!comm->heartbeat) /* there is no one to ask */
        lk_alarm_judge(alarm, alarm->cause.status, comm->rank, "");
}

void lk_alarm_judge(lk_alarm *alarm, lk_status status, int spokesman, const char *message)
{
    pthread_mutex_lock(&alarm->lock);
    if (!alarm->judged) {
        alarm->verdict.status = status;
        alarm->spokesman = spokesman;
        memccpy(alarm->verdict.message, message, '\0', sizeof alarm->verdict.message - 1);
    }
    alarm->judged = true;
    pthread_mutex_unlock(&alarm->lock);
}

void lk_alarm_nap(lk_alarm *alarm, const atomic_bool *flag, double seconds)
{
    double end = lk_now() + seconds;
    time_t whole = (time_t)end;
    struct timespec until = {whole, (long)((end - (double)whole) * 1e9)};
    pthread_mutex_lock(&alarm->lock);
    if (!*flag)
        pthread_cond_timedwait(&alarm->wake, &alarm->lock, &until);
    pthread_mutex_unlock(&alarm->lock);
}

void lk_alarm_signal(lk_alarm *alarm, atomic_bool *flag)
{
    pthread_mutex_lock(&alarm->lock);
    *flag = true;
    pthread_cond_broadcast(&alarm->wake);
    pthread_mutex_unlock(&alarm->lock);
}

lk_phrase lk_activity_text(const char *doing, int64_t step)
{
    if (!doing || !*doing)
        return lk_phrase_of("outside Lockstep's calls");
    return step ? lk_phrase_of("in step %" PRId64 ", %s", step, doing)
                : lk_phrase_of("while %s", doing);
}

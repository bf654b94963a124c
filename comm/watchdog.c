#include "comm/watchdog.h"

#include "base/clock.h"
#include "base/pulse.h"
#include "base/thread.h"
#include "comm/heartbeat.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static const double LOOK_EVERY = 0.05;

/* A device's own deadline passes first, and says more. */
static const double STUCK_MARGIN = 0.5;

/* A set-up that ends so soon after a stop is left to end in the usual way, with a checkpoint. */
static const double ABANDON_AFTER = 1;

/* For the caller's thread to come and take a verdict. The others leave the spokesman time to speak,
 * since the launcher ends all ranks at the first exit. */
static const double SPOKESMANS_GRACE = 1, OTHERS_GRACE = 5, TURN = 3;

static struct {
    lk_hang_fn *call;
    void *user;
} handler;

struct lk_watchdog {
    lk_comm *comm;
    pthread_t thread;
    atomic_bool closing;

    int64_t own_progress, others_progress;
    struct timespec processor_time;
    double stalled; /* seconds of waiting, with no progress on any rank */
    double stopping, since_raised, since_judged;
};

void lk_on_hang(lk_hang_fn *call, void *user)
{
    handler.call = call;
    handler.user = user;
}

static void end_process(lk_status status, const char *message)
{
    if (handler.call)
        handler.call(handler.user, status, message);
    else if (message)
        dprintf(STDERR_FILENO, "lockstep: error: %s\n", message);
    _exit(EXIT_FAILURE);
}

void lk_watchdog_hand_over(const lk_comm *comm)
{
    if (handler.call)
        end_process(comm->broken.status,
                    comm->spokesman == comm->rank ? comm->broken.message : NULL);
}

static bool used_the_processor(lk_watchdog *self, const lk_phase *phase)
{
    struct timespec before = self->processor_time, *now = &self->processor_time;
    return phase->has_clock && clock_gettime(phase->clock, now) == 0 &&
           (now->tv_sec != before.tv_sec || now->tv_nsec != before.tv_nsec);
}

static void measure(lk_watchdog *self, const lk_phase *phase, bool waiting, double elapsed)
{
    lk_vitals *vitals = &self->comm->vitals;
    if (used_the_processor(self, phase) && !waiting)
        lk_pulse();
    int64_t own = lk_pulse_count(), others = vitals->others_progress;
    bool got_on = own != self->own_progress, any_got_on = got_on || others != self->others_progress;
    self->own_progress = own;
    self->others_progress = others;
    vitals->still = got_on || waiting ? 0 : vitals->still + elapsed;
    self->stalled = any_got_on || !waiting ? 0 : self->stalled + elapsed;
    const atomic_bool *stop = vitals->stop;
    self->stopping = stop && *stop ? self->stopping + elapsed : 0;
    vitals->samples++;
    vitals->waits += waiting;
}

static bool is_stuck(const lk_comm *comm, const lk_phase *phase)
{
    return phase->doing && comm->vitals.still > comm->timeout + STUCK_MARGIN;
}

static lk_status find_trouble(const lk_watchdog *self, const lk_phase *phase, const char *awaited)
{
    const lk_comm *comm = self->comm;
    double timeout = comm->timeout;
    if (handler.call && self->stopping > ABANDON_AFTER)
        return lk_fail(LK_INTERRUPTED, "stopped before the first step, so nothing has changed; run "
                                       "the same command to go on");
    if (is_stuck(comm, phase))
        return lk_fail(LK_ERR_TIMEOUT, "%s; " LK_RAISE_TIMEOUT,
                       lk_stuck_text(comm, comm->rank, phase->doing, phase->step).text);
    if (self->stalled > timeout + lk_heartbeat_delay(comm))
        return lk_fail(LK_ERR_TIMEOUT, "%s waited %g s for %s", lk_rank_text(comm, comm->rank).text,
                       timeout, awaited);
    return LK_OK;
}

static double grace_for(const lk_comm *comm)
{
    if (comm->alarm.verdict.message[0] || comm->alarm.cause.status != LK_ERR_TIMEOUT)
        return comm->alarm.spokesman == comm->rank ? SPOKESMANS_GRACE : OTHERS_GRACE;
    /* Without a roll call each rank speaks for itself, so they take turns. */
    return SPOKESMANS_GRACE + TURN * fmin(comm->rank, 2);
}

/* The caller has the verdict, but has not yet returned it. */
static bool is_slow_to_end(const lk_watchdog *self, const lk_phase *phase)
{
    const lk_comm *comm = self->comm;
    bool is_awaited = handler.call && comm->heartbeat && comm->alarm.spokesman == comm->rank;
    return is_stuck(comm, phase) || self->stalled > comm->timeout + OTHERS_GRACE ||
           (is_awaited && self->since_judged > TURN);
}

static void follow_alarm(lk_watchdog *self, const lk_phase *phase, bool waiting, double elapsed)
{
    lk_comm *comm = self->comm;
    lk_alarm *alarm = &comm->alarm;
    if ((self->since_raised += elapsed) > 2 * LK_ROLL_CALL_SECONDS) /* MPI itself hangs */
        lk_alarm_judge(alarm, alarm->cause.status, comm->rank, "");
    if (!alarm->judged)
        return;
    self->since_judged = phase->doing || waiting ? self->since_judged + elapsed : 0;
    bool hangs = alarm->taken ? is_slow_to_end(self, phase) : self->since_judged > grace_for(comm);
    if (!hangs)
        return;
    lk_error_raise(alarm->verdict.message[0] ? &alarm->verdict : &alarm->cause);
    if (comm->size > 1 && alarm->cause.status != LK_ERR_TIMEOUT &&
        alarm->cause.status != LK_INTERRUPTED)
        lk_error_add_context(NULL, "rank %d", comm->rank);
    end_process(alarm->verdict.status, alarm->spokesman == comm->rank ? lk_last_error() : NULL);
}

static void *watch(void *watchdog)
{
    lk_watchdog *self = watchdog;
    lk_comm *comm = self->comm;
    for (double last = lk_now(); !self->closing;) {
        double now = lk_now(), elapsed = fmin(now - last, LK_LONGEST_GAP);
        last = now;
        lk_phase phase = lk_phase_now();
        const char *awaited = comm->vitals.awaited;
        measure(self, &phase, awaited, elapsed);
        if (comm->alarm.raised) {
            follow_alarm(self, &phase, awaited, elapsed);
        } else {
            lk_status trouble = find_trouble(self, &phase, awaited);
            if (trouble != LK_OK)
                lk_alarm_raise(comm, trouble);
        }
        lk_alarm_nap(&comm->alarm, &self->closing, LOOK_EVERY);
    }
    return NULL;
}

lk_status lk_watchdog_start(lk_comm *comm, bool among_others)
{
    if (!among_others && !handler.call)
        return LK_OK;
    lk_watchdog *self;
    LK_TRY(LK_NEW(self, 1));
    self->comm = comm;
    lk_status status = lk_thread_start(&self->thread, watch, self);
    if (status == LK_OK)
        comm->watchdog = self;
    else
        free(self);
    return status;
}

void lk_watchdog_stop(lk_comm *comm)
{
    lk_watchdog *self = comm->watchdog;
    if (!self)
        return;
    lk_alarm_signal(&comm->alarm, &self->closing);
    pthread_join(self->thread, NULL);
    free(self);
    comm->watchdog = NULL;
}

void lk_comm_abandon_on(lk_comm *comm, atomic_bool *stop)
{
    comm->vitals.stop = stop;
}

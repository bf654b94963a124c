/* How a rank's threads end a job that cannot go on (docs/cluster.md has the rules).
 *
 * The caller's thread, the watchdog or the heartbeat *raises* the alarm. The heartbeat then holds a
 * roll call, which *judges* what is wrong and who shall say so. The caller's thread *takes* that
 * verdict at its next wait; if it never comes, the watchdog ends the process. */
#ifndef LK_COMM_ALARM_H
#define LK_COMM_ALARM_H

#include "base/text.h"
#include "comm/comm.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct lk_alarm {
    atomic_bool raised, judged, taken;
    lk_error cause;   /* this rank's, once raised; LK_ERR_TIMEOUT unless it failed by itself */
    lk_error verdict; /* once judged; its message is empty if there is nothing to add */
    int spokesman;

    pthread_mutex_t lock;
    pthread_cond_t wake;
} lk_alarm;

/* What the threads know of the rank's progress. */
typedef struct lk_vitals {
    _Atomic(const char *) awaited; /* while the caller waits for other ranks; a literal */
    _Atomic double still;          /* seconds without progress, other than in such a wait */
    atomic_llong others_progress;  /* changes whenever another rank gets on */
    atomic_uint samples, waits;    /* the watchdog's looks, and those that found the rank waiting */
    atomic_bool *_Atomic stop;     /* see lk_comm_abandon_on() */
} lk_vitals;

void lk_alarm_init(lk_alarm *alarm);
void lk_alarm_free(lk_alarm *alarm);

/* With this thread's latest failure. Only the first call counts. */
void lk_alarm_raise(lk_comm *comm, lk_status status);

/* With `message`, which may be empty. Only the first call counts. */
void lk_alarm_judge(lk_alarm *alarm, lk_status status, int spokesman, const char *message);

/* Sleeps, unless or until `flag` is set by lk_alarm_signal(), or the alarm is raised. */
void lk_alarm_nap(lk_alarm *alarm, const atomic_bool *flag, double seconds);
void lk_alarm_signal(lk_alarm *alarm, atomic_bool *flag);

/* A thread that is away for longer was stopped, perhaps with the whole job. No deadline counts more
 * of such a gap. */
#define LK_LONGEST_GAP 0.5

/* "in step 7, computing", or "while loading the data". */
lk_phrase lk_activity_text(const char *doing, int64_t step);

#define LK_RAISE_TIMEOUT "if that can rightly take so long, raise distributed.timeout"

#endif

/* Waiting for other ranks, and giving up on them. */
#include "base/clock.h"
#include "base/pulse.h"
#include "comm/heartbeat.h"

#include <math.h>

typedef struct watched {
    const lk_comm *comm;
    const char *what;
    lk_poll_fn *poll;
    void *context;
    double start;
} watched;

static lk_status give_up(const watched *w)
{
    double waited = lk_now() - w->start, timeout = w->comm->timeout;
    return waited < timeout ? lk_fail(LK_ERR_TIMEOUT, "waited for %s", w->what)
                            : lk_fail(LK_ERR_TIMEOUT, "waited %g s for %s", timeout, w->what);
}

static lk_status poll_and_listen(void *context, bool *done)
{
    const watched *w = context;
    lk_heartbeat_report(w->comm);
    /* The wait stands until the verdict, so that the roll call finds the rank in it. */
    return w->comm->alarm.judged ? give_up(w) : w->poll(w->context, done);
}

lk_status lk_comm_wait(lk_comm *comm, const char *what, lk_poll_fn *poll, void *context)
{
    comm->vitals.awaited = what;
    lk_status status = comm->size == 1 ? lk_wait(comm->timeout, what, poll, context)
                                       : lk_wait(INFINITY, what, poll_and_listen,
                                                 &(watched){comm, what, poll, context, lk_now()});
    if (status != LK_OK && comm->alarm.judged)
        comm->alarm.taken = true;
    comm->vitals.awaited = NULL;
    lk_pulse();
    return status;
}

static lk_status poll_request(void *request, bool *done)
{
    int flag = 0;
    LK_TRY(lk_mpi_status(MPI_Test(request, &flag, MPI_STATUS_IGNORE)));
    *done = flag;
    return LK_OK;
}

lk_status lk_comm_complete(lk_comm *comm, int result, MPI_Request *request, const char *what)
{
    lk_status status = lk_mpi_status(result);
    if (status == LK_OK)
        status = lk_comm_wait(comm, what, poll_request, request);
    return lk_comm_break(comm, status);
}

/* The watchdog sees to it that there is one. */
static lk_status poll_verdict(void *alarm, bool *done)
{
    *done = ((const lk_alarm *)alarm)->judged;
    return LK_OK;
}

/* Joins what the roll call found to this rank's own failure, the latest. */
static lk_status explain(const lk_comm *comm, lk_status status)
{
    const lk_alarm *alarm = &comm->alarm;
    if (alarm->verdict.status == LK_INTERRUPTED)
        return lk_fail(LK_INTERRUPTED, "%s",
                       alarm->verdict.message[0] ? alarm->verdict.message : alarm->cause.message);
    if (alarm->verdict.message[0])
        lk_error_set(NULL, "%s (this rank: %s)", alarm->verdict.message, lk_last_error());
    else if (status == LK_ERR_TIMEOUT && alarm->cause.status == LK_ERR_TIMEOUT)
        lk_error_set(NULL, "%s; " LK_RAISE_TIMEOUT, lk_last_error());
    else if (status == LK_ERR_TIMEOUT) /* the heartbeat met the failure */
        status = lk_error_raise(&alarm->cause);
    if (comm->size == 1)
        return status;
    if (!alarm->verdict.message[0])
        lk_error_add_context(NULL, "rank %d", comm->rank);
    return status == LK_ERR_TIMEOUT ? status : LK_ERR_COMM;
}

lk_status lk_comm_break(lk_comm *comm, lk_status status)
{
    if (status == LK_OK || lk_comm_is_broken(comm))
        return lk_error_raise(&comm->broken);
    lk_alarm_raise(comm, status);
    lk_wait(INFINITY, "a verdict", poll_verdict, &comm->alarm);
    comm->spokesman = comm->alarm.spokesman;
    lk_error_keep(&comm->broken, explain(comm, status));
    comm->alarm.taken = true;
    return comm->broken.status;
}

bool lk_comm_is_broken(const lk_comm *comm)
{
    return comm && comm->broken.status != LK_OK;
}

int lk_comm_spokesman(const lk_comm *comm)
{
    return comm ? comm->spokesman : 0;
}

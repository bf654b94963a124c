/* Waiting for other ranks, and giving up on them. */
#include "base/clock.h"
#include "comm/roll_call.h"

/* A healthy step's waits are over sooner, and pay nothing for the listening. */
static const double LISTEN_AFTER_SECONDS = 0.1;

typedef struct watched {
    const lk_comm *comm;
    const char *what;
    lk_poll_fn *poll;
    void *context;
    double listen_from;
} watched;

static lk_status poll_and_listen(void *context, bool *done)
{
    const watched *w = context;
    LK_TRY(w->poll(w->context, done));
    if (*done || lk_now() < w->listen_from || !lk_roll_is_called(w->comm))
        return LK_OK;
    return lk_fail(LK_ERR_TIMEOUT, "another rank gave up while this one waited for %s", w->what);
}

lk_status lk_comm_wait(lk_comm *comm, const char *what, lk_poll_fn *poll, void *context)
{
    if (!comm->joined || comm->size == 1)
        return lk_wait(comm->timeout, what, poll, context);
    return lk_wait(comm->timeout, what, poll_and_listen,
                   &(watched){comm, what, poll, context, lk_now() + LISTEN_AFTER_SECONDS});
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

lk_status lk_comm_break(lk_comm *comm, lk_status status)
{
    if (status == LK_OK || lk_comm_is_broken(comm))
        return lk_error_raise(&comm->broken);
    bool timed_out = status == LK_ERR_TIMEOUT;
    if (timed_out)
        lk_error_set(
            NULL, "%s; if a step, or loading the data, can take so long, raise distributed.timeout",
            lk_last_error());
    lk_error_keep(&comm->broken, status);
    if (comm->size == 1)
        return status;

    comm->spokesman = comm->rank;
    lk_phrase silent = comm->joined ? lk_roll_call(comm, status) : (lk_phrase){""};
    lk_error_raise(&comm->broken);
    if (timed_out && silent.text[0])
        lk_error_add_context(NULL, "no answer from %s, as seen from rank %d", silent.text,
                             comm->rank);
    else
        lk_error_add_context(NULL, "rank %d", comm->rank);
    lk_error_keep(&comm->broken, timed_out ? status : LK_ERR_COMM);
    return comm->broken.status;
}

bool lk_comm_is_broken(const lk_comm *comm)
{
    return comm->broken.status != LK_OK;
}

int lk_comm_spokesman(const lk_comm *comm)
{
    return comm ? comm->spokesman : 0;
}

#include "comm/roll_call.h"

#include "base/wait.h"

static const double ANSWER_SECONDS = 2, LISTEN_SECONDS = 0.02;

/* Who has the most to tell speaks. */
typedef enum standing { SILENT, ANSWERS, MISSED_DEADLINE, FAILED } standing;

typedef struct roll {
    const lk_comm *comm;
    unsigned char *standings;
    int heard;
} roll;

bool lk_roll_is_called(const lk_comm *comm)
{
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, LK_TAG_ROLL_CALL, comm->mpi, &found, MPI_STATUS_IGNORE);
    return found;
}

static lk_status poll_for_call(void *comm, bool *done)
{
    *done = lk_roll_is_called(comm);
    return LK_OK;
}

static lk_status poll_answers(void *context, bool *done)
{
    roll *r = context;
    for (int found = 1; found;) {
        MPI_Status from;
        LK_TRY(lk_mpi_status(
            MPI_Iprobe(MPI_ANY_SOURCE, LK_TAG_ROLL_CALL, r->comm->mpi, &found, &from)));
        if (found) /* its one byte is here already, so this does not wait */
            LK_TRY(
                lk_mpi_status(MPI_Recv(&r->standings[from.MPI_SOURCE], 1, MPI_BYTE, from.MPI_SOURCE,
                                       LK_TAG_ROLL_CALL, r->comm->mpi, MPI_STATUS_IGNORE)));
        r->heard += found;
    }
    *done = r->heard >= r->comm->size - 1;
    return LK_OK;
}

static void call_all(const lk_comm *comm, standing own)
{
    static const unsigned char bytes[] = {SILENT, ANSWERS, MISSED_DEADLINE, FAILED};
    for (int rank = 0; rank < comm->size; rank++) {
        MPI_Request request;
        if (rank != comm->rank && MPI_Isend(&bytes[own], 1, MPI_BYTE, rank, LK_TAG_ROLL_CALL,
                                            comm->mpi, &request) == MPI_SUCCESS)
            MPI_Request_free(&request);
    }
}

lk_phrase lk_roll_call(lk_comm *comm, lk_status cause)
{
    lk_phrase silent = {""};
    roll r = {comm};
    comm->spokesman = comm->rank;
    if (LK_NEW(r.standings, comm->size) != LK_OK)
        return silent;
    /* The culprit, should it wake, finds its own deadline long past, but also that it was called.
     */
    standing own = cause != LK_ERR_TIMEOUT ? FAILED : MISSED_DEADLINE;
    if (own == MISSED_DEADLINE && lk_wait(LISTEN_SECONDS, "a call", poll_for_call, comm) == LK_OK)
        own = ANSWERS;
    r.standings[comm->rank] = (unsigned char)own;
    call_all(comm, own);
    lk_wait(ANSWER_SECONDS, "answers", poll_answers, &r);
    /* The last answers need a moment of progress to leave. */
    lk_wait(LISTEN_SECONDS, "nothing", poll_for_call, comm);

    comm->spokesman = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        if (r.standings[rank] == SILENT)
            lk_phrase_add(&silent, "%srank %d", silent.text[0] ? ", " : "", rank);
        if (r.standings[rank] > r.standings[comm->spokesman])
            comm->spokesman = rank;
    }
    free(r.standings);
    return silent;
}

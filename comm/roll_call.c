#include "comm/roll_call.h"

#include "base/pulse.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NAMED = 6 };

lk_activity lk_activity_now(void)
{
    lk_phase phase = lk_phase_now();
    lk_activity activity = {phase.step};
    snprintf(activity.doing, sizeof activity.doing, "%s", phase.doing ? phase.doing : "");
    return activity;
}

lk_status lk_roll_init(lk_roll *roll, int ranks)
{
    LK_TRY(LK_NEW(roll->answers, ranks));
    LK_TRY(LK_NEW(roll->was_heard, ranks));
    return LK_NEW(roll->calls, ranks);
}

void lk_roll_free(lk_roll *roll)
{
    free(roll->answers);
    free(roll->was_heard);
    free(roll->calls);
}

bool lk_roll_is_called(const lk_comm *comm)
{
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, LK_TAG_ROLL_CALL, comm->mpi, &found, MPI_STATUS_IGNORE);
    return found;
}

lk_phrase lk_stuck_text(const lk_comm *comm, int rank, const char *doing, int64_t step)
{
    return lk_phrase_of("%s is stuck %s, with no progress for %g s", lk_rank_text(comm, rank).text,
                        lk_activity_text(doing, step).text, comm->timeout);
}

static lk_answer own_answer(const lk_comm *comm, bool is_late)
{
    const char *awaited = comm->vitals.awaited;
    lk_answer own = {.status = comm->alarm.cause.status,
                     .is_stuck = comm->vitals.still > comm->timeout / 2,
                     .activity = lk_activity_now()};
    own.standing = is_late                        ? LK_LATE
                   : own.status != LK_ERR_TIMEOUT ? LK_FAILED
                   : awaited                      ? LK_WAITING
                                                  : LK_BUSY;
    snprintf(own.awaited, sizeof own.awaited, "%s", awaited ? awaited : "");
    return own;
}

typedef struct hearing {
    lk_roll *roll;
    const lk_comm *comm;
    int heard;
} hearing;

static lk_status poll_answers(void *context, bool *done)
{
    hearing *h = context;
    MPI_Comm mpi = h->comm->mpi;
    for (int found = 1; found; h->heard += found) {
        MPI_Status from;
        LK_TRY(lk_mpi_status(MPI_Iprobe(MPI_ANY_SOURCE, LK_TAG_ROLL_CALL, mpi, &found, &from)));
        if (found) /* it is short and here already, so this does not wait */
            LK_TRY(lk_mpi_status(MPI_Recv(&h->roll->answers[from.MPI_SOURCE], sizeof(lk_answer),
                                          MPI_BYTE, from.MPI_SOURCE, LK_TAG_ROLL_CALL, mpi,
                                          MPI_STATUS_IGNORE)));
    }
    int all_sent = 0; /* a call that fails is no reason to stop listening */
    MPI_Testall(h->comm->size, h->roll->calls, &all_sent, MPI_STATUSES_IGNORE);
    *done = all_sent && h->heard == h->comm->size - 1;
    return LK_OK;
}

/* These leave their finding as this thread's latest failure, if they have one. */

static bool name_the_silent(const lk_roll *roll, const lk_comm *comm)
{
    const lk_activity *own = &roll->answers[comm->rank].activity;
    int found = 0;
    lk_error_set(NULL, "no answer from");
    for (int rank = 0; rank < comm->size; rank++) {
        const lk_answer *answer = &roll->answers[rank];
        if (answer->standing > LK_LATE || rank == comm->rank || found++ >= MOST_NAMED)
            continue;
        lk_error_set(NULL, "%s%s %s", lk_last_error(), found > 1 ? "," : "",
                     lk_rank_text(comm, rank).text);
        if (roll->was_heard[rank])
            lk_error_set(NULL, "%s (last heard %s)", lk_last_error(),
                         lk_activity_text(answer->activity.doing, answer->activity.step).text);
    }
    if (found > MOST_NAMED)
        lk_error_set(NULL, "%s and %d more", lk_last_error(), found - MOST_NAMED);
    lk_error_set(NULL, "%s: dead, stopped or cut off, as seen from %s %s", lk_last_error(),
                 lk_rank_text(comm, comm->rank).text, lk_activity_text(own->doing, own->step).text);
    return found;
}

static bool name_the_stuck(const lk_roll *roll, const lk_comm *comm)
{
    int found = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        const lk_activity *activity = &roll->answers[rank].activity;
        if (roll->answers[rank].is_stuck && found++ < MOST_NAMED)
            lk_error_set(NULL, "%s%s%s", found > 1 ? lk_last_error() : "", found > 1 ? "; " : "",
                         lk_stuck_text(comm, rank, activity->doing, activity->step).text);
    }
    if (found > MOST_NAMED)
        lk_error_set(NULL, "%s; so are %d more", lk_last_error(), found - MOST_NAMED);
    if (found)
        lk_error_set(NULL, "%s; " LK_RAISE_TIMEOUT, lk_last_error());
    return found;
}

/* Neighbours that wait for the same are listed once. */
static void list_the_waits(const lk_roll *roll, const lk_comm *comm)
{
    lk_error_set(NULL, "all ranks answer, but none gets on");
    for (int first = 0, last = 0, listed = 0; first < comm->size && listed < MOST_NAMED;
         first = ++last, listed++) {
        const lk_answer *answer = &roll->answers[first];
        while (last + 1 < comm->size &&
               strcmp(roll->answers[last + 1].awaited, answer->awaited) == 0 &&
               roll->answers[last + 1].activity.step == answer->activity.step)
            last++;
        lk_error_set(NULL, "%s%s rank %d%s %s %s", lk_last_error(), listed ? ";" : ":", first,
                     last > first ? lk_phrase_of(" to rank %d", last).text : "",
                     answer->awaited[0] ? lk_phrase_of("waiting for %s", answer->awaited).text
                                        : "busy",
                     lk_activity_text(answer->activity.doing, answer->activity.step).text);
    }
    lk_error_set(NULL, "%s; " LK_RAISE_TIMEOUT, lk_last_error());
    if (comm->spans_hosts)
        lk_add_network_advice(comm->members, comm->size);
}

void lk_roll_call(lk_roll *roll, lk_comm *comm, bool is_late)
{
    lk_answer *own = &roll->answers[comm->rank];
    *own = own_answer(comm, is_late);
    for (int rank = 0; rank < comm->size; rank++)
        if (rank == comm->rank || MPI_Isend(own, sizeof *own, MPI_BYTE, rank, LK_TAG_ROLL_CALL,
                                            comm->mpi, &roll->calls[rank]) != MPI_SUCCESS)
            roll->calls[rank] = MPI_REQUEST_NULL;
    lk_wait(LK_ROLL_CALL_SECONDS, "answers", poll_answers, &(hearing){roll, comm});

    int spokesman = comm->rank;
    for (int rank = comm->size; rank-- > 0;)
        if (roll->answers[rank].standing > roll->answers[spokesman].standing ||
            (roll->answers[rank].standing == roll->answers[spokesman].standing && rank < spokesman))
            spokesman = rank;
    const lk_answer *speaker = &roll->answers[spokesman];
    if (speaker->standing == LK_FAILED) {
        lk_status status = speaker->status == LK_INTERRUPTED ? LK_INTERRUPTED : own->status;
        lk_phrase news = lk_phrase_of("%s gave up", lk_rank_text(comm, spokesman).text);
        lk_alarm_judge(&comm->alarm, status, spokesman, spokesman == comm->rank ? "" : news.text);
        return;
    }
    if (!name_the_silent(roll, comm) && !name_the_stuck(roll, comm))
        list_the_waits(roll, comm);
    lk_alarm_judge(&comm->alarm, LK_ERR_TIMEOUT, spokesman, lk_last_error());
}

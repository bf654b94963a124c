#include "comm/heartbeat.h"

#include "base/clock.h"
#include "base/pulse.h"
#include "base/thread.h"
#include "comm/stragglers.h"

#include <math.h>
#include <stdio.h>

/* Rank 0 takes in a thousand beats a second at most. */
static const double SHORTEST_PERIOD = 0.1, PERIOD_PER_RANK = 1e-3;

/* However short the timeout, a rank is not dead before it has missed so many beats. */
enum { FEWEST_MISSED = 20 };

typedef struct beat {
    int64_t progress;
    lk_activity activity;
    lk_waiting waiting;
    bool is_last;
} beat;

/* A beat is sent synchronously, and the next only after it. Else those to a stopped rank would use
 * up MPI's buffers, and leave none for the roll call. */
typedef struct peer {
    beat outgoing, incoming, latest;
    MPI_Request send, receive;
    atomic_bool heard;
    double silent;
} peer;

struct lk_heartbeat {
    lk_comm *comm;
    pthread_t thread;
    atomic_bool closing;
    int first, end; /* the ranks that it watches */
    peer *peers;    /* by rank */
    lk_roll roll;
    lk_stragglers stragglers;
};

static double period_of(const lk_comm *comm)
{
    return fmax(SHORTEST_PERIOD, PERIOD_PER_RANK * comm->size);
}

double lk_heartbeat_delay(const lk_comm *comm)
{
    return comm->heartbeat ? 4 * period_of(comm) : SHORTEST_PERIOD;
}

static lk_status is_over(MPI_Request *request, int *over)
{
    return lk_mpi_status(MPI_Test(request, over, MPI_STATUS_IGNORE));
}

static lk_status expect_beat(const lk_heartbeat *self, int rank)
{
    peer *p = &self->peers[rank];
    return lk_mpi_status(MPI_Irecv(&p->incoming, sizeof(beat), MPI_BYTE, rank, LK_TAG_HEARTBEAT,
                                   self->comm->mpi, &p->receive));
}

static lk_status listen_to(lk_heartbeat *self, int rank)
{
    peer *p = &self->peers[rank];
    int arrived = 0;
    if (!p->latest.is_last)
        LK_TRY(is_over(&p->receive, &arrived));
    if (!arrived)
        return LK_OK;
    p->heard = true;
    self->comm->vitals.others_progress += p->incoming.progress - p->latest.progress;
    p->latest = p->incoming;
    self->roll.answers[rank].activity = p->latest.activity;
    self->roll.was_heard[rank] = true;
    lk_stragglers_note(&self->stragglers, rank, p->latest.waiting, &p->latest.activity);
    return p->latest.is_last ? LK_OK : expect_beat(self, rank);
}

/* `*parted` is cleared unless both have had the other's last beat. */
static lk_status speak_to(const lk_heartbeat *self, int rank, const beat *own, bool *parted)
{
    peer *p = &self->peers[rank];
    int taken;
    LK_TRY(is_over(&p->send, &taken));
    *parted = *parted && taken && p->outgoing.is_last && p->latest.is_last;
    if (!taken || p->outgoing.is_last)
        return LK_OK;
    p->outgoing = *own;
    return lk_mpi_status(MPI_Issend(&p->outgoing, sizeof(beat), MPI_BYTE, rank, LK_TAG_HEARTBEAT,
                                    self->comm->mpi, &p->send));
}

static lk_status check_alive(const lk_heartbeat *self, int rank, double elapsed)
{
    const lk_comm *comm = self->comm;
    peer *p = &self->peers[rank];
    p->silent = atomic_exchange(&p->heard, false) || p->latest.is_last ? 0 : p->silent + elapsed;
    if (p->silent <= fmax(comm->timeout, FEWEST_MISSED * period_of(comm)))
        return LK_OK;
    return lk_fail(LK_ERR_TIMEOUT, "%s was silent for %.0f s", lk_rank_text(comm, rank).text,
                   p->silent);
}

static lk_status beat_once(lk_heartbeat *self, double elapsed, bool *parted)
{
    lk_comm *comm = self->comm;
    for (int rank = self->first; rank < self->end; rank++) {
        LK_TRY(listen_to(self, rank));
        LK_TRY(check_alive(self, rank, elapsed));
    }
    beat own = {lk_pulse_count() + (comm->rank ? 0 : comm->vitals.others_progress),
                lk_activity_now(),
                {comm->vitals.samples, comm->vitals.waits},
                self->closing};
    *parted = true;
    for (int rank = self->first; rank < self->end; rank++)
        LK_TRY(speak_to(self, rank, &own, parted));
    if (comm->rank == 0) {
        lk_stragglers_note(&self->stragglers, 0, own.waiting, &own.activity);
        lk_stragglers_review(&self->stragglers, comm, elapsed);
    }
    return lk_roll_is_called(comm) ? lk_fail(LK_ERR_TIMEOUT, "another rank gave up") : LK_OK;
}

static void *keep_beating(void *heartbeat)
{
    lk_heartbeat *self = heartbeat;
    lk_comm *comm = self->comm;
    lk_status status = LK_OK;
    for (int rank = self->first; status == LK_OK && rank < self->end; rank++)
        status = expect_beat(self, rank);
    double last = lk_now(), woke_at = -INFINITY;
    for (bool parted = false; status == LK_OK && !comm->alarm.raised;) {
        double now = lk_now(), away = now - last - period_of(comm);
        woke_at = away > LK_ROLL_CALL_SECONDS / 2 ? now : woke_at;
        status = beat_once(self, fmin(now - last, period_of(comm) + LK_LONGEST_GAP), &parted);
        last = now;
        if (status == LK_OK && parted)
            return NULL;
        if (status == LK_OK && self->closing)
            lk_sleep(200e-6);
        else if (status == LK_OK)
            lk_alarm_nap(&comm->alarm, &self->closing, period_of(comm));
    }
    lk_alarm_raise(comm, status);
    double now = lk_now();
    lk_roll_call(&self->roll, comm,
                 now - woke_at < LK_ROLL_CALL_SECONDS ||
                     now - last - period_of(comm) > LK_ROLL_CALL_SECONDS / 2);
    for (int rank = self->first; rank < self->end; rank++)
        if (self->peers[rank].receive != MPI_REQUEST_NULL) /* its buffer is about to go */
            MPI_Cancel(&self->peers[rank].receive);
    return NULL;
}

static void free_heartbeat(lk_heartbeat *self)
{
    if (!self)
        return;
    lk_roll_free(&self->roll);
    lk_stragglers_free(&self->stragglers);
    free(self->peers);
    free(self);
}

static lk_status create(lk_comm *comm, lk_heartbeat **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_heartbeat *self = *out;
    self->comm = comm;
    self->first = comm->rank ? 0 : 1;
    self->end = comm->rank ? 1 : comm->size;
    LK_TRY(LK_NEW(self->peers, self->end));
    for (int rank = 0; rank < self->end; rank++)
        self->peers[rank].send = self->peers[rank].receive = MPI_REQUEST_NULL;
    LK_TRY(lk_roll_init(&self->roll, comm->size));
    return lk_stragglers_init(&self->stragglers, self->end);
}

lk_status lk_heartbeat_start(lk_comm *comm)
{
    lk_heartbeat *self;
    lk_status status = lk_comm_agree(comm, create(comm, &self));
    if (status == LK_OK && self) {
        comm->heartbeat = self;
        status = lk_thread_start(&self->thread, keep_beating, self);
    }
    if (status != LK_OK) {
        comm->heartbeat = NULL;
        free_heartbeat(self);
    }
    return status;
}

void lk_heartbeat_stop(lk_comm *comm)
{
    lk_heartbeat *self = comm->heartbeat;
    if (!self)
        return;
    lk_alarm_signal(&comm->alarm, &self->closing);
    pthread_join(self->thread, NULL);
    comm->heartbeat = NULL;
    free_heartbeat(self);
}

void lk_heartbeat_note(const lk_comm *comm, int rank)
{
    const lk_heartbeat *self = comm->heartbeat;
    if (self && rank >= self->first && rank < self->end)
        self->peers[rank].heard = true;
}

void lk_heartbeat_report(const lk_comm *comm)
{
    lk_heartbeat *self = comm->heartbeat;
    if (self)
        lk_stragglers_report(&self->stragglers, &comm->log);
}

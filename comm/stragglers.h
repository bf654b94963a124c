/* Finding the ranks that hold the others up: they wait much less than the rest. */
#ifndef LK_COMM_STRAGGLERS_H
#define LK_COMM_STRAGGLERS_H

#include "comm/roll_call.h"

/* Running counts, which may wrap: looks at a rank, and those that found it waiting. */
typedef struct lk_waiting {
    unsigned samples, waits;
} lk_waiting;

typedef struct lk_stragglers {
    int ranks;
    struct lk_rank_pace *paces;
    double *shares;
    double watched, since_finding, pause;
    lk_phrase finding;
    atomic_bool has_finding; /* which passes `finding` from one thread to the other */
} lk_stragglers;

/* Starts zeroed. */
lk_status lk_stragglers_init(lk_stragglers *self, int ranks);
void lk_stragglers_free(lk_stragglers *self);

/* For the heartbeat. */
void lk_stragglers_note(lk_stragglers *self, int rank, lk_waiting waiting,
                        const lk_activity *activity);
void lk_stragglers_review(lk_stragglers *self, const lk_comm *comm, double elapsed);

/* For the caller's thread. */
void lk_stragglers_report(lk_stragglers *self, const lk_log *log);

#endif

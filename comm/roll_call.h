/* After a fault that the ranks cannot vote on, finding out what is wrong and who should say so.
 *
 * A rank that is waiting may be waiting for a sound one, which itself waits for the culprit. So the
 * first to give up calls all the others, each of which calls all in its turn. */
#ifndef LK_COMM_ROLL_CALL_H
#define LK_COMM_ROLL_CALL_H

#include "comm/world.h"

/* The longest that it takes. */
#define LK_ROLL_CALL_SECONDS 2.0

/* A phase, as it travels. */
typedef struct lk_activity {
    int64_t step;
    char doing[32];
} lk_activity;

lk_activity lk_activity_now(void);

/* Who has the most to tell, and is the most able to, speaks. */
typedef enum lk_standing {
    LK_SILENT,
    LK_LATE, /* it was stopped until a moment ago, so the others may have given up on it */
    LK_BUSY,
    LK_WAITING,
    LK_FAILED,
} lk_standing;

typedef struct lk_answer {
    lk_standing standing;
    lk_status status;
    bool is_stuck;
    lk_activity activity;
    char awaited[64];
} lk_answer;

/* Made beforehand, since a fault may be a lack of memory. All are by rank. */
typedef struct lk_roll {
    lk_answer *answers;
    bool *was_heard; /* a silent rank's activity is that of its last heartbeat */
    MPI_Request *calls;
} lk_roll;

lk_status lk_roll_init(lk_roll *roll, int ranks);
void lk_roll_free(lk_roll *roll);

/* True if another rank has begun one. */
bool lk_roll_is_called(const lk_comm *comm);

/* Judges the communicator's alarm, which has been raised. */
void lk_roll_call(lk_roll *roll, lk_comm *comm, bool is_late);

lk_phrase lk_stuck_text(const lk_comm *comm, int rank, const char *doing, int64_t step);

#endif

/* A training session: epochs of steps, checkpoints, and a final test. All calls are collective, and
 * agree on their status. */
#ifndef LK_TRAIN_SESSION_H
#define LK_TRAIN_SESSION_H

#include "train/checkpoint.h"
#include "train/stepper.h"

#include <stdatomic.h>

typedef struct lk_session lk_session;

/* Where training stands. It is part of every checkpoint. */
typedef struct lk_progress {
    struct {
        int64_t steps, skipped_steps;
        int64_t epoch, place; /* of the next step, from 0 */
    } at;
    struct {
        lk_tally loss, metric; /* of the latest step's epoch, so far */
    } epoch;
} lk_progress;

typedef struct lk_step_report {
    const lk_progress *progress; /* after the step */
    int64_t epoch;               /* from 1 */
    double loss, rate;
    bool skipped, ends_epoch;
} lk_step_report;

/* The session borrows all of it. The mappings are a job's, checked. */
typedef struct lk_session_desc {
    lk_transport *transport;
    const lk_objective *objective;
    const lk_dataset *train, *test; /* either may be NULL */
    bool shuffle;
    const lk_attr *training, *learner, *distributed, *checkpoint;
    lk_checkpoints checkpoints;
    const lk_log *log;
    atomic_bool *stop; /* any rank may set it, at any time */

    /* On every rank. A failure ends training on all. */
    void *user;
    lk_status (*on_step)(void *user, const lk_step_report *report);
    lk_status (*before_checkpoint)(void *user);
} lk_session_desc;

/* Check a job's `training` and `checkpoint`, and fill in their defaults. */
lk_status lk_training_check(lk_attr *settings);
lk_status lk_checkpoint_check(lk_attr *settings);

/* Compiles, checks that all fits in memory, and allocates. The caller destroys `*out`, even after a
 * failure. */
lk_status lk_session_create(const lk_session_desc *desc, lk_session **out);
void lk_session_destroy(lk_session *session);

/* Goes on from the newest checkpoint, if there is one, and gives its notes as
 * lk_checkpoint_restore() does. */
lk_status lk_session_resume(lk_session *session, lk_attr **notes);

/* Trains to the end, or until LK_INTERRUPTED. Either way its last step is in a checkpoint. */
lk_status lk_session_train(lk_session *session);

/* The session's last work: it first frees what training held. Every sample of the test data counts
 * once. A request to stop gives LK_INTERRUPTED. */
lk_status lk_session_test(lk_session *session, lk_scores *scores);

/* Puts the present parameters into the graph. Not collective. */
lk_status lk_session_store(lk_session *session);

const lk_progress *lk_session_progress(const lk_session *session);
int64_t lk_session_total_steps(const lk_session *session);

/* Of this start's training steps, without the time of its checkpoints. */
typedef struct lk_throughput {
    int64_t samples, bytes_sent;
    double seconds;
} lk_throughput;

lk_throughput lk_session_throughput(const lk_session *session);

#endif

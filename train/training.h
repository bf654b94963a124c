/* The course of a training: epochs of steps, validation, checkpoints, and a final test. All calls
 * are collective, and agree on their status. */
#ifndef LK_TRAIN_TRAINING_H
#define LK_TRAIN_TRAINING_H

#include "train/checkpoint.h"
#include "train/evaluation.h"
#include "train/timetable.h"
#include "train/validation.h"

typedef struct lk_training lk_training;

/* Where training stands. It is part of every checkpoint. */
typedef struct lk_progress {
    lk_position at;
    lk_scores epoch;  /* of the latest step's epoch, so far */
    int64_t finished; /* 1 if a callback has ended the training */
} lk_progress;

typedef struct lk_step_report {
    const lk_progress *progress; /* after the step */
    int64_t epoch;               /* from 1 */
    int64_t minibatch;
    const lk_scores *scores;
    const lk_scheduled *scheduled;
    const lk_scores *validation; /* if one followed the step; else NULL */
    bool skipped, ends_epoch, improved;
    const char *culprit; /* of a skipped step, as lk_stepper_culprit() gives it */
} lk_step_report;

/* The training borrows all of it. The mappings are a job's, checked. */
typedef struct lk_training_desc {
    lk_transport *transport;
    const lk_objective *objective;
    const lk_dataset *train, *validation_data, *test; /* any may be NULL */
    lk_timetable *timetable;                          /* with `train` */
    bool keeps_values;                                /* as in lk_replica */
    const lk_attr *training, *learner, *distributed, *checkpoint;
    const lk_attr *validation; /* with its data */
    lk_learner_host *host;
    lk_checkpoints checkpoints; /* left zeroed, there are none */
    lk_profile *profile;        /* may be NULL */
    const lk_log *log;
    atomic_bool *stop; /* any rank may set it, at any time */
    /* By rank 0's lk_now(), or 0: when the time limit began, and when the process will be killed.
     */
    double started_at, killed_at;

    /* On every rank. A failure ends training on all. */
    void *user;
    lk_status (*on_step)(void *user, const lk_step_report *report);
    /* If this is not NULL, on_step() may set it on any rank, to end the training after that very
     * step. So no step is queued ahead. */
    bool *finish;
} lk_training_desc;

extern const lk_option lk_training_options[], lk_checkpoint_options[];

/* Check a job's `training` and `checkpoint`, and fill in their defaults. */
lk_status lk_training_check(lk_attr *settings);
lk_status lk_checkpoint_check(lk_attr *settings);

/* Compiles, checks that all fits in memory, and allocates. The caller destroys `*out`, even after a
 * failure. */
lk_status lk_training_create(const lk_training_desc *desc, lk_training **out);
void lk_training_destroy(lk_training *s);

/* Goes on from the newest checkpoint, if there is one. */
lk_status lk_training_resume(lk_training *s);

lk_status lk_position_register(lk_position *at, lk_registry *registry);

/* Where a checkpoint's training stands. Not collective. */
lk_status lk_training_stored_position(const lk_tensor_file *file, lk_position *at);

/* Trains to the end, or until LK_INTERRUPTED. Either way its last step is in a checkpoint. At the
 * end, the present parameters are the result: the best, if validation keeps them. */
lk_status lk_training_train(lk_training *s);

/* The last work: it first frees what training held. A request to stop gives LK_INTERRUPTED. */
lk_status lk_training_test(lk_training *s, lk_scores *scores);

/* Puts the present parameters into the graph. Not collective. */
lk_status lk_training_store(lk_training *s);

/* Of this rank's device: the most that it needs at a time, and what it had before it took any. */
typedef struct lk_memory_plan {
    int64_t parameters, available;
    lk_memory_need need;
} lk_memory_plan;

lk_memory_plan lk_training_memory(const lk_training *s);
const lk_replica *lk_training_replica(const lk_training *s);
const lk_progress *lk_training_progress(const lk_training *s);
const lk_validation *lk_training_validation(const lk_training *s);

/* Whether no step is left, be it by the timetable or by an early end. */
bool lk_training_is_over(const lk_training *s);

/* Of this start's training steps, without its validations and checkpoints. */
typedef struct lk_throughput {
    int64_t samples, bytes_sent;
    double seconds;
} lk_throughput;

lk_throughput lk_training_throughput(const lk_training *s);

lk_accounts *lk_training_accounts(lk_training *s);
const lk_registry *lk_training_registry(const lk_training *s);

/* How many buckets a worker's gradients fill, and their bytes. */
size_t lk_training_buckets(const lk_training *s);
int64_t lk_training_gradient_bytes(const lk_training *s);

#endif

/* What a job sets up to train or to evaluate. */
#ifndef LK_JOB_RIG_H
#define LK_JOB_RIG_H

#include "job/job.h"
#include "job/network.h"
#include "job/splits.h"
#include "train/training.h"

/* Starts zeroed, except for `job`, `host`, what it borrows, and what lk_network_load() gives. */
typedef struct lk_rig {
    lk_job *job;
    lk_attr *settings; /* the job's, with what this start decides: the workers */
    int threads;
    lk_device *device;
    lk_transport *transport;
    lk_network network;
    lk_dataset *data[LK_SPLITS];
    lk_split predicted_split; /* the only one, if the network is for a prediction */
    lk_timetable timetable;
    lk_learner_host *host;
    bool borrows; /* a program's graph and data, which are there from the start */
    lk_training *training;
} lk_rig;

/* Collective. Opens the device and the transport. */
lk_status lk_rig_connect(lk_rig *rig);

/* Collective. Connects, builds the graph, and opens the test data, and if asked to, the
 * training and validation data, with the timetable. */
lk_status lk_rig_open(lk_rig *rig, bool training);

/* Sets distributed.workers, unless the job does. */
lk_status lk_rig_default_workers(lk_rig *rig, int64_t workers);

/* A training's description, without its checkpoints and callbacks. */
lk_training_desc lk_rig_training_desc(lk_rig *rig);

/* A program's metric may have no name, or one that is taken. It then goes by its place. */
lk_phrase lk_rig_metric_name(const lk_rig *rig, size_t index);

/* Collective. The whole state of the training, on rank 0. */
lk_status lk_rig_snapshot(const lk_rig *rig, lk_snapshot *snapshot);

/* `loss`, `metric`, `samples`, and `metrics` by name if there are several. */
lk_status lk_rig_report_scores(const lk_rig *rig, const lk_scores *scores, lk_attr *report);

void lk_rig_close(lk_rig *rig);

#endif

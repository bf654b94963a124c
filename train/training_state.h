/* Inside a training. */
#ifndef LK_TRAIN_TRAINING_STATE_H
#define LK_TRAIN_TRAINING_STATE_H

#include "train/curfew.h"
#include "train/training.h"

struct lk_training {
    lk_training_desc desc;
    lk_comm *comm;
    lk_replica replica;
    lk_memory_plan memory;
    lk_registry registry;
    lk_stepper *trainer, *validator, *tester;
    lk_validation validation;
    lk_progress progress;
    lk_throughput throughput;
    lk_accounts accounts;
    lk_checkpoint_writer *writer;
    double saved_at;
    lk_curfew curfew;
    int64_t skips_in_a_row;
    bool callback_failed;
};

#endif

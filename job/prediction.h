/* Running a model over data, minibatch by minibatch, into npy files. The minibatches are cut
 * without regard to the ranks, which take them in turn. */
#ifndef LK_JOB_PREDICTION_H
#define LK_JOB_PREDICTION_H

#include "comm/comm.h"
#include "device/device.h"
#include "formats/signature.h"
#include "lockstep/executor.h"

#define LK_PREDICTION_OPTIONS                                                                    \
    {"outputs", LK_OPTION_TEXT, "[]", "names of outputs or nodes", .list_limit = LK_ANY_LENGTH}, \
    {                                                                                            \
        "minibatch", LK_OPTION_COUNT, "64", "the sequences of one run"                           \
    }

typedef struct lk_prediction {
    lk_comm *comm;
    lk_device *device;
    const lk_signature *signature;
    const char *folder;
    int64_t count, minibatch; /* of sequences */
    lk_status (*feed)(void *source, lk_executor *executor, int64_t first, int64_t count);
    void *source;
    const atomic_bool *stop; /* may be NULL */
} lk_prediction;

/* Collective. */
lk_status lk_prediction_run(const lk_prediction *prediction);

#endif

/* Inside a session: what a program adds to the training of a job. */
#ifndef LK_JOB_SESSION_H
#define LK_JOB_SESSION_H

#include "job/given.h"
#include "job/splits.h"
#include "lockstep/session.h"
#include "train/training.h"

typedef struct lk_listener {
    lk_report_fn *call;
    void *user;
    bool decides; /* a callback, and not a writer */
} lk_listener;

struct lk_session {
    lk_job *job;
    lk_learner_host host;
    LK_LIST(lk_listener) listeners;
    bool is_running, in_callback, finish;

    /* Zeroed if the job comes from a file. */
    lk_given given;
    lk_var output;
    lk_given_data data[LK_SPLITS];
};

/* Fails for NULL, and inside a run. `call` is for the message. */
lk_status lk_session_check_idle(const lk_session *session, const char *call);

/* Collective. Whether any rank has a callback. */
lk_status lk_session_has_callbacks(const lk_session *session, bool *any);

/* These tell the listeners. */
lk_status lk_session_tell_step(lk_session *session, const lk_step_report *step,
                               size_t metric_count);
lk_status lk_session_tell_test(lk_session *session, const lk_position *at, const lk_scores *scores,
                               size_t metric_count);

#endif

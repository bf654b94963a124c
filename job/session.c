/* Setting a session up, and telling its listeners. job/train.c runs it. */
#include "job/session.h"

#include "graph/op.h"
#include "job/data.h"

static const lk_option data_option[] = {{"data", LK_OPTION_MAP, "{}", "how it is read"}, {0}};

static lk_status check_own(lk_session *session)
{
    const lk_attr *settings = session->job->settings;
    LK_TRY(lk_vars_check((const lk_var[]){session->given.objective.loss, session->output}, 2));
    LK_TRY(lk_job_require(settings, NULL, "learner", "train"));
    return lk_job_require(settings, NULL, "training", "train");
}

lk_status lk_session_create(lk_comm *comm, lk_var output, lk_var loss, const lk_var metrics[],
                            size_t metric_count, const char *options, lk_session **out)
{
    static const char *const keys[] = {"device",      "exclude_gpus", "threads",
                                       "learner",     "training",     "validation",
                                       "distributed", "checkpoint",   NULL};
    if (!comm || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_session_create: comm or out is NULL");
    lk_session *session;
    *out = NULL;
    if (LK_NEW(session, 1) != LK_OK)
        return lk_comm_agree(comm, LK_ERR_NOMEM);
    lk_given_desc desc = {"a session", loss, metrics, metric_count, options, keys, data_option};
    lk_status status = lk_given_open(&session->given, comm, &desc);
    session->job = session->given.job;
    session->output = output;
    if (status == LK_OK)
        status = lk_comm_agree(comm, check_own(session));
    if (status == LK_OK)
        *out = session;
    else
        lk_session_destroy(session);
    return status;
}

lk_status lk_session_of_job(lk_job *job, lk_session **out)
{
    if (out)
        *out = NULL;
    if (!job || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_session_of_job: job or out is NULL");
    LK_TRY(LK_NEW(*out, 1));
    (*out)->job = job;
    return LK_OK;
}

void lk_session_destroy(lk_session *session)
{
    if (!session)
        return;
    for (int split = 0; split < LK_SPLITS; split++)
        lk_given_data_free(&session->data[split]);
    lk_given_free(&session->given);
    free(session->host.rules.items);
    free(session->listeners.items);
    free(session);
}

lk_status lk_session_check_idle(const lk_session *session, const char *call)
{
    if (session && !session->is_running)
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "%s: the session is %s", call, session ? "running" : "NULL");
}

static lk_status find_split(const lk_session *session, const char *name, const char *call,
                            lk_split *split)
{
    LK_TRY(lk_session_check_idle(session, call));
    if (!session->given.job)
        return lk_fail(LK_ERR_ARGUMENT, "%s: the session of a job reads that job's data", call);
    return lk_split_named(name, split);
}

lk_status lk_session_set_data(lk_session *session, const char *split, const lk_var inputs[],
                              const lk_value *const values[], size_t count)
{
    lk_split which;
    LK_TRY(find_split(session, split, __func__, &which));
    return lk_given_data_open(&session->data[which], &session->given, inputs, values, count);
}

lk_status lk_session_use_data(lk_session *session, const char *split, lk_data *data)
{
    lk_split which;
    LK_TRY(find_split(session, split, __func__, &which));
    LK_TRY(lk_data_check_open(data, __func__));
    if (data->graph != session->output->graph)
        return lk_fail(LK_ERR_ARGUMENT, "%s: the data are for another graph", __func__);
    lk_given_data_free(&session->data[which]);
    session->data[which] = (lk_given_data){.dataset = data->dataset, .is_borrowed = true};
    data->is_divided = true;
    return LK_OK;
}

lk_status lk_session_set_rule(lk_session *session, const char *name, lk_rule_fn *rule, void *user)
{
    LK_TRY(lk_session_check_idle(session, __func__));
    return lk_learner_set_rule(&session->host, lk_attr_get(session->job->settings, "learner"), name,
                               rule, user);
}

static lk_status add_listener(lk_session *session, lk_listener listener, const char *call)
{
    LK_TRY(lk_session_check_idle(session, call));
    if (!listener.call)
        return lk_fail(LK_ERR_ARGUMENT, "%s: the function is NULL", call);
    return listener.decides || lk_comm_rank(session->job->comm) == 0
               ? LK_PUSH(session->listeners, listener)
               : LK_OK;
}

lk_status lk_session_add_callback(lk_session *session, lk_report_fn *call, void *user)
{
    return add_listener(session, (lk_listener){call, user, true}, __func__);
}

lk_status lk_session_add_writer(lk_session *session, lk_report_fn *call, void *user)
{
    return add_listener(session, (lk_listener){call, user, false}, __func__);
}

void lk_session_set_log(lk_session *session, lk_log_fn *log, void *user)
{
    lk_job_set_log(session ? session->job : NULL, log, user);
}

lk_status lk_session_finish(lk_session *session)
{
    if (!session || !session->in_callback)
        return lk_fail(LK_ERR_ARGUMENT,
                       "only a callback may call %s; from elsewhere, use lk_session_stop",
                       __func__);
    session->finish = true;
    return LK_OK;
}

void lk_session_stop(lk_session *session)
{
    lk_job_stop(session ? session->job : NULL);
}

const char *lk_session_result(const lk_session *session)
{
    return lk_job_result(session ? session->job : NULL);
}

lk_status lk_session_has_callbacks(const lk_session *session, bool *any)
{
    int64_t count = 0;
    for (size_t i = 0; i < session->listeners.count; i++)
        count += session->listeners.items[i].decides;
    LK_TRY(lk_comm_add_up(session->job->comm, &count));
    *any = count > 0;
    return LK_OK;
}

/* All are told even after one has failed: its peers on other ranks may wait in a collective. */
static void tell(lk_session *session, const lk_report *report, lk_error *failure)
{
    for (size_t i = 0; i < session->listeners.count; i++) {
        const lk_listener *listener = &session->listeners.items[i];
        session->in_callback = listener->decides;
        lk_status status = listener->call(listener->user, report);
        session->in_callback = false;
        if (status != LK_OK && failure->status == LK_OK)
            lk_error_keep(failure, lk_fail(status, "a %s failed after step %lld",
                                           listener->decides ? "callback" : "progress writer",
                                           (long long)report->step));
    }
}

lk_status lk_session_tell_step(lk_session *session, const lk_step_report *step, size_t metric_count)
{
    if (!session->listeners.count)
        return LK_OK;
    lk_error failure = {LK_OK};
    lk_held_report held = {{.step = step->progress->at.steps,
                            .epoch = step->epoch,
                            .rate = step->scheduled->learners[0].rate,
                            .skipped = step->skipped}};
    tell(session, lk_report_fill(&held, LK_REPORT_STEP, step->scores, metric_count), &failure);
    held.report.skipped = false;
    if (step->ends_epoch)
        tell(session, lk_report_fill(&held, LK_REPORT_EPOCH, &step->progress->epoch, metric_count),
             &failure);
    held.report.improved = step->improved;
    if (step->validation)
        tell(session, lk_report_fill(&held, LK_REPORT_VALIDATION, step->validation, metric_count),
             &failure);
    return lk_error_raise(&failure);
}

lk_status lk_session_tell_test(lk_session *session, const lk_position *at, const lk_scores *scores,
                               size_t metric_count)
{
    lk_error failure = {LK_OK};
    lk_held_report held = {{.step = at->steps, .epoch = at->epoch + (at->place > 0), .rate = NAN}};
    tell(session, lk_report_fill(&held, LK_REPORT_TEST, scores, metric_count), &failure);
    return lk_error_raise(&failure);
}

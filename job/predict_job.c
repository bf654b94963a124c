/* Predicting from a job's data. */
#include "base/pulse.h"
#include "job/prediction.h"
#include "job/rig.h"
#include "lockstep/tools.h"
#include "readers/fetch.h"

static const lk_option options_table[] = {
    {"split", LK_OPTION_WORD, "test", "of the job's data", "train validation test"},
    LK_PREDICTION_OPTIONS,
    {0},
};

typedef struct predictor {
    lk_rig rig;
    lk_attr *options;
    lk_names wanted;
    lk_signature signature;
    lk_fetcher fetcher;
} predictor;

static lk_status feed(void *source, lk_executor *executor, int64_t first, int64_t count)
{
    predictor *p = source;
    const lk_network *network = &p->rig.network;
    LK_TRY(lk_fetch(&p->fetcher, first, count));
    for (size_t i = 0; i < network->fields.count; i++)
        LK_TRY(lk_executor_feed_value(executor,
                                      lk_graph_find(network->graph, network->fields.items[i].name),
                                      &p->fetcher.values[i]));
    return LK_OK;
}

static lk_status read_options(predictor *p, const char *options)
{
    const lk_attr *settings = p->rig.job->settings;
    LK_TRY(lk_options_read(options, options_table, "a prediction", &p->options));
    LK_TRY(lk_names_list(lk_attr_get(p->options, "outputs"), &p->wanted));
    LK_TRY(lk_split_named(lk_get_text(p->options, "split"), &p->rig.predicted_split));
    return lk_job_require(settings, "data", lk_get_text(p->options, "split"), "predict");
}

static lk_status predict(predictor *p, const char *model, const char *folder, const char *options)
{
    lk_rig *rig = &p->rig;
    lk_job *job = rig->job;
    LK_TRY(lk_comm_agree(job->comm, read_options(p, options)));
    rig->network.file.predicted = &p->wanted;
    LK_TRY(lk_network_load(&rig->network, job->comm, job->settings, model, &job->log));
    LK_TRY(lk_rig_open(rig, false));
    LK_TRY(
        lk_comm_agree(job->comm, lk_signature_read(rig->network.graph, &p->wanted, &p->signature)));
    p->fetcher.data = rig->data[rig->predicted_split];
    return lk_prediction_run(&(lk_prediction){
        job->comm, rig->device, &p->signature, folder, lk_facts_of(p->fetcher.data)->sequences,
        lk_get_int(p->options, "minibatch"), feed, p, &job->stop});
}

lk_status lk_job_predict(lk_job *job, const char *model, const char *folder, const char *options)
{
    if (!job || !model || !folder)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_predict: the job, the model or the folder is NULL");
    predictor p = {{.job = job}};
    lk_error outcome;
    job->result.count = 0;
    lk_phase outer = lk_phase_begin("reading the model");
    lk_comm_abandon_on(job->comm, &job->stop);
    lk_error_keep(&outcome, predict(&p, model, folder, options));
    lk_comm_abandon_on(job->comm, NULL);
    lk_fetcher_free(&p.fetcher);
    lk_signature_free(&p.signature);
    lk_rig_close(&p.rig);
    lk_attr_free(p.options);
    free(p.wanted.items);
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}

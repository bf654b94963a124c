#include "job/rig.h"

#include "base/pulse.h"
#include "comm/devices.h"
#include "device/gpu.h"
#include "job/legends.h"
#include "train/budget.h"

static lk_status open_device(lk_rig *rig)
{
    lk_comm *comm = rig->job->comm;
    rig->settings = lk_attr_copy(rig->job->settings);
    LK_TRY(lk_comm_agree(comm, rig->settings ? LK_OK : LK_ERR_NOMEM));
    rig->threads = lk_text_is(rig->settings, "threads", "auto")
                       ? lk_comm_placement(comm).cores
                       : (int)lk_get_int(rig->settings, "threads");
    lk_device_request request = {.kind = lk_get_text(rig->settings, "device"),
                                 .threads = rig->threads,
                                 .excluded_gpus =
                                     lk_gpu_set_of(lk_attr_get(rig->settings, "exclude_gpus")),
                                 .allow_tf32 = lk_text_is(rig->settings, "precision", "tf32")};
    LK_TRY(lk_comm_open_device(comm, request, &rig->device));
    if (rig->device->why_no_gpu.text[0])
        lk_say(&rig->job->log, "warning: using the CPU, not a GPU: %s",
               rig->device->why_no_gpu.text);
    if (rig->device->emulates_bfloat16 && lk_text_is(rig->settings, "precision", "bfloat16"))
        lk_say(&rig->job->log,
               "warning: bfloat16 is emulated on this CPU, so it will be no faster than float32");
    return LK_OK;
}

static lk_status open_model_and_data(lk_rig *rig, bool training)
{
    LK_TRY(lk_network_build(&rig->network, rig->settings, lk_budget_available(rig->transport)));
    const lk_attr *layers = lk_attr_get(lk_attr_get(rig->settings, "model"), "layers");
    LK_TRY(training ? lk_network_forget_targets(&rig->network, layers) : LK_OK);
    lk_dataset_desc common =
        lk_splits_describe(rig->settings, rig->network.fields.items, rig->network.fields.count,
                           rig->threads, &rig->job->log);
    common.legend = lk_model_legend(rig->network.graph);
    common.is_partial = rig->network.file.predicted;
    if (common.is_partial)
        return lk_splits_open(rig->data, &common, rig->predicted_split);
    for (lk_split split = training ? LK_TRAIN : LK_TEST; split < LK_SPLITS; split++)
        LK_TRY(lk_splits_open(rig->data, &common, split));
    return training
               ? lk_network_keep_legend(&rig->network, lk_facts_of(rig->data[LK_TRAIN])->legend)
               : LK_OK;
}

static lk_status truncate_sequences(const lk_rig *rig)
{
    const lk_attr *steps = lk_attr_get(lk_attr_get(rig->settings, "data"), "truncate");
    lk_status status = lk_dataset_truncate(rig->data[LK_TRAIN], steps ? steps->integer : 0);
    return status == LK_OK
               ? LK_OK
               : lk_fail_context_at(status, steps ? steps->place : NULL, "data.truncate");
}

static lk_status plan_training(lk_rig *rig)
{
    lk_attr *settings = rig->settings;
    if (rig->data[LK_VALIDATION] && !lk_attr_get(settings, "validation")) {
        LK_TRY(lk_attr_put(settings, "validation", lk_attr_new(LK_ATTR_MAP)));
        LK_TRY(lk_validation_check(lk_attr_get(settings, "validation")));
    }
    LK_TRY(truncate_sequences(rig));
    const lk_attr *data = lk_attr_get(settings, "data");
    rig->timetable =
        (lk_timetable){{rig->data[LK_TRAIN], .batching.pool = lk_get_int(data, "bucket")},
                       lk_get_int(data, "shuffle"),
                       rig->network.objective.loss->graph->seed};
    return lk_timetable_make(&rig->timetable, lk_attr_get(settings, "training"),
                             lk_attr_get(settings, "learner"));
}

/* Each rank reads the data for itself, and copies on different hosts can differ. */
static lk_status check_same_data(const lk_rig *rig)
{
    lk_comm *comm = rig->job->comm;
    uint64_t own[LK_SPLITS], first[LK_SPLITS];
    for (int split = 0; split < LK_SPLITS; split++)
        first[split] = own[split] = rig->data[split] ? lk_dataset_hash(rig->data[split]) : 0;
    LK_TRY(lk_comm_broadcast_value(comm, first, sizeof first));
    lk_status status = LK_OK;
    for (int split = 0; status == LK_OK && split < LK_SPLITS; split++)
        if (own[split] != first[split])
            status = lk_fail(LK_ERR_MISMATCH,
                             "data.%s on host %s differs from rank 0's; give every host the same "
                             "files",
                             lk_split_name(split), lk_comm_host(comm, lk_comm_rank(comm)));
    return lk_comm_agree(comm, status);
}

lk_status lk_rig_connect(lk_rig *rig)
{
    lk_comm *comm = rig->job->comm;
    const lk_attr *distributed = lk_attr_get(rig->job->settings, "distributed");
    lk_comm_set_timeout(comm, lk_get_seconds(distributed, "timeout"));
    lk_comm_set_transport(comm, lk_get_text(distributed, "transport"));
    LK_TRY(open_device(rig));
    return lk_transport_open(comm, rig->device, &rig->transport);
}

lk_status lk_rig_open(lk_rig *rig, bool training)
{
    LK_TRY(lk_rig_connect(rig));
    lk_phase outer = lk_phase_begin("loading the data");
    lk_status status = rig->borrows ? LK_OK : open_model_and_data(rig, training);
    status =
        lk_comm_agree(rig->job->comm, status == LK_OK && training ? plan_training(rig) : status);
    if (status == LK_OK)
        status = check_same_data(rig);
    lk_phase_end(outer);
    return status;
}

lk_status lk_rig_default_workers(lk_rig *rig, int64_t workers)
{
    lk_attr *distributed = lk_attr_get(rig->settings, "distributed");
    return lk_attr_get(distributed, "workers")
               ? LK_OK
               : lk_attr_put(distributed, "workers", lk_attr_int(workers));
}

lk_training_desc lk_rig_training_desc(lk_rig *rig)
{
    bool trains = rig->timetable.count; /* an evaluation may open that split for its legend */
    return (lk_training_desc){
        .transport = rig->transport,
        .objective = &rig->network.objective,
        .train = trains ? rig->data[LK_TRAIN] : NULL,
        .validation_data = trains ? rig->data[LK_VALIDATION] : NULL,
        .test = rig->data[LK_TEST],
        .timetable = &rig->timetable,
        .training = lk_attr_get(rig->settings, "training"),
        .learner = lk_attr_get(rig->settings, "learner"),
        .distributed = lk_attr_get(rig->settings, "distributed"),
        .checkpoint = lk_attr_get(rig->settings, "checkpoint"),
        .validation =
            trains && rig->data[LK_VALIDATION] ? lk_attr_get(rig->settings, "validation") : NULL,
        .host = rig->host,
        .keeps_values = rig->borrows,
        .stop = &rig->job->stop,
        .started_at = rig->job->loaded_at,
        .killed_at = rig->job->killed_at,
        .log = &rig->job->log,
    };
}

lk_phrase lk_rig_metric_name(const lk_rig *rig, size_t index)
{
    const char *name = lk_var_name(rig->network.objective.metrics[index]);
    return name && *name && strcmp(name, "loss") != 0 ? lk_phrase_of("%s", name)
                                                      : lk_phrase_of("metric_%zu", index);
}

lk_status lk_rig_snapshot(const lk_rig *rig, lk_snapshot *snapshot)
{
    return lk_snapshot_take(snapshot, rig->job->comm, lk_training_registry(rig->training),
                            &(lk_attr){.kind = LK_ATTR_MAP});
}

lk_status lk_rig_report_scores(const lk_rig *rig, const lk_scores *scores, lk_attr *report)
{
    const lk_objective *objective = &rig->network.objective;
    LK_TRY(lk_attr_put(report, "loss", lk_attr_real(lk_tally_mean(scores->loss))));
    LK_TRY(lk_attr_put(report, "metric", lk_attr_real(lk_tally_mean(scores->metrics[0]))));
    LK_TRY(lk_attr_put(report, "samples", lk_attr_int((int64_t)scores->loss.samples)));
    if (objective->metric_count < 2)
        return LK_OK;
    lk_attr *all = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(report, "metrics", all));
    for (size_t i = 0; i < objective->metric_count; i++)
        LK_TRY(lk_attr_put(all, lk_rig_metric_name(rig, i).text,
                           lk_attr_real(lk_tally_mean(scores->metrics[i]))));
    return LK_OK;
}

void lk_rig_close(lk_rig *rig)
{
    lk_training_destroy(rig->training);
    lk_timetable_free(&rig->timetable);
    if (!rig->borrows)
        lk_splits_close(rig->data);
    lk_network_free(&rig->network);
    lk_transport_close(rig->transport);
    lk_device_close(rig->device);
    lk_attr_free(rig->settings);
    atomic_store(&rig->job->stop, false);
}

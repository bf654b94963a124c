#include "job/board.h"

#include "base/file.h"

static void give_up_on_failure(lk_events *events, const lk_rig *rig, lk_status status)
{
    if (status == LK_OK)
        return;
    lk_say(&rig->job->log, "warning: going on without TensorBoard's events: %s", lk_last_error());
    lk_events_close(events);
}

void lk_board_begin(lk_events *events, const lk_rig *rig, const char *folder, int64_t steps)
{
    char *path = lk_path_join(folder, "tensorboard");
    give_up_on_failure(events, rig, path ? lk_events_open(events, path, steps + 1) : LK_ERR_NOMEM);
    free(path);
}

static int64_t latest_step(const lk_rig *rig)
{
    return lk_training_progress(rig->training)->at.steps;
}

static lk_status add_scores(lk_events *events, const lk_rig *rig, lk_split split,
                            const lk_scores *scores)
{
    const lk_objective *objective = &rig->network.objective;
    const char *group = lk_split_name(split);
    LK_TRY(lk_events_add(events, latest_step(rig), lk_phrase_of("%s/loss", group).text,
                         lk_tally_mean(scores->loss)));
    for (size_t i = 0; i < objective->metric_count; i++) {
        lk_phrase tag = lk_phrase_of("%s/%s", group, lk_rig_metric_name(rig, i).text);
        LK_TRY(
            lk_events_add(events, latest_step(rig), tag.text, lk_tally_mean(scores->metrics[i])));
    }
    return LK_OK;
}

static lk_status add_schedules(lk_events *events, const lk_rig *rig, const lk_step_report *step)
{
    int64_t at = latest_step(rig);
    for (size_t i = 0; i < lk_attr_count(lk_attr_get(rig->settings, "learner")); i++)
        LK_TRY(lk_events_add(events, at,
                             lk_phrase_of(i ? "schedule/rate_%zu" : "schedule/rate", i).text,
                             step->scheduled->learners[i].rate));
    if (!lk_attr_is_number(rig->timetable.minibatch))
        LK_TRY(lk_events_add(events, at, "schedule/minibatch", (double)step->minibatch));
    return step->ends_epoch ? lk_events_add(events, at, "schedule/epoch", (double)step->epoch)
                            : LK_OK;
}

static lk_status write_step(lk_events *events, const lk_rig *rig, const lk_step_report *step,
                            double samples_per_second)
{
    LK_TRY(add_scores(events, rig, LK_TRAIN, step->scores));
    LK_TRY(add_schedules(events, rig, step));
    if (step->validation)
        LK_TRY(add_scores(events, rig, LK_VALIDATION, step->validation));
    if (isfinite(samples_per_second))
        LK_TRY(lk_events_add(events, latest_step(rig), "speed/samples_per_second",
                             samples_per_second));
    return lk_events_flush(events);
}

void lk_board_add_step(lk_events *events, const lk_rig *rig, const lk_step_report *step,
                       double samples_per_second)
{
    if (events->path)
        give_up_on_failure(events, rig, write_step(events, rig, step, samples_per_second));
}

void lk_board_add_test(lk_events *events, const lk_rig *rig, const lk_scores *scores)
{
    if (!events->path)
        return;
    lk_status status = add_scores(events, rig, LK_TEST, scores);
    give_up_on_failure(events, rig, status == LK_OK ? lk_events_flush(events) : status);
}

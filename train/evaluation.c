#include "train/evaluation.h"

static void add_tally(lk_tally *total, lk_tally more)
{
    total->sum += more.sum;
    total->samples += more.samples;
}

void lk_scores_add(lk_scores *total, const lk_scores *more)
{
    add_tally(&total->loss, more->loss);
    for (size_t i = 0; i < LK_MAX_METRICS; i++)
        add_tally(&total->metrics[i], more->metrics[i]);
}

static lk_status collect(lk_stepper *evaluator, lk_scores *total, bool *stopped)
{
    lk_scores scores;
    lk_votes votes;
    LK_TRY(lk_stepper_collect(evaluator, &scores, &votes));
    lk_scores_add(total, &scores);
    *stopped = *stopped || votes.stop;
    return LK_OK;
}

lk_status lk_evaluate(lk_stepper *evaluator, int64_t count, atomic_bool *stop, lk_scores *scores)
{
    int64_t done = 0;
    bool stopped = false;
    *scores = (lk_scores){0};
    while (done < count && !stopped) {
        lk_minibatch next;
        LK_TRY(lk_stepper_minibatch_at(evaluator, done, &next));
        done = next.places.end;
        LK_TRY(lk_stepper_submit(evaluator,
                                 &(lk_submission){&next, .votes.stop = stop && atomic_load(stop)}));
        if (lk_stepper_pending(evaluator) == LK_LANES)
            LK_TRY(collect(evaluator, scores, &stopped));
    }
    while (lk_stepper_pending(evaluator))
        LK_TRY(collect(evaluator, scores, &stopped));
    return done == count ? LK_OK
                         : lk_fail(LK_INTERRUPTED,
                                   "stopped during the test; run the same command to repeat it");
}

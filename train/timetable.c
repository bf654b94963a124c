#include "train/timetable.h"

#include "learners/learner.h"

static int64_t size_at(const lk_attr *minibatch, lk_moment moment)
{
    return (int64_t)fmin(fmax(1, round(lk_schedule_at(minibatch, moment))), (double)LK_TOO_LARGE);
}

int64_t lk_timetable_usual_minibatch(const lk_attr *training)
{
    const lk_attr *minibatch = lk_attr_get(training, "minibatch");
    double warmup = lk_get_real(minibatch, "warmup");
    return size_at(minibatch, (lk_moment){warmup, warmup, warmup});
}

lk_moment lk_timetable_moment(const lk_timetable *table, const lk_position *at)
{
    double epoch = (double)at->epoch, place = (double)at->place, count = (double)table->count;
    return (lk_moment){epoch + place / count, (double)at->steps, epoch * count + place};
}

lk_range lk_timetable_advance(const lk_timetable *table, lk_position *at)
{
    int64_t size = size_at(table->minibatch, lk_timetable_moment(table, at));
    lk_range places = {at->place, at->place + lk_min(table->count - at->place, size)};
    at->steps++;
    at->place = places.end % table->count;
    at->epoch += at->place == 0;
    return places;
}

/* Goes step by step while the size changes, and then takes all the whole epochs at once. */
static lk_position walk(lk_timetable *table, int64_t epochs, int64_t steps)
{
    lk_position at = {0};
    while (at.steps < steps && at.epoch < epochs) {
        lk_moment moment = lk_timetable_moment(table, &at);
        int64_t size = lk_min(table->count, size_at(table->minibatch, moment));
        table->largest = lk_max(table->largest, size);
        if (at.place == 0 && lk_schedule_has_settled(table->minibatch, moment)) {
            int64_t per_epoch = lk_ceil_div(table->count, size);
            int64_t whole = lk_min(epochs - at.epoch, (steps - at.steps) / per_epoch);
            at.epoch += whole;
            at.steps += whole * per_epoch;
            at.place = at.epoch < epochs ? (steps - at.steps) * size : 0;
            at.steps = at.epoch < epochs ? steps : at.steps;
        } else {
            lk_timetable_advance(table, &at);
        }
    }
    return at;
}

lk_status lk_timetable_make(lk_timetable *table, lk_attr *training, lk_attr *learner, int64_t count)
{
    lk_attr *minibatch = lk_attr_get(training, "minibatch");
    const lk_attr *epochs = lk_attr_get(training, "epochs"),
                  *steps = lk_attr_get(training, "steps");
    lk_moment asked = {lk_get_real(training, "epochs"), lk_get_real(training, "steps"),
                       lk_get_real(training, "epochs") * (double)count};
    LK_TRY(lk_schedule_complete(minibatch, asked));
    *table = (lk_timetable){minibatch, count, .largest = 1};
    lk_position end =
        walk(table, epochs ? epochs->integer : INT64_MAX, steps ? steps->integer : LK_TOO_LARGE);
    table->steps = end.steps;
    return end.steps ? lk_learner_complete(learner, lk_timetable_moment(table, &end)) : LK_OK;
}

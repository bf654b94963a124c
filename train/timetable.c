#include "train/timetable.h"

#include "learners/learner.h"

#include <inttypes.h>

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

static int64_t limit_of(const lk_attr *training, const char *key)
{
    return lk_attr_get(training, key) ? lk_get_int(training, key) : LK_TOO_LARGE;
}

/* Goes step by step while the size changes, and then takes all the whole epochs at once. */
static lk_position walk(lk_timetable *table, const lk_attr *training, lk_position at)
{
    int64_t epochs = limit_of(training, "epochs"), steps = limit_of(training, "steps");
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
    lk_moment asked = {lk_get_real(training, "epochs"), lk_get_real(training, "steps"),
                       lk_get_real(training, "epochs") * (double)count};
    LK_TRY(lk_schedule_complete(minibatch, asked));
    *table = (lk_timetable){minibatch, count, .largest = 1};
    lk_position end = walk(table, training, (lk_position){0});
    table->steps = end.steps;
    return end.steps ? lk_learner_complete(learner, lk_timetable_moment(table, &end)) : LK_OK;
}

lk_status lk_timetable_resume(lk_timetable *table, const lk_attr *training, lk_position *at)
{
    if (at->place >= table->count)
        *at = (lk_position){at->steps, at->skipped_steps, at->epoch + 1};
    if (at->steps > limit_of(training, "steps") ||
        at->epoch + (at->place > 0) > limit_of(training, "epochs"))
        return lk_fail_at(LK_ERR_MISMATCH, training->place,
                          "the run in this folder has made %" PRId64
                          " steps, and the job asks for only %" PRId64
                          "; raise 'epochs' or 'steps', or choose another folder with --out",
                          at->steps, table->steps);
    int64_t planned = table->largest;
    table->steps = walk(table, training, *at).steps;
    if (table->largest == planned)
        return LK_OK;
    return lk_fail_at(LK_ERR_MISMATCH, lk_place_of(training, "minibatch"),
                      "from step %" PRId64 " on, the changed minibatch would grow to %" PRId64
                      ", and from the start only to %" PRId64 "; give its schedule in epochs",
                      at->steps, table->largest, planned);
}

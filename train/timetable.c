#include "train/timetable.h"

#include "learners/learner.h"

#include <inttypes.h>

static int64_t size_at(const lk_attr *minibatch, lk_moment moment)
{
    return (int64_t)fmin(fmax(1, round(lk_schedule_at(minibatch, moment))), (double)LK_TOO_LARGE);
}

lk_batching lk_timetable_usual_minibatch(const lk_attr *training)
{
    const lk_attr *minibatch = lk_attr_get(training, "minibatch");
    double warmup = lk_get_real(minibatch, "warmup");
    return (lk_batching){size_at(minibatch, (lk_moment){warmup, warmup, warmup}),
                         lk_text_is(training, "minibatch_unit", "tokens")};
}

lk_moment lk_timetable_moment(const lk_timetable *table, const lk_position *at)
{
    double epoch = (double)at->epoch, place = (double)at->place, count = (double)table->count;
    return (lk_moment){epoch + place / count, (double)at->steps, epoch * count + place};
}

lk_order lk_timetable_order(const lk_timetable *table, int64_t epoch)
{
    return lk_order_of(table->count, table->shuffled, table->seed, epoch);
}

bool lk_timetable_is_over(const lk_timetable *table, const lk_position *at)
{
    return at->steps >= table->step_limit || at->epoch >= table->epoch_limit;
}

/* In sequences; for tokens, only a typical number. */
static int64_t size_of_step(const lk_timetable *table, const lk_position *at)
{
    return table->dealer.batching.in_tokens
               ? table->typical_size
               : size_at(table->minibatch, lk_timetable_moment(table, at));
}

static void move_on(const lk_timetable *table, lk_position *at, int64_t size)
{
    at->steps++;
    at->place = lk_min(at->place + size, table->count) % table->count;
    at->epoch += at->place == 0;
}

lk_status lk_timetable_advance(lk_timetable *table, lk_position *at, lk_range *places)
{
    lk_order order = lk_timetable_order(table, at->epoch);
    *places = (lk_range){at->place, lk_min(table->count, at->place + size_of_step(table, at))};
    if (table->dealer.batching.in_tokens)
        LK_TRY(lk_deal_end(&table->dealer, &order, at->place, &places->end));
    move_on(table, at, lk_range_size(*places));
    return LK_OK;
}

static int64_t limit_of(const lk_attr *training, const char *key)
{
    return lk_attr_get(training, key) ? lk_get_int(training, key) : LK_TOO_LARGE;
}

/* Goes step by step while the size changes, and then takes all the whole epochs at once. */
static lk_position walk(lk_timetable *table, lk_position at)
{
    int64_t epochs = table->epoch_limit, steps = table->step_limit;
    lk_batching *largest = &table->dealer.batching;
    while (!lk_timetable_is_over(table, &at)) {
        int64_t size = lk_min(table->count, size_of_step(table, &at));
        largest->size = lk_max(largest->size, size);
        if (at.place == 0 &&
            lk_schedule_has_settled(table->minibatch, lk_timetable_moment(table, &at))) {
            int64_t per_epoch = lk_ceil_div(table->count, size);
            int64_t whole = lk_min(epochs - at.epoch, (steps - at.steps) / per_epoch);
            at.epoch += whole;
            at.steps += whole * per_epoch;
            at.place = at.epoch < epochs ? (steps - at.steps) * size : 0;
            at.steps = at.epoch < epochs ? steps : at.steps;
        } else {
            move_on(table, &at, size);
        }
    }
    return at;
}

static lk_status find_typical_size(lk_timetable *table)
{
    enum { SAMPLED_STEPS = 1000 };
    lk_position at = {0};
    lk_range places = {0};
    while (at.steps < SAMPLED_STEPS && !at.epoch)
        LK_TRY(lk_timetable_advance(table, &at, &places));
    table->typical_size = lk_ceil_div(places.end, at.steps);
    return LK_OK;
}

static lk_status check_batching(const lk_timetable *table)
{
    const lk_batching *batching = &table->dealer.batching;
    const char *which = batching->in_tokens ? "minibatch_unit: tokens" : "data.bucket";
    bool truncates = lk_facts_of(table->dealer.data)->truncation;
    if (truncates && (batching->in_tokens || batching->pool))
        return lk_fail_at(LK_ERR_ARGUMENT, table->minibatch->place,
                          "data.truncate keeps each sequence in its place of the minibatch, so it "
                          "does not go with %s",
                          which);
    if (table->minibatch->kind != LK_ATTR_INT &&
        (truncates || batching->in_tokens || batching->pool))
        return lk_fail_at(LK_ERR_ARGUMENT, table->minibatch->place,
                          "with %s, training.minibatch must be one number",
                          truncates ? "data.truncate" : which);
    return LK_OK;
}

lk_status lk_timetable_make(lk_timetable *table, lk_attr *training, lk_attr *learner)
{
    lk_attr *minibatch = lk_attr_get(training, "minibatch");
    lk_batching *batching = &table->dealer.batching;
    table->minibatch = minibatch;
    table->count = lk_dataset_count(table->dealer.data);
    table->epoch_limit = limit_of(training, "epochs");
    table->step_limit = limit_of(training, "steps");
    lk_moment asked = {lk_get_real(training, "epochs"), lk_get_real(training, "steps"),
                       lk_get_real(training, "epochs") * (double)table->count};
    LK_TRY(lk_schedule_complete(minibatch, asked));
    batching->in_tokens = lk_timetable_usual_minibatch(training).in_tokens;
    LK_TRY(check_batching(table));
    batching->size = batching->in_tokens ? lk_min(minibatch->integer, LK_TOO_LARGE) : 1;
    if (batching->in_tokens)
        LK_TRY(find_typical_size(table));
    lk_position end = walk(table, (lk_position){0});
    table->steps = end.steps;
    return end.steps ? lk_learner_complete(learner, lk_timetable_moment(table, &end)) : LK_OK;
}

void lk_timetable_free(lk_timetable *table)
{
    lk_dealer_free(&table->dealer);
}

lk_status lk_timetable_resume(lk_timetable *table, const lk_attr *training, lk_position *at)
{
    if (at->place >= table->count)
        *at = (lk_position){at->steps, at->skipped_steps, at->epoch + 1};
    if (at->steps > table->step_limit || at->epoch + (at->place > 0) > table->epoch_limit)
        return lk_fail_at(LK_ERR_MISMATCH, training->place,
                          "the run in this folder has made %" PRId64
                          " steps, and the job asks for only %" PRId64
                          "; raise 'epochs' or 'steps', or choose another folder",
                          at->steps, table->steps);
    int64_t planned = table->dealer.batching.size;
    table->steps = walk(table, *at).steps;
    if (table->dealer.batching.size == planned)
        return LK_OK;
    return lk_fail_at(LK_ERR_MISMATCH, lk_place_of(training, "minibatch"),
                      "from step %" PRId64 " on, the changed minibatch would grow to %" PRId64
                      ", and from the start only to %" PRId64 "; give its schedule in epochs",
                      at->steps, table->dealer.batching.size, planned);
}

#include "device/stopwatch.h"

#include "base/clock.h"

typedef struct lk_mark {
    lk_task task; /* that begins here */
    bool stops;
    double time;
    lk_event *event; /* NULL if the host's time serves */
} mark;

const char *lk_time_name(lk_time_kind activity)
{
    static const char *const names[LK_TIME_KINDS] = {
        "data", "compute", "communication", "update", "other", "validation", "checkpoints"};
    return names[activity];
}

void lk_stopwatch_free(lk_stopwatch *watch)
{
    for (size_t i = 0; i < watch->marks.count; i++)
        lk_event_destroy(watch->device, watch->marks.items[i].event);
    for (size_t i = 0; i < watch->spare.count; i++)
        lk_event_destroy(watch->device, watch->spare.items[i]);
    lk_event_destroy(watch->device, watch->last_read);
    free(watch->marks.items);
    free(watch->spare.items);
}

static lk_status add_mark(lk_stopwatch *watch, bool stops)
{
    lk_device *device = watch->device;
    LK_TRY(LK_PUSH(watch->marks, (mark){watch->task, stops, lk_now()}));
    if (!device->backend->timer_create)
        return LK_OK;
    lk_event **event = &watch->marks.items[watch->marks.count - 1].event;
    if (watch->spare.count)
        *event = watch->spare.items[--watch->spare.count];
    else
        LK_TRY(device->backend->timer_create(device, event));
    return device->backend->event_record(device, *event, LK_STREAM_COMPUTE);
}

void lk_stopwatch_start(lk_stopwatch *watch, lk_task task)
{
    watch->is_running = true;
    lk_stopwatch_switch(watch, task);
}

lk_task lk_stopwatch_switch(lk_stopwatch *watch, lk_task task)
{
    if (!watch || !watch->is_running || watch->failure.status != LK_OK)
        return task;
    lk_task before = watch->task;
    watch->task = task;
    lk_status status = add_mark(watch, false);
    if (status != LK_OK)
        lk_error_keep(&watch->failure, status);
    return before;
}

lk_status lk_stopwatch_stop(lk_stopwatch *watch)
{
    if (!watch->is_running)
        return LK_OK;
    watch->is_running = false;
    return watch->failure.status == LK_OK ? add_mark(watch, true) : lk_error_raise(&watch->failure);
}

/* From one event to the next, since a GPU gives the difference in single precision. */
static lk_status find_time(lk_stopwatch *watch, mark *next)
{
    lk_device *device = watch->device;
    if (watch->last_read) {
        double seconds;
        LK_TRY(device->backend->time_between(device, watch->last_read, next->event, &seconds));
        LK_TRY(LK_PUSH(watch->spare, watch->last_read));
        next->time = watch->last_read_at + seconds;
    }
    watch->last_read = next->event;
    watch->last_read_at = next->time;
    next->event = NULL;
    return LK_OK;
}

lk_status lk_stopwatch_read(lk_stopwatch *watch, lk_lap_fn *each, void *user)
{
    mark *marks = watch->marks.items;
    size_t used = 0;
    for (bool stopped = false; !stopped && used < watch->marks.count; used++) {
        mark *next = &marks[used];
        LK_TRY(find_time(watch, next));
        if (used)
            LK_TRY(each(user, &(lk_lap){next[-1].task, next[-1].time, next->time}));
        stopped = next->stops;
    }
    watch->marks.count -= used;
    if (used)
        memmove(marks, marks + used, watch->marks.count * sizeof *marks);
    return LK_OK;
}

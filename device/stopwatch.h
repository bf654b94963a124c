/* Times the work on the compute stream, task by task, and never waits for it. The CPU's marks are
 * readings of the clock. A GPU's are events, which are read when the work is known to be done. */
#ifndef LK_DEVICE_STOPWATCH_H
#define LK_DEVICE_STOPWATCH_H

#include "device/device.h"

typedef enum lk_time_kind {
    LK_TIME_DATA,
    LK_TIME_COMPUTE,
    LK_TIME_COMMUNICATION,
    LK_TIME_UPDATE,
    LK_TIME_OTHER,
    LK_TIME_VALIDATION,
    LK_TIME_CHECKPOINTS,
    LK_TIME_KINDS,
    LK_TIME_KINDS_OF_STEPS = LK_TIME_VALIDATION /* the first so many make up a step */
} lk_time_kind;

const char *lk_time_name(lk_time_kind activity);

typedef struct lk_task {
    lk_time_kind activity;
    const char *what; /* a literal, or NULL */
    size_t op;        /* 1 + the index of a plan's step, or 0 */
    int64_t flops;
} lk_task;

typedef struct lk_lap {
    lk_task task;
    double start, end; /* by lk_now() */
} lk_lap;

/* Starts as {.device = device}. */
typedef struct lk_stopwatch {
    lk_device *device;
    bool is_running;
    lk_task task;
    lk_error failure;
    LK_LIST(struct lk_mark) marks; /* not yet read */
    LK_LIST(lk_event *) spare;
    lk_event *last_read;
    double last_read_at;
} lk_stopwatch;

void lk_stopwatch_free(lk_stopwatch *watch);

void lk_stopwatch_start(lk_stopwatch *watch, lk_task task);

/* Returns the task so far. It does nothing if `watch` is NULL or does not run. */
lk_task lk_stopwatch_switch(lk_stopwatch *watch, lk_task task);

/* Returns any failure since the start. */
lk_status lk_stopwatch_stop(lk_stopwatch *watch);

typedef lk_status lk_lap_fn(void *user, const lk_lap *lap);

/* Gives `each` the laps from the oldest start to its stop, whose work must be done. */
lk_status lk_stopwatch_read(lk_stopwatch *watch, lk_lap_fn *each, void *user);

#endif

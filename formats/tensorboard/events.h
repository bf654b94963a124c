/* TensorBoard's event files, with scalars.
 *
 * A TensorBoard that is running keeps its place in each file, so no file is ever cut back. Each
 * start has a file of its own, which opens with a mark that makes readers forget the steps that
 * this start repeats. */
#ifndef LK_FORMATS_TENSORBOARD_EVENTS_H
#define LK_FORMATS_TENSORBOARD_EVENTS_H

#include "base/text.h"

/* Starts zeroed. */
typedef struct lk_events {
    char *path; /* NULL unless it is open */
    int descriptor;
    lk_bytes records; /* not yet written */
} lk_events;

/* Creates `folder`, and a file after all that are in it. `first_step` is the next to be taken. */
lk_status lk_events_open(lk_events *events, const char *folder, int64_t first_step);

lk_status lk_events_add(lk_events *events, int64_t step, const char *tag, double value);

/* Writes what was added. */
lk_status lk_events_flush(lk_events *events);

/* Leaves it zeroed. */
void lk_events_close(lk_events *events);

#endif

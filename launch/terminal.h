/* The log on stderr, and under it the progress bar, if someone is watching. */
#ifndef LK_LAUNCH_TERMINAL_H
#define LK_LAUNCH_TERMINAL_H

#include "lockstep/job.h"

#include <stdbool.h>

/* Decides whether there is a bar, before any thread starts. `choice` is that of --progress, or
 * NULL. */
void terminal_choose_bar(const char *choice);
bool terminal_has_bar(void);

/* What every message starts with, to take the bar's place; "" if there is no bar. */
const char *terminal_eraser(void);

/* An lk_log_fn, and an lk_job_progress_fn. */
void terminal_log(void *user, const char *line);
void terminal_draw_bar(void *user, const lk_job_progress *progress);

#endif

/* What a run shows in TensorBoard. The run can do without it, so a failure is a warning, after
 * which nothing more is written. So it is with `events` that were never opened. */
#ifndef LK_JOB_BOARD_H
#define LK_JOB_BOARD_H

#include "formats/tensorboard/events.h"
#include "job/rig.h"

/* `folder` is the run's, and `steps` are those that it resumes from. */
void lk_board_begin(lk_events *events, const lk_rig *rig, const char *folder, int64_t steps);

/* `samples_per_second` is NaN unless it was just measured. */
void lk_board_add_step(lk_events *events, const lk_rig *rig, const lk_step_report *step,
                       double samples_per_second);

void lk_board_add_test(lk_events *events, const lk_rig *rig, const lk_scores *scores);

#endif

/* What a dry run prints: the data, the shapes, the steps and the memory of a job. */
#ifndef LK_JOB_FORECAST_H
#define LK_JOB_FORECAST_H

#include "job/rig.h"

/* Of a rig whose training is ready for its next step. */
lk_status lk_forecast_print(const lk_rig *rig, const char *folder, const lk_log *out);

#endif

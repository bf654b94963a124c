/* What a run tells of itself: lines of progress, metrics.jsonl, events, and its summary. */
#ifndef LK_JOB_REPORTER_H
#define LK_JOB_REPORTER_H

#include "job/board.h"
#include "job/by_rank.h"
#include "job/folder.h"
#include "job/pace.h"

typedef struct lk_reporter {
    const lk_rig *rig;
    lk_folder *folder;         /* NULL except on rank 0, and if there is none */
    const lk_attr *changes;    /* of the job, that resumes went on with */
    int64_t first_step, skips; /* of this start */
    double said_at;
    lk_pace pace;
    lk_events events;
    lk_bytes line;
    lk_snapshot state; /* after the step, if the run keeps fingerprints */
    lk_rank_use *uses; /* of all ranks, at the end; NULL if they could not be gathered */
} lk_reporter;

void lk_reporter_free(lk_reporter *reporter);

/* `why_workers` is NULL if the job sets them. */
void lk_report_start(lk_reporter *reporter, const char *why_workers);

/* Once all is checked. Records the job in the folder, if there is one, and opens its files. */
lk_status lk_report_begin(lk_reporter *self);

/* Whether the state is noted after every step, which no later one may then have begun. */
bool lk_report_needs_state(const lk_reporter *self);

/* Collective if so. Before lk_report_step(). */
lk_status lk_report_take_state(lk_reporter *self);

lk_status lk_report_step(lk_reporter *self, const lk_step_report *step);

/* Collective, before lk_report_end(). */
lk_status lk_report_gather(lk_reporter *self);

/* Makes the summary the job's result, and writes it. `test` may be NULL. */
lk_status lk_report_end(lk_reporter *reporter, const lk_error *outcome, const lk_scores *test);

#endif

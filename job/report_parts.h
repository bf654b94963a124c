/* The sections of a report. */
#ifndef LK_JOB_REPORT_PARTS_H
#define LK_JOB_REPORT_PARTS_H

#include "job/report_html.h"
#include "job/report_run.h"

typedef struct lk_page {
    FILE *out;
    const lk_run_record *runs;
    size_t count;
} lk_page;

void lk_page_add_curves(const lk_page *page);

/* Time by phase and rank, and bytes. */
void lk_page_add_costs(const lk_page *page);

/* What differs between the jobs, and then each in full. */
lk_status lk_page_add_jobs(const lk_page *page);

#endif

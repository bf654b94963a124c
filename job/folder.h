/* A run's folder. Only rank 0 opens it. */
#ifndef LK_JOB_FOLDER_H
#define LK_JOB_FOLDER_H

#include "base/attr.h"

#include <stdio.h>

#define LK_MODEL_FILE "model.safetensors"
#define LK_JOB_FILE "job.yaml"
#define LK_METRICS_FILE "metrics.jsonl"
#define LK_SUMMARY_FILE "summary.json"

/* Starts zeroed. */
typedef struct lk_folder {
    char *path, *checkpoints, *model;
    FILE *lock, *metrics;
} lk_folder;

/* Creates and locks it. The lock ends with the process, however that ends. */
lk_status lk_folder_open(lk_folder *folder, const char *path);

/* Only checks that it could be opened, and writes nothing. */
lk_status lk_folder_look(lk_folder *folder, const char *path);
void lk_folder_close(lk_folder *folder);

/* The job or the summary of the run in a folder; NULL if that is absent or unreadable. */
lk_attr *lk_folder_read(const char *folder, const char *name);

/* The `distributed.workers` of the start before; 0 if there was none. */
int64_t lk_folder_workers(const lk_folder *folder);

/* True if the latest start of the run in this folder has not come to its end. */
bool lk_folder_is_unfinished(const char *path);

/* Records the job, and cuts metrics.jsonl back to the `steps` that the run resumes from. */
lk_status lk_folder_begin(lk_folder *folder, const lk_attr *settings, int64_t steps);

/* A line without its newline. */
lk_status lk_folder_add_metrics(lk_folder *folder, const char *line);

/* A checkpoint must never be ahead of the metrics on the disk. Any thread may call it. */
lk_status lk_folder_sync_metrics(void *folder);

lk_status lk_folder_write_summary(const lk_folder *folder, const char *json);

#endif

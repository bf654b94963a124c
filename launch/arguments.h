/* The command line. */
#ifndef LK_LAUNCH_ARGUMENTS_H
#define LK_LAUNCH_ARGUMENTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum command {
    COMMAND_TRAIN,
    COMMAND_EVAL,
    COMMAND_PREDICT,
    COMMAND_READ,
    COMMAND_CONVERT,
    COMMAND_INSPECT,
    COMMAND_VERIFY,
    COMMAND_BENCH,
    COMMAND_REPORT,
    COMMAND_DEVICES,
    COMMAND_DOCTOR,
    COMMAND_SBATCH,
    COMMAND_OPS,
    COMMAND_SCHEMA,
    COMMAND_COUNT
} command;

/* Of an option that may be repeated. */
typedef struct word_list {
    const char **items;
    size_t count;
} word_list;

/* An option that was not given is NULL. */
typedef struct arguments {
    const char *to_print; /* help that was asked for; nothing is run then */
    bool wants_version;
    command command;
    const char *job, *out, *model, *allow_changes, *op;
    const char *nodes, *tasks_per_node, *gpus_per_node, *cpus_per_task, *time;
    const char *minibatch, *steps, *device, *threads, *format, *weights, *partial, *dot;
    const char *lengths, *indices, *external_data;
    const char *split, *limit, *summary;
    const char *dry_run, *progress, *title;
    const char *profile, *verified, *from, *to;
    const char *warm_up, *repeats, *seconds, *latency, *bandwidth, *json;
    char *job_of_run;     /* what `job` points to, for verify */
    char **slurm_options; /* the words after "--", up to a NULL */
    word_list runs, overrides, inputs, outputs, shapes, renames;
    char mistake[512];
} arguments;

/* Returns false, with the reason in `mistake`. `args` start zeroed. */
bool parse_arguments(int argc, char *argv[], arguments *args);
void free_arguments(arguments *args);

/* Sets `mistake`, and returns false. */
__attribute__((format(printf, 2, 3))) bool refuse(arguments *args, const char *format, ...);

#endif

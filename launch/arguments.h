/* The command line. */
#ifndef LK_LAUNCH_ARGUMENTS_H
#define LK_LAUNCH_ARGUMENTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum command {
    COMMAND_TRAIN,
    COMMAND_EVAL,
    COMMAND_DEVICES,
    COMMAND_DOCTOR,
    COMMAND_SBATCH,
    COMMAND_OPS,
    COMMAND_COUNT
} command;

/* An option that was not given is NULL. */
typedef struct arguments {
    const char *to_print; /* help that was asked for; nothing is run then */
    bool wants_version;
    command command;
    const char *job, *out, *model, *allow_changes, *op;
    const char *nodes, *tasks_per_node, *gpus_per_node, *cpus_per_task, *time;
    char **slurm_options;   /* the words after "--", up to a NULL */
    const char **overrides; /* the caller's, with room for argc of them */
    size_t override_count;
    char mistake[512];
} arguments;

/* Returns false, with the reason in `mistake`. */
bool parse_arguments(int argc, char *argv[], arguments *args);

/* Sets `mistake`, and returns false. */
__attribute__((format(printf, 2, 3))) bool refuse(arguments *args, const char *format, ...);

#endif

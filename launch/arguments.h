/* The command line. */
#ifndef LK_LAUNCH_ARGUMENTS_H
#define LK_LAUNCH_ARGUMENTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum command { COMMAND_TRAIN, COMMAND_EVAL } command;

typedef struct arguments {
    const char *to_print; /* help that was asked for; nothing is run then */
    bool wants_version, wants_devices;
    command command;
    const char *job, *out, *model;
    const char **overrides; /* the caller's, with room for argc of them */
    size_t override_count;
    char mistake[512];
} arguments;

/* Returns false, with the reason in `mistake`. */
bool parse_arguments(int argc, char *argv[], arguments *args);

#endif

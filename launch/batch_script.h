#ifndef LK_LAUNCH_BATCH_SCRIPT_H
#define LK_LAUNCH_BATCH_SCRIPT_H

#include "launch/arguments.h"

/* Returns false, with the reason in `mistake`. */
bool check_batch_arguments(arguments *args);

/* The script of `lockstep sbatch`, for free(); or NULL, with errno set. */
char *batch_script(const arguments *args);

#endif

/* The commands on a stored model: their arguments become the options of a public call. */
#ifndef LK_LAUNCH_MODEL_COMMANDS_H
#define LK_LAUNCH_MODEL_COMMANDS_H

#include "launch/arguments.h"

/* YAML for free(), or NULL if memory is short. */
char *model_options(const arguments *args);

#endif

/* A command's arguments, as the options of its public call. */
#ifndef LK_LAUNCH_CALL_OPTIONS_H
#define LK_LAUNCH_CALL_OPTIONS_H

#include "launch/arguments.h"

/* YAML for free(), or NULL if memory is short. */
char *call_options(const arguments *args);

#endif

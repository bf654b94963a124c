/* The commands: their names, their operands and their help. */
#ifndef LK_LAUNCH_COMMANDS_H
#define LK_LAUNCH_COMMANDS_H

#include "launch/arguments.h"

/* A word that is no option. */
typedef struct operand {
    size_t field; /* in the arguments */
    const char *noun;
    const char *wanted; /* NULL if it may be left out */
} operand;

enum { MAX_OPERANDS = 2 };

typedef struct command_def {
    const char *name;
    operand operands[MAX_OPERANDS];
    const char *help;
} command_def;

extern const command_def commands[COMMAND_COUNT];
extern const char general_help[];

#endif

/* A state list: a name on each line, whose class is its position among those that are not blank. */
#ifndef LK_READERS_SPEECH_STATES_H
#define LK_READERS_SPEECH_STATES_H

#include "base/hash.h"
#include "base/span.h"

/* Starts zeroed, and is freed after a failure too. */
typedef struct lk_states {
    lk_bytes text;
    LK_LIST(lk_span) names;
    lk_table by_name;
} lk_states;

/* Refuses more than `most` names. */
lk_status lk_states_read(const char *path, int64_t most, lk_states *states);
void lk_states_free(lk_states *states);

/* The class of a name in UTF-8, or -1. */
int64_t lk_states_find(const lk_states *states, lk_span name);

#endif

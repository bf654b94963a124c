/* A line of an SCP list: [KEY=]PATH[[FIRST,LAST]]. */
#ifndef LK_READERS_SPEECH_SCP_H
#define LK_READERS_SPEECH_SCP_H

#include "base/span.h"

typedef struct lk_scp_entry {
    lk_span key; /* the path, unless it `has_key` */
    lk_span path;
    bool has_key, has_range;
    int64_t first, last; /* frames, from 0 and inclusive */
} lk_scp_entry;

/* The line is not blank. */
lk_status lk_scp_parse(lk_span line, lk_scp_entry *entry);

#endif

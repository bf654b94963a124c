/* A line of an utterance in a master label file: [START END] LABEL ... */
#ifndef LK_READERS_SPEECH_SEGMENT_H
#define LK_READERS_SPEECH_SEGMENT_H

#include "base/span.h"

typedef struct lk_segment {
    bool is_timed;
    int64_t start, end; /* as written; the end is not included */
    lk_span label;      /* empty for a blank line */
} lk_segment;

/* A line's end must follow it. Where labels are numbered, one may come after the state's name. */
lk_status lk_segment_parse(lk_span line, bool is_numbered, lk_segment *segment);

#endif

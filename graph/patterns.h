/* The patterns by which settings pick layers. */
#ifndef LK_GRAPH_PATTERNS_H
#define LK_GRAPH_PATTERNS_H

#include "base/text.h"

#include <fnmatch.h>

/* A layer's name also stands for all that starts with it and a dot. `name` may be NULL. */
static inline bool lk_name_matches(const char *pattern, const char *name)
{
    return name && (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0 ||
                    fnmatch(lk_phrase_of("%s.*", pattern).text, name, 0) == 0);
}

#endif

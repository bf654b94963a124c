/* CNTK's names. A model file never holds one. */
#ifndef LK_GRAPH_ALIASES_H
#define LK_GRAPH_ALIASES_H

#include <stddef.h>

typedef struct lk_alias {
    const char *name;
    const char *op;   /* NULL if no op stands for it */
    const char *note; /* how to get CNTK's meaning, where that is not plain */
} lk_alias;

/* It ends with a zeroed entry. */
extern const lk_alias lk_aliases[];

/* NULL if CNTK has no such name, or if `name` is NULL. */
const lk_alias *lk_alias_named(const char *name);

#endif

/* Attributes: one tree type for jobs, op attributes, options and reports. A node remembers where it
 * was written, so that any later check can point there.
 *
 * Constructors return NULL when out of memory. Functions that take a node over accept that NULL,
 * and report it, so a tree is built with one check per insertion. */
#ifndef LK_BASE_ATTR_H
#define LK_BASE_ATTR_H

#include "base/text.h"

typedef enum lk_attr_kind {
    LK_ATTR_NULL,
    LK_ATTR_BOOL,
    LK_ATTR_INT,
    LK_ATTR_REAL,
    LK_ATTR_TEXT,
    LK_ATTR_LIST,
    LK_ATTR_MAP,
} lk_attr_kind;

typedef struct lk_attr lk_attr;
struct lk_attr {
    lk_attr_kind kind;
    char *key;       /* in its map */
    char *place;     /* "job.yaml:12", or NULL */
    char *text;      /* of text; also the spelling of any other scalar that was parsed */
    int64_t integer; /* of a bool or an int */
    double real;     /* of an int or a real */
    bool is_default; /* filled in by a check of options */
    LK_LIST(lk_attr *) children;
};

enum { LK_ATTR_MAX_DEPTH = 64 };

lk_attr *lk_attr_new(lk_attr_kind kind);
lk_attr *lk_attr_bool(bool value);
lk_attr *lk_attr_int(int64_t value);
lk_attr *lk_attr_real(double value);
lk_attr *lk_attr_text(const char *value);
lk_attr *lk_attr_shape(const lk_shape *shape);
lk_attr *lk_attr_copy(const lk_attr *attr);
void lk_attr_free(lk_attr *attr);

/* These take `value` over, even when they fail. lk_attr_put() replaces an entry with that key. */
lk_status lk_attr_append(lk_attr *list, lk_attr *value);
lk_status lk_attr_put(lk_attr *map, const char *key, lk_attr *value);
void lk_attr_remove(lk_attr *map, const char *key);

/* The entry of a map; NULL if it is absent or null, or if `map` is NULL or no map. */
lk_attr *lk_attr_get(const lk_attr *map, const char *key);

/* Entries of a map that lk_options_check() has passed. An absent one gives 0, or NULL. */
int64_t lk_get_int(const lk_attr *map, const char *key);
double lk_get_real(const lk_attr *map, const char *key);
const char *lk_get_text(const lk_attr *map, const char *key);
lk_shape lk_get_shape(const lk_attr *map, const char *key); /* a lone number is a list of one */
bool lk_text_is(const lk_attr *map, const char *key, const char *text);

/* Where an entry was written, or else its map. */
const char *lk_place_of(const lk_attr *map, const char *key);

/* A value seen as a list: anything else is a list of one, and NULL is empty. */
size_t lk_attr_count(const lk_attr *attr);
lk_attr *lk_attr_item(const lk_attr *attr, size_t index);

static inline bool lk_attr_is_number(const lk_attr *attr)
{
    return attr->kind == LK_ATTR_INT || attr->kind == LK_ATTR_REAL;
}

/* A value as a message shows it. */
lk_phrase lk_attr_phrase(const lk_attr *attr);

/* True if two trees differ; then `where` says at which dotted key, and how. Either may be NULL. */
bool lk_attr_differs(const lk_attr *was, const lk_attr *now, lk_phrase *where);

#endif

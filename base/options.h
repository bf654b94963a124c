/* Options declared in tables. One check serves every part of a job and every call of the API. */
#ifndef LK_BASE_OPTIONS_H
#define LK_BASE_OPTIONS_H

#include "base/attr.h"

typedef enum lk_option_type {
    LK_OPTION_BOOL,
    LK_OPTION_INT,          /* any whole number */
    LK_OPTION_WHOLE,        /* 0, 1, 2, ... */
    LK_OPTION_COUNT,        /* 1, 2, 3, ... */
    LK_OPTION_REAL,         /* finite */
    LK_OPTION_EXTENDED,     /* also inf or -inf, which are kept as text, since JSON lacks them */
    LK_OPTION_NON_NEGATIVE, /* [0, inf) */
    LK_OPTION_POSITIVE,     /* (0, inf) */
    LK_OPTION_FRACTION,     /* [0, 1) */
    LK_OPTION_SHARE,        /* [0, 1] */
    LK_OPTION_DURATION,     /* "90s", "5m", "2h", or a positive number */
    LK_OPTION_TEXT,
    LK_OPTION_WORD, /* nothing but its `words` */
    LK_OPTION_MAP,
    LK_OPTION_ANY,
} lk_option_type;

/* A table of options ends with a zeroed entry. */
typedef struct lk_option {
    const char *name;
    lk_option_type type;
    const char *fallback; /* YAML; NULL if the option is required, "null" if it may stay absent */
    const char *doc;
    const char *words; /* those allowed beside `type`, with spaces between */
    int list_limit;    /* if not 0, the value may also be a list of up to so many */
} lk_option;

/* One kind of a mapping whose keys depend on one of them, as a learner's do on its `type`. The
 * functions that give these by index give a zeroed one past the last. */
typedef struct lk_variant {
    const char *name;
    const lk_option *tables[5]; /* of all its keys; a list that ends with NULL */
    const char *doc;            /* or NULL */
} lk_variant;

/* `table` may be NULL. */
bool lk_options_have(const lk_option *table, const char *name);

enum { LK_ANY_LENGTH = 1 << 30 };

/* Checks a mapping against `tables`, a list that ends with NULL. Fills in the defaults, and leaves
 * the entries in the tables' order and their scalars in one form, so that equal settings are equal
 * trees. `owner` names the mapping in messages. */
lk_status lk_options_check_all(lk_attr *map, const lk_option *const tables[], const char *owner);
lk_status lk_options_check(lk_attr *map, const lk_option *table, const char *owner);

/* Parses the `options` of a public call, unchecked. */
lk_status lk_options_parse(const char *text, lk_attr **out);

/* Parses and checks them. */
lk_status lk_options_read(const char *text, const lk_option *table, const char *owner,
                          lk_attr **out);

/* Finds which of `count` named things the entry `key` of a mapping selects, before its other
 * entries can be checked. `noun` says what they are. */
lk_status lk_options_select(const lk_attr *map, const char *key, const char *noun,
                            const char *(*name_at)(size_t), size_t count, size_t *index);

/* An LK_OPTION_DURATION, in seconds. */
double lk_get_seconds(const lk_attr *map, const char *key);

#endif

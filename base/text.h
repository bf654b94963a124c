/* Text: formatting, numbers that ignore the locale, and hints for misspelt names. */
#ifndef LK_BASE_TEXT_H
#define LK_BASE_TEXT_H

#include "base/memory.h"
#include "lockstep/types.h"

#include <stdbool.h>

/* A short string held by value, for use within one expression: f(lk_bytes_text(n).text). */
typedef struct lk_phrase {
    char text[400];
} lk_phrase;

lk_phrase lk_phrase_of(const char *format, ...) LK_PRINTF(1, 2);
void lk_phrase_add(lk_phrase *phrase, const char *format, ...) LK_PRINTF(2, 3);

lk_phrase lk_bytes_text(int64_t bytes);         /* "1.5 GiB" */
lk_phrase lk_count_text(int64_t count);         /* "10,000" */
lk_phrase lk_shape_text(const lk_shape *shape); /* "[3, 32, 32]" */
lk_phrase lk_real_text(double value);           /* the shortest that reads back exactly */
lk_phrase lk_float_text(float value);           /* likewise, as a float32 */

/* A string for free(), or NULL with the failure recorded. */
char *lk_format(const char *format, ...) LK_PRINTF(1, 2);

/* strtod() in the C locale. */
double lk_parse_real(const char *text, char **end);

/* Collects the names that a wrong one might have meant. */
typedef struct lk_hint {
    const char *wrong, *nearest;
    int distance, count;
    lk_phrase choices;
} lk_hint;

void lk_hint_offer(lk_hint *hint, const char *name);

/* "did you mean 'x'?", or else "choose from a, b, c". */
lk_phrase lk_hint_text(const lk_hint *hint);

#endif

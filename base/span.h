/* Runs of text in someone else's memory, and taking them apart. */
#ifndef LK_BASE_SPAN_H
#define LK_BASE_SPAN_H

#include "base/text.h"

#include <string.h>

typedef struct lk_span {
    const char *at, *end;
} lk_span;

static inline lk_span lk_span_of(const char *text)
{
    return (lk_span){text, text + strlen(text)};
}

static inline lk_span lk_span_of_bytes(const lk_bytes *bytes)
{
    return bytes->items ? (lk_span){bytes->items, bytes->items + bytes->count} : lk_span_of("");
}

static inline size_t lk_span_size(lk_span text)
{
    return (size_t)(text.end - text.at);
}

static inline bool lk_span_equal(lk_span a, lk_span b)
{
    return lk_span_size(a) == lk_span_size(b) && memcmp(a.at, b.at, lk_span_size(a)) == 0;
}

/* A space, or a control character. */
static inline bool lk_is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

static inline lk_span lk_span_trimmed(lk_span text)
{
    while (text.at < text.end && lk_is_blank(*text.at))
        text.at++;
    while (text.at < text.end && lk_is_blank(text.end[-1]))
        text.end--;
    return text;
}

/* Takes the next word off `rest`. It is empty if there is none. */
static inline lk_span lk_take_word(lk_span *rest)
{
    while (rest->at < rest->end && lk_is_blank(*rest->at))
        rest->at++;
    lk_span word = {rest->at, rest->at};
    while (word.end < rest->end && !lk_is_blank(*word.end))
        word.end++;
    rest->at = word.end;
    return word;
}

/* Takes all up to the next `separator`, and drops that. */
static inline lk_span lk_take_part(lk_span *rest, char separator)
{
    const char *found = memchr(rest->at, separator, lk_span_size(*rest));
    lk_span part = {rest->at, found ? found : rest->end};
    rest->at = found ? found + 1 : rest->end;
    return part;
}

/* Takes a line, and drops its end: LF, CRLF, CR, or the end of the text. */
lk_span lk_take_line(lk_span *rest);

/* Its start, as printable UTF-8 for a message. */
lk_phrase lk_span_phrase(lk_span text);

#endif

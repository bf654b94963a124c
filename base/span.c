#include "base/span.h"

#include "base/encoding.h"

/* A stretch at a time, so that a text with no LF is not searched to its end for each line. */
static const char *find_line_end(lk_span text)
{
    enum { STRETCH = 2048 };
    for (size_t size; text.at < text.end; text.at += size) {
        size = (size_t)lk_min(text.end - text.at, STRETCH);
        const char *lf = memchr(text.at, '\n', size);
        const char *cr = memchr(text.at, '\r', lf ? (size_t)(lf - text.at) : size);
        if (cr || lf)
            return cr ? cr : lf;
    }
    return text.end;
}

lk_span lk_take_line(lk_span *rest)
{
    lk_span line = {rest->at, find_line_end(*rest)};
    bool is_crlf = rest->end - line.end > 1 && line.end[0] == '\r' && line.end[1] == '\n';
    rest->at = line.end + (line.end < rest->end) + is_crlf;
    return line;
}

lk_phrase lk_span_phrase(lk_span text)
{
    enum { SHOWN = 60 };
    size_t size = (size_t)lk_min((int64_t)lk_span_size(text), SHOWN);
    bool is_cut = size < lk_span_size(text);
    for (int back = 0; is_cut && back < 3 && (text.at[size] & 0xc0) == 0x80; back++)
        size--;
    bool is_utf8 = lk_is_utf8(text.at, size);
    lk_phrase phrase = {""};
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text.at[i];
        bool is_printable = byte >= ' ' && byte != 0x7f && (byte < 0x80 || is_utf8);
        lk_phrase_add(&phrase, is_printable ? "%c" : "\\x%02x", byte);
    }
    lk_phrase_add(&phrase, "%s", is_cut ? "..." : "");
    return phrase;
}

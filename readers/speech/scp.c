#include "readers/speech/scp.h"

#include "base/number.h"

#include <limits.h>

static lk_span unquoted(lk_span text)
{
    text = lk_span_trimmed(text);
    bool is_quoted = lk_span_size(text) > 1 && *text.at == '"' && text.end[-1] == '"';
    return is_quoted ? (lk_span){text.at + 1, text.end - 1} : text;
}

/* The comma or the bracket after it stops the scan. */
static bool read_frame(lk_span text, int64_t *frame)
{
    text = lk_span_trimmed(text);
    return lk_scan_integer(text.at, frame) == text.end && *frame >= 0 && *frame <= INT32_MAX;
}

static lk_status take_range(lk_span *line, lk_scp_entry *entry)
{
    const char *open = memrchr(line->at, '[', lk_span_size(*line));
    lk_span range = {open ? open : line->at, line->end};
    if (!open || (line->end[-1] != ']' && memchr(open, ']', lk_span_size(range))))
        return LK_OK; /* a bracket within a name */
    lk_span rest = {open + 1, line->end - 1};
    entry->has_range = line->end[-1] == ']' &&
                       read_frame(lk_take_part(&rest, ','), &entry->first) &&
                       read_frame(rest, &entry->last) && entry->first <= entry->last;
    line->end = open;
    if (entry->has_range)
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "'%s' is no range of frames; write [FIRST,LAST], which count from 0 and are "
                   "both included",
                   lk_span_phrase(range).text);
}

lk_status lk_scp_parse(lk_span line, lk_scp_entry *entry)
{
    *entry = (lk_scp_entry){0};
    line = lk_span_trimmed(line);
    if (lk_span_size(line) > PATH_MAX || memchr(line.at, '\0', lk_span_size(line)))
        return lk_fail(LK_ERR_DATA, "this is no line of an SCP list; 'path' must name the list, "
                                    "and not a file of features");
    LK_TRY(take_range(&line, entry));
    entry->has_key = memchr(line.at, '=', lk_span_size(line));
    entry->key = unquoted(lk_take_part(&line, '='));
    entry->path = entry->has_key ? unquoted(line) : entry->key;
    if (lk_span_size(entry->key) && lk_span_size(entry->path))
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "this line has no %s; write KEY=PATH[FIRST,LAST], or just PATH",
                   lk_span_size(entry->path) ? "key" : "path");
}

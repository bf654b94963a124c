/* The lines of a text of any size, in order. They end in LF, CRLF or CR, or with the text.
 *
 *   lk_lines lines = {source->blob, source->path};
 *   for (lk_line line; status == LK_OK && lk_lines_next(&lines, &line);)
 *       status = ...;
 *   return lk_lines_finish(&lines, status);
 */
#ifndef LK_READERS_TEXT_LINES_H
#define LK_READERS_TEXT_LINES_H

#include "base/span.h"
#include "readers/source.h"

enum { LK_LONGEST_LINE = 64 << 20, LK_LONGEST_SEQUENCE = 1 << 30 };

/* Starts zeroed, but for the first two. */
typedef struct lk_lines {
    const lk_blob *blob;
    const char *path;
    int64_t next,
        count; /* the next line's offset, and the lines before it; a caller may set both */
    lk_status status;
    lk_span window;
    int64_t window_offset;
    lk_bytes buffer, last_line;
} lk_lines;

typedef struct lk_line {
    lk_span text; /* without a byte-order mark; a line's end or a NUL follows, and padding */
    int64_t offset, number;
} lk_line;

/* False at the end, and after a failure. The text lasts until the next of these two calls. */
bool lk_lines_next(lk_lines *lines, lk_line *line);

/* Makes the latest `line` longer by the one after it. */
bool lk_lines_join(lk_lines *lines, lk_line *line);

/* The bytes from `offset` through the latest line, if they are still at hand; else NULL. */
const char *lk_lines_since(const lk_lines *lines, int64_t offset);

/* Frees them. Yields their own failure, if `status` is none. */
lk_status lk_lines_finish(lk_lines *lines, lk_status status);

lk_status lk_check_sequence_size(const lk_source *source, const lk_record *record);

/* A record of whole lines, with a line's end or a NUL to stop any scan: in `copy`, if need be. */
lk_status lk_record_text(const lk_request *request, lk_bytes *copy, lk_span *text);

/* lk_put_dense() for one row, with a quick way to float32. */
lk_status lk_put_reals(const lk_field *field, const double values[], lk_value *out);

/* Leaves `*text` as it is if it is UTF-8, and else points it at its conversion in `copy`. */
lk_status lk_span_to_utf8(lk_span *text, lk_bytes *copy);

#endif

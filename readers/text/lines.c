#include "readers/text/lines.h"

#include "base/encoding.h"

#include <inttypes.h>

enum { LEAST_WINDOW = 256 << 10 };

static int64_t window_end(const lk_lines *lines)
{
    return lines->window_offset + (lines->window.end - lines->window.at);
}

static const char *address_of(const lk_lines *lines, int64_t offset)
{
    return lines->window.at + (offset - lines->window_offset);
}

static lk_status move_window(lk_lines *lines, int64_t offset, int64_t size)
{
    const char *bytes;
    size = lk_min(lk_max(size, LEAST_WINDOW), lk_blob_size(lines->blob) - offset);
    LK_TRY(lk_blob_read(lines->blob, offset, size, &lines->buffer, &bytes));
    lines->window = (lk_span){bytes, bytes + size};
    lines->window_offset = offset;
    return LK_OK;
}

/* Points `*text` at a copy that ends in a NUL, and is padded as a blob's spans are. */
static lk_status copy_padded(lk_span *text, lk_bytes *copy)
{
    copy->count = 0;
    LK_TRY(LK_RESERVE(*copy, lk_span_size(*text) + LK_BLOB_PADDING));
    LK_TRY(lk_bytes_append(copy, text->at, lk_span_size(*text)));
    *text = lk_span_of_bytes(copy);
    return LK_OK;
}

/* Gives all from `start` to the end of the next line. */
static lk_status read_from(lk_lines *lines, int64_t start, lk_span *text)
{
    if (start < lines->window_offset || lines->next >= window_end(lines))
        LK_TRY(move_window(lines, start, 2 * (lines->next - start)));
    for (;;) {
        lk_span rest = {address_of(lines, lines->next), lines->window.end};
        *text = (lk_span){address_of(lines, start), lk_take_line(&rest).end};
        if (lk_span_size(*text) > LK_LONGEST_LINE)
            return lk_fail_at(
                LK_ERR_DATA, lk_phrase_of("%s:%" PRId64, lines->path, lines->count + 1).text,
                "this line is longer than the limit of %s; check that the file is text",
                lk_bytes_text(LK_LONGEST_LINE).text);
        /* At the window's edge, a CR may be half of a CRLF. */
        if (rest.at < rest.end || window_end(lines) == lk_blob_size(lines->blob)) {
            lines->next = start + (rest.at - text->at);
            lines->count++;
            break;
        }
        LK_TRY(move_window(lines, start,
                           lk_min(2 * (window_end(lines) - start), LK_LONGEST_LINE + 3)));
    }
    return text->end < lines->window.end ? LK_OK : copy_padded(text, &lines->last_line);
}

bool lk_lines_join(lk_lines *lines, lk_line *line)
{
    return lines->status == LK_OK && lines->next < lk_blob_size(lines->blob) &&
           (lines->status = read_from(lines, line->offset, &line->text)) == LK_OK;
}

bool lk_lines_next(lk_lines *lines, lk_line *line)
{
    *line = (lk_line){.offset = lines->next, .number = lines->count + 1};
    if (!lk_lines_join(lines, line))
        return false;
    /* Files that were joined have marks further on, too. */
    size_t mark = lk_mark_size(line->text.at, lk_span_size(line->text));
    line->text.at += mark;
    line->offset += (int64_t)mark;
    return true;
}

const char *lk_lines_since(const lk_lines *lines, int64_t offset)
{
    return offset >= lines->window_offset ? address_of(lines, offset) : NULL;
}

lk_status lk_lines_finish(lk_lines *lines, lk_status status)
{
    free(lines->buffer.items);
    free(lines->last_line.items);
    return status == LK_OK ? lines->status : status;
}

lk_status lk_check_sequence_size(const lk_source *source, const lk_record *record)
{
    if (record->size <= LK_LONGEST_SEQUENCE)
        return LK_OK;
    return lk_fail_at(LK_ERR_DATA, lk_source_place(source, record->line).text,
                      "the sequence that starts here is longer than the limit of %s",
                      lk_bytes_text(LK_LONGEST_SEQUENCE).text);
}

lk_status lk_record_text(const lk_request *request, lk_bytes *copy, lk_span *text)
{
    *text = (lk_span){request->bytes, request->bytes + request->record.size};
    bool is_closed = text->at < text->end && (text->end[-1] == '\n' || text->end[-1] == '\r');
    return is_closed ? LK_OK : copy_padded(text, copy);
}

lk_status lk_put_reals(const lk_field *field, const double values[], lk_value *out)
{
    if (out->sparse || out->dtype != LK_FLOAT32)
        return lk_put_dense(field, LK_FLOAT64, values, 1, out);
    void *room;
    LK_TRY(lk_samples_add_unset(out, 1, &room));
    for (int64_t i = 0, width = lk_shape_count(&field->shape); i < width; i++)
        ((float *)room)[i] = (float)values[i];
    return LK_OK;
}

lk_status lk_span_to_utf8(lk_span *text, lk_bytes *copy)
{
    if (lk_is_utf8(text->at, lk_span_size(*text)))
        return LK_OK;
    copy->count = 0;
    LK_TRY(lk_append_as_utf8(copy, text->at, lk_span_size(*text)));
    *text = lk_span_of_bytes(copy);
    return LK_OK;
}

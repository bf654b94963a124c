#include "readers/text/cells.h"

#include "base/encoding.h"
#include "base/number.h"

#include <strings.h>

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_delimiter(char c, lk_dialect dialect)
{
    return c == dialect.delimiter || (dialect.delimiter == ' ' && c == '\t');
}

static const char *skip_padding(const char *at, const char *end, lk_dialect dialect)
{
    while (at < end && lk_is_blank(*at) && !is_line_end(*at) &&
           (dialect.delimiter == ' ' || *at != dialect.delimiter))
        at++;
    return at;
}

static const char *find_cell_end(const char *at, const char *end, lk_dialect dialect)
{
    while (at < end && !is_delimiter(*at, dialect) && !is_line_end(*at))
        at++;
    return at;
}

/* `at` is inside quotes. NULL if they stay open. */
static const char *find_closing_quote(const char *at, const char *end, bool *has_escapes)
{
    while ((at = memchr(at, '"', (size_t)(end - at))) && at + 1 < end && at[1] == '"') {
        *has_escapes = true;
        at += 2;
    }
    return at;
}

/* Also of no-break spaces, which come with what is pasted from the web. */
static lk_span trimmed(lk_span text)
{
    for (;;) {
        text = lk_span_trimmed(text);
        if (lk_span_size(text) >= 2 && memcmp(text.at, "\xc2\xa0", 2) == 0)
            text.at += 2;
        else if (lk_span_size(text) >= 2 && memcmp(text.end - 2, "\xc2\xa0", 2) == 0)
            text.end -= 2;
        else
            return text;
    }
}

/* Returns the cell's end. What only starts with a quoted word is plain text. */
static const char *read_quoted(const char *start, const char *end, lk_dialect dialect,
                               lk_text_cell *cell)
{
    const char *closing = find_closing_quote(start + 1, end, &cell->has_escapes);
    const char *stop = find_cell_end(closing ? closing : start, end, dialect);
    if (closing && !lk_span_size(lk_span_trimmed((lk_span){closing + 1, stop}))) {
        cell->text = (lk_span){start + 1, closing};
        return stop;
    }
    *cell = (lk_text_cell){{start, stop}};
    cell->is_unclosed = !closing || lk_take_line(&(lk_span){start, stop}).end < stop;
    return stop;
}

bool lk_take_cell(lk_span *rest, lk_dialect dialect, lk_text_cell *cell)
{
    const char *start = skip_padding(rest->at, rest->end, dialect), *stop;
    *cell = (lk_text_cell){0};
    if (dialect.has_quotes && start < rest->end && *start == '"')
        stop = read_quoted(start, rest->end, dialect, cell);
    else
        cell->text = (lk_span){start, stop = find_cell_end(start, rest->end, dialect)};
    cell->text = trimmed(cell->text);
    rest->at = stop;
    return lk_take_delimiter(rest, dialect);
}

bool lk_take_delimiter(lk_span *rest, lk_dialect dialect)
{
    bool goes_on = rest->at < rest->end && !is_line_end(*rest->at);
    rest->at += goes_on;
    if (!goes_on || dialect.delimiter != ' ')
        return goes_on;
    rest->at = skip_padding(rest->at, rest->end, dialect);
    return rest->at < rest->end && !is_line_end(*rest->at);
}

bool lk_row_is_empty(lk_span line, lk_dialect dialect)
{
    if (line.at<line.end && * line.at != dialect.delimiter && * line.at> '"')
        return false;
    lk_text_cell cell;
    for (bool goes_on = true; goes_on;) {
        goes_on = lk_take_cell(&line, dialect, &cell);
        if (lk_span_size(cell.text))
            return false;
    }
    return true;
}

static bool ends_inside_quotes(lk_span text, lk_dialect dialect, bool starts_inside)
{
    bool has_escapes;
    for (const char *at = text.at;; at++, starts_inside = false) {
        if (!starts_inside)
            at = skip_padding(at, text.end, dialect);
        if (starts_inside || (at < text.end && *at == '"'))
            at = find_closing_quote(at + !starts_inside, text.end, &has_escapes);
        if (!at)
            return true;
        at = find_cell_end(at, text.end, dialect);
        if (at == text.end)
            return false;
    }
}

bool lk_rows_next(lk_lines *lines, lk_dialect dialect, lk_line *row)
{
    do {
        if (!lk_lines_next(lines, row))
            return false;
    } while (lk_row_is_empty(row->text, dialect));
    size_t first_size = lk_span_size(row->text);
    if (!dialect.has_quotes || !memchr(row->text.at, '"', first_size) ||
        !ends_inside_quotes(row->text, dialect, false))
        return true;
    for (size_t size = first_size;
         size - first_size <= LK_LONGEST_QUOTED && lk_lines_join(lines, row);
         size = lk_span_size(row->text))
        if (!ends_inside_quotes((lk_span){row->text.at + size, row->text.end}, dialect, true))
            return true;
    lines->next = row->offset;
    lines->count = row->number - 1;
    return lk_lines_next(lines, row);
}

/* Doubled quotes become single, and line ends LF. */
static lk_status append_unescaped(lk_bytes *copy, lk_span rest, bool has_escapes)
{
    while (rest.at < rest.end) {
        lk_span line = lk_take_line(&rest);
        for (const char *quote; has_escapes && (quote = memchr(line.at, '"', lk_span_size(line))) &&
                                quote + 1 < line.end;
             line.at = quote + 2)
            LK_TRY(lk_append_as_utf8(copy, line.at, (size_t)(quote + 1 - line.at)));
        LK_TRY(lk_append_as_utf8(copy, line.at, lk_span_size(line)));
        LK_TRY(lk_bytes_append(copy, "\n", rest.at < rest.end));
    }
    return LK_OK;
}

lk_status lk_cell_text(const lk_text_cell *cell, lk_bytes *copy, lk_span *text)
{
    *text = cell->text;
    bool is_plain = !cell->has_escapes;
    for (const char *at = text->at; is_plain && at < text->end; at++)
        is_plain = (signed char)*at >= ' ';
    if (is_plain)
        return LK_OK;
    copy->count = 0;
    lk_status status = memchr(text->at, 0, lk_span_size(*text))
                           ? LK_ERR_DATA
                           : append_unescaped(copy, *text, cell->has_escapes);
    if (status == LK_ERR_DATA)
        return lk_fail(status, "has '%s', which is not text in a known encoding; save it as UTF-8",
                       lk_span_phrase(*text).text);
    *text = lk_span_of_bytes(copy);
    return status;
}

bool lk_is_missing(lk_span text)
{
    static const char *const words[] = {"",     "?",   "-",    "NA",   "N/A", "#N/A",
                                        "<NA>", "NaN", "null", "None", "\\N"};
    for (size_t i = 0; i < LK_COUNT(words); i++)
        if (strlen(words[i]) == lk_span_size(text) &&
            strncasecmp(words[i], text.at, lk_span_size(text)) == 0)
            return true;
    return false;
}

bool lk_looks_numeric(lk_span text)
{
    bool has_digit = false;
    for (const char *at = text.at; at < text.end; at++) {
        int lower = *at | 0x20;
        if (lower >= 'a' && lower <= 'z' && !(lower == 'e' && has_digit))
            return false;
        has_digit = has_digit || is_digit(*at);
    }
    return has_digit;
}

/* The size of `prefix`, if the text starts with it; else 0. */
static size_t size_at(lk_span text, const char *prefix)
{
    size_t size = strlen(prefix);
    return lk_span_size(text) >= size && memcmp(text.at, prefix, size) == 0 ? size : 0;
}

static size_t count_digits(const char *at, const char *end)
{
    size_t count = 0;
    while (at + count < end && is_digit(at[count]))
        count++;
    return count;
}

static const char *group_mark_at(lk_span text, char point, bool is_sure)
{
    const char *const marks[] = {point == '.' ? "," : ".", " ",   "'", "\xc2\xa0",
                                 "\xe2\x80\xaf",           "\xa0"};
    bool knows_point = is_sure || memchr(text.at, point, lk_span_size(text)) ||
                       (lk_span_size(text) > 4 && text.at[4] == *marks[0]);
    for (size_t i = !knows_point; i < LK_COUNT(marks); i++)
        if (size_at(text, marks[i]))
            return marks[i];
    return NULL;
}

bool lk_cell_number(lk_span text, char point, bool is_sure, bool single, double *value)
{
    enum { LONGEST = 64 };
    if (lk_span_size(text) && lk_scan_real(text.at, point, single, value) == text.end)
        return true;
    if (!lk_span_size(text) || lk_span_size(text) >= LONGEST)
        return false;
    char plain[LONGEST] = "", *to = plain;
    size_t minus = size_at(text, "-") + size_at(text, "−");
    *to = '-';
    to += minus > 0;
    text.at += minus;
    size_t leading = count_digits(text.at, text.end);
    bool may_group = leading >= 1 && leading <= 3 && *text.at != '0';
    to = mempcpy(to, text.at, leading);
    text.at += leading;
    const char *mark = may_group ? group_mark_at(text, point, is_sure) : NULL;
    for (size_t size; mark && (size = size_at(text, mark)); text.at += size + 3) {
        if (count_digits(text.at + size, text.end) != 3)
            return false;
        to = mempcpy(to, text.at + size, 3);
    }
    to = mempcpy(to, text.at, lk_span_size(text));
    *to = '\0';
    return lk_scan_real(plain, point, single, value) == to;
}

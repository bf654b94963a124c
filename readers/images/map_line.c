#include "readers/images/map_line.h"

#include "base/encoding.h"
#include "base/hash.h"
#include "readers/images/base64.h"
#include "readers/images/decode.h"

#include <strings.h>

#define SEPARATORS "\t;,| "

enum { MAX_COLUMNS = 64, MAX_UNNAMED = 3, MAX_HEADINGS = 5, LONGEST_SUFFIX = 5 };

typedef struct row {
    int count; /* up to the last that is not empty; it may pass MAX_COLUMNS */
    int width; /* with the empty ones at the end */
    lk_span cells[MAX_COLUMNS];
    bool is_quoted[MAX_COLUMNS];
} row;

/* NULL unless the text starts with a quote, and has the one that closes it. */
static const char *closing_quote(lk_span text)
{
    if (text.at == text.end || *text.at != '"')
        return NULL;
    for (const char *at = text.at + 1; (at = memchr(at, '"', (size_t)(text.end - at))); at += 2)
        if (at + 1 == text.end || at[1] != '"')
            return at;
    return NULL;
}

static void add_cell(row *r, int column, lk_span cell)
{
    cell = lk_span_trimmed(cell);
    const char *quote = closing_quote(cell);
    bool is_quoted = quote && quote + 1 == cell.end;
    if (is_quoted)
        cell = lk_span_trimmed((lk_span){cell.at + 1, quote});
    if (column < MAX_COLUMNS) {
        r->cells[column] = cell;
        r->is_quoted[column] = is_quoted;
    }
    if (cell.at < cell.end)
        r->count = column + 1;
    r->width = column + 1;
}

static row split_at_last_blanks(lk_span text)
{
    text = lk_span_trimmed(text);
    const char *cut = text.end;
    while (cut > text.at && !lk_is_blank(cut[-1]))
        cut--;
    row r = {0};
    add_cell(&r, 0, (lk_span){text.at, cut > text.at ? cut : text.end});
    if (cut > text.at)
        add_cell(&r, 1, (lk_span){cut, text.end});
    return r;
}

static row split(lk_span text, char separator)
{
    if (separator == ' ')
        return split_at_last_blanks(text);
    row r = {0};
    for (int column = 0, is_last = false; !is_last; column++) {
        while (text.at < text.end && *text.at == ' ')
            text.at++;
        const char *start = text.at, *quote = closing_quote(text);
        text.at = quote ? quote : start;
        const char *end = lk_take_part(&text, separator).end;
        add_cell(&r, column, (lk_span){start, end});
        is_last = end == text.end;
    }
    return r;
}

static bool is_image(lk_span cell)
{
    char end[LONGEST_SUFFIX + 1] = "";
    size_t size = (size_t)lk_min(cell.end - cell.at, LONGEST_SUFFIX);
    if (size)
        memcpy(end, cell.end - size, size);
    return size && (lk_has_image_suffix(end) || lk_is_base64_image(cell));
}

/* The last that looks like an image, since a key may too; or -1. */
static int image_column(const row *r)
{
    int column = (int)lk_min(r->count, MAX_COLUMNS) - 1;
    while (column >= 0 && !is_image(r->cells[column]))
        column--;
    return column;
}

static bool is_whole_number(lk_span cell)
{
    for (const char *at = cell.at; at < cell.end; at++)
        if (*at < '0' || *at > '9')
            return false;
    return cell.at < cell.end;
}

/* The first whose cell is one of the names, in any letter case; or -1. */
static int column_named(const row *r, const char *names)
{
    for (lk_span rest = lk_span_of(names); rest.at < rest.end;) {
        lk_span name = lk_take_word(&rest);
        for (int i = 0; i < r->count; i++)
            if (lk_span_size(r->cells[i]) == lk_span_size(name) &&
                strncasecmp(r->cells[i].at, name.at, lk_span_size(name)) == 0)
                return i;
    }
    return -1;
}

static void read_header(lk_span text, lk_map_form *form)
{
    form->is_named = false;
    for (const char *separator = SEPARATORS; *separator != ' ' && !form->is_named; separator++) {
        row r = split(text, *separator);
        if (r.count < 2 || r.count > MAX_COLUMNS)
            continue;
        form->separator = *separator;
        form->columns = r.count;
        form->label_column = column_named(&r, "label class category target");
        form->key_column = column_named(&r, "key id");
        form->is_named = form->label_column >= 0;
    }
}

static void take_by_position(lk_map_form *form, char separator, int columns, int image)
{
    form->is_named = false;
    form->separator = separator;
    form->columns = columns;
    form->image_column = image;
    form->label_column = image == columns - 1 ? image - 1 : image + 1;
    form->key_column = columns == MAX_UNNAMED ? 0 : -1;
}

/* False if the line names no image. */
static bool find_form(lk_span text, lk_map_form *form)
{
    if (form->is_named) {
        row r = split(text, form->separator);
        form->image_column = image_column(&r);
        if (form->image_column >= 0)
            return true;
    }
    for (const char *separator = SEPARATORS; *separator; separator++) {
        row r = split(text, *separator);
        int image = image_column(&r);
        /* With tabs and a number, as in CNTK, a path needs no suffix. */
        if (image < 0 && *separator == '\t' && r.count > 1 && r.count <= MAX_UNNAMED &&
            is_whole_number(r.cells[r.count - 1]))
            image = r.count - 2;
        bool is_one_path = *separator == ' ' && image == 1 && !lk_is_base64_image(r.cells[1]);
        if (r.count > 1 && image >= 0 && !is_one_path) {
            take_by_position(form, *separator, r.count, image);
            return true;
        }
    }
    row whole = split(text, '\0');
    take_by_position(form, '\0', 1, 0);
    return whole.count == 1 && image_column(&whole) == 0;
}

static bool says_nothing(lk_span text)
{
    text = lk_span_trimmed(text);
    if (text.at < text.end && *text.at == '#' && (text.at + 1 == text.end || text.at[1] == ' '))
        return true;
    while (text.at < text.end && (lk_is_blank(*text.at) || strchr(",;|\"", *text.at)))
        text.at++;
    return text.at == text.end;
}

static uint64_t hash_of(lk_span text)
{
    text = lk_span_trimmed(text);
    return lk_hash(0, text.at, lk_span_size(text));
}

/* A faulty first record settles nothing. */
static lk_status settle(lk_map_form *form, lk_span text, lk_map_line *line)
{
    lk_map_form found = *form;
    if (!find_form(text, &found)) {
        if (form->headings == MAX_HEADINGS)
            return lk_fail(LK_ERR_DATA, "the line names no JPEG, PNG or BMP image, and nor do "
                                        "those above it; is this a map file?");
        form->headings++;
        form->header = hash_of(text);
        read_header(text, form);
        line->kind = LK_MAP_HEADING;
        return LK_OK;
    }
    bool is_unclear = found.columns > MAX_UNNAMED || found.image_column == found.key_column;
    if (is_unclear && !found.is_named && form->needs_labels)
        return lk_fail(LK_ERR_DATA,
                       "the line has %d columns, and it is unclear which is the label; put a "
                       "header above it that calls one 'label'",
                       found.columns);
    if (found.image_column == found.label_column || found.image_column >= found.columns)
        return lk_fail(LK_ERR_DATA, "the line's columns do not match the header's");
    bool is_label_a_key = form->columns == found.columns && form->key_column == found.label_column;
    if ((found.columns == 1 || is_label_a_key) && form->needs_labels)
        return lk_fail(LK_ERR_DATA, "the line has an image, but no label");
    *form = found;
    form->is_settled = true;
    return LK_OK;
}

lk_status lk_map_line_parse(lk_map_form *form, lk_span text, lk_map_line *line)
{
    lk_span none = {text.at, text.at};
    *line = (lk_map_line){LK_MAP_RECORD, none, none, none};
    if (says_nothing(text) || (form->headings && hash_of(text) == form->header))
        line->kind = LK_MAP_NOTHING;
    else if (!form->is_settled)
        LK_TRY(settle(form, text, line));
    if (line->kind != LK_MAP_RECORD)
        return LK_OK;

    row r = split(text, form->separator);
    int image = form->image_column, label = form->label_column;
    bool lacks_label = label == r.width && !form->needs_labels && image_column(&r) == image;
    if (r.count > form->columns || (r.width < form->columns && !lacks_label))
        return lk_fail(LK_ERR_DATA, "the line has %d column%s, but the %s has %d", r.count,
                       r.count == 1 ? "" : "s", form->is_named ? "header" : "first record",
                       form->columns);
    line->image = r.cells[image];
    line->is_image_quoted = r.is_quoted[image];
    if (form->key_column >= 0 && form->key_column < r.width)
        line->key = r.cells[form->key_column];
    if (form->needs_labels) {
        line->label = r.cells[label];
        line->is_label_quoted = r.is_quoted[label];
    }
    if (!lk_span_size(line->image) || (form->needs_labels && !lk_span_size(line->label)))
        return lk_fail(LK_ERR_DATA, "the line's %s is empty",
                       lk_span_size(line->image) ? "label" : "image");
    return LK_OK;
}

lk_status lk_map_cell_append(lk_span cell, bool is_quoted, lk_bytes *text)
{
    size_t kept = text->count;
    LK_TRY(lk_append_as_utf8(text, cell.at, lk_span_size(cell)));
    for (size_t i = kept; i < text->count; i++) {
        text->items[kept++] = text->items[i];
        i += is_quoted && text->items[i] == '"';
    }
    text->count = kept;
    return lk_bytes_append(text, NULL, 0);
}

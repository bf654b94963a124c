#include "readers/text/layout.h"

#include <inttypes.h>
#include <strings.h>

enum {
    SAMPLED_ROWS = 1000,
    FEWEST_SAMPLED_ROWS = 8,
    SAMPLED_BYTES = 1 << 20,
    HIGHEST_HEADER = 100
};

/* In order of preference: commas also stand in numbers, and spaces in everything. */
static const char DELIMITERS[] = "\t;|, ";

char lk_delimiter_named(const char *name)
{
    if (!strcmp(name, "tab") || !strcmp(name, "\\t"))
        return '\t';
    if (!strcmp(name, "space"))
        return ' ';
    if (strlen(name) == 1 && strchr("\t;|, :~^", *name))
        return *name;
    return '\0';
}

/* Takes a character, in lower case if it is in Latin-1. A run of blanks is one space. */
static unsigned take_folded(lk_span *rest)
{
    unsigned c = (unsigned char)*rest->at++;
    if (c <= ' ') {
        *rest = lk_span_trimmed(*rest);
        return ' ';
    }
    if (c == 0xc3 && rest->at < rest->end) {
        c = 0x40 + (unsigned char)*rest->at++;
        return 0x100 | c | (c < 0xdf && c != 0xd7 ? 0x20U : 0);
    }
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

bool lk_names_match(lk_span a, lk_span b)
{
    a = lk_span_trimmed(a);
    b = lk_span_trimmed(b);
    while (a.at < a.end && b.at < b.end)
        if (take_folded(&a) != take_folded(&b))
            return false;
    return a.at == a.end && b.at == b.end;
}

void lk_layout_free(lk_layout *layout)
{
    for (size_t i = 0; i < layout->names.count; i++)
        free(layout->names.items[i]);
    free((void *)layout->names.items);
    free(layout->text.items);
    free(layout->rows.items);
    *layout = (lk_layout){0};
}

lk_span lk_layout_row(const lk_layout *layout, size_t index)
{
    const char *start = layout->text.items + layout->rows.items[index].start;
    return (lk_span){start, start + layout->rows.items[index].size};
}

/* NumPy writes its header as a comment. */
static lk_span without_comment_mark(lk_span row, lk_dialect dialect)
{
    if (lk_span_size(row) > 2 && memcmp(row.at, "# ", 2) == 0 && row.at[2] != dialect.delimiter)
        row.at += 2;
    return row;
}

typedef struct finder {
    const lk_source *source;
    const lk_layout_clues *clues;
    int64_t start, lines_above; /* below what is skipped for sure */
    char delimiter;             /* if the job or the file states it */
    lk_bytes copy;
} finder;

/* A layout under one delimiter, and how well that explains the rows. */
typedef struct trial {
    lk_layout layout;
    size_t named_row, names_found;
    int64_t usual_cells;
    size_t usual_rows;
} trial;

/* Excel takes the delimiter from a first line such as sep=; */
static char stated_delimiter(lk_span line)
{
    line.at += line.at < line.end && *line.at == '"';
    if (lk_span_size(line) < 5 || strncasecmp(line.at, "sep=", 4) != 0)
        return '\0';
    return lk_delimiter_named((char[]){line.at[4], '\0'});
}

static lk_status skip_preamble(finder *f)
{
    const lk_attr *options = f->source->options;
    lk_lines lines = {f->source->blob, f->source->path};
    lk_line line;
    while (lk_lines_next(&lines, &line)) {
        char stated = stated_delimiter(line.text);
        if (!stated && line.number > lk_get_int(options, "skip") && lk_span_size(line.text))
            break;
        if (stated)
            f->delimiter = stated;
        f->start = lines.next;
        f->lines_above = lines.count;
    }
    if (lk_attr_get(options, "delimiter"))
        f->delimiter = lk_delimiter_named(lk_get_text(options, "delimiter"));
    return lk_lines_finish(&lines, LK_OK);
}

static lk_status keep_row(lk_layout *layout, const lk_line *line)
{
    lk_sampled_row row = {line->offset, line->number, layout->text.count, lk_span_size(line->text)};
    lk_span rest = without_comment_mark(line->text, layout->dialect);
    for (bool goes_on = true; goes_on;) {
        lk_text_cell cell;
        goes_on = lk_take_cell(&rest, layout->dialect, &cell);
        row.cells++;
        row.filled = lk_span_size(cell.text) ? row.cells : row.filled;
    }
    LK_TRY(lk_bytes_append(&layout->text, line->text.at, row.size));
    LK_TRY(lk_bytes_append(&layout->text, "\n", 1));
    return LK_PUSH(layout->rows, row);
}

static lk_status sample_rows(const finder *f, lk_layout *layout)
{
    lk_lines lines = {f->source->blob, f->source->path, f->start, f->lines_above};
    lk_status status = LK_OK;
    for (lk_line row;
         status == LK_OK && layout->rows.count < SAMPLED_ROWS &&
         (layout->text.count < SAMPLED_BYTES || layout->rows.count < FEWEST_SAMPLED_ROWS) &&
         lk_rows_next(&lines, layout->dialect, &row);)
        status = keep_row(layout, &row);
    return lk_lines_finish(&lines, status);
}

static size_t count_names(finder *f, const lk_layout *layout, size_t row)
{
    unsigned found = 0;
    lk_span rest = without_comment_mark(lk_layout_row(layout, row), layout->dialect), name;
    for (bool goes_on = f->clues->name_count; goes_on;) {
        lk_text_cell cell;
        goes_on = lk_take_cell(&rest, layout->dialect, &cell);
        if (lk_cell_text(&cell, &f->copy, &name) != LK_OK)
            continue;
        for (size_t i = 0; i < f->clues->name_count; i++)
            found |= (unsigned)lk_names_match(name, f->clues->names[i]) << i;
    }
    return (size_t)__builtin_popcount(found);
}

/* Of equally common counts the later wins, since titles come first. */
static void count_usual_cells(trial *t, size_t first)
{
    const lk_sampled_row *rows = t->layout.rows.items;
    for (size_t i = first; i < t->layout.rows.count; i++) {
        size_t alike = 0;
        if (rows[i].cells == t->usual_cells)
            continue;
        for (size_t k = first; k < t->layout.rows.count; k++)
            alike += rows[k].cells == rows[i].cells;
        if (alike >= t->usual_rows) {
            t->usual_rows = alike;
            t->usual_cells = rows[i].cells;
        }
    }
}

static lk_status try_delimiter(finder *f, char delimiter, trial *t)
{
    const lk_attr *quotes = lk_attr_get(f->source->options, "quotes");
    *t = (trial){{{delimiter, !quotes || quotes->integer}}};
    LK_TRY(sample_rows(f, &t->layout));
    for (size_t i = 0; i < t->layout.rows.count && i < HIGHEST_HEADER; i++) {
        size_t found = count_names(f, &t->layout, i);
        /* A title may be the very name of a column. */
        if (found > t->names_found ||
            (found && found == t->names_found && t->layout.rows.items[t->named_row].filled == 1 &&
             t->layout.rows.items[i].filled > 1)) {
            t->names_found = found;
            t->named_row = i;
        }
    }
    count_usual_cells(t, t->named_row);
    return LK_OK;
}

/* The share of the rows that it explains. */
static double merit(const finder *f, const trial *t)
{
    const lk_sampled_row *named = t->names_found ? &t->layout.rows.items[t->named_row] : NULL;
    int64_t needed = lk_max(f->clues->least_columns, t->layout.dialect.delimiter == ' ' ? 0 : 2);
    bool is_plausible =
        named ? t->usual_cells >= named->filled : t->usual_cells >= needed && needed > 1;
    return is_plausible ? (double)t->usual_rows / (double)t->layout.rows.count : 0;
}

/* A delimiter further down the list must explain the rows better, and a space far better. */
static bool is_better(const finder *f, const trial *t, const trial *best)
{
    bool is_space = t->layout.dialect.delimiter == ' ';
    if (t->names_found != best->names_found)
        return t->names_found > best->names_found && (!is_space || merit(f, t) > 0.5);
    if (is_space)
        return merit(f, t) > 2 * merit(f, best);
    return merit(f, t) > merit(f, best) ||
           (merit(f, best) == 0 && t->usual_cells > best->usual_cells);
}

static lk_status choose_delimiter(finder *f, trial *best)
{
    LK_TRY(try_delimiter(f, f->delimiter ? f->delimiter : *DELIMITERS, best));
    for (const char *other = DELIMITERS + 1; !f->delimiter && *other; other++) {
        trial t;
        lk_status status = try_delimiter(f, *other, &t);
        if (status == LK_OK && is_better(f, &t, best)) {
            lk_layout_free(&best->layout);
            *best = t;
        } else {
            lk_layout_free(&t.layout);
        }
        LK_TRY(status);
    }
    return LK_OK;
}

/* How the cells of a row compare with those of the row below. */
typedef struct comparison {
    bool has_number, has_word_over_number, counts_up;
} comparison;

static comparison compare_rows(const lk_layout *layout, size_t row, size_t below)
{
    comparison c = {.counts_up = layout->rows.items[row].cells > 2};
    lk_span upper = lk_layout_row(layout, row), lower = lk_layout_row(layout, below);
    bool goes_on = true;
    for (int64_t column = 0; goes_on; column++) {
        lk_text_cell cell, under;
        goes_on = lk_take_cell(&upper, layout->dialect, &cell);
        lk_take_cell(&lower, layout->dialect, &under);
        bool is_numeric = lk_looks_numeric(cell.text);
        c.has_number = c.has_number || is_numeric;
        c.has_word_over_number =
            c.has_word_over_number ||
            (!is_numeric && !lk_is_missing(cell.text) && lk_looks_numeric(under.text));
        if (!column && !lk_span_size(cell.text))
            column--; /* pandas leaves the name of its index empty */
        else if (c.counts_up)
            c.counts_up =
                lk_span_equal(cell.text, lk_span_of(lk_phrase_of("%" PRId64, column).text));
    }
    return c;
}

static bool is_title(const trial *t, size_t row)
{
    lk_span text = lk_layout_row(&t->layout, row);
    return *text.at == '#' ? t->layout.rows.items[row].cells != t->usual_cells
                           : t->usual_cells > 1 && t->layout.rows.items[row].filled == 1 &&
                                 !compare_rows(&t->layout, row, row).has_number;
}

/* Whether the first cell of a row comes again in that column. */
static bool recurs(const lk_layout *layout, size_t row)
{
    lk_text_cell first, other;
    lk_span rest = lk_layout_row(layout, row);
    lk_take_cell(&rest, layout->dialect, &first);
    for (size_t i = row + 1; i < layout->rows.count; i++) {
        rest = lk_layout_row(layout, i);
        lk_take_cell(&rest, layout->dialect, &other);
        if (lk_span_equal(first.text, other.text))
            return true;
    }
    return false;
}

static lk_status take_header(finder *f, lk_layout *layout, size_t row)
{
    layout->header = lk_layout_row(layout, row);
    layout->header_line = layout->rows.items[row].number;
    layout->first_row = row + 1;
    lk_span rest = without_comment_mark(layout->header, layout->dialect), text;
    for (int64_t i = 0; i < lk_min(layout->rows.items[row].filled, LK_MOST_COLUMNS + 1); i++) {
        lk_text_cell cell;
        lk_take_cell(&rest, layout->dialect, &cell);
        LK_TRY(lk_fail_subject(lk_cell_text(&cell, &f->copy, &text),
                               lk_source_place(f->source, layout->header_line).text, "the header"));
        LK_TRY(LK_PUSH(layout->names, NULL));
        if (!(layout->names.items[i] = lk_format("%.*s", (int)lk_span_size(text), text.at)))
            return LK_ERR_NOMEM;
    }
    return LK_OK;
}

static lk_status refuse_doubt(const finder *f, const lk_layout *layout, size_t row)
{
    return lk_fail_at(LK_ERR_DATA, lk_source_place(f->source, layout->rows.items[row].number).text,
                      "'%s' may be a header or data; say header: true or header: false",
                      lk_span_phrase(lk_layout_row(layout, row)).text);
}

/* With no name to go by, a header is a row of words above the first row with a number. */
static lk_status guess_header(finder *f, trial *t, size_t top)
{
    lk_layout *layout = &t->layout;
    const lk_sampled_row *rows = layout->rows.items;
    size_t first = top;
    while (first < layout->rows.count &&
           (rows[first].cells != t->usual_cells || !compare_rows(layout, first, first).has_number))
        first++;
    layout->first_row = top;
    if (first == layout->rows.count)
        return recurs(layout, top) ? LK_OK : refuse_doubt(f, layout, top);
    if (compare_rows(layout, first, first).counts_up)
        return refuse_doubt(f, layout, first);
    for (size_t row = first; row-- > top;) {
        comparison c = compare_rows(layout, row, first);
        if (!c.has_number && c.has_word_over_number && rows[row].filled >= rows[first].filled)
            return take_header(f, layout, row);
    }
    return LK_OK;
}

static lk_status find_header(finder *f, trial *t)
{
    lk_layout *layout = &t->layout;
    const lk_attr *header = lk_attr_get(f->source->options, "header");
    size_t top = 0;
    if (header && !header->integer)
        return LK_OK;
    if (t->names_found)
        return take_header(f, layout, t->named_row);
    while (top + 1 < layout->rows.count && is_title(t, top))
        top++;
    /* If the job names columns that are not there, the message is about those. */
    if (header || (f->clues->name_count && !compare_rows(layout, top, top).has_number))
        return take_header(f, layout, top);
    LK_TRY(guess_header(f, t, top));
    layout->dropped_title = top && !layout->header_line ? layout->rows.items[0].number : 0;
    return LK_OK;
}

static lk_status settle(finder *f, trial *t)
{
    lk_layout *layout = &t->layout;
    LK_TRY(skip_preamble(f));
    LK_TRY(choose_delimiter(f, t));
    LK_TRY(layout->rows.count ? find_header(f, t) : LK_OK);
    if (layout->first_row == layout->rows.count)
        return lk_fail(LK_ERR_DATA, "%s: it is empty: it holds %s", f->source->path,
                       layout->header_line ? "a header, but no samples" : "no samples");
    layout->least_cells = layout->header_line ? (int64_t)layout->names.count : t->usual_cells;
    layout->most_cells = lk_max(layout->least_cells, t->usual_cells);
    if (layout->most_cells > LK_MOST_COLUMNS)
        return lk_fail(LK_ERR_DATA, "%s: it has more columns than the limit of %s", f->source->path,
                       lk_count_text(LK_MOST_COLUMNS).text);
    return LK_OK;
}

lk_status lk_layout_find(const lk_source *source, const lk_layout_clues *clues, lk_layout *layout)
{
    finder f = {source, clues};
    trial best = {0};
    lk_status status = settle(&f, &best);
    *layout = best.layout;
    free(f.copy.items);
    return status;
}

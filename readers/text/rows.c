/* From a row's cells to numbers. */
#include "base/number.h"
#include "readers/text/sheet.h"

#include <inttypes.h>

lk_status lk_row_create(const lk_sheet *sheet, lk_row *row)
{
    LK_TRY(LK_NEW(row->values, sheet->uses.count));
    return LK_NEW(row->cells, sheet->uses.count);
}

void lk_row_free(lk_row *row)
{
    free(row->values);
    free(row->cells);
    free(row->copy.items);
}

lk_lines lk_sheet_lines(const lk_source *source)
{
    const lk_layout *layout = &((const lk_sheet *)source->state)->layout;
    const lk_sampled_row *first = &layout->rows.items[layout->first_row];
    return (lk_lines){source->blob, source->path, first->offset, first->number - 1};
}

bool lk_sheet_skips(const lk_sheet *sheet, lk_span line)
{
    return lk_row_is_empty(line, sheet->layout.dialect) ||
           lk_span_equal(line, sheet->layout.header);
}

bool lk_sheet_next(const lk_sheet *sheet, lk_lines *lines, lk_line *row)
{
    while (lk_rows_next(lines, sheet->layout.dialect, row))
        if (!lk_span_equal(row->text, sheet->layout.header))
            return true;
    return false;
}

void lk_sheet_survey(const lk_sheet *sheet,
                     void (*visit)(void *user, const lk_use *use, lk_span text), void *user)
{
    const lk_layout *layout = &sheet->layout;
    for (size_t i = layout->first_row; i < layout->rows.count; i++) {
        lk_span rest = lk_layout_row(layout, i);
        bool goes_on = !lk_sheet_skips(sheet, rest);
        for (int64_t column = 0; goes_on && column < layout->most_cells; column++) {
            lk_text_cell cell;
            goes_on = lk_take_cell(&rest, layout->dialect, &cell);
            for (const lk_use *use = sheet->first_uses[column]; use; use = use->next)
                visit(user, use, cell.text);
        }
    }
}

/* For the point and for the comma: cells in which it can only be the decimal mark, and one such as
 * 1,234, where it may as well separate thousands. */
typedef struct evidence {
    int64_t sure[2];
    lk_span doubtful[2];
} evidence;

static void weigh_cell(void *user, const lk_use *use, lk_span text)
{
    evidence *e = user;
    double value;
    for (int i = 0; !use->is_text && i < 2; i++) {
        char mark = ".,"[i], other = ",."[i];
        if (!memchr(text.at, mark, lk_span_size(text)) ||
            !lk_cell_number(text, mark, false, false, &value))
            continue;
        if (lk_cell_number(text, other, true, false, &value))
            e->doubtful[i] = text;
        else
            e->sure[i]++;
    }
}

static lk_status find_point(const lk_source *source)
{
    lk_sheet *sheet = source->state;
    sheet->is_point_stated = lk_attr_get(source->options, "decimal");
    sheet->point = lk_text_is(source->options, "decimal", "comma") ? ',' : '.';
    if (sheet->is_point_stated)
        return LK_OK;
    evidence e = {0};
    lk_sheet_survey(sheet, weigh_cell, &e);
    bool is_comma = sheet->layout.dialect.delimiter == ';'; /* which is why tables have those */
    if (e.sure[0] || e.sure[1])
        is_comma = e.sure[1] > e.sure[0];
    else if (e.doubtful[!is_comma].at)
        return lk_fail(LK_ERR_DATA,
                       "%s: in numbers such as %s, the '%c' may mark decimals or thousands; say "
                       "decimal: point or decimal: comma",
                       source->path, lk_span_phrase(e.doubtful[!is_comma]).text, ",."[is_comma]);
    sheet->point = is_comma ? ',' : '.';
    return LK_OK;
}

lk_status lk_sheet_prepare(const lk_source *source)
{
    lk_sheet *sheet = source->state;
    LK_TRY(find_point(source));
    for (size_t i = sheet->uses.count; i-- > 0;) {
        lk_use *use = &sheet->uses.items[i], *after = i + 1 < sheet->uses.count ? use + 1 : NULL;
        use->plain_run = sheet->first_uses[use->column] == use && !use->next && !use->is_text &&
                         sheet->point != sheet->layout.dialect.delimiter;
        if (use->plain_run && after && after->column == use->column + 1 &&
            after->is_single == use->is_single)
            use->plain_run += after->plain_run;
    }
    return LK_OK;
}

static lk_status refuse_number(const lk_sheet *sheet, const lk_use *use, lk_span text,
                               bool is_first)
{
    char other = sheet->point == '.' ? ',' : '.';
    lk_phrase cell = lk_span_phrase(text);
    double value;
    if (use->is_single && lk_cell_number(text, sheet->point, sheet->is_point_stated, false, &value))
        return lk_fail(LK_ERR_DATA, "has '%s', which is too large for float32", cell.text);
    if (lk_cell_number(text, other, true, false, &value))
        return lk_fail(LK_ERR_DATA,
                       "has '%s', but the table's decimal mark is taken to be '%c'; correct the "
                       "cell, or say decimal: point or decimal: comma",
                       cell.text, sheet->point);
    return lk_fail(LK_ERR_DATA, "has '%s', which is not a finite number; correct it, or %s",
                   cell.text,
                   is_first && !sheet->layout.header_line
                       ? "say header: true if this is the header"
                       : "list the column under 'categorical' if its values are names");
}

static lk_status read_cell(const lk_sheet *sheet, const lk_use *use, const lk_text_cell *cell,
                           bool is_first, lk_row *row)
{
    ptrdiff_t index = use - sheet->uses.items;
    bool is_empty = !lk_span_size(cell->text);
    if (use->is_text) {
        row->cells[index] = *cell;
        if (!is_empty || use->has_fill)
            return LK_OK;
    } else if (lk_cell_number(cell->text, sheet->point, sheet->is_point_stated, use->is_single,
                              &row->values[index])) {
        return LK_OK;
    } else if (!lk_is_missing(cell->text)) {
        return refuse_number(sheet, use, cell->text, is_first);
    }
    row->values[index] = use->fill;
    if (use->has_fill)
        return LK_OK;
    return lk_fail(
        LK_ERR_DATA, "%s; give %s, or let 'max_errors' skip such rows",
        is_empty ? "is empty"
                 : lk_phrase_of("has no number, but '%s'", lk_span_phrase(cell->text).text).text,
        use->is_text || use->is_label ? "'fill' a value for this column"
                                      : "a 'fill' value, such as 0 or mean");
}

static lk_status refuse_cells(const lk_source *source, lk_span text, int64_t line)
{
    const lk_layout *layout = &((const lk_sheet *)source->state)->layout;
    int64_t cells = 1;
    for (lk_text_cell cell; lk_take_cell(&text, layout->dialect, &cell);)
        cells++;
    return lk_fail_at(
        LK_ERR_DATA, lk_source_place(source, line).text,
        "this row has %" PRId64 " cell%s, but %s %" PRId64 "; %s", cells, cells == 1 ? "" : "s",
        layout->header_line ? "the header has" : "most rows have", layout->least_cells,
        cells > layout->least_cells         ? "put a cell that holds the delimiter in quotes"
        : text.at == text.end && !*text.end ? "the file ends here, and seems truncated"
                                            : "correct it, or let 'max_errors' skip it");
}

/* A row of another length has shifted its cells, which is the cause of whatever else is wrong. */
static bool has_wrong_length(const lk_layout *layout, lk_span text)
{
    int64_t cells = 0;
    for (bool goes_on = true; goes_on; cells++) {
        lk_text_cell cell;
        goes_on = lk_take_cell(&text, layout->dialect, &cell);
        if (cells >= layout->most_cells ||
            (cells >= layout->least_cells && lk_span_size(cell.text)))
            return true;
    }
    return cells < layout->least_cells;
}

/* Any cell at all. `*goes_on` is as lk_take_cell() has it. */
static lk_status scan_cell(const lk_source *source, lk_span whole, int64_t line, int64_t column,
                           lk_span *rest, lk_row *row, bool *goes_on)
{
    const lk_sheet *sheet = source->state;
    const lk_layout *layout = &sheet->layout;
    lk_text_cell cell;
    *goes_on = lk_take_cell(rest, layout->dialect, &cell);
    lk_status status =
        column >= layout->least_cells && lk_span_size(cell.text) ? LK_ERR_DATA : LK_OK;
    if (cell.is_unclosed)
        status = lk_fail(LK_ERR_DATA, "opens a quote that no cell's end closes; close it, or say "
                                      "quotes: false if quotes mean nothing in this table");
    for (const lk_use *use = sheet->first_uses[column]; status == LK_OK && use; use = use->next)
        status =
            read_cell(sheet, use, &cell, line == layout->rows.items[layout->first_row].number, row);
    if (status == LK_OK)
        return LK_OK;
    if (!cell.is_unclosed && has_wrong_length(layout, whole))
        return refuse_cells(source, whole, line);
    return lk_fail_subject(status, lk_source_place(source, line).text, "%s",
                           lk_column_phrase(sheet, column).text);
}

lk_status lk_row_scan(const lk_source *source, lk_span *rest, int64_t line, lk_row *row)
{
    const lk_sheet *sheet = source->state;
    const char delimiter = sheet->layout.dialect.delimiter;
    const lk_span whole = *rest;
    int64_t column = 0;
    bool goes_on = true;
    while (goes_on && column < sheet->layout.most_cells) {
        /* Nearly all cells are bare numbers for one input. */
        const lk_use *use = sheet->first_uses[column];
        int64_t run = use && use->plain_run
                          ? lk_scan_run(&rest->at, sheet->point, delimiter, use->is_single,
                                        &row->values[use - sheet->uses.items], use->plain_run)
                          : 0;
        if (run)
            goes_on = lk_take_delimiter(rest, sheet->layout.dialect);
        else
            LK_TRY(scan_cell(source, whole, line, column, rest, row, &goes_on));
        column += lk_max(run, 1);
    }
    return goes_on || column < sheet->layout.least_cells ? refuse_cells(source, whole, line)
                                                         : LK_OK;
}

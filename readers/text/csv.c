/* Tables: csv, tsv and their kin. A row is a sample, or a step of the sequence that has its key. */
#include "base/encoding.h"
#include "readers/formats.h"
#include "readers/text/sheet.h"

#include <math.h>

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "its file"},
    {"columns", LK_OPTION_MAP, "null", "each input's columns; by default the one of its name"},
    {"key", LK_OPTION_ANY, "null", "the column that joins sources, and groups rows into sequences"},
    {"categorical", LK_OPTION_ANY, "null", "columns or inputs whose numbers are names"},
    {"standardize", LK_OPTION_ANY, "null",
     "true, or columns or inputs, to get mean 0 and deviation 1"},
    {"fill", LK_OPTION_ANY, "null",
     "the value of an empty cell, or such values by column or input"},
    {"unknown", LK_OPTION_WORD, "null", "what a feature's new category gives", "error zeros"},
    {"delimiter", LK_OPTION_TEXT, "null", "between cells; by default the file shows it"},
    {"decimal", LK_OPTION_WORD, "null", "the decimal mark, likewise", "point comma"},
    {"header", LK_OPTION_BOOL, "null", "whether a row names the columns, likewise"},
    {"skip", LK_OPTION_WHOLE, "null", "so many lines at the top are left out"},
    {"quotes", LK_OPTION_BOOL, "null", "false if a cell's opening quote is just a character"},
    {0},
};

typedef struct finder {
    const lk_source *source;
    lk_indexer *indexer;
    lk_lines lines;
    lk_record record; /* so far; its line is 0 before the first */
    lk_bytes key, copy;
} finder;

static lk_status end_record(finder *f)
{
    const lk_sheet *sheet = f->source->state;
    lk_found found = {f->record, lk_lines_since(&f->lines, f->record.offset), f->key.items,
                      f->key.count};
    if (!f->record.line)
        return LK_OK;
    lk_status status = lk_check_sequence_size(f->source, &f->record);
    if (sheet->key_column >= 0 && !f->key.count)
        status = lk_fail_at(LK_ERR_DATA, lk_source_place(f->source, f->record.line).text,
                            "%s is the key, but holds no text",
                            lk_column_phrase(sheet, sheet->key_column).text);
    f->record.line = 0;
    return lk_index_add(f->indexer, status, &found);
}

static lk_span key_of(finder *f, lk_span row)
{
    const lk_sheet *sheet = f->source->state;
    lk_text_cell cell;
    lk_span key;
    for (int64_t column = 0; column <= sheet->key_column; column++)
        lk_take_cell(&row, sheet->layout.dialect, &cell);
    return lk_cell_text(&cell, &f->copy, &key) == LK_OK ? key : lk_span_of("");
}

static lk_status find_in_row(finder *f, const lk_line *row)
{
    const lk_sheet *sheet = f->source->state;
    if (sheet->key_column >= 0) {
        lk_span key = key_of(f, row->text);
        if (!lk_span_equal(key, lk_span_of_bytes(&f->key)))
            LK_TRY(end_record(f));
        f->key.count = 0;
        LK_TRY(lk_bytes_append(&f->key, key.at, lk_span_size(key)));
    }
    if (!f->record.line)
        f->record = (lk_record){row->offset, 0, row->number};
    f->record.size = f->lines.next - f->record.offset;
    return sheet->has_sequences ? LK_OK : end_record(f);
}

static lk_status index_csv(lk_source *source, lk_indexer *indexer)
{
    const lk_sheet *sheet = source->state;
    finder f = {source, indexer, lk_sheet_lines(source)};
    if (sheet->layout.dropped_title)
        lk_index_warn(indexer, "%s: this line is taken for a title; to mean that, set 'skip'",
                      lk_source_place(source, sheet->layout.dropped_title).text);
    lk_status status = LK_OK;
    for (lk_line row; status == LK_OK && lk_sheet_next(sheet, &f.lines, &row);)
        status = find_in_row(&f, &row);
    if (status == LK_OK && f.lines.status == LK_OK)
        status = end_record(&f);
    free(f.key.items);
    free(f.copy.items);
    return lk_lines_finish(&f.lines, status);
}

typedef struct scratch {
    lk_row row;
    double *first_values; /* of a sequence's first row */
    lk_link *entries;
    lk_bytes text;
} scratch;

static void free_scratch(void *memory)
{
    scratch *s = memory;
    lk_row_free(&s->row);
    free(s->first_values);
    free(s->entries);
    free(s->text.items);
    free(s);
}

static lk_status create_scratch(const lk_sheet *sheet, void **out)
{
    scratch *s;
    LK_TRY(LK_NEW(s, 1));
    if (lk_row_create(sheet, &s->row) == LK_OK &&
        LK_NEW(s->first_values, sheet->uses.count) == LK_OK &&
        LK_NEW(s->entries, sheet->uses.count) == LK_OK) {
        *out = s;
        return LK_OK;
    }
    free_scratch(s);
    return LK_ERR_NOMEM;
}

static lk_status refuse_category(const lk_use *use, lk_span text)
{
    enum { MOST_OFFERED = 1000 };
    lk_phrase wrong = lk_span_phrase(text);
    lk_hint hint = {.wrong = wrong.text};
    for (size_t i = 0; i < use->categories->children.count && i < MOST_OFFERED; i++)
        lk_hint_offer(&hint, use->categories->children.items[i]->text);
    return lk_fail(LK_ERR_DATA, "has '%s', which the training data lack%s; %s", wrong.text,
                   use->is_label ? "" : " (with unknown: zeros, that gives all zeros)",
                   lk_hint_text(&hint).text);
}

/* A category becomes its number, or -1 if it is unknown; a number is standardized. */
static lk_status encode(const lk_source *source, size_t index, lk_row *row)
{
    const lk_sheet *sheet = source->state;
    const lk_use *use = &sheet->uses.items[index];
    double *value = &row->values[index];
    if (use->deviation) {
        *value = (*value - use->mean) / use->deviation;
        *value = source->fields[use->field]->dtype == LK_FLOAT32 ? (float)*value : *value;
        return isfinite(*value) ? LK_OK : lk_fail(LK_ERR_DATA, "is too large once standardized");
    }
    if (!use->is_text)
        return LK_OK;
    lk_span text;
    LK_TRY(lk_cell_text(&row->cells[index], &row->copy, &text));
    text = lk_span_size(text) ? text : lk_span_of(use->fill_text);
    lk_attr **place = lk_table_get(&use->numbers, text.at, lk_span_size(text));
    *value = place ? (double)(place - use->categories->children.items) : -1;
    return place || (sheet->zeroes_unknown && !use->is_label) ? LK_OK : refuse_category(use, text);
}

static lk_status put_one_hot(const lk_source *source, size_t index, scratch *s, lk_value *out)
{
    const lk_sheet *sheet = source->state;
    const lk_use_run *run = &sheet->runs[index];
    size_t count = 0;
    int64_t position = 0;
    for (size_t i = run->first; i < run->first + run->count; i++) {
        const lk_use *use = &sheet->uses.items[i];
        double value = s->row.values[i];
        if (!use->is_text)
            s->entries[count++] = (lk_link){position, value};
        else if (value >= 0)
            s->entries[count++] = (lk_link){position + (int64_t)value, 1};
        position += use->is_text ? (int64_t)use->categories->children.count : 1;
    }
    return lk_put_entries(source->fields[index], s->entries, count, out);
}

static lk_status put_sample(const lk_source *source, size_t index, scratch *s, lk_value *out)
{
    const lk_sheet *sheet = source->state;
    const lk_use_run *run = &sheet->runs[index];
    const lk_field *field = source->fields[index];
    const double *values = s->row.values + run->first;
    if (sheet->uses.items[run->first].is_label) {
        if (lk_check_label(field, *values) == LK_OK)
            return lk_put_label(field, *values, out);
        return lk_fail(LK_ERR_DATA,
                       "%s; or list the column under 'categorical' if its numbers are names",
                       lk_last_error());
    }
    return run->has_text ? put_one_hot(source, index, s, out) : lk_put_reals(field, values, out);
}

static lk_status in_column(lk_status status, const lk_source *source, int64_t line, size_t use)
{
    const lk_sheet *sheet = source->state;
    return lk_fail_subject(status, lk_source_place(source, line).text, "%s",
                           lk_column_phrase(sheet, sheet->uses.items[use].column).text);
}

static lk_status read_field(const lk_source *source, size_t index, int64_t line, bool is_first,
                            scratch *s, lk_value *out)
{
    const lk_sheet *sheet = source->state;
    const lk_use_run *run = &sheet->runs[index];
    const lk_field *field = source->fields[index];
    size_t end = run->first + run->count;
    lk_status status;
    for (size_t i = run->first; (run->has_text || run->is_scaled) && i < end; i++)
        if ((status = encode(source, i, &s->row)) != LK_OK)
            return in_column(status, source, line, i);
    for (size_t i = run->first; sheet->has_sequences && !field->axis && i < end; i++) {
        if (is_first)
            s->first_values[i] = s->row.values[i];
        else if (s->first_values[i] != s->row.values[i])
            return in_column(lk_fail(LK_ERR_DATA,
                                     "changes within a sequence; declare '%s' with sequence: true",
                                     field->name),
                             source, line, i);
    }
    if ((!is_first && !field->axis) || (status = put_sample(source, index, s, out)) == LK_OK)
        return LK_OK;
    return run->count == 1 ? in_column(status, source, line, run->first)
                           : lk_fail_subject(status, lk_source_place(source, line).text,
                                             "the part of this row for '%s'", field->name);
}

static lk_status read_csv(const lk_source *source, const lk_request *request, lk_value out[])
{
    const lk_sheet *sheet = source->state;
    LK_TRY(*request->scratch ? LK_OK : create_scratch(sheet, request->scratch));
    scratch *s = *request->scratch;
    lk_span rest;
    LK_TRY(lk_record_text(request, &s->text, &rest));
    for (int64_t line = request->record.line; rest.at < rest.end;) {
        bool is_first = line == request->record.line;
        rest.at += is_first ? 0 : lk_mark_size(rest.at, lk_span_size(rest));
        lk_span row = rest;
        if (is_first || !lk_sheet_skips(sheet, lk_take_line(&(lk_span){rest.at, rest.end}))) {
            LK_TRY(lk_row_scan(source, &rest, line, &s->row));
            for (size_t i = 0; i < source->field_count; i++)
                LK_TRY(read_field(source, i, line, is_first, s, &out[i]));
        }
        if (!sheet->has_sequences)
            break;
        for (lk_take_line(&rest); row.at < rest.at; line++)
            lk_take_line(&row);
    }
    return LK_OK;
}

#define TABLE_FORMAT(own_name)                                                                   \
    {                                                                                            \
        .name = (own_name), .options = options, .feeds = {"columns"}, .check = lk_columns_check, \
        .open = lk_sheet_open, .close = lk_sheet_close, .learn = lk_sheet_learn,                 \
        .adopt = lk_sheet_adopt, .index = index_csv, .read = read_csv,                           \
        .free_scratch = free_scratch,                                                            \
    }

const lk_format_def lk_format_csv = TABLE_FORMAT("csv"), lk_format_tsv = TABLE_FORMAT("tsv");

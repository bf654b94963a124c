/* From the job's names, numbers and ranges to the columns of a table. */
#include "base/number.h"
#include "readers/text/sheet.h"

#include <inttypes.h>

static bool is_selector(const lk_attr *attr)
{
    return attr->kind == LK_ATTR_INT ? attr->integer >= 0 && attr->integer < LK_MOST_COLUMNS
                                     : attr->kind != LK_ATTR_NULL && attr->text && *attr->text;
}

static lk_status check_selectors(const lk_attr *list)
{
    for (size_t i = 0; list && (!i || i < lk_attr_count(list)); i++) {
        const lk_attr *item = lk_attr_count(list) ? lk_attr_item(list, i) : list;
        if (!is_selector(item))
            return lk_fail_at(LK_ERR_ARGUMENT, item->place,
                              "'%s' has %s, but takes columns: names, numbers from 0, or ranges "
                              "such as 1..784",
                              list->key, lk_attr_phrase(item).text);
    }
    return LK_OK;
}

static lk_status check_fill(const lk_attr *fill)
{
    bool is_map = fill->kind == LK_ATTR_MAP;
    for (size_t i = 0; i < (is_map ? fill->children.count : 1); i++) {
        const lk_attr *value = is_map ? fill->children.items[i] : fill;
        if (!lk_attr_is_number(value) && (value->kind == LK_ATTR_NULL || !value->text))
            return lk_fail_at(LK_ERR_ARGUMENT, value->place,
                              "'%s' is %s, but a fill value is a number, mean, or a category",
                              value->key, lk_attr_phrase(value).text);
    }
    return LK_OK;
}

lk_status lk_columns_check(lk_attr *options)
{
    const lk_attr *columns = lk_attr_get(options, "columns"), *key = lk_attr_get(options, "key");
    const lk_attr *scaled = lk_attr_get(options, "standardize");
    const char *delimiter = lk_get_text(options, "delimiter");
    for (size_t i = 0; columns && i < columns->children.count; i++)
        LK_TRY(check_selectors(columns->children.items[i]));
    LK_TRY(check_selectors(lk_attr_get(options, "categorical")));
    LK_TRY(scaled && scaled->kind != LK_ATTR_BOOL ? check_selectors(scaled) : LK_OK);
    LK_TRY(lk_attr_get(options, "fill") ? check_fill(lk_attr_get(options, "fill")) : LK_OK);
    if (key && !is_selector(key))
        return lk_fail_at(LK_ERR_ARGUMENT, key->place,
                          "'key' is %s, but must be one column's name or number",
                          lk_attr_phrase(key).text);
    if (delimiter && !lk_delimiter_named(delimiter))
        return lk_fail_at(
            LK_ERR_ARGUMENT, lk_place_of(options, "delimiter"),
            "'delimiter' is '%s'; choose from tab, space, and one of ,;|:~^ in quotes", delimiter);
    return LK_OK;
}

lk_phrase lk_column_phrase(const lk_sheet *sheet, int64_t column)
{
    const lk_layout *layout = &sheet->layout;
    if (column < (int64_t)layout->names.count && *layout->names.items[column])
        return lk_phrase_of("the column '%s'",
                            lk_span_phrase(lk_span_of(layout->names.items[column])).text);
    return lk_phrase_of("column %" PRId64, column);
}

static bool is_whole(lk_span text, int64_t *number)
{
    return lk_span_size(text) && lk_scan_integer(text.at, number) == text.end && *number >= 0;
}

/* How many columns have this name. An exact match hides the loose ones. */
static size_t count_named(const lk_layout *layout, lk_span name, int64_t *column)
{
    size_t found = 0;
    for (int loosely = 0; !found && loosely < 2; loosely++) {
        for (size_t i = 0; i < layout->names.count; i++) {
            lk_span own = lk_span_of(layout->names.items[i]);
            if (loosely ? lk_names_match(own, name) : lk_span_equal(own, name)) {
                *column = (int64_t)i;
                found++;
            }
        }
    }
    return found;
}

static lk_status find_number(const lk_source *source, int64_t number, int64_t *column)
{
    const lk_layout *layout = &((const lk_sheet *)source->state)->layout;
    *column = number;
    if (number < layout->least_cells)
        return LK_OK;
    return lk_fail_at(LK_ERR_DATA,
                      lk_source_place(source, layout->rows.items[layout->first_row].number).text,
                      "there is no column %" PRId64 ": the table has %" PRId64
                      ", numbered from 0; check 'columns' and 'delimiter'",
                      number, layout->least_cells);
}

static lk_status find_column(const lk_source *source, lk_span name, int64_t *column)
{
    const lk_layout *layout = &((const lk_sheet *)source->state)->layout;
    size_t found = count_named(layout, name, column);
    int64_t number;
    if (found == 1)
        return LK_OK;
    if (!found && is_whole(name, &number))
        return find_number(source, number, column);
    lk_phrase wrong = lk_span_phrase(name), place = lk_source_place(source, layout->header_line);
    if (found)
        return lk_fail_at(LK_ERR_DATA, place.text,
                          "%zu columns are named '%s'; choose one by its number, from 0", found,
                          wrong.text);
    if (!layout->header_line)
        return lk_fail_at(LK_ERR_DATA, place.text,
                          "no header names a column '%s'; give 'columns' numbers, from 0",
                          wrong.text);
    lk_hint hint = {.wrong = wrong.text};
    for (size_t i = 0; i < layout->names.count; i++)
        lk_hint_offer(&hint, layout->names.items[i]);
    return lk_fail_at(LK_ERR_DATA, place.text, "the header has no column '%s'; %s", wrong.text,
                      lk_hint_text(&hint).text);
}

typedef struct range {
    int64_t first, last;
    bool is_named;
} range;

static lk_status find_range(const lk_source *source, const char *text, range *r)
{
    const lk_layout *layout = &((const lk_sheet *)source->state)->layout;
    const char *dots = strstr(text, "..");
    lk_span whole = lk_span_of(text);
    if (!dots || count_named(layout, whole, &r->first)) {
        LK_TRY(find_column(source, whole, &r->first));
        r->is_named = count_named(layout, whole, &r->last);
        r->last = r->first;
        return LK_OK;
    }
    lk_span ends[] = {{text, dots}, {dots + 2, whole.end}};
    int64_t *found[] = {&r->first, &r->last}, number;
    *r = (range){0, layout->least_cells - 1};
    for (size_t i = 0; i < LK_COUNT(ends); i++) {
        if (is_whole(ends[i], &number)) {
            LK_TRY(find_number(source, number, found[i]));
        } else if (lk_span_size(ends[i])) {
            LK_TRY(find_column(source, ends[i], found[i]));
            r->is_named = true;
        }
    }
    if (r->first > r->last)
        return lk_fail_at(LK_ERR_DATA, lk_source_place(source, layout->header_line).text,
                          "the range '%s' runs backwards in this table", text);
    return LK_OK;
}

static lk_status resolve(const lk_source *source, const lk_attr *selector, range *r)
{
    if (selector->kind != LK_ATTR_INT && selector->text)
        return find_range(source, selector->text, r);
    *r = (range){selector->integer, selector->integer};
    return find_number(source, selector->integer, &r->first);
}

static bool select_input(const lk_source *source, const char *name, const lk_attr *entry,
                         const lk_attr *chosen[])
{
    const lk_sheet *sheet = source->state;
    bool is_input = lk_attr_get(lk_attr_get(source->options, "columns"), name);
    for (size_t i = 0; i < sheet->uses.count; i++) {
        if (strcmp(source->fields[sheet->uses.items[i].field]->name, name) == 0) {
            chosen[i] = entry;
            is_input = true;
        }
    }
    return is_input;
}

lk_status lk_sheet_select(const lk_source *source, const lk_attr *option, bool is_strict,
                          const lk_attr *chosen[])
{
    const lk_sheet *sheet = source->state;
    for (size_t i = 0; i < sheet->uses.count; i++)
        chosen[i] = NULL;
    if (!option)
        return LK_OK;
    bool is_map = option->kind == LK_ATTR_MAP;
    for (size_t k = 0; k < (is_map ? option->children.count : lk_attr_count(option)); k++) {
        const lk_attr *entry = is_map ? option->children.items[k] : lk_attr_item(option, k);
        const char *name = is_map ? entry->key : entry->text;
        if (name && select_input(source, name, entry, chosen))
            continue;
        range r = {0};
        lk_status status =
            is_map && name ? find_range(source, name, &r) : resolve(source, entry, &r);
        if (status != LK_OK && is_strict)
            return lk_fail_context(status, "in '%s'", option->key);
        for (int64_t column = r.first; status == LK_OK && column <= r.last; column++)
            for (const lk_use *use = sheet->first_uses[column]; use; use = use->next)
                chosen[use - sheet->uses.items] = entry;
    }
    return LK_OK;
}

/* An input that `columns` leaves out takes the column of its own name. */
static const lk_attr *selectors_of(const lk_source *source, size_t field, lk_attr *room)
{
    const char *name = source->fields[field]->name;
    const lk_attr *given = lk_attr_get(lk_attr_get(source->options, "columns"), name);
    *room = (lk_attr){LK_ATTR_TEXT, .text = (char *)name};
    return given ? given : room;
}

static void note_clue(lk_layout_clues *clues, lk_span text)
{
    int64_t number;
    if (is_whole(text, &number))
        clues->least_columns = lk_max(clues->least_columns, lk_size_add(number, 1));
    else if (lk_span_size(text) && clues->name_count < LK_COUNT(clues->names))
        clues->names[clues->name_count++] = text;
}

static void note_clues(lk_layout_clues *clues, const lk_attr *selectors)
{
    for (size_t i = 0; i < lk_attr_count(selectors); i++) {
        const lk_attr *item = lk_attr_item(selectors, i);
        const char *dots = item->text ? strstr(item->text, "..") : NULL;
        if (item->kind == LK_ATTR_INT) {
            clues->least_columns = lk_max(clues->least_columns, item->integer + 1);
        } else if (dots) {
            note_clue(clues, (lk_span){item->text, dots});
            note_clue(clues, lk_span_of(dots + 2));
        } else if (item->text && clues->name_count < LK_COUNT(clues->names)) {
            clues->names[clues->name_count++] = lk_span_of(item->text);
        }
    }
}

static lk_status add_uses(const lk_source *source, size_t field)
{
    lk_sheet *sheet = source->state;
    lk_attr own;
    const lk_attr *selectors = selectors_of(source, field, &own);
    lk_use_run *run = &sheet->runs[field];
    run->first = sheet->uses.count;
    for (size_t i = 0; i < lk_attr_count(selectors); i++) {
        range r;
        LK_TRY(resolve(source, lk_attr_item(selectors, i), &r));
        for (int64_t column = r.first; column <= r.last; column++) {
            lk_use use = {column, field};
            if (r.is_named)
                use.name = r.first == r.last ? lk_attr_item(selectors, i)->text
                                             : sheet->layout.names.items[column];
            LK_TRY(LK_PUSH(sheet->uses, use));
        }
    }
    run->count = sheet->uses.count - run->first;
    sheet->uses.items[run->first].is_label = source->fields[field]->classes > 1 && run->count == 1;
    return LK_OK;
}

static lk_status find_key(const lk_source *source)
{
    lk_sheet *sheet = source->state;
    const lk_attr *key = lk_attr_get(source->options, "key");
    range r = {-1};
    LK_TRY(key ? resolve(source, key, &r) : LK_OK);
    sheet->key_column = r.first;
    for (size_t i = 0; i < source->field_count; i++) {
        if (source->fields[i]->axis && !key)
            return lk_fail_at(LK_ERR_ARGUMENT, source->options->place,
                              "'%s' takes sequences, so the table needs a 'key': the column that "
                              "is the same in the rows of one sequence",
                              source->fields[i]->name);
        sheet->has_sequences = sheet->has_sequences || source->fields[i]->axis;
    }
    return LK_OK;
}

lk_status lk_sheet_open(lk_source *source)
{
    lk_sheet *sheet;
    LK_TRY(LK_NEW(sheet, 1));
    source->state = sheet;
    source->is_costly = true;
    sheet->zeroes_unknown = lk_text_is(source->options, "unknown", "zeros");
    LK_TRY(lk_source_open_blob(source, LK_BLOB_TEXT));
    lk_layout_clues clues = {0};
    lk_attr own;
    for (size_t i = 0; i < source->field_count; i++)
        note_clues(&clues, selectors_of(source, i, &own));
    note_clues(&clues, lk_attr_get(source->options, "key"));
    LK_TRY(lk_layout_find(source, &clues, &sheet->layout));
    LK_TRY(LK_NEW(sheet->runs, source->field_count));
    LK_TRY(LK_NEW(sheet->first_uses, sheet->layout.most_cells));
    for (size_t i = 0; i < source->field_count; i++)
        LK_TRY(add_uses(source, i));
    for (size_t i = sheet->uses.count; i-- > 0;) {
        lk_use *use = &sheet->uses.items[i];
        use->next = sheet->first_uses[use->column];
        sheet->first_uses[use->column] = use;
    }
    return find_key(source);
}

void lk_sheet_close(lk_source *source)
{
    lk_sheet *sheet = source->state;
    if (!sheet)
        return;
    lk_layout_free(&sheet->layout);
    for (size_t i = 0; i < sheet->uses.count; i++)
        lk_table_free(&sheet->uses.items[i].numbers);
    free(sheet->uses.items);
    free(sheet->runs);
    free((void *)sheet->first_uses);
    free(sheet);
}

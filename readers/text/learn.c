/* What the training table teaches: which columns are text, their categories, and the means and
 * deviations of numbers. docs/formats.md describes the legend that holds it. */
#include "base/pulse.h"
#include "readers/text/sheet.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_CATEGORIES = 1 << 20, LONGEST_CATEGORY = 1 << 12, SHOWN_CATEGORIES = 5 };

/* Of one use. */
typedef struct lesson {
    int64_t numbers, words; /* among the first rows */
    bool scales, spares_flags, needs_mean;

    int64_t count;
    double mean, squares; /* Welford's running sum of squared deviations */
    bool is_flag;         /* all are 0 or 1 */

    lk_attr *names; /* each keeps its count in `integer`, and its first line in `real` */
    lk_table known;
} lesson;

typedef struct learner {
    const lk_source *source;
    lk_sheet *sheet;
    lesson *lessons;
    const lk_attr **chosen, **fills;
    lk_row row;
    lk_error first_fault;
} learner;

static void count_kinds(void *user, const lk_use *use, lk_span text)
{
    const learner *l = user;
    lesson *own = &l->lessons[use - l->sheet->uses.items];
    if (lk_looks_numeric(text))
        own->numbers++;
    else
        own->words += !lk_is_missing(text);
}

static bool is_category(const lk_attr *fill)
{
    return fill && !lk_attr_is_number(fill) && strcmp(fill->text, "mean") != 0;
}

/* A stray word among numbers is a mistake, and does not make them text. */
static lk_status choose_text(learner *l)
{
    const lk_attr *fill = lk_attr_get(l->source->options, "fill");
    lk_sheet_survey(l->sheet, count_kinds, l);
    LK_TRY(lk_sheet_select(l->source, lk_attr_get(l->source->options, "categorical"), true,
                           l->chosen));
    LK_TRY(lk_sheet_select(l->source, fill && fill->kind == LK_ATTR_MAP ? fill : NULL, true,
                           l->fills));
    for (size_t i = 0; i < l->sheet->uses.count; i++) {
        lk_use *use = &l->sheet->uses.items[i];
        const lesson *own = &l->lessons[i];
        use->is_text = l->chosen[i] || own->words > own->numbers ||
                       (!own->numbers && is_category(l->fills[i]));
        if (use->is_text && !(l->lessons[i].names = lk_attr_new(LK_ATTR_LIST)))
            return LK_ERR_NOMEM;
    }
    return LK_OK;
}

static lk_status plan(learner *l, bool *needs_pass)
{
    const lk_attr *scaled = lk_attr_get(l->source->options, "standardize");
    bool is_switch = scaled && scaled->kind == LK_ATTR_BOOL;
    LK_TRY(choose_text(l));
    LK_TRY(lk_sheet_prepare(l->source));
    LK_TRY(lk_sheet_select(l->source, is_switch ? NULL : scaled, true, l->chosen));
    LK_TRY(lk_sheet_fills(l->source, true, l->fills));
    for (size_t i = 0; i < l->sheet->uses.count; i++) {
        lk_use *use = &l->sheet->uses.items[i];
        lesson *own = &l->lessons[i];
        own->scales = !use->is_text && !l->source->fields[use->field]->classes &&
                      (is_switch ? scaled->integer != 0 : l->chosen[i] != NULL);
        own->spares_flags = is_switch;
        own->needs_mean = !use->is_text && l->fills[i] && !lk_attr_is_number(l->fills[i]);
        own->is_flag = true;
        use->has_fill = l->fills[i];
        use->fill = NAN;
        *needs_pass = *needs_pass || use->is_text || own->scales || own->needs_mean;
    }
    return LK_OK;
}

static lk_status count_category(lesson *own, lk_span text, int64_t line)
{
    lk_attr *name = lk_table_get(&own->known, text.at, lk_span_size(text));
    if (name) {
        name->integer++;
        return LK_OK;
    }
    if (lk_span_size(text) > LONGEST_CATEGORY || own->known.count == MOST_CATEGORIES)
        return lk_fail(LK_ERR_DATA,
                       "is text, but passes the limit of %s categories of %s each; leave it out of "
                       "'columns'",
                       lk_count_text(MOST_CATEGORIES).text, lk_bytes_text(LONGEST_CATEGORY).text);
    name = lk_attr_new(LK_ATTR_TEXT);
    LK_TRY(lk_attr_append(own->names, name));
    if (!(name->text = lk_format("%.*s", (int)lk_span_size(text), text.at)))
        return LK_ERR_NOMEM;
    name->integer = 1;
    name->real = (double)line;
    return lk_table_put(&own->known, name->text, lk_span_size(text), name);
}

static void count_number(lesson *own, double value)
{
    if (isnan(value))
        return;
    double step = value - own->mean;
    own->mean += step / (double)++own->count;
    own->squares += step * (value - own->mean);
    own->is_flag = own->is_flag && (value == 0 || value == 1);
}

/* A bad row teaches nothing. Indexing comes next, and says what is wrong with it. */
static lk_status study_row(learner *l, lk_line line)
{
    lk_status scanned = lk_row_scan(l->source, &line.text, line.number, &l->row);
    if (scanned != LK_OK) {
        if (l->first_fault.status == LK_OK)
            lk_error_keep(&l->first_fault, scanned);
        return LK_OK;
    }
    for (size_t i = 0; i < l->sheet->uses.count; i++) {
        lesson *own = &l->lessons[i];
        lk_span text;
        if (own->scales || own->needs_mean)
            count_number(own, l->row.values[i]);
        if (!own->names || lk_cell_text(&l->row.cells[i], &l->row.copy, &text) != LK_OK)
            continue;
        lk_status status = count_category(
            own, lk_span_size(text) ? text : lk_span_of(l->fills[i]->text), line.number);
        if (status != LK_OK)
            return lk_fail_subject(status, lk_source_place(l->source, line.number).text, "%s",
                                   lk_column_phrase(l->sheet, l->sheet->uses.items[i].column).text);
    }
    return LK_OK;
}

static lk_status study(learner *l)
{
    LK_TRY(lk_row_create(l->sheet, &l->row));
    lk_lines lines = lk_sheet_lines(l->source);
    lk_status status = LK_OK;
    for (lk_line line; status == LK_OK && lk_sheet_next(l->sheet, &lines, &line); lk_pulse())
        status = study_row(l, line);
    return lk_lines_finish(&lines, status);
}

/* Where the table taught too little, rows that could not be read are the likely cause. */
static lk_status blame_bad_rows(const learner *l)
{
    return l->first_fault.status == LK_OK ? LK_OK : lk_error_raise(&l->first_fault);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(lk_attr *const *)a)->text, (*(lk_attr *const *)b)->text);
}

static lk_phrase show_categories(const lk_attr *names)
{
    lk_phrase shown = {""};
    for (size_t i = 0; i < names->children.count && i <= SHOWN_CATEGORIES; i++)
        lk_phrase_add(&shown, "%s%s", i ? ", " : "",
                      i < SHOWN_CATEGORIES
                          ? lk_span_phrase(lk_span_of(names->children.items[i]->text)).text
                          : "...");
    return shown;
}

/* A class too many is most often a slip of the hand, so this points at the rarest. */
static lk_status refuse_classes(const learner *l, const lk_use *use, const lk_attr *names)
{
    const lk_field *field = l->source->fields[use->field];
    const lk_attr *rarest = names->children.items[0];
    for (size_t i = 1; i < names->children.count; i++) {
        const lk_attr *name = names->children.items[i];
        if (name->integer < rarest->integer ||
            (name->integer == rarest->integer && name->real > rarest->real))
            rarest = name;
    }
    return lk_fail_at(LK_ERR_DATA, lk_source_place(l->source, (int64_t)rarest->real).text,
                      "%s names %zu classes (%s), but '%s' has %" PRId64
                      "; raise its 'classes', or correct the data: the rarest is '%s', first here",
                      lk_column_phrase(l->sheet, use->column).text, names->children.count,
                      show_categories(names).text, field->name, field->classes,
                      lk_span_phrase(lk_span_of(rarest->text)).text);
}

static lk_status check_width(const learner *l, size_t index)
{
    const lk_field *field = l->source->fields[index];
    const lk_use_run *run = &l->sheet->runs[index];
    const lk_use *uses = l->sheet->uses.items;
    int64_t width = 0;
    lk_phrase texts = {""};
    for (size_t i = run->first; i < run->first + run->count; i++) {
        const lk_attr *names = l->lessons[i].names;
        width += names ? (int64_t)names->children.count : 1;
        LK_TRY(names && !names->children.count ? blame_bad_rows(l) : LK_OK);
        if (uses[i].is_label)
            return names && width > field->classes ? refuse_classes(l, &uses[i], names) : LK_OK;
        if (names)
            lk_phrase_add(&texts, "; %s is text, and gives %zu (%s)",
                          lk_column_phrase(l->sheet, uses[i].column).text, names->children.count,
                          show_categories(names).text);
    }
    if (width == lk_shape_count(&field->shape))
        return LK_OK;
    LK_TRY(*texts.text && width < lk_shape_count(&field->shape) ? blame_bad_rows(l) : LK_OK);
    return lk_fail(LK_ERR_DATA,
                   "%s: the columns of '%s' give %" PRId64 " values, but it takes %" PRId64
                   "; correct its '%s', or 'columns'%s",
                   l->source->path, field->name, width, lk_shape_count(&field->shape),
                   field->classes ? "classes" : "shape", texts.text);
}

static lk_status record_categories(const lesson *own, const char *key, lk_attr *map)
{
    lk_attr *list = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_attr_put(map, key, list));
    for (size_t i = 0; i < own->names->children.count; i++)
        LK_TRY(lk_attr_append(list, lk_attr_text(own->names->children.items[i]->text)));
    return LK_OK;
}

static lk_status record_use(const learner *l, size_t index, lk_attr *entry, lk_attr *column)
{
    const lk_use *use = &l->sheet->uses.items[index];
    const lesson *own = &l->lessons[index];
    const lk_attr *fill = l->fills[index];
    double deviation = sqrt(own->squares / (double)own->count);
    LK_TRY((own->scales || own->needs_mean) && !own->count ? blame_bad_rows(l) : LK_OK);
    if ((own->scales || own->needs_mean) && !isfinite(deviation))
        return lk_fail(LK_ERR_DATA, "%s: %s has %s", l->source->path,
                       lk_column_phrase(l->sheet, use->column).text,
                       own->count ? "numbers too large to average" : "no number to average");
    if (use->name)
        LK_TRY(lk_attr_put(column, "name", lk_attr_text(use->name)));
    if (own->names)
        LK_TRY(use->is_label ? record_categories(own, "classes", entry)
                             : record_categories(own, "categories", column));
    bool scales = own->scales && !(own->spares_flags && own->is_flag);
    if (scales || own->needs_mean)
        LK_TRY(lk_attr_put(column, "mean", lk_attr_real(own->mean)));
    if (scales)
        LK_TRY(lk_attr_put(column, "deviation", lk_attr_real(deviation > 0 ? deviation : 1)));
    if (!fill)
        return LK_OK;
    return lk_attr_put(column, "fill",
                       use->is_text ? lk_attr_text(fill->text)
                                    : lk_attr_real(own->needs_mean ? own->mean : fill->real));
}

/* Numbers taken by position as they are leave an empty entry, as an array's would. */
static lk_status record_field(const learner *l, size_t index, lk_attr *legend)
{
    const lk_use_run *run = &l->sheet->runs[index];
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP), *columns;
    LK_TRY(lk_attr_put(legend, l->source->fields[index]->name, entry));
    LK_TRY(lk_attr_put(entry, "columns", columns = lk_attr_new(LK_ATTR_LIST)));
    bool says_anything = false;
    for (size_t i = run->first; i < run->first + run->count; i++) {
        lk_attr *column = lk_attr_new(LK_ATTR_MAP);
        LK_TRY(lk_attr_append(columns, column));
        LK_TRY(record_use(l, i, entry, column));
        says_anything = says_anything || column->children.count;
    }
    if (!says_anything)
        lk_attr_remove(entry, "columns");
    return LK_OK;
}

static lk_status learn(learner *l, lk_attr *legend)
{
    size_t count = l->sheet->uses.count;
    bool needs_pass = false;
    LK_TRY(LK_NEW(l->lessons, count));
    LK_TRY(LK_NEW(l->chosen, count));
    LK_TRY(LK_NEW(l->fills, count));
    LK_TRY(plan(l, &needs_pass));
    LK_TRY(needs_pass ? study(l) : LK_OK);
    for (size_t i = 0; i < count; i++) {
        lk_attr *names = l->lessons[i].names;
        if (lk_attr_count(names))
            qsort((void *)names->children.items, names->children.count, sizeof(lk_attr *),
                  compare_names);
    }
    for (size_t i = 0; i < l->source->field_count; i++) {
        if (lk_attr_get(legend, l->source->fields[i]->name))
            continue;
        LK_TRY(check_width(l, i));
        LK_TRY(record_field(l, i, legend));
    }
    return LK_OK;
}

lk_status lk_sheet_learn(lk_source *source, lk_attr *legend)
{
    learner l = {source, source->state};
    lk_status status = learn(&l, legend);
    for (size_t i = 0; l.lessons && i < l.sheet->uses.count; i++) {
        lk_attr_free(l.lessons[i].names);
        lk_table_free(&l.lessons[i].known);
    }
    free(l.lessons);
    free((void *)l.chosen);
    free((void *)l.fills);
    lk_row_free(&l.row);
    return status;
}

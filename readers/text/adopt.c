/* Sets a table's uses up from a legend, which may come from another table, or from a model. */
#include "readers/legend.h"
#include "readers/text/sheet.h"

#include <inttypes.h>
#include <math.h>

static bool is_mean(const lk_attr *fill)
{
    return !lk_attr_is_number(fill) && strcmp(fill->text, "mean") == 0;
}

/* A value for a whole table or input goes only where it fits, and never makes a label up. */
lk_status lk_sheet_fills(const lk_source *source, bool is_strict, const lk_attr *fills[])
{
    const lk_sheet *sheet = source->state;
    const lk_attr *option = lk_attr_get(source->options, "fill");
    bool is_map = option && option->kind == LK_ATTR_MAP;
    LK_TRY(lk_sheet_select(source, is_map ? option : NULL, is_strict, fills));
    for (size_t i = 0; option && i < sheet->uses.count; i++) {
        const lk_use *use = &sheet->uses.items[i];
        const lk_field *field = source->fields[use->field];
        const lk_attr *fill = is_map ? fills[i] : option;
        if (!fill)
            continue;
        bool is_numeric = lk_attr_is_number(fill) ? isfinite(fill->real) : is_mean(fill);
        bool is_broad =
            !is_map || (sheet->runs[use->field].count > 1 && !strcmp(fill->key, field->name));
        if (is_broad)
            fills[i] = !field->classes && is_numeric != use->is_text ? fill : NULL;
        else if (use->is_text ? is_mean(fill) || !fill->text : !is_numeric)
            return lk_fail_at(LK_ERR_ARGUMENT, fill->place, "%s holds %s, so %s cannot fill it",
                              lk_column_phrase(sheet, use->column).text,
                              use->is_text ? "text" : "numbers", lk_attr_phrase(fill).text);
    }
    return LK_OK;
}

static lk_status adopt_categories(lk_use *use, const lk_attr *categories)
{
    use->categories = categories;
    use->is_text = categories;
    for (size_t i = 0; categories && i < categories->children.count; i++) {
        lk_attr **place = &categories->children.items[i];
        LK_TRY(lk_table_put(&use->numbers, (*place)->text, strlen((*place)->text), (void *)place));
    }
    return LK_OK;
}

/* A range or a list in another order would feed each value to the wrong weight. */
static lk_status check_order(const lk_source *source, const lk_use *use, const lk_attr *columns,
                             size_t position)
{
    const lk_sheet *sheet = source->state;
    const char *was = lk_get_text(lk_attr_item(columns, position), "name");
    if (!was || !sheet->layout.header_line)
        return LK_OK;
    lk_span now = lk_span_of(sheet->layout.names.items[use->column]);
    for (size_t i = 0; !lk_names_match(now, lk_span_of(was)) && i < lk_attr_count(columns); i++) {
        const char *other = lk_get_text(lk_attr_item(columns, i), "name");
        if (other && lk_names_match(now, lk_span_of(other)))
            return lk_fail_at(LK_ERR_DATA, lk_source_place(source, sheet->layout.header_line).text,
                              "'%s' gets '%s' where the training data had '%s'; list its columns "
                              "in the same order",
                              source->fields[use->field]->name, other, was);
    }
    return LK_OK;
}

static lk_status adopt_field(const lk_source *source, size_t index)
{
    lk_sheet *sheet = source->state;
    lk_use_run *run = &sheet->runs[index];
    const lk_field *field = source->fields[index];
    const lk_attr *entry = lk_attr_get(source->legend, field->name);
    LK_TRY(lk_legend_check(entry, field->name, lk_shape_count(&field->shape)));
    const lk_attr *columns = lk_attr_get(entry, "columns");
    int64_t wanted = columns ? (int64_t)lk_attr_count(columns) : lk_shape_count(&field->shape);
    bool is_label = sheet->uses.items[run->first].is_label;
    if (!is_label && (int64_t)run->count != wanted)
        return lk_fail(LK_ERR_DATA,
                       "%s: '%s' gets %zu columns, but was trained on %" PRId64
                       "; correct 'columns'",
                       source->path, field->name, run->count, wanted);
    if (!is_label && columns && lk_legend_values(columns) != lk_shape_count(&field->shape))
        return lk_fail(LK_ERR_DATA,
                       "%s: '%s' was trained on one column of labels; give it 'classes'",
                       source->path, field->name);
    if (is_label && (wanted != 1 || lk_attr_get(lk_attr_item(columns, 0), "categories")))
        columns = NULL;
    for (size_t i = 0; i < run->count; i++) {
        lk_use *use = &sheet->uses.items[run->first + i];
        const lk_attr *column = columns ? lk_attr_item(columns, i) : NULL;
        LK_TRY(columns ? check_order(source, use, columns, i) : LK_OK);
        LK_TRY(adopt_categories(use, is_label ? lk_attr_get(entry, "classes")
                                              : lk_attr_get(column, "categories")));
        use->mean = lk_get_real(column, "mean");
        use->deviation = lk_get_real(column, "deviation");
        use->is_single = field->dtype == LK_FLOAT32 && !use->deviation && !is_label;
        run->has_text = run->has_text || use->is_text;
        run->is_scaled = run->is_scaled || use->deviation;
    }
    return LK_OK;
}

/* The table's own fill value comes before the one that it was trained with. */
static lk_status adopt_fill(const lk_source *source, lk_use *use, const lk_attr *fill)
{
    const lk_sheet *sheet = source->state;
    const lk_attr *columns =
        lk_attr_get(lk_attr_get(source->legend, source->fields[use->field]->name), "columns");
    const lk_use_run *run = &sheet->runs[use->field];
    const lk_attr *column =
        lk_attr_count(columns) == run->count
            ? lk_attr_item(columns, (size_t)(use - sheet->uses.items) - run->first)
            : NULL;
    const char *place = fill ? fill->place : NULL;
    if (fill && !use->is_text && is_mean(fill) && !(fill = lk_attr_get(column, "mean")))
        return lk_fail_at(LK_ERR_ARGUMENT, place,
                          "the training data gave no mean of %s; give that source the same 'fill'",
                          lk_column_phrase(sheet, use->column).text);
    fill = fill ? fill : lk_attr_get(column, "fill");
    use->has_fill = fill;
    use->fill = fill ? fill->real : 0;
    use->fill_text = fill ? fill->text : NULL;
    return LK_OK;
}

lk_status lk_sheet_adopt(lk_source *source)
{
    lk_sheet *sheet = source->state;
    /* A model that gets a new head knows its features, but not its labels. */
    for (size_t i = 0; i < source->field_count; i++)
        if (!lk_attr_get(source->legend, source->fields[i]->name))
            LK_TRY(lk_sheet_learn(source, source->legend));
    for (size_t i = 0; i < source->field_count; i++)
        LK_TRY(adopt_field(source, i));
    const lk_attr **fills;
    LK_TRY(LK_NEW(fills, sheet->uses.count));
    lk_status status = lk_sheet_fills(source, false, fills);
    for (size_t i = 0; status == LK_OK && i < sheet->uses.count; i++)
        status = adopt_fill(source, &sheet->uses.items[i], fills[i]);
    free((void *)fills);
    return status == LK_OK ? lk_sheet_prepare(source) : status;
}

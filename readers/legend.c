#include "readers/legend.h"

#include "device/value.h"

#include <inttypes.h>
#include <math.h>

static bool is_absent_or_names(const lk_attr *list)
{
    for (size_t i = 0; i < lk_attr_count(list); i++)
        if (lk_attr_item(list, i)->kind != LK_ATTR_TEXT)
            return false;
    return !list || (list->kind == LK_ATTR_LIST && list->children.count);
}

static bool is_absent_or_number(const lk_attr *value)
{
    return !value || (lk_attr_is_number(value) && isfinite(value->real));
}

static bool is_column(const lk_attr *column, bool is_label)
{
    const lk_attr *name = lk_attr_get(column, "name"), *fill = lk_attr_get(column, "fill");
    const lk_attr *categories = lk_attr_get(column, "categories");
    const lk_attr *deviation = lk_attr_get(column, "deviation");
    bool is_text = is_label || categories;
    return column->kind == LK_ATTR_MAP && (!name || name->kind == LK_ATTR_TEXT) &&
           is_absent_or_names(categories) && is_absent_or_number(lk_attr_get(column, "mean")) &&
           is_absent_or_number(deviation) && (!deviation || (!is_text && deviation->real > 0)) &&
           (is_text ? !fill || fill->kind == LK_ATTR_TEXT : is_absent_or_number(fill));
}

int64_t lk_legend_values(const lk_attr *columns)
{
    int64_t total = 0;
    for (size_t i = 0; i < lk_attr_count(columns); i++) {
        const lk_attr *categories = lk_attr_get(lk_attr_item(columns, i), "categories");
        total += categories ? (int64_t)lk_attr_count(categories) : 1;
    }
    return total;
}

lk_status lk_legend_check(const lk_attr *entry, const char *input, int64_t width)
{
    const lk_attr *classes = lk_attr_get(entry, "classes"),
                  *columns = lk_attr_get(entry, "columns");
    bool is_sound = is_absent_or_names(classes) && (!columns || columns->kind == LK_ATTR_LIST);
    int64_t total = lk_legend_values(columns);
    for (size_t i = 0; is_sound && i < lk_attr_count(columns); i++)
        is_sound = is_column(lk_attr_item(columns, i), classes);
    if (!is_sound)
        return lk_fail(LK_ERR_DATA, "the legend of the input '%s' is damaged", input);
    /* One column of labels stands for all of the classes. */
    bool is_label = classes || (total == 1 && !lk_attr_get(lk_attr_item(columns, 0), "categories"));
    total = classes ? (int64_t)lk_attr_count(classes) : total;
    if (is_label ? total <= width : !columns || total == width)
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "'%s' takes %" PRId64 " values, but its training data had %" PRId64,
                   input, width, total);
}

bool lk_legend_scales(const lk_attr *entry)
{
    const lk_attr *columns = lk_attr_get(entry, "columns");
    for (size_t i = 0; i < lk_attr_count(columns); i++)
        if (lk_attr_get(lk_attr_item(columns, i), "deviation"))
            return true;
    return false;
}

void lk_legend_scale(const lk_attr *entry, bool back, lk_dtype dtype, void *values, int64_t rows)
{
    const lk_attr *columns = lk_attr_get(entry, "columns");
    int64_t width = lk_legend_values(columns), position = 0;
    for (size_t i = 0; i < lk_attr_count(columns); i++) {
        const lk_attr *column = lk_attr_item(columns, i);
        double mean = lk_get_real(column, "mean"), deviation = lk_get_real(column, "deviation");
        for (int64_t k = position; deviation && k < rows * width; k += width) {
            double value = lk_value_get(values, dtype, k);
            lk_value_set(values, dtype, k,
                         back ? value * deviation + mean : (value - mean) / deviation);
        }
        position += lk_legend_values(column);
    }
}

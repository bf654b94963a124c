#include "readers/field.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

lk_status lk_check_label(const lk_field *field, double label)
{
    if (label >= 0 && label < (double)field->classes && label == (double)(int64_t)label)
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "has the label %s, but '%s' has %" PRId64 " classes, numbered 0 to %" PRId64
                   "; %s",
                   lk_real_text(label).text, field->name, field->classes, field->classes - 1,
                   label >= (double)field->classes ? "raise 'classes', or correct the data"
                                                   : "correct the data");
}

/* Whether a field of integers or booleans holds the value exactly. The others take any. */
static lk_status check_exact(const lk_field *field, double value)
{
    double most = field->dtype == LK_BOOL ? 1 : field->dtype == LK_INT32 ? INT32_MAX : 0x1p63;
    double least = field->dtype == LK_BOOL ? 0 : -most - 1;
    if (lk_dtype_is_real(field->dtype) ||
        (value == floor(value) && value >= least && value <= most))
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "holds %s, but '%s' is of type %s", lk_real_text(value).text,
                   field->name, lk_dtype_name(field->dtype));
}

lk_status lk_put_label(const lk_field *field, double label, lk_value *out)
{
    LK_TRY(lk_check_label(field, label));
    LK_TRY(LK_PUSH(out->entries, (lk_link){(int64_t)label, 1}));
    return lk_samples_end_row(out);
}

static lk_status refuse_row(const lk_field *field, const char *verb, double value)
{
    return lk_fail(LK_ERR_DATA,
                   "%s %s, but '%s' takes one-hot rows; correct the data, or give the input a "
                   "'shape' instead of 'classes'",
                   verb, lk_real_text(value).text, field->name);
}

/* Of the entries that are not yet in a row. */
static lk_status end_sparse_row(const lk_field *field, lk_value *out)
{
    double sum = 0;
    for (size_t k = (size_t)lk_samples_entry(out, out->rows);
         field->classes && k < out->entries.count; k++) {
        double value = out->entries.items[k].weight;
        if (!(value >= 0 && value <= 1))
            return refuse_row(field, "holds", value);
        sum += value;
    }
    if (field->classes && fabs(sum - 1) > 0.01)
        return refuse_row(field, "adds up to", sum);
    return lk_samples_end_row(out);
}

lk_status lk_put_dense(const lk_field *field, lk_dtype dtype, const void *values, int64_t rows,
                       lk_value *out)
{
    int64_t width = lk_shape_count(&field->shape);
    for (int64_t i = 0; !lk_dtype_is_real(field->dtype) && i < rows * width; i++)
        LK_TRY(check_exact(field, lk_value_get(values, dtype, i)));
    if (!out->sparse) {
        void *room;
        LK_TRY(lk_samples_add_unset(out, rows, &room));
        lk_samples_read(&(lk_value){dtype, field->shape, .borrowed = values}, 0, rows, out->dtype,
                        room);
        return LK_OK;
    }
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t k = 0; k < width; k++) {
            double value = lk_value_get(values, dtype, row * width + k);
            if (value != 0)
                LK_TRY(LK_PUSH(out->entries, (lk_link){k, value}));
        }
        LK_TRY(end_sparse_row(field, out));
    }
    return LK_OK;
}

static lk_status check_index(const lk_field *field, int64_t index)
{
    int64_t width = lk_shape_count(&field->shape);
    if (index >= 0 && index < width)
        return LK_OK;
    if (field->classes)
        return lk_check_label(field, (double)index);
    return lk_fail(LK_ERR_DATA,
                   "has the index %" PRId64 ", but '%s' has %" PRId64
                   " values, numbered from 0; correct its 'shape', or the data",
                   index, field->name, width);
}

lk_status lk_put_entries(const lk_field *field, const lk_link entries[], size_t count,
                         lk_value *out)
{
    void *row = NULL;
    if (!out->sparse)
        LK_TRY(lk_samples_add_dense(out, 1, &row));
    for (size_t k = 0; k < count; k++) {
        lk_link entry = entries[k];
        LK_TRY(check_index(field, entry.index));
        LK_TRY(check_exact(field, entry.weight));
        if (row)
            lk_value_set(row, out->dtype, entry.index,
                         lk_value_get(row, out->dtype, entry.index) + entry.weight);
        else if (entry.weight != 0)
            LK_TRY(LK_PUSH(out->entries, entry));
    }
    return row ? LK_OK : end_sparse_row(field, out);
}

lk_status lk_fail_subject(lk_status status, const char *place, const char *format, ...)
{
    if (status != LK_ERR_DATA)
        return status;
    lk_phrase subject, predicate = lk_phrase_of("%s", lk_last_error());
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(subject.text, sizeof subject.text, format, arguments);
    va_end(arguments);
    return lk_fail_at(status, place, "%s %s", subject.text, predicate.text);
}

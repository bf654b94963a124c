#include "readers/column.h"

#include "base/hash.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void lk_column_close(lk_column *c)
{
    lk_array_close(&c->array);
    lk_samples_free(&c->own);
}

/* Flat values may take any shape, and any shape may be flattened. Two shapes that differ otherwise
 * most likely order their axes differently, and reading one as the other would scramble it. */
static lk_status check_shape(const lk_array *array, const lk_field *field)
{
    lk_shape have = lk_shape_squeezed(&array->sample), want = lk_shape_squeezed(&field->shape);
    bool same_count = lk_shape_count(&have) == lk_shape_count(&want);
    if (same_count && (have.rank < 2 || want.rank < 2 || lk_shape_equal(&have, &want)))
        return LK_OK;
    lk_phrase stored = lk_shape_text(&array->sample);
    if (field->classes)
        return lk_fail(LK_ERR_SHAPE,
                       "its samples are %s, but '%s' takes a class index, or %" PRId64
                       " one-hot values; check 'input' and 'classes'",
                       stored.text, field->name, field->classes);
    return lk_fail(LK_ERR_SHAPE, "its samples are %s, but '%s' has shape %s; %s", stored.text,
                   field->name, lk_shape_text(&field->shape).text,
                   same_count
                       ? "give the input the file's shape, and add a transpose or reshape layer"
                       : "change the input's shape, or the file");
}

lk_status lk_check_label(const lk_field *field, double label)
{
    if (label >= 0 && label < (double)field->classes && label == floor(label))
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "has the label %s, but '%s' has %" PRId64 " classes, numbered 0 to %" PRId64
                   "; %s",
                   lk_real_text(label).text, field->name, field->classes, field->classes - 1,
                   label >= (double)field->classes ? "raise 'classes', or correct the data"
                                                   : "correct the data");
}

/* Soft labels pass too. */
lk_status lk_check_one_hot(const lk_field *field, double value, double sum, bool is_complete)
{
    bool in_range = value >= 0 && value <= 1;
    if (in_range && (!is_complete || fabs(sum - 1) <= 0.01))
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "%s %s, but '%s' takes one-hot rows; correct the data, or give the input a "
                   "'shape' instead of 'classes'",
                   in_range ? "adds up to" : "holds", lk_real_text(in_range ? sum : value).text,
                   field->name);
}

static double value_at(const lk_column *c, int64_t index)
{
    double value;
    lk_array_convert(&c->array, index, 1, LK_FLOAT64, &value);
    return value;
}

static lk_status check_row(const lk_column *c, int64_t row)
{
    int64_t classes = c->field->classes;
    double sum = 0;
    if (c->holds_indices)
        return lk_check_label(c->field, value_at(c, row));
    for (int64_t k = 0; k < classes; k++) {
        double value = value_at(c, row * classes + k);
        LK_TRY(lk_check_one_hot(c->field, value, sum += value, k + 1 == classes));
    }
    return LK_OK;
}

static lk_phrase row_phrase(const lk_column *c, int64_t row)
{
    return c->field->axis ? lk_phrase_of("step %" PRId64 " of sequence %" PRId64, row % c->length,
                                         row / c->length)
                          : lk_phrase_of("sample %" PRId64, row);
}

static lk_status check_classes(const lk_column *c)
{
    for (int64_t row = 0; row < c->array.count; row++) {
        if (check_row(c, row) != LK_OK) {
            lk_phrase flaw = lk_phrase_of("%s", lk_last_error());
            return lk_fail(LK_ERR_DATA, "%s %s", row_phrase(c, row).text, flaw.text);
        }
    }
    return LK_OK;
}

static lk_status take_steps(lk_column *c)
{
    lk_shape *sample = &c->array.sample;
    c->length = 1;
    if (!c->field->axis)
        return LK_OK;
    if (!sample->rank)
        return lk_fail(LK_ERR_SHAPE,
                       "it has one axis, but '%s' is a sequence, so the file must be [sequences, "
                       "steps, ...]",
                       c->field->name);
    c->length = sample->dims[0];
    c->array.count *= c->length;
    memmove(sample->dims, sample->dims + 1, (size_t)--sample->rank * sizeof(int64_t));
    return LK_OK;
}

lk_status lk_column_adopt_array(lk_column *c, const char *path, const lk_log *log)
{
    const lk_field *field = c->field;
    LK_TRY(take_steps(c));
    c->holds_indices = field->classes && lk_shape_count(&c->array.sample) == 1;
    if (!c->holds_indices)
        LK_TRY(check_shape(&c->array, field));
    if (field->classes)
        return check_classes(c);
    /* No error: the model may mask it, or the job skip its steps. */
    int64_t at = lk_array_find_non_finite(&c->array, field->dtype);
    if (at >= 0)
        lk_say(log, "warning: %s: %s holds %s, which is not finite as %s", path,
               row_phrase(c, at / lk_shape_count(&c->array.sample)).text,
               lk_real_text(value_at(c, at)).text, lk_dtype_name(field->dtype));
    return LK_OK;
}

int64_t lk_column_count(const lk_column *c)
{
    return c->value ? lk_samples_count(c->value) : c->array.count / c->length;
}

int64_t lk_column_length(const lk_column *c, int64_t sequence)
{
    return c->value ? lk_samples_length(c->value, sequence) : c->length;
}

uint64_t lk_column_hash(const lk_column *c)
{
    const lk_value *v = c->value;
    uint64_t hash = lk_random_key(0, "field", c->field->name);
    if (!v)
        return lk_array_hash(&c->array,
                             c->field->axis ? lk_hash(hash, &c->length, sizeof c->length) : hash);
    hash = lk_hash(hash, v->sequence_ends.items, v->sequence_ends.count * sizeof(int64_t));
    if (!v->sparse)
        return v->rows ? lk_hash(hash, lk_samples_row(v, 0),
                                 (size_t)(v->rows * lk_samples_row_bytes(v)))
                       : hash;
    hash = lk_hash(hash, v->row_ends.items, v->row_ends.count * sizeof(int64_t));
    return lk_hash(hash, v->entries.items, v->entries.count * sizeof(lk_link));
}

static int64_t first_row(const lk_column *c, lk_steps steps)
{
    return steps.first +
           (c->value ? lk_samples_first(c->value, steps.sequence) : steps.sequence * c->length);
}

/* -1 if it is none: a mapped file can change after it was checked. */
static int64_t label_at(const lk_column *c, int64_t row)
{
    int64_t label;
    lk_array_convert(&c->array, row, 1, LK_INT64, &label);
    return label >= 0 && label < c->field->classes ? label : -1;
}

void lk_column_read(const lk_column *c, lk_steps steps, void *out)
{
    lk_dtype dtype = c->field->dtype;
    int64_t width = lk_shape_count(&c->field->shape), first = first_row(c, steps);
    if (c->value) {
        lk_samples_read(c->value, first, steps.count, dtype, out);
    } else if (!c->holds_indices) {
        lk_array_convert(&c->array, first * width, steps.count * width, dtype, out);
    } else {
        memset(out, 0, (size_t)(steps.count * width * lk_dtype_size(dtype)));
        for (int64_t t = 0; t < steps.count; t++) {
            int64_t label = label_at(c, first + t);
            if (label >= 0)
                lk_value_set(out, dtype, t * width + label, 1);
        }
    }
}

static lk_status add_entries(const lk_column *c, int64_t row, lk_value *out)
{
    if (c->holds_indices) {
        int64_t label = label_at(c, row);
        return label < 0 ? LK_OK : LK_PUSH(out->entries, (lk_link){label, 1});
    }
    for (int64_t k = 0, width = lk_shape_count(&c->field->shape); k < width; k++) {
        double value = value_at(c, row * width + k);
        if (value != 0)
            LK_TRY(LK_PUSH(out->entries, (lk_link){k, value}));
    }
    return LK_OK;
}

lk_status lk_column_read_sparse(const lk_column *c, lk_steps steps, lk_value *out)
{
    int64_t first = first_row(c, steps);
    if (c->value)
        return lk_samples_add_sparse(out, c->value, first, steps.count);
    for (int64_t row = first; row < first + steps.count; row++) {
        LK_TRY(add_entries(c, row, out));
        LK_TRY(lk_samples_end_row(out));
    }
    return LK_OK;
}

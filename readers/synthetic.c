/* Made-up data, for benchmarks: uniform in [0, 1), or over a field's classes. They are all made at
 * the start, so that reading costs no more than it would from a file in memory. */
#include "base/hash.h"
#include "base/philox.h"
#include "readers/formats.h"
#include "readers/given.h"

#include <string.h>

static const lk_option options[] = {
    {"count", LK_OPTION_COUNT, NULL, "the number of samples, or of sequences"},
    {"length", LK_OPTION_COUNT, "null", "of each sequence"},
    {0},
};

static int64_t length_of(const lk_source *source, size_t field, int64_t number)
{
    (void)number;
    return source->fields[field]->axis ? lk_get_int(source->options, "length") : 1;
}

static uint64_t key_of(const lk_source *source, size_t field)
{
    const char *name = source->fields[field]->name;
    return lk_hash(source->key, name, strlen(name));
}

/* A field with classes gets their indices. */
static lk_status make_up(const lk_source *source, size_t index, lk_value *value)
{
    const lk_field *field = source->fields[index];
    if (field->axis && !lk_attr_get(source->options, "length"))
        return lk_fail(LK_ERR_ARGUMENT, "'%s' is a sequence; give the synthetic source a 'length'",
                       field->name);
    *value = field->classes ? (lk_value){LK_INT64} : (lk_value){LK_FLOAT32, field->shape};
    int64_t rows = lk_size_mul(source->count, length_of(source, index, 0));
    int64_t bytes = lk_size_mul(rows, lk_samples_row_bytes(value));
    int64_t available = lk_memory_available();
    if (bytes > available)
        return lk_fail(
            LK_ERR_NOMEM,
            "%s synthetic samples of '%s' need %s of memory, and %s is free; lower 'count'",
            lk_count_text(rows).text, field->name, lk_bytes_text(bytes).text,
            lk_bytes_text(available).text);
    void *values;
    LK_TRY(lk_samples_add_unset(value, rows, &values));
    lk_random_bits bits = {{0}};
    uint64_t key = key_of(source, index);
    for (int64_t i = 0, total = rows * lk_shape_count(&value->shape); i < total; i++) {
        lk_u32 word = lk_next_word(key, i, &bits);
        if (field->classes)
            ((int64_t *)values)[i] = (int64_t)(word * 0x1p-32 * (double)field->classes);
        else
            ((float *)values)[i] = lk_uniform(word);
    }
    return LK_OK;
}

static lk_status open_synthetic(lk_source *source)
{
    lk_value *values;
    LK_TRY(LK_NEW(values, source->field_count));
    source->state = values;
    source->count = lk_get_int(source->options, "count");
    source->reads_steps = true;
    for (size_t i = 0; i < source->field_count; i++)
        LK_TRY(make_up(source, i, &values[i]));
    return LK_OK;
}

static void close_synthetic(lk_source *source)
{
    lk_value *values = source->state;
    for (size_t i = 0; values && i < source->field_count; i++)
        lk_samples_free(&values[i]);
    free(values);
}

static uint64_t hash_of(const lk_source *source, size_t field)
{
    int64_t sizes[] = {source->count, length_of(source, field, 0), source->fields[field]->classes,
                       lk_shape_count(&source->fields[field]->shape)};
    return lk_hash(key_of(source, field), sizes, sizeof sizes);
}

static lk_status read_synthetic(const lk_source *source, const lk_request *request, lk_value out[])
{
    for (size_t i = 0; i < source->field_count; i++) {
        const lk_field *field = source->fields[i];
        const lk_value *value = (const lk_value *)source->state + i;
        int64_t length = length_of(source, i, 0), step = field->axis ? request->first : 0;
        int64_t first = request->number * length + step,
                count = lk_min(request->count, length - step);
        if (!field->classes)
            LK_TRY(lk_put_view(value, first, count, &out[i]));
        for (int64_t t = 0; field->classes && t < count; t++)
            LK_TRY(lk_put_label(field, lk_value_get(value->owned.items, LK_INT64, first + t),
                                &out[i]));
    }
    return LK_OK;
}

const lk_format_def lk_format_synthetic = {
    "synthetic",
    options,
    .open = open_synthetic,
    .close = close_synthetic,
    .read = read_synthetic,
    .length = length_of,
    .hash = hash_of,
};

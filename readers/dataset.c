#include "readers/dataset.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/options.h"
#include "readers/formats.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const lk_option file_options[] = {
    {"format", LK_OPTION_TEXT, NULL, "the file's format"},
    {"path", LK_OPTION_TEXT, NULL, "the file, which may be gzipped"},
    {"input", LK_OPTION_TEXT, NULL, "the name of the input that it feeds"},
    {0},
};

static const lk_option synthetic_options[] = {
    {"format", LK_OPTION_TEXT, NULL, "the source's format"},
    {"count", LK_OPTION_COUNT, NULL, "the number of samples"},
    {0},
};

static const struct format {
    const char *name;
    const lk_option *options;
    lk_status (*parse)(lk_array *array); /* NULL if it has no file, and feeds what no other does */
} formats[] = {
    {"idx", file_options, lk_idx_parse},
    {"npy", file_options, lk_npy_parse},
    {"synthetic", synthetic_options, NULL},
};

typedef struct column {
    const lk_attr *source;
    const struct format *format;
    lk_array array;
    bool holds_indices;
} column;

struct lk_dataset {
    const lk_field *fields;
    size_t field_count;
    column *columns;
    uint64_t hash;
};

static const char *name_at(size_t index)
{
    return formats[index].name;
}

static lk_status format_of(const lk_attr *source, const struct format **format)
{
    size_t index;
    LK_TRY(lk_options_select(source, "format", "source", name_at, LK_COUNT(formats), &index));
    *format = &formats[index];
    return LK_OK;
}

lk_status lk_sources_check(lk_attr *sources)
{
    for (size_t i = 0; i < lk_attr_count(sources); i++) {
        const struct format *format;
        LK_TRY(format_of(lk_attr_item(sources, i), &format));
        LK_TRY(lk_options_check(lk_attr_item(sources, i), format->options,
                                lk_phrase_of("the %s source", format->name).text));
    }
    return LK_OK;
}

int lk_dataset_field(const lk_dataset *dataset, const char *name)
{
    int index = (int)dataset->field_count - 1;
    while (index >= 0 && strcmp(dataset->fields[index].name, name) != 0)
        index--;
    return index;
}

static lk_status assign_named(lk_dataset *dataset, column wanted)
{
    const char *name = lk_get_text(wanted.source, "input"),
               *place = lk_place_of(wanted.source, "input");
    int index = lk_dataset_field(dataset, name);
    if (index < 0) {
        lk_hint hint = {.wrong = name};
        for (size_t i = 0; i < dataset->field_count; i++)
            lk_hint_offer(&hint, dataset->fields[i].name);
        return lk_fail_at(LK_ERR_ARGUMENT, place, "unknown input '%s'; %s", name,
                          lk_hint_text(&hint).text);
    }
    if (dataset->columns[index].source)
        return lk_fail_at(LK_ERR_ARGUMENT, place,
                          "the input '%s' already has a source in this split; give each input one",
                          name);
    dataset->columns[index] = wanted;
    return LK_OK;
}

static lk_status assign_sources(lk_dataset *dataset, const lk_attr *sources)
{
    column rest = {0};
    for (size_t i = 0; i < lk_attr_count(sources); i++) {
        column next = {lk_attr_item(sources, i)};
        LK_TRY(format_of(next.source, &next.format));
        if (next.format->parse)
            LK_TRY(assign_named(dataset, next));
        else if (rest.source)
            return lk_fail_at(LK_ERR_ARGUMENT, next.source->place,
                              "a second synthetic source has no input left to feed; remove it");
        else
            rest = next;
    }
    for (size_t i = 0; i < dataset->field_count; i++) {
        const char *name = dataset->fields[i].name;
        if (!dataset->columns[i].source && !(dataset->columns[i] = rest).source)
            return lk_fail_at(LK_ERR_ARGUMENT, sources->place,
                              "no source in data.%s feeds the input '%s'; add one with input: %s",
                              sources->key, name, name);
    }
    return LK_OK;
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

static lk_status check_indices(const lk_array *array, const lk_field *field)
{
    for (int64_t i = 0; i < array->count; i++) {
        double label;
        lk_array_convert(array, i, 1, LK_FLOAT64, &label);
        if (label >= 0 && label < (double)field->classes && label == floor(label))
            continue;
        return lk_fail(LK_ERR_DATA,
                       "sample %" PRId64 " has the label %s, but '%s' has %" PRId64
                       " classes, numbered 0 to %" PRId64 "; %s",
                       i, lk_real_text(label).text, field->name, field->classes, field->classes - 1,
                       label >= (double)field->classes ? "raise 'classes', or correct the data"
                                                       : "correct the data");
    }
    return LK_OK;
}

/* Soft labels pass too. */
static lk_status check_one_hot(const lk_array *array, const lk_field *field)
{
    for (int64_t i = 0; i < array->count; i++) {
        double sum = 0, value = 0;
        for (int64_t k = 0; k < field->classes && value >= 0 && value <= 1; k++) {
            lk_array_convert(array, i * field->classes + k, 1, LK_FLOAT64, &value);
            sum += value;
        }
        bool in_range = value >= 0 && value <= 1;
        if (!in_range || fabs(sum - 1) > 0.01)
            return lk_fail(LK_ERR_DATA,
                           "sample %" PRId64
                           " %s %s, but '%s' takes one-hot rows; correct the data, or give the "
                           "input a 'shape' instead of 'classes'",
                           i, in_range ? "adds up to" : "holds",
                           lk_real_text(in_range ? sum : value).text, field->name);
    }
    return LK_OK;
}

static lk_status read_column(column *c, const lk_field *field, const char *path, const lk_log *log)
{
    const lk_array *array = &c->array;
    LK_TRY(c->format->parse(&c->array));
    c->holds_indices = field->classes && lk_shape_count(&array->sample) == 1;
    if (c->holds_indices)
        return check_indices(array, field);
    LK_TRY(check_shape(array, field));
    if (field->classes)
        return check_one_hot(array, field);
    /* No error: the model may mask it, or the job skip its steps. */
    int64_t at = lk_array_find_non_finite(array, field->dtype);
    if (at >= 0) {
        double value;
        lk_array_convert(array, at, 1, LK_FLOAT64, &value);
        lk_say(log, "warning: %s: sample %" PRId64 " holds %s, which is not finite as %s", path,
               at / lk_shape_count(&array->sample), lk_real_text(value).text,
               lk_dtype_name(field->dtype));
    }
    return LK_OK;
}

static lk_status open_column(column *c, const lk_field *field, const lk_dataset_desc *desc)
{
    if (!c->format->parse) {
        c->holds_indices = field->classes;
        return lk_synthesize(&c->array, field, lk_get_int(c->source, "count"),
                             lk_random_key(desc->seed, desc->sources->key, field->name));
    }
    char *path = lk_path_join(desc->root, lk_get_text(c->source, "path"));
    lk_status status = path ? lk_array_open(&c->array, path) : LK_ERR_NOMEM;
    if (status == LK_OK && (status = read_column(c, field, path, desc->log)) != LK_OK)
        lk_error_add_context(NULL, "%s", path);
    free(path);
    return status;
}

static const char *label_of(const column *c)
{
    return c->format->parse ? lk_get_text(c->source, "path") : "the synthetic source";
}

lk_status lk_dataset_open(const lk_dataset_desc *desc, lk_dataset **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_dataset *dataset = *out;
    LK_TRY(LK_NEW(dataset->columns, desc->field_count));
    dataset->fields = desc->fields;
    dataset->field_count = desc->field_count;
    LK_TRY(assign_sources(dataset, desc->sources));
    for (size_t i = 0; i < desc->field_count; i++) {
        column *c = &dataset->columns[i], *first = dataset->columns;
        const char *place = lk_place_of(c->source, c->format->parse ? "path" : "count");
        lk_status status = open_column(c, &desc->fields[i], desc);
        if (status != LK_OK)
            return lk_fail_context_at(status, place, "data.%s", desc->sources->key);
        if (c->array.count != first->array.count)
            return lk_fail_at(LK_ERR_DATA, place,
                              "%s has %" PRId64 " samples, but %s has %" PRId64
                              "; the sources of data.%s are joined sample by sample, so they must "
                              "be equally long",
                              label_of(c), c->array.count, label_of(first), first->array.count,
                              desc->sources->key);
        dataset->hash += lk_array_hash(&c->array, lk_random_key(0, "field", desc->fields[i].name));
    }
    return LK_OK;
}

void lk_dataset_close(lk_dataset *dataset)
{
    if (!dataset)
        return;
    for (size_t i = 0; i < dataset->field_count; i++)
        lk_array_close(&dataset->columns[i].array);
    free(dataset->columns);
    free(dataset);
}

int64_t lk_dataset_count(const lk_dataset *dataset)
{
    return dataset->columns[0].array.count;
}

uint64_t lk_dataset_hash(const lk_dataset *dataset)
{
    return dataset->hash;
}

lk_phrase lk_dataset_hash_text(const lk_dataset *dataset)
{
    return lk_phrase_of("xxh3:%016" PRIx64, dataset->hash);
}

void lk_dataset_read(const lk_dataset *dataset, int field, int64_t sample, void *out)
{
    const column *c = &dataset->columns[field];
    lk_dtype dtype = dataset->fields[field].dtype;
    int64_t count = lk_shape_count(&dataset->fields[field].shape), label;
    if (!c->holds_indices) {
        lk_array_convert(&c->array, sample * count, count, dtype, out);
        return;
    }
    lk_array_convert(&c->array, sample, 1, LK_INT64, &label);
    memset(out, 0, (size_t)(count * lk_dtype_size(dtype)));
    if (label >= 0 && label < count) /* a mapped file can change after it was checked */
        lk_value_set(out, dtype, label, 1);
}

#include "readers/dataset.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/options.h"
#include "readers/formats.h"

#include <inttypes.h>
#include <string.h>

#define FORMAT                                                \
    {                                                         \
        "format", LK_OPTION_TEXT, NULL, "the source's format" \
    }
#define PATH                                                           \
    {                                                                  \
        "path", LK_OPTION_TEXT, NULL, "the file, which may be gzipped" \
    }

static const lk_option array_options[] = {
    FORMAT,
    PATH,
    {"input", LK_OPTION_TEXT, NULL, "the name of the input that it feeds"},
    {0},
};

static const lk_option ctf_options[] = {
    FORMAT,
    PATH,
    {"fields", LK_OPTION_MAP, "null", "the stream of each input; by default their own names"},
    {0},
};

static const lk_option synthetic_options[] = {
    FORMAT,
    {"count", LK_OPTION_COUNT, NULL, "the number of samples, or of sequences"},
    {"length", LK_OPTION_COUNT, "null", "of each sequence"},
    {0},
};

/* A source that names no input feeds those that no other does. */
static const struct format {
    const char *name;
    const lk_option *options;
    lk_status (*parse)(lk_array *array); /* of a file that holds one array */
} formats[] = {
    {"idx", array_options, lk_idx_parse},
    {"npy", array_options, lk_npy_parse},
    {"ctf", ctf_options},
    {"synthetic", synthetic_options},
};

struct lk_dataset {
    size_t count;
    lk_column *columns;
    uint64_t hash;
    int64_t truncation, pieces;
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
    int index = (int)dataset->count - 1;
    while (index >= 0 && strcmp(dataset->columns[index].field->name, name) != 0)
        index--;
    return index;
}

static lk_status assign(lk_dataset *dataset, const lk_attr *source, const char *name,
                        const char *place)
{
    int index = lk_dataset_field(dataset, name);
    if (index < 0) {
        lk_hint hint = {.wrong = name};
        for (size_t i = 0; i < dataset->count; i++)
            lk_hint_offer(&hint, dataset->columns[i].field->name);
        return lk_fail_at(LK_ERR_ARGUMENT, place, "unknown input '%s'; %s", name,
                          lk_hint_text(&hint).text);
    }
    if (dataset->columns[index].source)
        return lk_fail_at(LK_ERR_ARGUMENT, place,
                          "the input '%s' already has a source in this split; give each input one",
                          name);
    dataset->columns[index].source = source;
    return LK_OK;
}

static lk_status assign_streams(lk_dataset *dataset, const lk_attr *source, const lk_attr *fields)
{
    for (size_t i = 0; i < fields->children.count; i++) {
        const lk_attr *stream = fields->children.items[i];
        if (!stream->text || stream->kind == LK_ATTR_NULL)
            return lk_fail_at(LK_ERR_ARGUMENT, stream->place,
                              "'%s' is %s, but must be the name of a stream in the file",
                              stream->key, lk_attr_phrase(stream).text);
        LK_TRY(assign(dataset, source, stream->key, stream->place));
    }
    return LK_OK;
}

static lk_status assign_sources(lk_dataset *dataset, const lk_attr *sources)
{
    const lk_attr *rest = NULL;
    for (size_t i = 0; i < lk_attr_count(sources); i++) {
        const lk_attr *source = lk_attr_item(sources, i);
        if (lk_attr_get(source, "input"))
            LK_TRY(assign(dataset, source, lk_get_text(source, "input"),
                          lk_place_of(source, "input")));
        else if (lk_attr_get(source, "fields"))
            LK_TRY(assign_streams(dataset, source, lk_attr_get(source, "fields")));
        else if (rest)
            return lk_fail_at(LK_ERR_ARGUMENT, source->place,
                              "a second %s source has no input left to feed; remove it%s",
                              lk_get_text(source, "format"),
                              lk_attr_get(source, "path") ? ", or give each its 'fields'" : "");
        else
            rest = source;
    }
    for (size_t i = 0; i < dataset->count; i++) {
        lk_column *c = &dataset->columns[i];
        if (!c->source && !(c->source = rest))
            return lk_fail_at(LK_ERR_ARGUMENT, sources->place,
                              "no source in data.%s feeds the input '%s'; add one with input: %s, "
                              "or list it under a source's 'fields'",
                              sources->key, c->field->name, c->field->name);
    }
    return LK_OK;
}

static lk_status read_file(lk_dataset *dataset, lk_column *c, const char *path, const lk_log *log)
{
    const struct format *format;
    LK_TRY(format_of(c->source, &format));
    if (!format->parse)
        return c->value ? LK_OK
                        : lk_ctf_read(path, c->source, dataset->columns, dataset->count, log);
    LK_TRY(lk_array_open(&c->array, path));
    lk_status status = format->parse(&c->array);
    if (status == LK_OK)
        status = lk_column_adopt_array(c, path, log);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", path);
}

static lk_status open_column(lk_dataset *dataset, lk_column *c, const lk_dataset_desc *desc)
{
    if (!lk_attr_get(c->source, "path"))
        return lk_synthesize(c, lk_random_key(desc->seed, desc->sources->key, c->field->name));
    char *path = lk_path_join(desc->root, lk_get_text(c->source, "path"));
    lk_status status = path ? read_file(dataset, c, path, desc->log) : LK_ERR_NOMEM;
    free(path);
    return status;
}

static lk_phrase label_of(const lk_column *c)
{
    const char *path = lk_get_text(c->source, "path");
    return !c->source ? lk_phrase_of("'%s'", c->field->name)
                      : lk_phrase_of("%s", path ? path : "the synthetic source");
}

static lk_status check_lengths(const lk_column *a, const lk_column *b)
{
    if (!a->field->axis || !b->field->axis || strcmp(a->field->axis, b->field->axis) != 0)
        return LK_OK;
    for (int64_t i = 0; i < lk_column_count(a); i++)
        if (lk_column_length(a, i) != lk_column_length(b, i))
            return lk_fail(
                LK_ERR_DATA,
                "sequence %" PRId64 " has %" PRId64 " steps in '%s' and %" PRId64
                " in '%s', which share the axis '%s'; give one its own, as sequence: NAME",
                i, lk_column_length(a, i), a->field->name, lk_column_length(b, i), b->field->name,
                a->field->axis);
    return LK_OK;
}

/* With the columns before it. */
static lk_status join(lk_dataset *dataset, const lk_column *c)
{
    const lk_column *first = dataset->columns;
    const char *unit = c->field->axis || first->field->axis ? "sequence" : "sample";
    if (lk_column_count(c) != lk_column_count(first))
        return lk_fail(LK_ERR_DATA,
                       "%s has %" PRId64 " %ss, but %s has %" PRId64
                       "; the sources are joined %s by %s, so they must be equally long",
                       label_of(c).text, lk_column_count(c), unit, label_of(first).text,
                       lk_column_count(first), unit, unit);
    for (const lk_column *earlier = first; earlier < c; earlier++)
        LK_TRY(check_lengths(earlier, c));
    return LK_OK;
}

static lk_status create(const lk_field fields[], size_t count, lk_dataset **out)
{
    LK_TRY(LK_NEW(*out, 1));
    LK_TRY(LK_NEW((*out)->columns, count));
    for (; (*out)->count < count; (*out)->count++)
        (*out)->columns[(*out)->count].field = &fields[(*out)->count];
    return LK_OK;
}

lk_status lk_dataset_open(const lk_dataset_desc *desc, lk_dataset **out)
{
    LK_TRY(create(desc->fields, desc->field_count, out));
    LK_TRY(assign_sources(*out, desc->sources));
    for (lk_column *c = (*out)->columns; c < (*out)->columns + desc->field_count; c++) {
        lk_status status = open_column(*out, c, desc);
        if (status == LK_OK)
            status = join(*out, c);
        if (status != LK_OK)
            return lk_fail_context_at(
                status, lk_place_of(c->source, lk_attr_get(c->source, "path") ? "path" : "count"),
                "data.%s", desc->sources->key);
    }
    return LK_OK;
}

lk_status lk_dataset_of_values(const lk_field fields[], const lk_value *const values[],
                               size_t count, lk_dataset **out)
{
    LK_TRY(create(fields, count, out));
    for (size_t i = 0; i < count; i++) {
        if (!((*out)->columns[i].value = values[i]))
            return lk_fail(LK_ERR_ARGUMENT, "the value for '%s' is NULL", fields[i].name);
        LK_TRY(lk_samples_check_fit(values[i], fields[i].name, &fields[i].shape, fields[i].axis));
        LK_TRY(join(*out, &(*out)->columns[i]));
    }
    return LK_OK;
}

void lk_dataset_close(lk_dataset *dataset)
{
    if (!dataset)
        return;
    for (size_t i = 0; i < dataset->count; i++)
        lk_column_close(&dataset->columns[i]);
    free(dataset->columns);
    free(dataset);
}

lk_status lk_dataset_truncate(lk_dataset *dataset, int64_t steps)
{
    const char *axis = NULL;
    for (size_t i = 0; i < dataset->count; i++) {
        const char *own = dataset->columns[i].field->axis;
        if (own && axis && strcmp(own, axis) != 0)
            return lk_fail(LK_ERR_ARGUMENT,
                           "truncation cuts one sequence axis, but the inputs have '%s' and '%s'",
                           axis, own);
        axis = own ? own : axis;
    }
    if (!axis)
        return lk_fail(LK_ERR_ARGUMENT, "truncation cuts sequences, but no input is one");
    dataset->truncation = steps;
    dataset->pieces = 0;
    for (int64_t i = 0; i < lk_dataset_sequences(dataset); i++)
        dataset->pieces += lk_ceil_div(lk_dataset_longest(dataset, i), steps);
    return LK_OK;
}

int64_t lk_dataset_truncation(const lk_dataset *dataset)
{
    return dataset->truncation;
}

int64_t lk_dataset_sequences(const lk_dataset *dataset)
{
    return lk_column_count(dataset->columns);
}

int64_t lk_dataset_count(const lk_dataset *dataset)
{
    return dataset->truncation ? dataset->pieces : lk_dataset_sequences(dataset);
}

/* It is worked out once, and only on request: a trainer gets a new dataset at every step. */
uint64_t lk_dataset_hash(const lk_dataset *dataset)
{
    uint64_t hash = dataset->hash;
    for (size_t i = 0; !dataset->hash && i < dataset->count; i++)
        hash += lk_column_hash(&dataset->columns[i]);
    return ((lk_dataset *)dataset)->hash = hash;
}

lk_phrase lk_dataset_hash_text(const lk_dataset *dataset)
{
    return lk_phrase_of("xxh3:%016" PRIx64, lk_dataset_hash(dataset));
}

int64_t lk_dataset_length(const lk_dataset *dataset, int field, int64_t sequence)
{
    return lk_column_length(&dataset->columns[field], sequence);
}

int64_t lk_dataset_longest(const lk_dataset *dataset, int64_t sequence)
{
    int64_t longest = 1;
    for (size_t i = 0; i < dataset->count; i++)
        longest = lk_max(longest, lk_column_length(&dataset->columns[i], sequence));
    return longest;
}

bool lk_dataset_continues(const lk_dataset *dataset, int field, int64_t sequence)
{
    const lk_value *value = dataset->columns[field].value;
    return value && value->continues.count && value->continues.items[sequence];
}

void lk_dataset_read(const lk_dataset *dataset, int field, lk_steps steps, void *out)
{
    lk_column_read(&dataset->columns[field], steps, out);
}

lk_status lk_dataset_read_sparse(const lk_dataset *dataset, int field, lk_steps steps,
                                 lk_value *out)
{
    return lk_column_read_sparse(&dataset->columns[field], steps, out);
}

/* A file of one array as a source: its first axis counts the records, and a sequence's steps are
 * its second. */
#include "readers/array.h"
#include "readers/formats.h"

#include <inttypes.h>
#include <string.h>

enum { SCANNED_AT_ONCE = 1 << 20 };

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "the file, which may be gzipped"},
    {"input", LK_OPTION_TEXT, NULL, "the name of the input that it feeds"},
    {0},
};

typedef struct array_source {
    lk_stored_array array; /* its `sample` is one step */
    int64_t length, row_bytes;
    bool holds_indices;
} array_source;

static lk_status check_shape(const lk_stored_array *array, const lk_field *field)
{
    bool same_count = lk_shape_count(&array->sample) == lk_shape_count(&field->shape);
    if (lk_shapes_interchange(&array->sample, &field->shape))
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

static lk_status fit(array_source *a, const lk_field *field)
{
    lk_shape *sample = &a->array.sample;
    if (field->axis && !sample->rank)
        return lk_fail(LK_ERR_SHAPE,
                       "it has one axis, but '%s' is a sequence, so the file must be [sequences, "
                       "steps, ...]",
                       field->name);
    a->length = field->axis ? sample->dims[0] : 1;
    if (field->axis)
        memmove(sample->dims, sample->dims + 1, (size_t)--sample->rank * sizeof(int64_t));
    a->row_bytes = lk_shape_count(sample) * lk_stored_size(a->array.type);
    a->holds_indices = field->classes && lk_shape_count(sample) == 1;
    return a->holds_indices ? LK_OK : check_shape(&a->array, field);
}

static lk_status open_array(lk_source *source, lk_header_fn *parse)
{
    array_source *a;
    lk_array_header header;
    LK_TRY(LK_NEW(a, 1));
    source->state = a;
    LK_TRY(lk_source_open_blob(source, LK_BLOB_BINARY));
    lk_status status = lk_array_read_header(source->blob, parse, &header);
    if (status == LK_OK && (status = lk_array_adopt(&a->array, &header, &source->blob)) == LK_OK)
        status = fit(a, source->fields[0]);
    source->reads_steps = true;
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", source->path);
}

static lk_status open_npy(lk_source *source)
{
    return open_array(source, lk_npy_parse_header);
}

static lk_status open_idx(lk_source *source)
{
    return open_array(source, lk_idx_parse_header);
}

static void close_array(lk_source *source)
{
    free(source->state);
}

/* The records' places follow from their numbers, so the index keeps none. */
static lk_status index_array(lk_source *source, lk_indexer *indexer)
{
    const array_source *a = source->state;
    int64_t size = a->length * a->row_bytes, at_once = lk_max(1, SCANNED_AT_ONCE / size);
    lk_bytes scratch = {0};
    lk_found found = {0};
    lk_status status = LK_OK;
    for (int64_t i = 0; status == LK_OK && i < a->array.count; i++) {
        if (i % at_once)
            found.bytes += size;
        else
            status =
                lk_blob_read(source->blob, a->array.start + i * size,
                             lk_min(at_once, a->array.count - i) * size, &scratch, &found.bytes);
        if (status == LK_OK)
            status = lk_index_add(indexer, LK_OK, &found);
    }
    free(scratch.items);
    return status;
}

typedef struct array_scratch {
    lk_bytes bytes;
    LK_LIST(double) row;
} array_scratch;

static void free_scratch(void *scratch)
{
    free(((array_scratch *)scratch)->bytes.items);
    free(((array_scratch *)scratch)->row.items);
    free(scratch);
}

static lk_status put_checked_row(const lk_source *source, const char *bytes, array_scratch *scratch,
                                 lk_value *out)
{
    const array_source *a = source->state;
    int64_t width = lk_shape_count(&a->array.sample);
    LK_TRY(LK_RESERVE(scratch->row, (size_t)width));
    lk_stored_convert(a->array.type, bytes, width, LK_FLOAT64, scratch->row.items);
    return a->holds_indices
               ? lk_put_label(source->fields[0], scratch->row.items[0], out)
               : lk_put_dense(source->fields[0], LK_FLOAT64, scratch->row.items, 1, out);
}

static lk_status put_dense_rows(const lk_source *source, const char *bytes, int64_t count,
                                lk_value *out)
{
    const array_source *a = source->state;
    if (lk_blob_is_in_memory(source->blob) && lk_stored_is(a->array.type, bytes, out->dtype)) {
        out->borrowed = bytes;
        out->rows = count;
        return LK_OK;
    }
    void *room;
    LK_TRY(lk_samples_add_unset(out, count, &room));
    lk_stored_convert(a->array.type, bytes, count * lk_shape_count(&out->shape), out->dtype, room);
    return LK_OK;
}

static lk_status read_array(const lk_source *source, const lk_request *request, lk_value out[])
{
    const array_source *a = source->state;
    if (!*request->scratch && !(*request->scratch = lk_alloc(1, sizeof(array_scratch))))
        return LK_ERR_NOMEM;
    array_scratch *scratch = *request->scratch;
    int64_t first = source->fields[0]->axis ? request->first : 0;
    int64_t count = lk_min(request->count, a->length - first);
    const char *bytes = request->bytes;
    if (!bytes)
        LK_TRY(lk_blob_read(source->blob,
                            a->array.start + (request->number * a->length + first) * a->row_bytes,
                            count * a->row_bytes, &scratch->bytes, &bytes));
    if (!out->sparse &&
        (lk_dtype_is_real(out->dtype) || lk_stored_is(a->array.type, NULL, out->dtype)))
        return put_dense_rows(source, bytes, count, out);
    for (int64_t t = 0; t < count; t++) {
        lk_status status = put_checked_row(source, bytes + t * a->row_bytes, scratch, out);
        if (status != LK_OK)
            return lk_fail_subject(
                status, NULL, "%s: %s %" PRId64, source->path,
                source->fields[0]->axis
                    ? lk_phrase_of("step %" PRId64 " of sequence", first + t).text
                    : "sample",
                request->number);
    }
    return LK_OK;
}

const lk_format_def lk_format_npy = {
    "npy",
    options,
    {"input"},
    .open = open_npy,
    .close = close_array,
    .index = index_array,
    .read = read_array,
    .free_scratch = free_scratch,
};

const lk_format_def lk_format_idx = {
    "idx",
    options,
    {"input"},
    .open = open_idx,
    .close = close_array,
    .index = index_array,
    .read = read_array,
    .free_scratch = free_scratch,
};

/* Writing CNTK's binary format: see readers/cbf.h. */
#include "base/file.h"
#include "base/text.h"
#include "readers/cbf.h"
#include "readers/fetch.h"

#include <string.h>

enum { CHUNK_BYTES = 32 << 20 };

typedef struct writer {
    const lk_field *fields;
    size_t count;
    lk_draft draft;
    LK_LIST(lk_cbf_chunk) chunks;
    lk_cbf_chunk chunk; /* the one being filled */
    lk_bytes lengths, *streams, header;
    LK_LIST(lk_link) sorted;
} writer;

static lk_dtype stored_type(const lk_field *field)
{
    return field->dtype == LK_FLOAT32 || field->dtype == LK_BFLOAT16 ? LK_FLOAT32 : LK_FLOAT64;
}

static lk_status put_count(lk_bytes *bytes, int64_t count)
{
    if (count > INT32_MAX)
        return lk_fail(LK_ERR_DATA, "cbf cannot count to %s; its limit is %s",
                       lk_count_text(count).text, lk_count_text(INT32_MAX).text);
    return lk_bytes_append(bytes, &(int32_t){(int32_t)count}, sizeof(int32_t));
}

static lk_status put_value(lk_bytes *bytes, lk_dtype dtype, double value)
{
    return dtype == LK_FLOAT32 ? lk_bytes_append(bytes, &(float){(float)value}, sizeof(float))
                               : lk_bytes_append(bytes, &value, sizeof value);
}

static lk_status start_section(lk_bytes *bytes, int64_t count)
{
    LK_TRY(lk_bytes_append(bytes, LK_CBF_MAGIC, LK_CBF_MAGIC_SIZE));
    return put_count(bytes, count);
}

static lk_status write_out(writer *w, lk_bytes *bytes)
{
    size_t size = bytes->count;
    bytes->count = 0;
    w->chunk.offset += (int64_t)size;
    return lk_draft_write(&w->draft, bytes->items, size);
}

static lk_status put_dense(lk_bytes *bytes, lk_dtype dtype, lk_read_rows rows)
{
    int64_t count = rows.count * lk_shape_count(&rows.value->shape);
    const char *values = lk_samples_row(rows.value, rows.first);
    if (dtype == rows.value->dtype)
        return lk_bytes_append(bytes, values, (size_t)(count * lk_dtype_size(dtype)));
    for (int64_t i = 0; i < count; i++)
        LK_TRY(put_value(bytes, dtype, lk_value_get(values, rows.value->dtype, i)));
    return LK_OK;
}

/* Weights break ties, so that the order owes nothing to the sort. */
static int compare_entries(const void *a, const void *b)
{
    const lk_link *x = a, *y = b;
    return x->index != y->index ? (x->index > y->index) - (x->index < y->index)
                                : (x->weight > y->weight) - (x->weight < y->weight);
}

static lk_status put_sparse(writer *w, lk_bytes *bytes, lk_dtype dtype, lk_read_rows rows)
{
    const lk_value *value = rows.value;
    int64_t end = rows.first + rows.count;
    w->sorted.count = 0;
    for (int64_t row = rows.first; row < end; row++) {
        size_t start = w->sorted.count;
        for (int64_t k = lk_samples_entry(value, row); k < lk_samples_entry(value, row + 1); k++)
            LK_TRY(LK_PUSH(w->sorted, value->entries.items[k]));
        if (w->sorted.count > start + 1)
            qsort(w->sorted.items + start, w->sorted.count - start, sizeof(lk_link),
                  compare_entries);
    }
    LK_TRY(put_count(bytes, (int64_t)w->sorted.count));
    for (size_t k = 0; k < w->sorted.count; k++)
        LK_TRY(put_value(bytes, dtype, w->sorted.items[k].weight));
    for (size_t k = 0; k < w->sorted.count; k++)
        LK_TRY(put_count(bytes, w->sorted.items[k].index));
    for (int64_t row = rows.first; row < end; row++)
        LK_TRY(put_count(bytes, lk_samples_entry(value, row + 1) - lk_samples_entry(value, row)));
    return LK_OK;
}

static lk_status end_chunk(writer *w)
{
    if (!w->chunk.sequences)
        return LK_OK;
    LK_TRY(LK_PUSH(w->chunks, w->chunk));
    w->chunk.sequences = w->chunk.samples = 0;
    LK_TRY(write_out(w, &w->lengths));
    for (size_t i = 0; i < w->count; i++)
        LK_TRY(write_out(w, &w->streams[i]));
    return LK_OK;
}

static lk_status put_sequence(writer *w, const lk_value values[], int64_t index)
{
    int64_t longest = 0;
    size_t size = 0;
    for (size_t i = 0; i < w->count; i++) {
        lk_read_rows rows = {&values[i], lk_samples_first(&values[i], index),
                             lk_samples_length(&values[i], index)};
        lk_bytes *bytes = &w->streams[i];
        lk_dtype dtype = stored_type(&w->fields[i]);
        LK_TRY(put_count(bytes, rows.count));
        LK_TRY(values[i].sparse ? put_sparse(w, bytes, dtype, rows)
                                : put_dense(bytes, dtype, rows));
        longest = lk_max(longest, rows.count);
        size += bytes->count;
    }
    LK_TRY(put_count(&w->lengths, longest));
    w->chunk.sequences++;
    w->chunk.samples += (uint32_t)longest;
    return size < CHUNK_BYTES ? LK_OK : end_chunk(w);
}

static lk_status put_run(void *user, const lk_value values[])
{
    for (int64_t i = 0; i < lk_samples_count(values); i++)
        LK_TRY(put_sequence(user, values, i));
    return LK_OK;
}

static lk_status put_stream(lk_bytes *header, const lk_field *field)
{
    LK_TRY(lk_bytes_append(header, &(uint8_t){lk_field_is_read_sparse(field)}, 1));
    LK_TRY(put_count(header, (int64_t)strlen(field->name)));
    LK_TRY(lk_bytes_append(header, field->name, strlen(field->name)));
    LK_TRY(lk_bytes_append(header, &(uint8_t){stored_type(field) == LK_FLOAT64}, 1));
    return put_count(header, lk_shape_count(&field->shape));
}

static lk_status finish(writer *w)
{
    LK_TRY(end_chunk(w));
    LK_TRY(start_section(&w->header, (int64_t)w->chunks.count));
    LK_TRY(put_count(&w->header, (int64_t)w->count));
    for (size_t i = 0; i < w->count; i++)
        LK_TRY(put_stream(&w->header, &w->fields[i]));
    for (size_t i = 0; i < w->chunks.count; i++)
        LK_TRY(lk_bytes_append(&w->header, &w->chunks.items[i], sizeof(lk_cbf_chunk)));
    LK_TRY(lk_bytes_append(&w->header, &w->chunk.offset, sizeof w->chunk.offset));
    return write_out(w, &w->header);
}

static lk_status write_all(writer *w, const lk_dataset *data, const char *path)
{
    LK_TRY(lk_draft_open(&w->draft, path));
    LK_TRY(start_section(&w->header, LK_CBF_VERSION));
    LK_TRY(write_out(w, &w->header));
    LK_TRY(lk_fetch_all(data, LK_TOO_LARGE, put_run, w));
    return finish(w);
}

lk_status lk_cbf_write(const lk_dataset *data, const char *path)
{
    writer w = {lk_facts_of(data)->fields, lk_facts_of(data)->field_count};
    LK_TRY(LK_NEW(w.streams, w.count));
    lk_status status = write_all(&w, data, path);
    status = lk_draft_close(&w.draft, status);
    for (size_t i = 0; i < w.count; i++)
        free(w.streams[i].items);
    free(w.streams);
    free(w.chunks.items);
    free(w.lengths.items);
    free(w.header.items);
    free(w.sorted.items);
    return status;
}

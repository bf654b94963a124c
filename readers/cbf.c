/* Reading CNTK's binary format: see readers/cbf.h. */
#include "readers/cbf.h"

#include "base/span.h"
#include "readers/formats.h"
#include "readers/streams.h"

#include <inttypes.h>

/* A sequence has a start in each stream. The index has room for so many. */
enum { INDEXED_STARTS = 5 };

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "its file"},
    {"fields", LK_OPTION_MAP, "null", "the stream of each input; by default, its own name"},
    {0},
};

typedef struct stream {
    char *name;
    bool sparse;
    lk_dtype dtype;
    int64_t width;
} stream;

typedef LK_LIST(int64_t) offsets;

typedef struct cbf {
    lk_blob *blob;
    int64_t header;
    LK_LIST(stream) streams;
    LK_LIST(lk_cbf_chunk) chunks;
    size_t *stream_of; /* each field */
    offsets starts;    /* by sequence and field, if the index has no room for them */
} cbf;

/* Reads on from `at`, up to `end`. It reads a page at least, since most items are tiny. */
typedef struct cursor {
    const lk_blob *blob;
    int64_t at, end;
    int64_t first, size; /* of what is at hand */
    const char *bytes;
    lk_bytes buffer;
} cursor;

static lk_status check_room(const cursor *c, int64_t size)
{
    if (size >= 0 && size <= c->end - c->at)
        return LK_OK;
    return lk_fail(
        LK_ERR_DATA, "it is damaged: at byte %s it claims %s more, where there is room for %s",
        lk_count_text(c->at).text, lk_bytes_text(size).text, lk_bytes_text(c->end - c->at).text);
}

static lk_status take(cursor *c, int64_t size, const char **bytes)
{
    enum { PAGE = 4096 };
    LK_TRY(check_room(c, size));
    if (!c->bytes || c->at < c->first || c->at + size > c->first + c->size) {
        int64_t wanted = lk_max(size, lk_min(PAGE, c->end - c->at));
        c->size = 0;
        LK_TRY(lk_blob_read(c->blob, c->at, wanted, &c->buffer, &c->bytes));
        c->first = c->at;
        c->size = wanted;
    }
    *bytes = c->bytes + (c->at - c->first);
    c->at += size;
    return LK_OK;
}

static lk_status take_into(cursor *c, void *out, size_t size)
{
    const char *bytes;
    LK_TRY(take(c, (int64_t)size, &bytes));
    memcpy(out, bytes, size);
    return LK_OK;
}

static lk_status take_count(cursor *c, int64_t *count)
{
    uint32_t stored;
    LK_TRY(take_into(c, &stored, sizeof stored));
    *count = stored;
    return LK_OK;
}

static bool take_magic(cursor *c)
{
    const char *bytes;
    return take(c, LK_CBF_MAGIC_SIZE, &bytes) == LK_OK &&
           memcmp(bytes, LK_CBF_MAGIC, LK_CBF_MAGIC_SIZE) == 0;
}

static lk_status find_header(cbf *file, cursor *c)
{
    int64_t version;
    if (!take_magic(c) || take_count(c, &version) != LK_OK)
        return lk_fail(LK_ERR_DATA,
                       "it does not start as a cbf file does; check 'format' and 'path'");
    if (version != LK_CBF_VERSION)
        return lk_fail(LK_ERR_DATA,
                       "it is cbf of version %" PRId64 ", but only version %d is known", version,
                       LK_CBF_VERSION);
    c->at = c->end - (int64_t)sizeof file->header;
    LK_TRY(take_into(c, &file->header, sizeof file->header));
    c->end -= (int64_t)sizeof file->header;
    c->at = file->header;
    if (c->at < LK_CBF_FIRST_CHUNK || c->at > c->end || !take_magic(c))
        return lk_fail(LK_ERR_DATA, "it is truncated: it does not end in a header; fetch or write "
                                    "the file again");
    return LK_OK;
}

static lk_status read_stream(cbf *file, cursor *c)
{
    uint8_t storage, element;
    int64_t name_size, width;
    const char *name;
    LK_TRY(take_into(c, &storage, 1));
    LK_TRY(take_count(c, &name_size));
    LK_TRY(take(c, name_size, &name));
    LK_TRY(LK_PUSH(file->streams, (stream){0}));
    stream *s = &file->streams.items[file->streams.count - 1];
    LK_TRY(LK_NEW(s->name, name_size + 1));
    memcpy(s->name, name, (size_t)name_size);
    LK_TRY(take_into(c, &element, 1));
    LK_TRY(take_count(c, &width));
    if (storage > 1 || element > 1 || !width)
        return lk_fail(LK_ERR_DATA, "it is damaged: the stream '%s' is of no known kind",
                       lk_span_phrase(lk_span_of(s->name)).text);
    *s = (stream){s->name, storage, element ? LK_FLOAT64 : LK_FLOAT32, width};
    return LK_OK;
}

static lk_status read_header(cbf *file, cursor *c)
{
    int64_t chunks, streams, least = LK_CBF_FIRST_CHUNK;
    LK_TRY(find_header(file, c));
    LK_TRY(take_count(c, &chunks));
    LK_TRY(take_count(c, &streams));
    for (int64_t i = 0; i < streams; i++)
        LK_TRY(read_stream(file, c));
    LK_TRY(check_room(c, chunks * (int64_t)sizeof(lk_cbf_chunk)));
    for (int64_t i = 0; i < chunks; i++) {
        lk_cbf_chunk chunk;
        LK_TRY(take_into(c, &chunk, sizeof chunk));
        if (chunk.offset < least || chunk.offset > file->header)
            return lk_fail(LK_ERR_DATA, "it is damaged: chunk %" PRId64 " is out of its place", i);
        least = chunk.offset;
        LK_TRY(LK_PUSH(file->chunks, chunk));
    }
    return LK_OK;
}

static bool holds_labels(const stream *s, const lk_field *field)
{
    return field->classes > 1 && s->width == 1 && !s->sparse;
}

static lk_status find_stream(const lk_source *source, size_t index)
{
    const cbf *file = source->state;
    const lk_field *field = source->fields[index];
    lk_hint hint = {.wrong = lk_stream_of(source, index)};
    for (size_t i = 0; i < file->streams.count; i++) {
        const stream *s = &file->streams.items[i];
        lk_hint_offer(&hint, s->name);
        if (strcmp(s->name, hint.wrong) != 0)
            continue;
        file->stream_of[index] = i;
        if (s->width == lk_shape_count(&field->shape) || holds_labels(s, field))
            return LK_OK;
        return lk_fail(LK_ERR_DATA,
                       "the stream '%s' has %" PRId64 " values, but '%s' takes %" PRId64
                       "; correct its '%s'",
                       s->name, s->width, field->name, lk_shape_count(&field->shape),
                       field->classes ? "classes" : "shape");
    }
    return lk_fail(LK_ERR_DATA,
                   "it has no stream '%s' for the input '%s', and 'fields' says which feeds an "
                   "input; %s",
                   hint.wrong, field->name, lk_hint_text(&hint).text);
}

typedef struct sequence {
    int64_t samples, entries, bytes;
} sequence;

/* Leaves the cursor at the values, which are sure to be there. */
static lk_status take_sequence(cursor *c, const stream *s, sequence *out)
{
    LK_TRY(take_count(c, &out->samples));
    out->entries = lk_size_mul(out->samples, s->width);
    if (s->sparse)
        LK_TRY(take_count(c, &out->entries));
    out->bytes = lk_size_mul(out->entries, lk_dtype_size(s->dtype));
    if (s->sparse)
        out->bytes += (out->entries + out->samples) * (int64_t)sizeof(int32_t);
    return check_room(c, out->bytes);
}

/* Appends the starts of a chunk's sequences. */
static lk_status walk_chunk(const lk_source *source, size_t index, cursor *c, offsets *starts)
{
    const cbf *file = source->state;
    const lk_cbf_chunk *chunk = &file->chunks.items[index];
    size_t first = starts->count, fields = source->field_count;
    int64_t lengths_size = chunk->sequences * (int64_t)sizeof(uint32_t);
    c->at = chunk->offset;
    c->end = index + 1 < file->chunks.count ? chunk[1].offset : file->header;
    LK_TRY(check_room(c, lk_size_mul(lengths_size, 1 + (int64_t)file->streams.count)));
    LK_TRY(LK_RESERVE(*starts, first + chunk->sequences * fields));
    c->at += lengths_size;
    for (size_t s = 0; chunk->sequences && s < file->streams.count; s++) {
        for (size_t k = 0; k < chunk->sequences; k++) {
            for (size_t i = 0; i < fields; i++)
                if (file->stream_of[i] == s)
                    starts->items[first + k * fields + i] = c->at;
            sequence found;
            LK_TRY(take_sequence(c, &file->streams.items[s], &found));
            c->at += found.bytes;
        }
    }
    starts->count = first + chunk->sequences * fields;
    if (c->at != c->end)
        return lk_fail(LK_ERR_DATA, "it is damaged: chunk %zu holds more than its sequences",
                       index);
    return LK_OK;
}

static lk_status in_file(lk_status status, const lk_source *source)
{
    return status == LK_ERR_DATA ? lk_fail_context_at(status, NULL, "%s", source->path) : status;
}

static lk_status open_cbf(lk_source *source)
{
    cbf *file;
    LK_TRY(LK_NEW(file, 1));
    source->state = file;
    LK_TRY(LK_NEW(file->stream_of, source->field_count));
    LK_TRY(lk_source_open_blob(source, LK_BLOB_BINARY));
    file->blob = source->blob; /* a record is no single span of it */
    source->blob = NULL;
    cursor c = {file->blob, 0, lk_blob_size(file->blob)};
    lk_status status = read_header(file, &c);
    for (size_t i = 0; status == LK_OK && i < source->field_count; i++)
        status = find_stream(source, i);
    for (size_t i = 0;
         status == LK_OK && source->field_count > INDEXED_STARTS && i < file->chunks.count; i++)
        status = walk_chunk(source, i, &c, &file->starts);
    free(c.buffer.items);
    return in_file(status, source);
}

static void close_cbf(lk_source *source)
{
    cbf *file = source->state;
    if (!file)
        return;
    lk_blob_close(file->blob);
    for (size_t i = 0; i < file->streams.count; i++)
        free(file->streams.items[i].name);
    free(file->streams.items);
    free(file->chunks.items);
    free(file->stream_of);
    free(file->starts.items);
    free(file);
}

static int64_t *start_in(lk_record *record, size_t field)
{
    int64_t *const starts[INDEXED_STARTS] = {&record->offset, &record->size, &record->extra[0],
                                             &record->extra[1], &record->extra[2]};
    return starts[field];
}

static lk_status index_cbf(lk_source *source, lk_indexer *indexer)
{
    const cbf *file = source->state;
    cursor c = {file->blob};
    offsets starts = {0};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < file->chunks.count; i++) {
        starts.count = 0;
        status = in_file(walk_chunk(source, i, &c, &starts), source);
        for (size_t k = 0; status == LK_OK && k < starts.count; k += source->field_count) {
            lk_found found = {0};
            for (size_t field = 0; !file->starts.count && field < source->field_count; field++)
                *start_in(&found.record, field) = starts.items[k + field];
            status = lk_index_add(indexer, LK_OK, &found);
        }
    }
    free(starts.items);
    free(c.buffer.items);
    return status;
}

typedef struct scratch {
    lk_bytes aligned;
    LK_LIST(lk_link) entries;
    size_t count;
    cursor cursors[];
} scratch;

static void free_scratch(void *memory)
{
    scratch *s = memory;
    for (size_t i = 0; i < s->count; i++)
        free(s->cursors[i].buffer.items);
    free(s->aligned.items);
    free(s->entries.items);
    free(s);
}

static lk_status put_sparse(scratch *s, const lk_field *field, lk_dtype dtype, sequence found,
                            lk_value *out)
{
    const int32_t *indices = lk_element(s->aligned.items, dtype, found.entries);
    const int32_t *counts = indices + found.entries;
    int64_t total = 0;
    for (int64_t row = 0; row < found.samples; row++)
        total = lk_size_add(total, (uint32_t)counts[row]);
    if (total != found.entries)
        return lk_fail(LK_ERR_DATA, "has %" PRId64 " entries, but its samples claim %" PRId64,
                       found.entries, total);
    for (int64_t row = 0, k = 0; row < found.samples; row++) {
        s->entries.count = 0;
        for (int64_t end = k + (uint32_t)counts[row]; k < end; k++) {
            double value = lk_value_get(s->aligned.items, dtype, k);
            LK_TRY(
                LK_PUSH(s->entries,
                        (lk_link){indices[k], field->dtype == LK_FLOAT32 ? (float)value : value}));
        }
        LK_TRY(lk_put_entries(field, s->entries.items, s->entries.count, out));
    }
    return LK_OK;
}

static lk_status read_sequence(scratch *s, cursor *c, const stream *from, const lk_field *field,
                               lk_value *out)
{
    sequence found;
    LK_TRY(take_sequence(c, from, &found));
    if (!found.samples)
        return lk_fail(LK_ERR_DATA, "has no sample");
    if (!field->axis && found.samples > 1)
        return lk_fail(LK_ERR_DATA, "has %" PRId64 " samples; declare '%s' with sequence: true",
                       found.samples, field->name);
    LK_TRY(LK_RESERVE(s->aligned, (size_t)found.bytes));
    LK_TRY(take_into(c, s->aligned.items, (size_t)found.bytes));
    if (from->sparse)
        return put_sparse(s, field, from->dtype, found, out);
    if (!holds_labels(from, field))
        return lk_put_dense(field, from->dtype, s->aligned.items, found.samples, out);
    for (int64_t row = 0; row < found.samples; row++)
        LK_TRY(lk_put_label(field, lk_value_get(s->aligned.items, from->dtype, row), out));
    return LK_OK;
}

static lk_status read_cbf(const lk_source *source, const lk_request *request, lk_value out[])
{
    const cbf *file = source->state;
    size_t count = source->field_count;
    if (!*request->scratch &&
        !(*request->scratch = lk_alloc(1, sizeof(scratch) + count * sizeof(cursor))))
        return LK_ERR_NOMEM;
    scratch *s = *request->scratch;
    lk_record record = request->record;
    s->count = count;
    for (size_t i = 0; i < count; i++) {
        const stream *from = &file->streams.items[file->stream_of[i]];
        cursor *c = &s->cursors[i];
        c->blob = file->blob;
        c->end = file->header;
        c->at = count > INDEXED_STARTS ? file->starts.items[(size_t)request->number * count + i]
                                       : *start_in(&record, i);
        lk_status status = read_sequence(s, c, from, source->fields[i], &out[i]);
        if (status != LK_OK)
            return lk_fail_subject(status, source->path, "in sequence %" PRId64 ", the stream '%s'",
                                   request->number, from->name);
    }
    return LK_OK;
}

const lk_format_def lk_format_cbf = {
    .name = "cbf",
    .options = options,
    .feeds = {"fields"},
    .check = lk_streams_check,
    .open = open_cbf,
    .close = close_cbf,
    .index = index_cbf,
    .read = read_cbf,
    .free_scratch = free_scratch,
};

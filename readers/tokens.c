/* A flat file of token ids, cut into windows. A window's labels are its tokens, one step later. */
#include "readers/array.h"
#include "readers/formats.h"

#include <inttypes.h>
#include <string.h>

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "the file, which may be gzipped"},
    {"type", LK_OPTION_WORD, NULL, "of the ids, which are little-endian", "uint8 uint16 uint32"},
    {"length", LK_OPTION_COUNT, NULL, "the tokens of a window"},
    {"stride", LK_OPTION_COUNT, "null", "from one window to the next; by default the length"},
    {"skip", LK_OPTION_WHOLE, "0", "the bytes of a header"},
    {"input", LK_OPTION_TEXT, NULL, "the input that takes the tokens"},
    {"label", LK_OPTION_TEXT, "null", "the input that takes the next tokens"},
    {0},
};

typedef struct tokens {
    int64_t size; /* of an id */
    int64_t count, length, stride, skip;
    bool keeps_tail; /* a last window that is short */
} tokens;

static int64_t shift_of(const lk_source *source, const lk_field *field)
{
    return !lk_text_is(source->options, "input", field->name);
}

/* An input without a sequence axis takes a window's ids as one sample. */
static lk_status check_field(const tokens *t, const lk_field *field)
{
    int64_t width = lk_shape_count(&field->shape);
    if (field->axis ? field->classes || width == 1 : !field->classes && width == t->length)
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE,
                   "'%s' cannot take windows of tokens; declare it as {classes: VOCABULARY, "
                   "sequence: true, sparse: true}, or for the bare ids as {shape: %" PRId64 "}",
                   field->name, t->length);
}

static lk_status check_size(const lk_source *source, const tokens *t)
{
    int64_t bytes = lk_blob_size(source->blob) - t->skip;
    lk_bytes scratch = {0};
    const char *head;
    bool is_npy = !t->skip && lk_blob_read(source->blob, 0, 6, &scratch, &head) == LK_OK &&
                  memcmp(head, "\x93NUMPY", 6) == 0;
    free(scratch.items);
    if (is_npy)
        return lk_fail(LK_ERR_DATA, "it is an npy file, whose header would count as tokens; write "
                                    "it with tofile(), or set 'skip' to the header's size");
    if (bytes > 0 && bytes % t->size)
        return lk_fail(LK_ERR_DATA,
                       "it is truncated: %s bytes are no whole number of %s ids; check 'type' and "
                       "'skip'",
                       lk_count_text(bytes).text, lk_get_text(source->options, "type"));
    if (t->count <= (t->keeps_tail ? 1 : t->length))
        return lk_fail(LK_ERR_DATA,
                       "it has %" PRId64 " tokens, too few for a window and its labels",
                       lk_max(t->count, 0));
    return LK_OK;
}

static lk_status open_tokens(lk_source *source)
{
    const lk_attr *given = source->options;
    tokens *t;
    LK_TRY(LK_NEW(t, 1));
    source->state = t;
    source->is_lazy = source->reads_steps = true;
    *t = (tokens){lk_text_is(given, "type", "uint8")    ? 1
                  : lk_text_is(given, "type", "uint16") ? 2
                                                        : 4,
                  .length = lk_min(lk_get_int(given, "length"), LK_TOO_LARGE),
                  .skip = lk_get_int(given, "skip"), .keeps_tail = true};
    t->stride = lk_attr_get(given, "stride") ? lk_min(lk_get_int(given, "stride"), LK_TOO_LARGE)
                                             : t->length;
    for (size_t i = 0; i < source->field_count; i++) {
        LK_TRY(check_field(t, source->fields[i]));
        t->keeps_tail = t->keeps_tail && source->fields[i]->axis;
    }
    LK_TRY(lk_source_open_blob(source, LK_BLOB_BINARY));
    t->count = (lk_blob_size(source->blob) - t->skip) / t->size;
    lk_status status = check_size(source, t);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", source->path);
}

static void close_tokens(lk_source *source)
{
    free(source->state);
}

static int64_t id_at(const tokens *t, const char *bytes, int64_t index)
{
    uint32_t id;
    memcpy(&id, bytes + index * t->size, sizeof id); /* the padding allows it */
    return id & UINT32_MAX >> (32 - 8 * t->size);
}

/* float32 has no odd numbers beyond 2^24. */
static int64_t limit_of(const lk_field *field)
{
    return field->classes               ? field->classes
           : field->dtype == LK_FLOAT32 ? INT64_C(1) << 24
           : field->dtype == LK_INT32   ? INT64_C(1) << 31
                                        : INT64_MAX;
}

static lk_status check_ids(const lk_source *source, const char *bytes, int64_t first,
                           int64_t length)
{
    const tokens *t = source->state;
    for (size_t i = 0; i < source->field_count; i++) {
        const lk_field *field = source->fields[i];
        int64_t limit = limit_of(field), shift = shift_of(source, field), at = shift;
        while (at < length + shift && id_at(t, bytes, at) < limit)
            at++;
        if (at < length + shift)
            return lk_fail_at(LK_ERR_DATA, source->path,
                              "token %" PRId64 " is %" PRId64
                              ", but '%s' takes only ids below %" PRId64
                              "; check 'type' and 'skip'%s",
                              first + at, id_at(t, bytes, at), field->name, limit,
                              field->classes ? ", or raise 'classes'" : "");
    }
    return LK_OK;
}

static int64_t window_length(const tokens *t, int64_t number)
{
    return lk_min(t->length, t->count - 1 - number * t->stride);
}

static lk_status index_window(const lk_source *source, lk_indexer *indexer, int64_t number,
                              lk_bytes *scratch)
{
    const tokens *t = source->state;
    int64_t first = number * t->stride, length = window_length(t, number);
    const char *bytes;
    LK_TRY(lk_blob_read(source->blob, t->skip + first * t->size, (length + 1) * t->size, scratch,
                        &bytes));
    lk_index_hash(indexer, bytes, (size_t)((length + 1) * t->size));
    return lk_index_add(indexer, check_ids(source, bytes, first, length),
                        &(lk_found){.length = length});
}

/* The windows end with the first that reaches the last token. */
static lk_status index_tokens(lk_source *source, lk_indexer *indexer)
{
    const tokens *t = source->state;
    int64_t beyond = lk_max(0, t->count - 1 - t->length), windows = 1 + beyond / t->stride;
    int64_t left = beyond % t->stride;
    if (t->keeps_tail && left && windows * t->stride < t->count - 1)
        windows++;
    else if (left && t->stride <= t->length)
        lk_index_warn(indexer, "%s: its last %" PRId64 " tokens fill no window, and are left out",
                      source->path, left);
    lk_index_hash(indexer, &t->size, sizeof t->size);
    for (size_t i = 0; i < source->field_count; i++)
        lk_index_hash(indexer, &(int64_t){shift_of(source, source->fields[i])}, sizeof(int64_t));
    lk_bytes scratch = {0};
    lk_status status = LK_OK;
    for (int64_t number = 0; status == LK_OK && number < windows; number++)
        status = index_window(source, indexer, number, &scratch);
    free(scratch.items);
    return status;
}

static lk_status put_ids(const tokens *t, const lk_field *field, const char *bytes, int64_t count,
                         lk_value *out)
{
    for (int64_t i = 0; field->classes && i < count; i++)
        LK_TRY(lk_put_label(field, (double)id_at(t, bytes, i), out));
    if (field->classes)
        return LK_OK;
    void *room;
    out->sparse = false;
    LK_TRY(lk_samples_add_unset(out, field->axis ? count : 1, &room));
    for (int64_t i = 0; i < count; i++)
        lk_value_set(room, out->dtype, i, (double)id_at(t, bytes, i));
    return LK_OK;
}

static void free_scratch(void *scratch)
{
    free(((lk_bytes *)scratch)->items);
    free(scratch);
}

static lk_status read_tokens(const lk_source *source, const lk_request *request, lk_value out[])
{
    const tokens *t = source->state;
    if (!*request->scratch && !(*request->scratch = lk_alloc(1, sizeof(lk_bytes))))
        return LK_ERR_NOMEM;
    int64_t length = window_length(t, request->number);
    for (size_t i = 0; i < source->field_count; i++) {
        const lk_field *field = source->fields[i];
        int64_t step = field->axis ? request->first : 0;
        int64_t count = field->axis ? lk_min(request->count, length - step) : length;
        int64_t first = request->number * t->stride + step + shift_of(source, field);
        const char *bytes;
        LK_TRY(lk_blob_read(source->blob, t->skip + first * t->size, count * t->size,
                            *request->scratch, &bytes));
        LK_TRY(put_ids(t, field, bytes, count, &out[i]));
    }
    return LK_OK;
}

const lk_format_def lk_format_tokens = {
    "tokens",
    options,
    {"input", "label"},
    .open = open_tokens,
    .close = close_tokens,
    .index = index_tokens,
    .read = read_tokens,
    .free_scratch = free_scratch,
};

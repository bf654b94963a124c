/* Speech features: an SCP list of utterances, each a file of HTK's or a range of one's frames. */
#include "base/file.h"
#include "base/hash.h"
#include "readers/formats.h"
#include "readers/listed_path.h"
#include "readers/speech/features.h"
#include "readers/speech/key.h"
#include "readers/speech/scp.h"
#include "readers/text/lines.h"

#include <inttypes.h>
#include <math.h>

enum { WIDEST_CONTEXT = 1000 };
enum { FIRST_FRAME, FRAME_COUNT }; /* a record's extras */

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "the SCP list"},
    {"input", LK_OPTION_TEXT, "null", "the input that takes the frames"},
    {"context", LK_OPTION_WHOLE, "1", "the frames of a window: [before, after], or an odd total",
     .list_limit = 2},
    {"folder", LK_OPTION_TEXT, "null", "where the list's paths start; by default where it lies"},
    {"keys", LK_OPTION_WORD, "null", "whether they keep their folders; by default after a `KEY=`",
     "path name"},
    {0},
};

typedef struct htk {
    int64_t before, after;
    char *list_folder, *folder;
} htk;

typedef struct reader {
    lk_features features;
    lk_bytes path;
} reader;

typedef struct scanner {
    reader reader;
    lk_bytes key;
    lk_table lines_by_key;
    LK_LIST(int64_t *) seen; /* each a line's number, and then its key */
    lk_feature_header first; /* zeroed until there is one */
} scanner;

static lk_status check_options(lk_attr *given)
{
    lk_shape context = lk_get_shape(given, "context");
    if ((context.rank == 2 || context.dims[0] % 2) &&
        lk_max(context.dims[0], context.dims[1]) <= WIDEST_CONTEXT)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(given, "context"),
                      "'context' must be [BEFORE, AFTER], or an odd number of frames in all, and "
                      "none above %d",
                      WIDEST_CONTEXT);
}

static lk_status locate(const lk_source *source, lk_span line, lk_scp_entry *entry, lk_bytes *path)
{
    const htk *h = source->state;
    LK_TRY(lk_scp_parse(line, entry));
    return lk_listed_path(entry->path, h->list_folder, h->folder, path);
}

/* A line that is bad gets its message from the index. */
static lk_status depend_on_files(lk_source *source)
{
    lk_lines lines = {source->blob, source->path};
    lk_bytes path = {0};
    uint64_t previous = 0;
    for (lk_line line; lk_lines_next(&lines, &line);) {
        lk_scp_entry entry;
        if (!lk_span_size(lk_span_trimmed(line.text)) ||
            locate(source, line.text, &entry, &path) != LK_OK)
            continue;
        uint64_t hash = lk_hash(0, path.items, path.count);
        if (hash != previous)
            lk_source_depends(source, path.items);
        previous = hash;
    }
    free(path.items);
    return lk_lines_finish(&lines, LK_OK);
}

static lk_status open_htk(lk_source *source)
{
    const char *folder = lk_get_text(source->options, "folder");
    lk_shape context = lk_get_shape(source->options, "context");
    htk *h;
    LK_TRY(LK_NEW(h, 1));
    source->state = h;
    h->before = context.rank == 2 ? context.dims[0] : context.dims[0] / 2;
    h->after = context.rank == 2 ? context.dims[1] : h->before;
    h->list_folder = lk_path_folder(source->path);
    h->folder = folder ? lk_path_join(source->root, folder) : lk_path_folder(source->path);
    if (!h->list_folder || !h->folder)
        return LK_ERR_NOMEM;
    if (source->field_count != 1 || source->fields[0]->classes)
        return lk_fail_at(LK_ERR_ARGUMENT, source->options->place,
                          "an htk source feeds one input, which has a 'shape'; name it as 'input'");
    source->is_lazy = source->is_costly = source->reads_steps = true;
    source->has_frames = !source->fields[0]->axis;
    LK_TRY(lk_source_open_blob(source, LK_BLOB_TEXT));
    return depend_on_files(source);
}

static void close_htk(lk_source *source)
{
    htk *h = source->state;
    if (h) {
        free(h->list_folder);
        free(h->folder);
    }
    free(h);
}

/* Opens an utterance's file, and checks that it has the frames, as wide as the input wants them. */
static lk_status open_utterance(const lk_source *source, reader *r, lk_scp_entry *entry)
{
    const htk *h = source->state;
    const lk_field *field = source->fields[0];
    const lk_feature_header *header = &r->features.header;
    const char *path = r->path.items;
    int64_t window = h->before + 1 + h->after;
    LK_TRY(lk_features_open(&r->features, path));
    if (!header->frames)
        return lk_fail(LK_ERR_DATA, "%s is empty: it has no frames", path);
    entry->last = entry->has_range ? entry->last : header->frames - 1;
    if (entry->last >= header->frames)
        return lk_fail(LK_ERR_DATA, "the range ends at frame %" PRId64 ", but %s has 0 to %" PRId64,
                       entry->last, path, header->frames - 1);
    if (header->width * window == lk_shape_count(&field->shape))
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "%s has %" PRId64 " values a frame, which makes %" PRId64
                   " in a context of %" PRId64 ", but '%s' is %s",
                   path, header->width, header->width * window, window, field->name,
                   lk_shape_text(&field->shape).text);
}

static lk_status check_like_first(scanner *s)
{
    const lk_feature_header *own = &s->reader.features.header, *first = &s->first;
    if (!first->width)
        s->first = *own;
    if (own->kind == first->kind && own->period == first->period)
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "%s has the kind 0%" PRIo64 " and the period %" PRId64
                   ", but the files before it have 0%" PRIo64 " and %" PRId64,
                   s->reader.path.items, (uint64_t)own->kind, own->period, (uint64_t)first->kind,
                   first->period);
}

static lk_status check_new_key(scanner *s, int64_t line, bool has_folders)
{
    const int64_t *earlier = lk_table_get(&s->lines_by_key, s->key.items, s->key.count);
    if (earlier)
        return lk_fail(LK_ERR_DATA, "the key '%s' is that of line %" PRId64 " too; %s",
                       lk_span_phrase(lk_span_of_bytes(&s->key)).text, *earlier,
                       has_folders ? "remove one" : "remove one, or set keys: path");
    LK_TRY(LK_RESERVE(s->seen, s->seen.count + 1));
    int64_t *own = lk_alloc(1, sizeof *own + s->key.count);
    if (!own)
        return LK_ERR_NOMEM;
    s->seen.items[s->seen.count++] = own;
    *own = line;
    memcpy(own + 1, s->key.items, s->key.count);
    return lk_table_put(&s->lines_by_key, own + 1, s->key.count, own);
}

static lk_status hash_frames(const lk_source *source, lk_indexer *indexer, lk_features *features,
                             const lk_record *record)
{
    LK_TRY(lk_features_read(features, record->extra[FIRST_FRAME], record->extra[FRAME_COUNT]));
    lk_index_hash(indexer, features->values.items, features->values.count * sizeof(float));
    int flaws = 0;
    for (size_t i = 0; i < features->values.count; i++)
        flaws |= !(fabsf(features->values.items[i]) < INFINITY);
    if (flaws)
        lk_index_warn(indexer, "%s: this utterance of '%s' holds a value that is not finite",
                      lk_source_place(source, record->line).text, source->fields[0]->name);
    return LK_OK;
}

static lk_status examine(const lk_source *source, lk_indexer *indexer, scanner *s, lk_span line,
                         lk_found *found)
{
    lk_scp_entry entry;
    LK_TRY(locate(source, line, &entry, &s->reader.path));
    bool has_folders = lk_attr_get(source->options, "keys")
                           ? lk_text_is(source->options, "keys", "path")
                           : entry.has_key;
    LK_TRY(lk_utterance_key(entry.key, has_folders, &s->key));
    found->key = s->key.items;
    found->key_size = s->key.count;
    LK_TRY(check_new_key(s, found->record.line, has_folders));
    LK_TRY(open_utterance(source, &s->reader, &entry));
    LK_TRY(check_like_first(s));
    found->record.extra[FIRST_FRAME] = entry.first;
    found->record.extra[FRAME_COUNT] = found->length = entry.last - entry.first + 1;
    return hash_frames(source, indexer, &s->reader.features, &found->record);
}

static lk_status at_line(lk_status status, const lk_source *source, int64_t line)
{
    if (status == LK_OK || status == LK_ERR_NOMEM)
        return status;
    return lk_fail_context_at(LK_ERR_DATA, lk_source_place(source, line).text, "input '%s'",
                              source->fields[0]->name);
}

static void release(reader *r)
{
    lk_features_free(&r->features);
    free(r->path.items);
}

static lk_status index_htk(lk_source *source, lk_indexer *indexer)
{
    const htk *h = source->state;
    lk_lines lines = {source->blob, source->path};
    scanner s = {0};
    lk_status status = LK_OK;
    lk_index_hash(indexer, (const int64_t[]){h->before, h->after}, 2 * sizeof(int64_t));
    for (lk_line line; status == LK_OK && lk_lines_next(&lines, &line);) {
        lk_found found = {{line.offset, (int64_t)lk_span_size(line.text), line.number}};
        if (!lk_span_size(lk_span_trimmed(line.text)))
            continue;
        status = at_line(examine(source, indexer, &s, line.text, &found), source, line.number);
        status = lk_index_add(indexer, status, &found);
    }
    release(&s.reader);
    free(s.key.items);
    lk_table_free(&s.lines_by_key);
    for (size_t i = 0; i < s.seen.count; i++)
        free(s.seen.items[i]);
    free((void *)s.seen.items);
    return lk_lines_finish(&lines, status);
}

/* With the frames at the utterance's edges repeated, each window is a run of values. */
static lk_status read_windows(const lk_source *source, const lk_request *request, reader *r,
                              lk_value *out)
{
    const htk *h = source->state;
    const lk_record *record = &request->record;
    lk_scp_entry entry;
    LK_TRY(
        locate(source, (lk_span){request->bytes, request->bytes + record->size}, &entry, &r->path));
    LK_TRY(open_utterance(source, r, &entry));
    int64_t length = record->extra[FRAME_COUNT], width = r->features.header.width;
    if (entry.last - entry.first + 1 != length)
        return lk_fail(LK_ERR_DATA, "%s has changed since it was first read", r->path.items);
    int64_t count = lk_min(request->count, length - request->first);
    if (count <= 0)
        return LK_OK;
    int64_t from = request->first - h->before, to = request->first + count + h->after;
    int64_t lead = lk_max(0, -from), real = lk_min(to, length) - from - lead;
    LK_TRY(lk_features_read(&r->features, entry.first + from + lead, real));
    LK_TRY(LK_RESERVE(r->features.values, (size_t)((to - from) * width)));
    float *frames = r->features.values.items;
    size_t frame_size = (size_t)width * sizeof *frames;
    memmove(frames + lead * width, frames, (size_t)real * frame_size);
    for (int64_t t = 0; t < lead; t++)
        memcpy(frames + t * width, frames + lead * width, frame_size);
    for (int64_t t = lead + real; t < to - from; t++)
        memcpy(frames + t * width, frames + (t - 1) * width, frame_size);
    for (int64_t t = 0; t < count; t++)
        LK_TRY(lk_put_dense(source->fields[0], LK_FLOAT32, frames + t * width, 1, out));
    return LK_OK;
}

static lk_status read_htk(const lk_source *source, const lk_request *request, lk_value out[])
{
    if (!*request->scratch && !(*request->scratch = lk_alloc(1, sizeof(reader))))
        return LK_ERR_NOMEM;
    return at_line(read_windows(source, request, *request->scratch, out), source,
                   request->record.line);
}

static void free_reader(void *scratch)
{
    release(scratch);
    free(scratch);
}

const lk_format_def lk_format_htk = {
    "htk",
    options,
    {"input"},
    .check = check_options,
    .open = open_htk,
    .close = close_htk,
    .index = index_htk,
    .read = read_htk,
    .free_scratch = free_reader,
};

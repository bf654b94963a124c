/* A set of tar shards. A record is the span of its image, and has its shard's number. */
#include "base/file.h"
#include "readers/images/files.h"
#include "readers/images/tar.h"

#include <glob.h>

enum { MAX_SHARDS = 1 << 20, TAR_HEADER = 512, TAR_NAME = 100 };

/* A plain shard is opened for each read, since there may be more than a process can keep open. */
typedef struct shard {
    lk_blob *unpacked; /* of gzip: its own, or the store */
    int64_t start, size;
} shard;

typedef struct shards {
    const lk_attr *options;
    lk_file_names paths;
    shard *items;
    lk_blob *store; /* small unpacked shards, which together might not fit in memory */
} shards;

static bool is_packed(const char *path)
{
    return lk_ends_in(path, ".tar.gz") || lk_ends_in(path, ".tgz");
}

static bool is_shard(const char *path)
{
    return lk_ends_in(path, ".tar") || is_packed(path);
}

bool lk_names_shards(const char *path)
{
    if (!lk_is_folder(path))
        return is_shard(path);
    lk_file_names names = {0};
    bool has_shards = false, has_folders = lk_file_names_in_folder(path, &names) != LK_OK;
    for (size_t i = 0; i < names.count; i++) {
        has_shards |= is_shard(names.items[i]);
        has_folders |= lk_ends_in(names.items[i], "/");
    }
    lk_file_names_free(&names);
    return has_shards && !has_folders;
}

static void close_shards(void *album)
{
    shards *s = album;
    for (size_t i = 0; s->items && i < s->paths.count; i++)
        if (s->items[i].unpacked != s->store)
            lk_blob_close(s->items[i].unpacked);
    lk_blob_close(s->store);
    lk_file_names_free(&s->paths);
    free(s->items);
    free(s);
}

static lk_status add_folder(const char *folder, lk_file_names *paths)
{
    lk_file_names names = {0};
    lk_status status = lk_file_names_in_folder(folder, &names);
    for (size_t i = 0; status == LK_OK && i < names.count; i++)
        if (is_shard(names.items[i]))
            status = lk_file_names_add(paths, lk_path_join(folder, names.items[i]));
    lk_file_names_free(&names);
    return status;
}

/* A pattern that matches nothing stays as it is, and is then a missing file. */
static lk_status add_matches(const char *pattern, lk_file_names *paths)
{
    glob_t found = {0};
    lk_status status = LK_OK;
    if (glob(pattern, GLOB_BRACE | GLOB_NOSORT | GLOB_NOCHECK, NULL, &found) != 0)
        status = lk_fail(LK_ERR_NOMEM, "there is no memory to find %s", pattern);
    for (size_t i = 0; status == LK_OK && i < found.gl_pathc; i++)
        status = lk_file_names_add(paths, lk_format("%s", found.gl_pathv[i]));
    globfree(&found);
    return status;
}

/* "{007..012}" stands for each of those numbers, as wide as the first. */
static lk_status add_pattern(const char *pattern, lk_file_names *paths)
{
    const char *brace = strrchr(pattern, '{');
    char *dots, *end;
    long first = brace ? strtol(brace + 1, &dots, 10) : -1;
    if (first < 0 || strncmp(dots, "..", 2) != 0)
        return add_matches(pattern, paths);
    long last = strtol(dots + 2, &end, 10);
    if (*end != '}' || last < first || last - first >= MAX_SHARDS - (long)paths->count)
        return lk_fail(LK_ERR_DATA, "%s: a range is {FIRST..LAST}, of up to %s shards", pattern,
                       lk_count_text(MAX_SHARDS).text);
    lk_status status = LK_OK;
    for (long i = 0; status == LK_OK && i <= last - first; i++) {
        char *one = lk_format("%.*s%0*ld%s", (int)(brace - pattern), pattern,
                              (int)(dots - brace - 1), first + i, end + 1);
        status = one ? add_pattern(one, paths) : LK_ERR_NOMEM;
        free(one);
    }
    return status;
}

static lk_status move_to_store(shards *s, shard *one)
{
    if (!s->store)
        LK_TRY(lk_blob_create(&s->store));
    const char *bytes;
    LK_TRY(lk_blob_read(one->unpacked, 0, one->size, NULL, &bytes));
    one->start = lk_blob_size(s->store);
    LK_TRY(lk_blob_append(s->store, bytes, (size_t)one->size));
    lk_blob_close(one->unpacked);
    one->unpacked = s->store;
    return LK_OK;
}

static lk_status open_shard(shards *s, const char *path, shard *one)
{
    lk_blob *blob;
    LK_TRY(lk_blob_open(path, is_packed(path) ? LK_BLOB_BINARY : LK_BLOB_RAW, &blob));
    one->size = lk_blob_size(blob);
    if (!is_packed(path) && !lk_blob_is_in_memory(blob)) {
        lk_blob_close(blob);
        return LK_OK;
    }
    one->unpacked = blob;
    return lk_blob_is_in_memory(blob) ? move_to_store(s, one) : LK_OK;
}

static lk_status open_shards(lk_source *source, void **album)
{
    shards *s;
    LK_TRY(LK_NEW(s, 1));
    *album = s;
    s->options = source->options;
    LK_TRY((lk_is_folder(source->path) ? add_folder : add_pattern)(source->path, &s->paths));
    lk_file_names_sort(&s->paths);
    LK_TRY(LK_NEW(s->items, s->paths.count));
    for (size_t i = 0; i < s->paths.count; i++) {
        lk_source_depends(source, s->paths.items[i]);
        LK_TRY(open_shard(s, s->paths.items[i], &s->items[i]));
    }
    return LK_OK;
}

static lk_status borrow(const shards *s, int64_t number, lk_blob **blob)
{
    const char *path = s->paths.items[number];
    if ((*blob = s->items[number].unpacked))
        return LK_OK;
    LK_TRY(lk_blob_open(path, LK_BLOB_RAW, blob));
    if (lk_blob_size(*blob) == s->items[number].size)
        return LK_OK;
    lk_blob_close(*blob);
    return lk_fail(LK_ERR_MISMATCH,
                   "it has changed since the run began; restore it, or start a new run");
}

static void give_back(const shards *s, int64_t number, lk_blob *blob)
{
    if (!s->items[number].unpacked)
        lk_blob_close(blob);
}

static lk_status walk_shards(void *album, lk_walk *walk)
{
    const shards *s = album;
    const char *label = lk_get_text(s->options, "label_member");
    for (int64_t i = 0; !walk->is_done && i < (int64_t)s->paths.count; i++) {
        lk_blob *blob;
        LK_TRY(borrow(s, i, &blob));
        lk_tar tar = {s->paths.items[i],    blob, s->items[i].start,
                      s->items[i].size,     i,    lk_get_text(s->options, "image_member"),
                      label ? label : "cls"};
        lk_status status = lk_tar_walk(&tar, walk);
        give_back(s, i, blob);
        LK_TRY(status);
    }
    return LK_OK;
}

static lk_status fetch(void *album, const lk_record *record, lk_album_buffers *buffers,
                       lk_span *bytes)
{
    lk_blob *blob;
    LK_TRY(borrow(album, record->extra[LK_EXTRA_OWN], &blob));
    lk_status status = lk_blob_read(blob, record->offset, record->size, &buffers->file, &bytes->at);
    give_back(album, record->extra[LK_EXTRA_OWN], blob);
    LK_TRY(status);
    bytes->end = bytes->at + record->size;
    return LK_OK;
}

/* The header before a member starts with its name, or with the most of it that fits. */
static lk_phrase locate(void *album, const lk_record *record, lk_album_buffers *buffers,
                        lk_phrase *name)
{
    const shards *s = album;
    lk_record header = *record;
    header.offset -= TAR_HEADER;
    header.size = TAR_NAME;
    lk_span text;
    if (record->offset && fetch(album, &header, buffers, &text) == LK_OK)
        *name = lk_span_phrase(lk_take_part(&text, '\0'));
    return lk_phrase_of("%s", s->paths.items[record->extra[LK_EXTRA_OWN]]);
}

const lk_album_def lk_shards_album = {false, open_shards, close_shards, walk_shards, fetch, locate};

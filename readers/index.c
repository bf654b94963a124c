#include "readers/index.h"

#include "base/hash.h"
#include "base/json.h"
#include "readers/cache.h"

#include <string.h>

/* Anything smaller is scanned again in a moment. */
enum { LEAST_CACHED = 64 << 20, LAYOUT_VERSION = 1 };

static size_t entry_columns(const lk_index *index)
{
    return sizeof(lk_entry) / sizeof(int64_t) + index->source.field_count;
}

static lk_status hash_tree(uint64_t *hash, const lk_attr *tree)
{
    lk_bytes text = {0};
    lk_status status = tree ? lk_json_write(tree, false, &text) : LK_OK;
    *hash = lk_hash(*hash, text.items, text.count);
    free(text.items);
    return status;
}

/* The name covers all that the scan depends on but the files' contents. */
static lk_status key_of(const lk_index *index, lk_cache_key *key)
{
    const lk_source *source = &index->source;
    int64_t settings[] = {LAYOUT_VERSION, source->format->version, index->max_errors,
                          index->wants_keys};
    char *root = realpath(source->root, NULL);
    *key = (lk_cache_key){
        lk_random_key(lk_hash(0, settings, sizeof settings), "index", root ? root : source->root),
        lk_random_key(source->stamp, LK_VERSION, "")};
    free(root);
    for (size_t i = 0; i < source->field_count; i++) {
        const lk_field *field = source->fields[i];
        int64_t about[] = {field->dtype, field->classes, field->sparse, field->axis != NULL};
        key->name = lk_random_key(lk_hash(key->name, about, sizeof about), field->name,
                                  lk_shape_text(&field->shape).text);
    }
    LK_TRY(hash_tree(&key->stamp, source->legend));
    return hash_tree(&key->name, source->options);
}

static lk_status describe(const lk_index *index, lk_attr *about)
{
    lk_attr *hashes = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_attr_put(about, "hashes", hashes));
    for (size_t i = 0; i < index->source.field_count; i++)
        LK_TRY(lk_attr_append(hashes, lk_attr_int((int64_t)index->hashes[i])));
    LK_TRY(lk_attr_put(about, "bad", lk_attr_int(index->bad_count)));
    LK_TRY(lk_attr_put(about, "has_keys", lk_attr_bool(index->has_keys)));
    if (index->source.legend)
        LK_TRY(lk_attr_put(about, "legend", lk_attr_copy(index->source.legend)));
    return lk_attr_put(about, "warnings", lk_attr_copy(index->warnings));
}

/* A cached index is its table, and then the rest as JSON. */
static void keep(lk_index *index, lk_cache_key key)
{
    lk_attr *about = lk_attr_new(LK_ATTR_MAP);
    lk_bytes text = {0};
    if (about && describe(index, about) == LK_OK && lk_json_write(about, false, &text) == LK_OK &&
        lk_blob_append(index->entries.store, text.items, text.count) == LK_OK)
        lk_cache_keep(key, index->entries.store);
    free(text.items);
    lk_attr_free(about);
}

static lk_status take_description(lk_index *index, const lk_attr *about)
{
    lk_source *source = &index->source;
    const lk_attr *hashes = lk_attr_get(about, "hashes"), *legend = lk_attr_get(about, "legend");
    for (size_t i = 0; i < source->field_count && i < lk_attr_count(hashes); i++)
        index->hashes[i] = (uint64_t)lk_attr_item(hashes, i)->integer;
    index->bad_count = lk_get_int(about, "bad");
    index->has_keys = lk_get_int(about, "has_keys");
    if (legend && !source->legend && !(source->legend = lk_attr_copy(legend)))
        return LK_ERR_NOMEM;
    index->warnings = lk_attr_copy(lk_attr_get(about, "warnings"));
    return index->warnings ? LK_OK : LK_ERR_NOMEM;
}

static bool recall(lk_index *index, lk_cache_key key)
{
    lk_blob *store = lk_cache_recall(key);
    lk_bytes scratch = {0};
    lk_attr *about = NULL;
    const char *text;
    int64_t end;
    bool is_whole = store && lk_packed_adopt(&index->entries, store, &end) == LK_OK &&
                    lk_blob_read(store, end, lk_blob_size(store) - end, &scratch, &text) == LK_OK &&
                    lk_json_parse(text, (size_t)(lk_blob_size(store) - end), &about) == LK_OK &&
                    take_description(index, about) == LK_OK;
    if (!is_whole)
        lk_packed_free(&index->entries);
    lk_attr_free(about);
    free(scratch.items);
    return is_whole;
}

static lk_status take_legend(lk_source *source, const lk_attr *known)
{
    for (size_t i = 0; source->format->learn && i < source->field_count; i++) {
        const lk_attr *entry = lk_attr_get(known, source->fields[i]->name);
        if (entry && !source->legend && !(source->legend = lk_attr_new(LK_ATTR_MAP)))
            return LK_ERR_NOMEM;
        if (entry)
            LK_TRY(lk_attr_put(source->legend, source->fields[i]->name, lk_attr_copy(entry)));
    }
    return LK_OK;
}

static lk_status recall_or_scan(lk_index *index)
{
    lk_source *source = &index->source;
    lk_cache_key key = {0};
    bool is_cached = source->bytes >= LEAST_CACHED && !source->is_fleeting;
    if (is_cached)
        LK_TRY(key_of(index, &key));
    if (is_cached && recall(index, key))
        return source->format->adopt ? source->format->adopt(source) : LK_OK;
    if (is_cached)
        lk_say(source->log, "indexing %s (%s)", lk_source_place(source, 0).text,
               lk_bytes_text(source->bytes).text);
    LK_TRY(lk_index_scan(index));
    if (is_cached)
        keep(index, key);
    return LK_OK;
}

lk_status lk_index_open(lk_index *index, const lk_attr *legend)
{
    lk_source *source = &index->source;
    index->is_open = true;
    index->entries.columns = entry_columns(index);
    LK_TRY(source->format->open(source));
    index->count = source->count;
    if (!source->format->index)
        return LK_OK;
    LK_TRY(LK_NEW(index->hashes, source->field_count));
    LK_TRY(take_legend(source, legend));
    LK_TRY(recall_or_scan(index));
    index->count = index->entries.rows;
    for (size_t i = 0; i < lk_attr_count(index->warnings); i++)
        lk_say(source->log, "warning: %s", lk_attr_item(index->warnings, i)->text);
    return LK_OK;
}

void lk_index_close(lk_index *index)
{
    lk_source *source = &index->source;
    if (index->is_open && source->format->close)
        source->format->close(source);
    lk_blob_close(source->blob);
    lk_attr_free(source->legend);
    free(source->path);
    free((void *)source->fields);
    lk_packed_free(&index->entries);
    lk_attr_free(index->warnings);
    free(index->hashes);
}

uint64_t lk_index_field_hash(const lk_index *index, size_t field)
{
    const lk_source *source = &index->source;
    uint64_t hash = index->hashes ? index->hashes[field] : source->format->hash(source, field);
    return lk_random_key(hash, "field", source->fields[field]->name);
}

void lk_index_reader_free(lk_index_reader *reader)
{
    if (reader->scratch)
        reader->free_scratch(reader->scratch);
    free(reader->cursor.scratch.items);
    free(reader->entry);
    free(reader->bytes.items);
}

lk_status lk_index_look_up(const lk_index *index, lk_index_reader *reader, int64_t number)
{
    const lk_source *source = &index->source;
    if (!reader->entry && !(reader->entry = lk_alloc(entry_columns(index), sizeof(int64_t))))
        return LK_ERR_NOMEM;
    if (source->format->index)
        return lk_packed_get(&index->entries, &reader->cursor, number, (int64_t *)reader->entry);
    for (size_t i = 0; i < source->field_count; i++)
        reader->entry->lengths[i] =
            source->fields[i]->axis ? source->format->length(source, i, number) : 1;
    return LK_OK;
}

lk_status lk_index_decode(const lk_index *index, lk_index_reader *reader, lk_request *request,
                          lk_value out[])
{
    const lk_source *source = &index->source;
    const lk_record *record = &request->record;
    for (size_t i = 0; i < source->field_count; i++) {
        lk_samples_clear(&out[i]);
        out[i].dtype = source->fields[i]->dtype;
        out[i].shape = source->fields[i]->shape;
        out[i].sparse = lk_field_is_read_sparse(source->fields[i]);
    }
    request->scratch = &reader->scratch;
    reader->free_scratch = source->format->free_scratch;
    if (!request->bytes && source->blob && record->size)
        LK_TRY(lk_blob_read(source->blob, record->offset, record->size, &reader->bytes,
                            &request->bytes));
    return source->format->read(source, request, out);
}

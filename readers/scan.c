/* The first pass over a source, which makes its index. */
#include "base/encoding.h"
#include "base/hash.h"
#include "base/pulse.h"
#include "readers/index.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { NAMED_BAD_RECORDS = 5 };

struct lk_indexer {
    lk_index *index;
    lk_index_reader reader;
    lk_value *values;
    uint64_t lazy_hash;
    LK_LIST(const char *) warned;
    bool has_non_finite;
};

static void add_warning(lk_index *index, const char *text)
{
    lk_bytes utf8 = {0}; /* as the cache's JSON needs it */
    if (lk_append_as_utf8(&utf8, text, strlen(text)) == LK_OK)
        (void)lk_attr_append(index->warnings, lk_attr_text(utf8.items));
    free(utf8.items);
}

void lk_index_warn(lk_indexer *indexer, const char *format, ...)
{
    for (size_t i = 0; indexer && i < indexer->warned.count; i++)
        if (indexer->warned.items[i] == format)
            return;
    if (!indexer || LK_PUSH(indexer->warned, format) != LK_OK)
        return;
    char text[LK_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add_warning(indexer->index, text);
}

void lk_index_hash(lk_indexer *indexer, const void *data, size_t size)
{
    indexer->lazy_hash = lk_hash(indexer->lazy_hash, data, size);
}

lk_status lk_tolerate(int64_t max_errors, int64_t *count, lk_error *note)
{
    if (!max_errors)
        return LK_ERR_DATA;
    if (++*count > max_errors)
        return lk_fail_context(LK_ERR_DATA, "bad record %s, where 'max_errors' allows %s",
                               lk_count_text(*count).text, lk_count_text(max_errors).text);
    note->message[0] = '\0';
    if (*count <= NAMED_BAD_RECORDS)
        lk_error_keep(note, lk_fail_context(LK_ERR_DATA, "skipping a bad record"));
    return LK_OK;
}

/* Without an early exit, the loops vectorise. */
static bool is_finite(const lk_value *value)
{
    int64_t count = value->sparse ? 0 : value->rows * lk_shape_count(&value->shape);
    const void *values = count ? lk_samples_row(value, 0) : NULL;
    int flaws = 0;
    for (int64_t i = 0; value->dtype == LK_FLOAT32 && i < count; i++)
        flaws |= !(fabsf(((const float *)values)[i]) < INFINITY);
    for (int64_t i = 0; value->dtype == LK_FLOAT64 && i < count; i++)
        flaws |= !(fabs(((const double *)values)[i]) < INFINITY);
    for (size_t k = 0; k < value->entries.count; k++)
        flaws |= !isfinite(value->entries.items[k].weight);
    return !flaws;
}

/* No error: the model may mask it, or the job skip its steps. */
static void warn_of_non_finite(lk_indexer *indexer, size_t field, const lk_request *request)
{
    const lk_source *source = &indexer->index->source;
    indexer->has_non_finite = true;
    lk_index_warn(indexer, "%s: %s %" PRId64 " of '%s' holds a value that is not finite as %s",
                  lk_source_place(source, request->record.line).text,
                  source->fields[field]->axis ? "sequence" : "sample", request->number,
                  source->fields[field]->name, lk_dtype_name(source->fields[field]->dtype));
}

static lk_status check_rows(const lk_source *source, size_t field, const lk_value *value,
                            int64_t line)
{
    const lk_field *own = source->fields[field];
    if (own->axis || source->has_frames ? value->rows > 0 : value->rows == 1)
        return LK_OK;
    return lk_fail_at(LK_ERR_DATA, lk_source_place(source, line).text,
                      "a record has %" PRId64 " samples of '%s'%s", value->rows, own->name,
                      value->rows ? "; declare that input with sequence: true" : "");
}

static lk_status check_record(lk_indexer *indexer, const lk_found *found, lk_entry *entry)
{
    lk_index *index = indexer->index;
    const lk_source *source = &index->source;
    lk_request request = {index->entries.rows, found->record, found->bytes, .count = LK_TOO_LARGE,
                          .indexer = indexer};
    LK_TRY(lk_index_decode(index, &indexer->reader, &request, indexer->values));
    for (size_t i = 0; i < source->field_count; i++)
        LK_TRY(check_rows(source, i, &indexer->values[i], found->record.line));
    for (size_t i = 0; !source->is_lazy && i < source->field_count; i++) {
        entry->lengths[i] = indexer->values[i].rows;
        index->hashes[i] = lk_samples_hash(&indexer->values[i], index->hashes[i]);
        if (!indexer->has_non_finite && !is_finite(&indexer->values[i]))
            warn_of_non_finite(indexer, i, &request);
    }
    return LK_OK;
}

lk_status lk_index_add(lk_indexer *indexer, lk_status status, const lk_found *found)
{
    lk_index *index = indexer->index;
    const lk_source *source = &index->source;
    lk_entry *entry = indexer->reader.entry;
    for (size_t i = 0; i < source->field_count; i++)
        entry->lengths[i] = source->fields[i]->axis || source->has_frames ? found->length : 1;
    if (status == LK_OK && (!source->is_lazy || index->max_errors))
        status = check_record(indexer, found, entry);
    entry->record = found->record;
    entry->is_bad = status == LK_ERR_DATA;
    entry->key =
        found->key && index->wants_keys ? (int64_t)lk_hash(0, found->key, found->key_size) : 0;
    index->has_keys = index->has_keys || found->key;
    if (entry->is_bad) {
        lk_error note;
        LK_TRY(lk_tolerate(index->max_errors, &index->bad_count, &note));
        if (note.message[0])
            add_warning(index, note.message);
    } else {
        LK_TRY(status);
    }
    lk_pulse();
    return lk_packed_add(&index->entries, (const int64_t *)entry);
}

static lk_status scan(lk_indexer *indexer)
{
    lk_index *index = indexer->index;
    lk_source *source = &index->source;
    const lk_format_def *format = source->format;
    if (!(index->warnings = lk_attr_new(LK_ATTR_LIST)) ||
        !(indexer->reader.entry = lk_alloc(index->entries.columns, sizeof(int64_t))))
        return LK_ERR_NOMEM;
    LK_TRY(LK_NEW(indexer->values, source->field_count));
    if (format->learn && !source->legend)
        LK_TRY((source->legend = lk_attr_new(LK_ATTR_MAP)) ? format->learn(source, source->legend)
                                                           : LK_ERR_NOMEM);
    if (format->adopt)
        LK_TRY(format->adopt(source));
    LK_TRY(format->index(source, indexer));
    for (size_t i = 0; source->is_lazy && i < source->field_count; i++)
        index->hashes[i] = indexer->lazy_hash;
    if (index->entries.rows == index->bad_count)
        return lk_fail(LK_ERR_DATA, "%s: %s", lk_source_place(source, 0).text,
                       index->bad_count ? "all of its records are bad"
                                        : "it is empty: it holds no samples");
    return lk_packed_seal(&index->entries);
}

lk_status lk_index_scan(lk_index *index)
{
    lk_indexer indexer = {index};
    lk_status status = scan(&indexer);
    for (size_t i = 0; indexer.values && i < index->source.field_count; i++)
        lk_samples_free(&indexer.values[i]);
    free(indexer.values);
    free((void *)indexer.warned.items);
    lk_index_reader_free(&indexer.reader);
    return status;
}

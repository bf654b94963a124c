/* CNTK's text format. A line is an optional id and some fields, each a sample of one stream:
 *
 *   7 |word 178:1 |# a comment |position 0.5 2
 *
 * Neighbouring lines with one id are a sequence. In a file without ids, each line is one. */
#include "readers/formats.h"

#include "base/encoding.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct span {
    const char *at, *end;
} span;

typedef struct stream {
    lk_column *column;
    const char *name;
    int64_t latest_line; /* that had a sample of it */
    int64_t first_row;   /* of the present sequence */
} stream;

typedef struct reader {
    const char *path;
    const lk_log *log;
    LK_LIST(stream) streams;
    lk_value sample; /* the entries of the field being read */
    span id, first_line;
    int64_t line, sequence_line; /* the second is 0 before any sequence */
    bool has_ids, warned;
} reader;

static int length_of(span text)
{
    return (int)lk_min(text.end - text.at, 60);
}

static bool is_same(span text, span other)
{
    return text.end - text.at == other.end - other.at &&
           memcmp(text.at, other.at, (size_t)(text.end - text.at)) == 0;
}

static bool is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

/* Takes the next word off `rest`. It is empty if there is none. */
static span next_word(span *rest)
{
    while (rest->at < rest->end && is_blank(*rest->at))
        rest->at++;
    span word = {rest->at, rest->at};
    while (word.end < rest->end && !is_blank(*word.end))
        word.end++;
    rest->at = word.end;
    return word;
}

/* Takes all up to the next `separator`, and that too. */
static span next_part(span *rest, char separator)
{
    const char *found = memchr(rest->at, separator, (size_t)(rest->end - rest->at));
    span part = {rest->at, found ? found : rest->end};
    rest->at = found ? found + 1 : rest->end;
    return part;
}

static lk_phrase place_of(const reader *r, int64_t line)
{
    return lk_phrase_of("%s:%" PRId64, r->path, line);
}

/* The text ends in a NUL, and a word in what no number has, so the parser stops within it. */
static lk_status parse_number(span word, double *value)
{
    char *end = NULL;
    *value = NAN;
    if (word.at < word.end && word.at + strspn(word.at, "0123456789+-.eE") == word.end)
        *value = lk_parse_real(word.at, &end);
    if (end == word.end && isfinite(*value))
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "has '%.*s', which is not a finite number", length_of(word),
                   word.at);
}

static lk_status parse_entry(const lk_field *field, span word, lk_link *entry)
{
    double index;
    int64_t width = lk_shape_count(&field->shape);
    LK_TRY(parse_number(next_part(&word, ':'), &index));
    if (field->classes)
        LK_TRY(lk_check_label(field, index));
    if (index < 0 || index >= (double)width || index != floor(index))
        return lk_fail(LK_ERR_DATA,
                       "has the index %s, but '%s' has %" PRId64
                       " values, numbered from 0; correct its 'shape', or the data",
                       lk_real_text(index).text, field->name, width);
    entry->index = (int64_t)index;
    return parse_number(word, &entry->weight);
}

/* A field is sparse if its values are index:value. */
static lk_status parse_values(reader *r, const lk_field *field, span rest, int64_t *dense)
{
    bool sparse = memchr(rest.at, ':', (size_t)(rest.end - rest.at));
    lk_samples_clear(&r->sample);
    for (span word = next_word(&rest); word.at < word.end; word = next_word(&rest)) {
        lk_link entry = {*dense};
        if (sparse && !memchr(word.at, ':', (size_t)(word.end - word.at)))
            return lk_fail(LK_ERR_DATA, "has '%.*s' among values of the form index:value",
                           length_of(word), word.at);
        LK_TRY(sparse ? parse_entry(field, word, &entry) : parse_number(word, &entry.weight));
        LK_TRY(LK_PUSH(r->sample.entries, entry));
        *dense += !sparse;
    }
    return LK_OK;
}

static lk_status check_sample(reader *r, const lk_field *field, int64_t dense)
{
    lk_link *entries = r->sample.entries.items;
    int64_t width = lk_shape_count(&field->shape);
    if (field->classes > 1 && dense == 1) {
        LK_TRY(lk_check_label(field, entries->weight));
        *entries = (lk_link){(int64_t)entries->weight, 1};
        return LK_OK;
    }
    if (dense > width)
        return lk_fail(LK_ERR_DATA,
                       "has %" PRId64 " values, but '%s' takes %" PRId64 "; correct its '%s'",
                       dense, field->name, width, field->classes ? "classes" : "shape");
    if (dense && dense < width && !r->warned)
        lk_say(r->log,
               "warning: %s: '%s' has %" PRId64 " of its %" PRId64 " values; the rest are 0",
               place_of(r, r->line).text, field->name, dense, width);
    r->warned = r->warned || (dense && dense < width);
    double sum = 0;
    for (size_t k = 0; field->classes && k < r->sample.entries.count; k++)
        LK_TRY(lk_check_one_hot(field, entries[k].weight, sum += entries[k].weight, false));
    return field->classes ? lk_check_one_hot(field, 0, sum, true) : LK_OK;
}

static lk_status keep_sample(reader *r, lk_value *value)
{
    void *row;
    r->sample.sparse = true;
    r->sample.shape = value->shape;
    if (!value->sparse) {
        LK_TRY(lk_samples_end_row(&r->sample));
        LK_TRY(lk_samples_add_dense(value, 1, &row));
        lk_samples_read(&r->sample, 0, 1, value->dtype, row);
        return LK_OK;
    }
    for (size_t k = 0; k < r->sample.entries.count; k++)
        if (r->sample.entries.items[k].weight != 0)
            LK_TRY(LK_PUSH(value->entries, r->sample.entries.items[k]));
    return lk_samples_end_row(value);
}

static lk_status read_sample(reader *r, stream *s, span values)
{
    const lk_field *field = s->column->field;
    int64_t dense = 0;
    if (s->latest_line == r->line)
        return lk_fail(LK_ERR_DATA, "comes twice; put each of its samples on a line of its own");
    if (!field->axis && s->column->own.rows > s->first_row)
        return lk_fail(LK_ERR_DATA,
                       "has a second sample in this sequence; declare '%s' with sequence: true",
                       field->name);
    s->latest_line = r->line;
    LK_TRY(parse_values(r, field, values, &dense));
    LK_TRY(check_sample(r, field, dense));
    return keep_sample(r, &s->column->own);
}

static lk_status read_field(reader *r, span field)
{
    if (field.at < field.end && *field.at == '#')
        return LK_OK;
    if (field.at == field.end || is_blank(*field.at))
        return lk_fail_at(LK_ERR_DATA, place_of(r, r->line).text,
                          "a '|' has no stream's name right after it");
    span name = next_word(&field);
    for (stream *s = r->streams.items; s < r->streams.items + r->streams.count; s++) {
        lk_status status = is_same(name, (span){s->name, s->name + strlen(s->name)})
                               ? read_sample(r, s, field)
                               : LK_OK;
        if (status == LK_ERR_DATA) {
            lk_phrase flaw = lk_phrase_of("%s", lk_last_error());
            return lk_fail_at(status, place_of(r, r->line).text, "the stream '%s' %s", s->name,
                              flaw.text);
        }
        LK_TRY(status);
    }
    return LK_OK;
}

static lk_status refuse_missing(const reader *r, const stream *s)
{
    lk_phrase names = {""};
    span rest = r->first_line;
    for (next_part(&rest, '|'); rest.at < rest.end;) {
        span field = next_part(&rest, '|'), name = next_word(&field);
        if (name.at < name.end && *name.at != '#')
            lk_phrase_add(&names, "%s%.*s", *names.text ? ", " : "", length_of(name), name.at);
    }
    return lk_fail_at(LK_ERR_DATA, place_of(r, r->sequence_line).text,
                      "the sequence that starts here has no stream '%s' for the input '%s'; this "
                      "line has %s, and 'fields' says which feeds an input",
                      s->name, s->column->field->name, *names.text ? names.text : "none");
}

static lk_status end_sequence(reader *r)
{
    for (size_t i = 0; r->sequence_line && i < r->streams.count; i++) {
        stream *s = &r->streams.items[i];
        lk_value *value = &s->column->own;
        if (value->rows == s->first_row)
            return refuse_missing(r, s);
        s->first_row = value->rows;
        if (s->column->field->axis)
            LK_TRY(lk_samples_end_sequence(value));
    }
    return LK_OK;
}

static bool has_a_sample(span fields)
{
    while (fields.at < fields.end) {
        span field = next_part(&fields, '|');
        if (field.at == field.end || *field.at != '#')
            return true;
    }
    return false;
}

static lk_status read_line(reader *r, span line)
{
    span fields = line, head = next_part(&fields, '|'), id = next_word(&head),
         more = next_word(&head);
    bool has_id = id.at < id.end;
    if (more.at < more.end || (has_id && head.end == line.end))
        return lk_fail_at(LK_ERR_DATA, place_of(r, r->line).text,
                          "a line of ctf is an optional id and fields such as |name 1 2, but this "
                          "one starts '%.*s'; check 'format' and 'path'",
                          length_of(id), id.at);
    if (!has_a_sample(fields))
        return LK_OK;
    r->has_ids = r->sequence_line ? r->has_ids : has_id;
    if (!r->sequence_line || !r->has_ids || (has_id && !is_same(id, r->id))) {
        LK_TRY(end_sequence(r));
        r->id = id;
        r->first_line = line;
        r->sequence_line = r->line;
    }
    while (fields.at < fields.end)
        LK_TRY(read_field(r, next_part(&fields, '|')));
    return LK_OK;
}

static lk_status read_text(reader *r, lk_bytes *text)
{
    lk_array file = {0};
    lk_status status = lk_array_open(&file, r->path);
    if (status == LK_OK)
        status = lk_bytes_append(text, file.file, file.file_size);
    lk_array_close(&file);
    LK_TRY(status);
    LK_TRY(lk_text_to_utf8(text, SIZE_MAX));
    char line_end = text->count && memchr(text->items, '\n', text->count) ? '\n' : '\r';
    for (span rest = {text->items, text->items + text->count}; rest.at < rest.end;) {
        r->line++;
        LK_TRY(read_line(r, next_part(&rest, line_end)));
    }
    return r->sequence_line ? end_sequence(r)
                            : lk_fail(LK_ERR_DATA, "%s: it is empty: it holds no samples", r->path);
}

lk_status lk_ctf_read(const char *path, const lk_attr *source, lk_column columns[], size_t count,
                      const lk_log *log)
{
    reader r = {path, log};
    lk_bytes text = {0};
    lk_status status = LK_OK;
    for (lk_column *c = columns; status == LK_OK && c < columns + count; c++) {
        if (c->source != source)
            continue;
        const lk_attr *named = lk_attr_get(lk_attr_get(source, "fields"), c->field->name);
        c->own = (lk_value){c->field->dtype, c->field->shape, c->field->sparse};
        c->value = &c->own;
        status = LK_PUSH(r.streams, (stream){c, named ? named->text : c->field->name});
    }
    if (status == LK_OK)
        status = read_text(&r, &text);
    lk_samples_free(&r.sample);
    free(r.streams.items);
    free(text.items);
    return status;
}

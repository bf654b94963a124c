/* CNTK's text format. A line is an optional id and some fields, each a sample of one stream:
 *
 *   7 |word 178:1 |# a comment |position 0.5 2
 *
 * Neighbouring lines with one id are a sequence. In a file without ids, each line is one. */
#include "base/encoding.h"
#include "base/number.h"
#include "readers/formats.h"
#include "readers/streams.h"
#include "readers/text/lines.h"

#include <inttypes.h>

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "its file"},
    {"fields", LK_OPTION_MAP, "null", "the stream of each input; by default, its own name"},
    {"ignore_ids", LK_OPTION_BOOL, "null", "whether each line is a sequence, whatever its id"},
    {"only_with", LK_OPTION_TEXT, "null", "a stream, without which a sequence is left out"},
    {0},
};

static lk_status open_ctf(lk_source *source)
{
    lk_span *streams;
    source->is_costly = true;
    LK_TRY(LK_NEW(streams, source->field_count + 1));
    source->state = streams;
    for (size_t i = 0; i < source->field_count; i++)
        streams[i] = lk_span_of(lk_stream_of(source, i));
    return lk_source_open_blob(source, LK_BLOB_TEXT);
}

static void close_ctf(lk_source *source)
{
    free(source->state);
}

/* What comes before a line's first '|'. */
typedef struct head {
    lk_span id, fields;
    bool is_sound;
} head;

static inline head head_of(lk_span line)
{
    if (lk_span_size(line) && *line.at == '|')
        return (head){{line.at, line.at}, line, true};
    head h = {.fields = line};
    lk_span before = lk_take_part(&h.fields, '|');
    bool has_pipe = before.end < line.end;
    h.id = lk_take_word(&before);
    h.is_sound = !lk_span_size(lk_take_word(&before)) && (has_pipe || !lk_span_size(h.id));
    h.fields.at -= has_pipe;
    return h;
}

/* Takes the next field that is no comment off `rest`, which starts at a '|'. */
static bool take_field(lk_span *rest, lk_span *field)
{
    while (rest->at < rest->end) {
        const char *start = rest->at + 1, *end = memchr(start, '|', (size_t)(rest->end - start));
        *field = (lk_span){start, rest->at = end ? end : rest->end};
        if (field->at == field->end || *field->at != '#')
            return true;
    }
    return false;
}

static bool has_stream(lk_span fields, const char *name)
{
    if (!name && lk_span_size(fields) > 1 && fields.at[1] != '#')
        return true;
    for (lk_span field; take_field(&fields, &field);)
        if (!name || lk_span_equal(lk_take_word(&field), lk_span_of(name)))
            return true;
    return false;
}

typedef struct finder {
    const lk_source *source;
    lk_indexer *indexer;
    lk_lines lines;
    const char *required;
    bool ignores_ids, has_begun, has_ids;
    lk_record record; /* the sequence so far; its line is 0 if there is none */
    bool is_wanted;
    lk_bytes id, converted;
    int64_t sequences;
} finder;

static lk_status end_sequence(finder *f)
{
    lk_found found = {f->record};
    f->record.line = 0;
    if (!found.record.line || !f->is_wanted)
        return LK_OK;
    lk_span key = lk_span_of_bytes(&f->id);
    lk_status status = lk_span_to_utf8(&key, &f->converted);
    status = status == LK_OK
                 ? lk_check_sequence_size(f->source, &found.record)
                 : lk_fail_context_at(status, lk_source_place(f->source, found.record.line).text,
                                      "its id");
    found.bytes = lk_lines_since(&f->lines, found.record.offset);
    found.key = f->has_ids ? key.at : NULL;
    found.key_size = lk_span_size(key);
    f->sequences++;
    return lk_index_add(f->indexer, status, &found);
}

/* A line that is not sound spoils the sequence that it stands in, and read() says why. */
static lk_status find_in_line(finder *f, const lk_line *line)
{
    head h = head_of(line->text);
    if (h.is_sound && !has_stream(h.fields, NULL))
        return LK_OK;
    bool has_id = h.is_sound && lk_span_size(h.id) && !f->ignores_ids;
    if (has_id && f->has_begun && !f->has_ids)
        lk_index_warn(f->indexer,
                      "%s: the first line has no id, so this one's is ignored, and each line is a "
                      "sequence; to mean that, set ignore_ids: true",
                      lk_source_place(f->source, line->number).text);
    if (!f->has_ids || (has_id && !lk_span_equal(h.id, lk_span_of_bytes(&f->id)))) {
        LK_TRY(end_sequence(f));
        f->has_ids = f->has_begun ? f->has_ids : has_id;
        f->has_begun = f->has_begun || h.is_sound;
        f->record = (lk_record){line->offset, 0, line->number};
        f->is_wanted = !f->required;
        f->id.count = 0;
        LK_TRY(f->has_ids ? lk_bytes_append(&f->id, h.id.at, lk_span_size(h.id)) : LK_OK);
    }
    f->is_wanted = f->is_wanted || !h.is_sound || has_stream(h.fields, f->required);
    f->record.size = f->lines.next - f->record.offset;
    return LK_OK;
}

static lk_status index_ctf(lk_source *source, lk_indexer *indexer)
{
    finder f = {source,
                indexer,
                {source->blob, source->path},
                lk_get_text(source->options, "only_with"),
                lk_get_int(source->options, "ignore_ids")};
    lk_status status = LK_OK;
    for (lk_line line; status == LK_OK && lk_lines_next(&f.lines, &line);)
        status = find_in_line(&f, &line);
    if (status == LK_OK && f.lines.status == LK_OK)
        status = end_sequence(&f);
    free(f.id.items);
    free(f.converted.items);
    LK_TRY(lk_lines_finish(&f.lines, status));
    if (!f.sequences && f.required && f.has_begun)
        return lk_fail(LK_ERR_DATA, "%s: no sequence has the stream '%s'; correct 'only_with'",
                       source->path, f.required);
    return f.sequences ? LK_OK
                       : lk_fail(LK_ERR_DATA, "%s: it is empty: it holds no samples", source->path);
}

typedef struct progress {
    int64_t first_row, latest_line;
} progress;

typedef struct scratch {
    lk_bytes text, name;
    LK_LIST(double) values;
    LK_LIST(lk_link) entries;
    progress fields[];
} scratch;

static void free_scratch(void *memory)
{
    scratch *s = memory;
    free(s->text.items);
    free(s->name.items);
    free(s->values.items);
    free(s->entries.items);
    free(s);
}

typedef struct reader {
    const lk_source *source;
    const lk_request *request;
    scratch *scratch;
    int64_t line;
} reader;

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && lk_is_blank(*at))
        at++;
    return at;
}

static bool ends_word(const char *at, lk_span values)
{
    return at && (lk_is_blank(*at) || at == values.end);
}

static lk_status refuse_number(lk_span word)
{
    double value;
    return lk_fail(LK_ERR_DATA, "has '%s', which is %s", lk_span_phrase(word).text,
                   lk_scan_double(word.at, '.', &value) == word.end ? "too large for float32"
                                                                    : "not a finite number");
}

/* The word at `at` was not read. */
static lk_status refuse_entry(lk_span values, const char *at)
{
    lk_span word = lk_take_word(&(lk_span){at, values.end}), weight = word;
    if (!memchr(word.at, ':', lk_span_size(word)))
        return lk_fail(LK_ERR_DATA, "has '%s' among values of the form index:value",
                       lk_span_phrase(word).text);
    int64_t whole;
    lk_span index = lk_take_part(&weight, ':');
    if (lk_scan_integer(index.at, &whole) == index.end)
        return refuse_number(weight);
    return lk_fail(LK_ERR_DATA, "has the index '%s', which is not a whole number",
                   lk_span_phrase(index).text);
}

static lk_status read_sparse(scratch *s, const lk_field *field, lk_span values, lk_value *out)
{
    s->entries.count = 0;
    for (const char *at = values.at; (at = skip_blanks(at, values.end)) < values.end;) {
        int64_t index;
        double weight = 0;
        const char *colon = lk_scan_integer(at, &index), *end = NULL;
        if (colon && *colon == ':')
            end = lk_scan_real(colon + 1, '.', field->dtype == LK_FLOAT32, &weight);
        if (!ends_word(end, values))
            return refuse_entry(values, at);
        LK_TRY(LK_PUSH(s->entries, (lk_link){index, weight}));
        at = end;
    }
    return lk_put_entries(field, s->entries.items, s->entries.count, out);
}

/* Fills the scratch with up to `width` values, and counts all. */
static lk_status scan_dense(scratch *s, lk_span values, bool single, int64_t width, int64_t *count)
{
    int64_t seen = 0;
    for (const char *at = values.at; (at = skip_blanks(at, values.end)) < values.end;) {
        double *room = s->values.items + lk_min(seen, width);
        int64_t run = lk_scan_run(&at, '.', ' ', single, room, width - seen);
        const char *end = run ? at : lk_scan_real(at, '.', single, room);
        if (!ends_word(end, values))
            return refuse_number(lk_take_word(&(lk_span){at, values.end}));
        seen += lk_max(run, 1);
        at = end;
    }
    *count = seen;
    return LK_OK;
}

static lk_status read_dense(const reader *r, const lk_field *field, lk_span values, lk_value *out)
{
    scratch *s = r->scratch;
    int64_t width = lk_shape_count(&field->shape), count = 0;
    LK_TRY(LK_RESERVE(s->values, (size_t)width + 1));
    LK_TRY(scan_dense(s, values, field->dtype == LK_FLOAT32 && !field->classes, width, &count));
    if (field->classes > 1 && count == 1)
        return lk_put_label(field, *s->values.items, out);
    if (count > width)
        return lk_fail(LK_ERR_DATA,
                       "has %" PRId64 " values, but '%s' takes %" PRId64 "; correct its '%s'",
                       count, field->name, width, field->classes ? "classes" : "shape");
    if (count < width) {
        memset(s->values.items + count, 0, (size_t)(width - count) * sizeof(double));
        if (r->request->indexer)
            lk_index_warn(r->request->indexer,
                          "%s: '%s' has %" PRId64 " of its %" PRId64 " values; the rest are 0",
                          lk_source_place(r->source, r->line).text, field->name, count, width);
    }
    return lk_put_reals(field, s->values.items, out);
}

static lk_status read_sample(const reader *r, size_t index, lk_span values, lk_value *out)
{
    const lk_field *field = r->source->fields[index];
    progress *so_far = &r->scratch->fields[index];
    if (so_far->latest_line == r->line)
        return lk_fail(LK_ERR_DATA, "comes twice; put each of its samples on a line of its own");
    if (!field->axis && out->rows > so_far->first_row)
        return lk_fail(LK_ERR_DATA,
                       "has a second sample in this sequence; declare '%s' with sequence: true",
                       field->name);
    if (!lk_span_size(values) && !*values.end)
        return lk_fail(LK_ERR_DATA, "has no values, and the file ends there; it seems truncated");
    so_far->latest_line = r->line;
    bool is_dense = !memchr(values.at, ':', lk_span_size(values)) &&
                    skip_blanks(values.at, values.end) < values.end;
    return is_dense ? read_dense(r, field, values, out)
                    : read_sparse(r->scratch, field, values, out);
}

static lk_status read_field(const reader *r, lk_span field, lk_value out[])
{
    const lk_span *streams = r->source->state;
    if (field.at == field.end || lk_is_blank(*field.at))
        return lk_fail_at(LK_ERR_DATA, lk_source_place(r->source, r->line).text,
                          "a '|' has no stream's name right after it");
    lk_span name = lk_take_word(&field);
    lk_status status = lk_span_to_utf8(&name, &r->scratch->name);
    if (status != LK_OK)
        return lk_fail_context_at(status, lk_source_place(r->source, r->line).text,
                                  "a stream's name");
    for (size_t i = 0; i < r->source->field_count; i++)
        if (lk_span_equal(name, streams[i]) &&
            (status = read_sample(r, i, field, &out[i])) != LK_OK)
            return lk_fail_subject(status, lk_source_place(r->source, r->line).text,
                                   "the stream '%s'", streams[i].at);
    return LK_OK;
}

static lk_status read_line(const reader *r, lk_span line, lk_value out[])
{
    line.at += lk_mark_size(line.at, lk_span_size(line));
    head h = head_of(line);
    if (!h.is_sound)
        return lk_fail_at(LK_ERR_DATA, lk_source_place(r->source, r->line).text,
                          "a line of ctf is an optional id and fields such as |name 1 2, but this "
                          "one starts '%s'; check 'format' and 'path'",
                          lk_span_phrase(h.id).text);
    for (lk_span field; take_field(&h.fields, &field);)
        LK_TRY(read_field(r, field, out));
    return LK_OK;
}

static lk_status refuse_missing(const reader *r, size_t index, lk_span first_line)
{
    lk_phrase names = {""};
    for (lk_span rest = head_of(first_line).fields, field; take_field(&rest, &field);)
        lk_phrase_add(&names, "%s%s", *names.text ? ", " : "",
                      lk_span_phrase(lk_take_word(&field)).text);
    return lk_fail_at(LK_ERR_DATA, lk_source_place(r->source, r->request->record.line).text,
                      "the sequence that starts here has no stream '%s' for the input '%s'; this "
                      "line has %s, and 'fields' says which feeds an input",
                      lk_stream_of(r->source, index), r->source->fields[index]->name, names.text);
}

static lk_status read_ctf(const lk_source *source, const lk_request *request, lk_value out[])
{
    size_t count = source->field_count;
    if (!*request->scratch &&
        !(*request->scratch = lk_alloc(1, sizeof(scratch) + count * sizeof(progress))))
        return LK_ERR_NOMEM;
    reader r = {source, request, *request->scratch, request->record.line};
    lk_span text;
    LK_TRY(lk_record_text(request, &r.scratch->text, &text));
    for (size_t i = 0; i < count; i++)
        r.scratch->fields[i] = (progress){out[i].rows};
    for (lk_span rest = text; rest.at < rest.end; r.line++)
        LK_TRY(read_line(&r, lk_take_line(&rest), out));
    for (size_t i = 0; i < count; i++)
        if (out[i].rows == r.scratch->fields[i].first_row)
            return refuse_missing(&r, i, lk_take_line(&text));
    return LK_OK;
}

const lk_format_def lk_format_ctf = {
    .name = "ctf",
    .options = options,
    .feeds = {"fields"},
    .check = lk_streams_check,
    .open = open_ctf,
    .close = close_ctf,
    .index = index_ctf,
    .read = read_ctf,
    .free_scratch = free_scratch,
};

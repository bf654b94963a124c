/* Speech labels in HTK's master label file. An utterance is a quoted name, its segments, and a line
 * with a full stop. Its record is the lines between those two. */
#include "base/file.h"
#include "base/number.h"
#include "readers/formats.h"
#include "readers/speech/key.h"
#include "readers/speech/segment.h"
#include "readers/speech/states.h"
#include "readers/text/lines.h"

#include <inttypes.h>
#include <strings.h>

enum { MOST_FRAMES = 1 << 21 };
enum { FRAME_TIME }; /* a record's extra: the period, or 1 if its numbers are frames */

static const char HEADER[] = "#!MLF!#";

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "the master label file"},
    {"input", LK_OPTION_TEXT, "null", "the input that takes the labels"},
    {"states", LK_OPTION_TEXT, "null", "the list of the labels' names; else they are numbers"},
    {"labels", LK_OPTION_WORD, "frames",
     "one for each frame; those with 2 at a segment's start; or one for each segment",
     "frames boundaries segments"},
    {"period", LK_OPTION_COUNT, "100000", "of a frame, in units of 100 ns"},
    {"keys", LK_OPTION_WORD, "path", "whether they keep their folders", "path name"},
    {0},
};

typedef struct mlf {
    lk_states states;
    char *states_path;
    bool by_segment, marks_starts;
    int64_t period;
} mlf;

static lk_status open_mlf(lk_source *source)
{
    const char *states = lk_get_text(source->options, "states");
    const lk_field *field = source->fields[0];
    mlf *m;
    LK_TRY(LK_NEW(m, 1));
    source->state = m;
    m->by_segment = lk_text_is(source->options, "labels", "segments");
    m->marks_starts = lk_text_is(source->options, "labels", "boundaries");
    m->period = lk_min(lk_get_int(source->options, "period"), LK_TOO_LARGE);
    if (source->field_count != 1 || !field->classes)
        return lk_fail_at(LK_ERR_ARGUMENT, source->options->place,
                          "an mlf source feeds one input, which has 'classes'; name it as 'input'");
    source->is_lazy = source->is_costly = source->reads_steps = true;
    source->has_frames = !field->axis && !m->by_segment;
    LK_TRY(lk_source_open_blob(source, LK_BLOB_TEXT));
    if (!states)
        return LK_OK;
    if (!(m->states_path = lk_path_join(source->root, states)))
        return LK_ERR_NOMEM;
    lk_source_depends(source, m->states_path);
    return lk_states_read(m->states_path, field->classes, &m->states);
}

static void close_mlf(lk_source *source)
{
    mlf *m = source->state;
    if (m) {
        lk_states_free(&m->states);
        free(m->states_path);
    }
    free(m);
}

static lk_status class_of(const lk_source *source, lk_span label, int64_t *class)
{
    const mlf *m = source->state;
    if (!m->states_path && lk_scan_integer(label.at, class) != label.end)
        return lk_fail(LK_ERR_DATA, "the label '%s' is no number; give the list of 'states'",
                       lk_span_phrase(label).text);
    if (!m->states_path)
        return lk_fail_subject(lk_check_label(source->fields[0], (double)*class), NULL,
                               "a segment");
    lk_bytes copy = {0};
    lk_span name = label;
    lk_status status = lk_span_to_utf8(&name, &copy);
    *class = status == LK_OK ? lk_states_find(&m->states, name) : 0;
    free(copy.items);
    return *class >= 0 ? status
                       : lk_fail(LK_ERR_DATA, "the state '%s' is not in %s",
                                 lk_span_phrase(label).text, m->states_path);
}

/* A pass over an utterance. Each segment covers some of its steps: frames, or just itself. */
typedef struct walk {
    const lk_source *source;
    lk_span rest;
    int64_t frame_time, line;
    lk_segment segment;
    int64_t first, end; /* steps */
    lk_status status;
} walk;

static walk walk_of(const lk_source *source, const lk_record *record, const char *bytes)
{
    return (walk){source, {bytes, bytes + record->size}, record->extra[FRAME_TIME], record->line};
}

static bool next_segment(walk *w)
{
    const mlf *m = w->source->state;
    while (w->status == LK_OK && lk_span_size(w->rest)) {
        w->line++;
        w->status = lk_segment_parse(lk_take_line(&w->rest), !m->states_path, &w->segment);
        if (w->status == LK_OK && lk_span_size(w->segment.label))
            return true;
    }
    return false;
}

static int64_t frame_at(const walk *w, int64_t time)
{
    return (time + w->frame_time / 2) / w->frame_time;
}

static lk_status advance(walk *w)
{
    const mlf *m = w->source->state;
    w->first = w->end;
    w->end = m->by_segment ? w->first + 1 : frame_at(w, w->segment.end);
    if (!m->by_segment && !w->segment.is_timed)
        return lk_fail(LK_ERR_DATA, "this label has no start and end, which frames need; for a "
                                    "transcript, set labels: segments");
    if (!m->by_segment && frame_at(w, w->segment.start) != w->first)
        return lk_fail(LK_ERR_DATA,
                       "this segment starts at frame %" PRId64 ", not at %" PRId64
                       ": segments must start at 0, with no gap and no overlap",
                       frame_at(w, w->segment.start), w->first);
    if (w->end > MOST_FRAMES)
        return lk_fail(LK_ERR_DATA, "an utterance may have at most %s steps",
                       lk_count_text(MOST_FRAMES).text);
    return LK_OK;
}

static bool next_steps(walk *w)
{
    return next_segment(w) && (w->status = advance(w)) == LK_OK;
}

static lk_status at_line(lk_status status, const lk_source *source, int64_t line)
{
    return status == LK_ERR_DATA ? lk_fail_context_at(status, lk_source_place(source, line).text,
                                                      "input '%s'", source->fields[0]->name)
                                 : status;
}

/* The numbers are times if any segment is as long as a period. CNTK asks that of each segment, and
 * so misreads a pause of no length. */
static int64_t find_frame_time(walk w)
{
    const mlf *m = w.source->state;
    while (next_segment(&w))
        if (w.segment.end - w.segment.start >= m->period - 1)
            return m->period;
    return 1;
}

typedef struct scanner {
    lk_source *source;
    lk_indexer *indexer;
    lk_found found; /* its line is 0 between utterances */
    lk_bytes key, text;
    bool has_begun;
    bool is_astray; /* in lines that have no name above them, which are one bad record */
} scanner;

static lk_status examine(scanner *s)
{
    const lk_source *source = s->source;
    lk_record *record = &s->found.record;
    LK_TRY(lk_check_sequence_size(source, record));
    LK_TRY(lk_blob_read(source->blob, record->offset, record->size, &s->text, &s->found.bytes));
    walk w = walk_of(source, record, s->found.bytes);
    w.frame_time = record->extra[FRAME_TIME] = find_frame_time(w);
    int64_t class;
    while (next_steps(&w) && (w.status = class_of(source, w.segment.label, &class)) == LK_OK)
        lk_index_hash(s->indexer, (const int64_t[]){w.end, class}, 2 * sizeof(int64_t));
    LK_TRY(at_line(w.status, source, w.line));
    s->found.length = w.end;
    if (w.end == 1 || (w.end && (source->fields[0]->axis || source->has_frames)))
        return LK_OK;
    return at_line(lk_fail(LK_ERR_DATA, "this utterance has %" PRId64 " labels%s", w.end,
                           w.end ? "; declare the input with sequence: true" : ""),
                   source, record->line);
}

/* `end` is where its full stop is, or should be. */
static lk_status end_utterance(scanner *s, int64_t end, bool has_stop)
{
    lk_record *record = &s->found.record;
    record->size = end - record->offset;
    lk_status status = has_stop ? examine(s)
                                : at_line(lk_fail(LK_ERR_DATA, "this utterance is truncated: no "
                                                               "line with a full stop ends it"),
                                          s->source, record->line);
    status = lk_index_add(s->indexer, status, &s->found);
    record->line = 0;
    return status;
}

static lk_status begin_utterance(scanner *s, lk_span name, int64_t line, int64_t offset)
{
    LK_TRY(lk_utterance_key((lk_span){name.at + 1, name.end - 1},
                            lk_text_is(s->source->options, "keys", "path"), &s->key));
    s->found = (lk_found){{offset, .line = line}, .key = s->key.items, .key_size = s->key.count};
    return LK_OK;
}

static lk_status take_line(scanner *s, const lk_line *line, int64_t next_offset)
{
    lk_span text = lk_span_trimmed(line->text);
    size_t size = lk_span_size(text);
    bool is_header = size == sizeof HEADER - 1 && strncasecmp(text.at, HEADER, size) == 0;
    bool is_name = size > 2 && *text.at == '"' && text.end[-1] == '"';
    bool is_stop = size == 1 && *text.at == '.', is_inside = s->found.record.line;
    if (is_inside && (is_header || is_name || is_stop))
        LK_TRY(end_utterance(s, line->offset, is_stop));
    s->has_begun = s->has_begun || is_header || is_name;
    s->is_astray = s->is_astray && !is_name;
    if (is_name)
        return begin_utterance(s, text, line->number, next_offset);
    if (is_inside || is_header || !size)
        return LK_OK;
    lk_status status =
        lk_fail_at(LK_ERR_DATA, lk_source_place(s->source, line->number).text, "%s, but is '%s'",
                   s->has_begun ? "this line must be an utterance's name in double quotes"
                                : "the first line of a master label file must be #!MLF!#",
                   lk_span_phrase(text).text);
    if (!s->has_begun)
        return status;
    bool is_new = !s->is_astray;
    s->is_astray = !is_stop;
    return is_new ? lk_index_add(s->indexer, status, &(lk_found){.record.line = line->number})
                  : LK_OK;
}

static lk_status index_mlf(lk_source *source, lk_indexer *indexer)
{
    const mlf *m = source->state;
    lk_lines lines = {source->blob, source->path};
    scanner s = {source, indexer};
    lk_status status = LK_OK;
    lk_index_hash(indexer, (const bool[]){m->by_segment, m->marks_starts}, 2 * sizeof(bool));
    for (lk_line line; status == LK_OK && lk_lines_next(&lines, &line);)
        status = take_line(&s, &line, lines.next);
    status = lk_lines_finish(&lines, status);
    if (status == LK_OK && s.found.record.line)
        status = end_utterance(&s, lk_blob_size(source->blob), false);
    free(s.key.items);
    free(s.text.items);
    return status;
}

static lk_status put_steps(const walk *w, int64_t first, int64_t end, lk_value *out)
{
    const mlf *m = w->source->state;
    int64_t class = 0;
    if (first < end)
        LK_TRY(class_of(w->source, w->segment.label, &class));
    for (int64_t step = first; step < end; step++) {
        LK_TRY(
            LK_PUSH(out->entries, (lk_link){class, m->marks_starts && step == w->first ? 2 : 1}));
        LK_TRY(lk_samples_end_row(out));
    }
    return LK_OK;
}

static lk_status read_mlf(const lk_source *source, const lk_request *request, lk_value out[])
{
    walk w = walk_of(source, &request->record, request->bytes);
    int64_t first = source->fields[0]->axis || source->has_frames ? request->first : 0;
    int64_t end = lk_size_add(first, request->count);
    while (w.end < end && next_steps(&w))
        w.status = put_steps(&w, lk_max(first, w.first), lk_min(end, w.end), out);
    return at_line(w.status, source, w.line);
}

const lk_format_def lk_format_mlf = {
    "mlf",
    options,
    {"input"},
    .open = open_mlf,
    .close = close_mlf,
    .index = index_mlf,
    .read = read_mlf,
};

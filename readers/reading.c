#include "base/hash.h"
#include "base/pulse.h"
#include "readers/joined.h"

#include <inttypes.h>

lk_status lk_reading_begin(lk_reading *reading, const lk_dataset *dataset)
{
    lk_reading_end(reading);
    LK_TRY(LK_NEW(reading->numbers, dataset->index_count));
    LK_TRY(LK_NEW(reading->readers, dataset->index_count));
    reading->reader_count = dataset->index_count;
    reading->dataset = dataset;
    return LK_OK;
}

void lk_reading_end(lk_reading *reading)
{
    for (size_t i = 0; i < reading->reader_count; i++)
        lk_index_reader_free(&reading->readers[i]);
    free(reading->readers);
    free(reading->numbers);
    free(reading->cursor.scratch.items);
    *reading = (lk_reading){0};
}

lk_status lk_reading_seek(lk_reading *reading, int64_t record)
{
    const lk_dataset *dataset = reading->dataset;
    bool is_selected = dataset->selection.rows;
    if (is_selected)
        LK_TRY(lk_packed_get(&dataset->selection, &reading->cursor, record, reading->numbers));
    for (size_t i = 0; i < dataset->index_count; i++) {
        reading->numbers[i] = record + (is_selected ? reading->numbers[i] : 0);
        LK_TRY(lk_index_look_up(&dataset->indexes[i], &reading->readers[i], reading->numbers[i]));
    }
    return LK_OK;
}

/* Seeks a sequence's record, and says which of its frames that is. */
static lk_status seek_sequence(lk_reading *reading, int64_t sequence, int64_t *frame)
{
    const lk_dataset *dataset = reading->dataset;
    const int64_t *ends = dataset->frame_ends.items;
    int64_t record = sequence / dataset->views;
    *frame = 0;
    if (dataset->frame_ends.count) {
        *frame = record;
        record = lk_first_above(ends, dataset->records, *frame);
        *frame -= record ? ends[record - 1] : 0;
    }
    return lk_reading_seek(reading, record);
}

lk_status lk_read_length(lk_reading *reading, int64_t sequence, int64_t *length)
{
    const lk_dataset *dataset = reading->dataset;
    const lk_dataset_facts *facts = &dataset->facts;
    int64_t frame;
    *length = facts->longest;
    if (facts->steps == lk_size_mul(facts->sequences, facts->longest))
        return LK_OK;
    LK_TRY(seek_sequence(reading, sequence, &frame));
    *length = 1;
    for (size_t i = 0; i < facts->field_count; i++) {
        lk_origin origin = dataset->origins[i];
        if (facts->fields[i].axis)
            *length = lk_max(*length, reading->readers[origin.source].entry->lengths[origin.field]);
    }
    return LK_OK;
}

void lk_sequence_free(lk_sequence *sequence)
{
    for (size_t i = 0; i < sequence->field_count; i++)
        lk_samples_free(&sequence->values[i]);
    free(sequence->values);
    free(sequence->rows);
    *sequence = (lk_sequence){0};
}

static lk_status make_room(lk_sequence *sequence, size_t field_count)
{
    if (sequence->field_count == field_count)
        return LK_OK;
    lk_sequence_free(sequence);
    LK_TRY(LK_NEW(sequence->rows, field_count));
    LK_TRY(LK_NEW(sequence->values, field_count));
    sequence->field_count = field_count;
    return LK_OK;
}

/* Points a source's fields at the rows that `request` will give. Returns whether any is wanted. */
static bool outline(const lk_reading *reading, size_t number, const lk_request *request,
                    const bool wanted[], lk_sequence *out)
{
    const lk_dataset *dataset = reading->dataset;
    const lk_source *source = &dataset->indexes[number].source;
    bool is_wanted = !wanted;
    for (size_t i = 0; i < dataset->facts.field_count; i++) {
        lk_origin origin = dataset->origins[i];
        if (origin.source != number)
            continue;
        lk_read_rows *rows = &out->rows[i];
        int64_t length = reading->readers[number].entry->lengths[origin.field];
        *rows = (lk_read_rows){&out->values[origin.slot], 0, 1};
        if (dataset->facts.fields[i].axis || source->has_frames) {
            rows->first = source->reads_steps ? 0 : request->first;
            rows->count = lk_max(0, lk_min(request->count, length - request->first));
        }
        is_wanted = is_wanted || wanted[i];
    }
    return is_wanted;
}

/* A source that gives other lengths than its index has would send the steps astray. */
static lk_status check_rows(const lk_dataset *dataset, size_t number, const lk_request *request,
                            const lk_sequence *out)
{
    const lk_source *source = &dataset->indexes[number].source;
    for (size_t i = 0; i < dataset->facts.field_count; i++) {
        lk_read_rows rows = out->rows[i];
        if (dataset->origins[i].source != number)
            continue;
        int64_t expected = rows.first + rows.count;
        bool is_all = source->reads_steps || request->count == LK_TOO_LARGE;
        if (rows.value->rows < expected || (is_all && rows.value->rows > expected))
            return lk_fail_at(
                LK_ERR_DATA, lk_source_place(source, request->record.line).text,
                "record %" PRId64 " has %" PRId64 " samples of '%s', but was said to have %" PRId64,
                request->number, rows.value->rows, dataset->facts.fields[i].name, expected);
    }
    return LK_OK;
}

lk_status lk_read_sequence(lk_reading *reading, lk_steps steps, lk_draw draw, lk_sequence *out)
{
    const lk_dataset *dataset = reading->dataset;
    int64_t frame, view = steps.sequence % dataset->views;
    /* So a long sequence is decoded once for all of its pieces. */
    bool is_held = steps.first && out->held == 1 + steps.sequence;
    out->held = 0;
    LK_TRY(make_room(out, dataset->facts.field_count));
    LK_TRY(seek_sequence(reading, steps.sequence, &frame));
    lk_value *values = out->values;
    for (size_t i = 0; i < dataset->index_count; i++) {
        const lk_index *index = &dataset->indexes[i];
        const lk_source *source = &index->source;
        int64_t counter[] = {(int64_t)i, reading->numbers[i], view,
                             dataset->augments ? draw.epoch : 0};
        lk_request request = {reading->numbers[i],
                              reading->readers[i].entry->record,
                              .first = source->has_frames ? frame : steps.first,
                              .count = source->has_frames ? 1 : steps.count,
                              .view = source->views > 1 ? view : 0,
                              .augments = dataset->augments,
                              .epoch = counter[3],
                              .key = lk_hash(source->key, counter, sizeof counter)};
        if (outline(reading, i, &request, draw.wanted, out)) {
            if (!is_held || source->reads_steps || source->is_lazy)
                LK_TRY(lk_index_decode(index, &reading->readers[i], &request, values));
            LK_TRY(check_rows(dataset, i, &request, out));
        }
        values += source->field_count;
    }
    out->held = 1 + steps.sequence;
    lk_pulse();
    return LK_OK;
}

lk_status lk_rows_append(lk_read_rows rows, lk_value *to)
{
    if (to->sparse)
        return lk_samples_add_sparse(to, rows.value, rows.first, rows.count);
    void *room;
    LK_TRY(lk_samples_add_unset(to, rows.count, &room));
    lk_samples_read(rows.value, rows.first, rows.count, to->dtype, room);
    return LK_OK;
}

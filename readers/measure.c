/* The facts that follow from a dataset's records. None depends on how the files pack them. */
#include "readers/joined.h"

/* A window holds so much, at four bytes a value. A sample of the second size is read as quickly
 * from anywhere. */
enum { WINDOW_BYTES = 256 << 20, LARGE_SAMPLE = 64 << 10, SPARSE_ROW_BYTES = 8 };

static int64_t row_bytes(const lk_field *field)
{
    return lk_field_is_read_sparse(field) ? SPARSE_ROW_BYTES
                                          : lk_size_mul(lk_shape_count(&field->shape), 4);
}

/* Adds `times` records like the one that was sought. */
static lk_status count_record(lk_dataset *dataset, const lk_reading *reading, int64_t times,
                              double *bytes)
{
    lk_dataset_facts *facts = &dataset->facts;
    int64_t longest = 1, frames = 0;
    double size = 0;
    for (size_t i = 0; i < facts->field_count; i++) {
        lk_origin origin = dataset->origins[i];
        int64_t length = reading->readers[origin.source].entry->lengths[origin.field];
        if (dataset->indexes[origin.source].source.has_frames)
            frames = length;
        else
            longest = lk_max(longest, length);
        size += (double)row_bytes(&facts->fields[i]) * (double)(facts->fields[i].axis ? length : 1);
    }
    int64_t sequences = lk_size_mul(times, lk_size_mul(dataset->views, lk_max(frames, 1)));
    facts->sequences = lk_size_add(facts->sequences, sequences);
    facts->steps = lk_size_add(facts->steps, lk_size_mul(sequences, longest));
    facts->longest = lk_max(facts->longest, longest);
    if (facts->truncation)
        dataset->pieces += sequences * lk_ceil_div(longest, facts->truncation);
    *bytes += size * (double)sequences;
    return frames ? LK_PUSH(dataset->frame_ends, facts->sequences / dataset->views) : LK_OK;
}

static lk_status count_records(lk_dataset *dataset, lk_reading *reading, double *bytes)
{
    bool are_alike = true;
    for (size_t i = 0; i < dataset->facts.field_count; i++)
        are_alike = are_alike && !dataset->facts.fields[i].axis &&
                    !dataset->indexes[dataset->origins[i].source].source.has_frames;
    int64_t times = are_alike ? dataset->records : 1;
    LK_TRY(lk_reading_begin(reading, dataset));
    for (int64_t record = 0; record < dataset->records; record += times) {
        LK_TRY(lk_reading_seek(reading, record));
        LK_TRY(count_record(dataset, reading, times, bytes));
    }
    return LK_OK;
}

static int64_t window_for(const lk_dataset *dataset, double bytes)
{
    int64_t sequences = dataset->facts.sequences;
    if (lk_attr_get(dataset->settings, "window"))
        return lk_min(sequences, lk_get_int(dataset->settings, "window"));
    bool is_scattered = bytes >= (double)sequences * LARGE_SAMPLE;
    for (size_t i = 0; i < dataset->index_count; i++) {
        const lk_source *source = &dataset->indexes[i].source;
        is_scattered =
            is_scattered || (source->is_lazy && source->is_costly && !source->has_frames);
    }
    return is_scattered || bytes <= WINDOW_BYTES
               ? sequences
               : (int64_t)((double)sequences * (WINDOW_BYTES / bytes));
}

lk_status lk_dataset_measure(lk_dataset *dataset)
{
    lk_dataset_facts *facts = &dataset->facts;
    facts->sequences = facts->steps = facts->longest = dataset->pieces = 0;
    dataset->frame_ends.count = 0;
    dataset->hash = 0;
    dataset->views = 1;
    for (size_t i = 0; i < dataset->index_count; i++) {
        int64_t views = dataset->indexes[i].source.views;
        if (views > 1 && dataset->views > 1 && views != dataset->views)
            return lk_fail(LK_ERR_ARGUMENT, "its sources give different numbers of views");
        dataset->views = lk_max(dataset->views, views);
    }
    lk_reading reading = {0};
    double bytes = 0;
    lk_status status = count_records(dataset, &reading, &bytes);
    lk_reading_end(&reading);
    facts->window = window_for(dataset, bytes);
    return status;
}

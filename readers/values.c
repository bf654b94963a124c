/* A caller's value as a source. It may hold anything, even rows of zeros for a field with classes.
 */
#include "readers/given.h"

static lk_status open_value(lk_source *source)
{
    for (size_t i = 0; i < source->field_count; i++) {
        const lk_field *field = source->fields[i];
        LK_TRY(lk_samples_check_fit(source->state, field->name, &field->shape, field->axis));
    }
    source->count = lk_samples_count(source->state);
    source->reads_steps = true;
    return LK_OK;
}

static int64_t length_of(const lk_source *source, size_t field, int64_t number)
{
    (void)field;
    return lk_samples_length(source->state, number);
}

static uint64_t hash_of(const lk_source *source, size_t field)
{
    (void)field;
    return lk_samples_hash(source->state, 0);
}

lk_status lk_put_view(const lk_value *value, int64_t first, int64_t count, lk_value *out)
{
    if ((out->sparse = value->sparse))
        return lk_samples_add_sparse(out, value, first, count);
    out->dtype = value->dtype;
    out->borrowed = count ? lk_samples_row(value, first) : NULL;
    out->rows = count;
    return LK_OK;
}

static lk_status read_value(const lk_source *source, const lk_request *request, lk_value out[])
{
    const lk_value *value = source->state;
    int64_t number = request->number;
    for (size_t i = 0; i < source->field_count; i++) {
        int64_t first = source->fields[i]->axis ? request->first : 0;
        int64_t count = lk_max(0, lk_min(request->count, lk_samples_length(value, number) - first));
        LK_TRY(lk_put_view(value, lk_samples_first(value, number) + first, count, &out[i]));
        if (value->continues.count)
            LK_TRY(LK_PUSH(out[i].continues, value->continues.items[number]));
    }
    return LK_OK;
}

const lk_format_def lk_format_value = {
    "value", .open = open_value, .read = read_value, .length = length_of, .hash = hash_of,
};

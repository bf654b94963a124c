#include "base/philox.h"
#include "readers/formats.h"

lk_status lk_synthesize(lk_column *column, uint64_t key)
{
    const lk_field *field = column->field;
    lk_array *array = &column->array;
    if (field->axis && !lk_attr_get(column->source, "length"))
        return lk_fail(LK_ERR_ARGUMENT, "'%s' is a sequence; give the synthetic source a 'length'",
                       field->name);
    column->length = field->axis ? lk_get_int(column->source, "length") : 1;
    column->holds_indices = field->classes;
    int64_t count = lk_size_mul(lk_get_int(column->source, "count"), column->length);
    array->type = field->classes ? LK_STORED_I64 : LK_STORED_F32;
    array->count = count;
    array->sample = field->classes ? (lk_shape){0} : field->shape;
    int64_t total = lk_size_mul(count, lk_shape_count(&array->sample));
    int64_t bytes = lk_size_mul(total, lk_stored_size(array->type));
    int64_t available = lk_memory_available();
    if (bytes > available)
        return lk_fail(
            LK_ERR_NOMEM,
            "%s synthetic samples of '%s' need %s of memory, and %s is free; lower 'count'",
            lk_count_text(count).text, field->name, lk_bytes_text(bytes).text,
            lk_bytes_text(available).text);
    void *values = lk_alloc((size_t)bytes, 1);
    if (!values)
        return LK_ERR_NOMEM;
    array->values = array->file = values;
    lk_random_bits bits = {{0}};
    for (int64_t i = 0; i < total; i++) {
        lk_u32 word = lk_next_word(key, i, &bits);
        if (field->classes)
            ((int64_t *)values)[i] = (int64_t)(word * 0x1p-32 * (double)field->classes);
        else
            ((float *)values)[i] = lk_uniform(word);
    }
    return LK_OK;
}

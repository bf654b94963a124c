/* A program's callback as a source. */
#include "base/hash.h"
#include "readers/given.h"
#include "readers/reading.h"

#include <inttypes.h>

static size_t position_of(const lk_source *source, size_t field)
{
    const lk_callback_source *own = source->state;
    size_t position = 0;
    while (own->fields.items[position] != source->fields[field])
        position++;
    return position;
}

static lk_status open_callback(lk_source *source)
{
    const lk_data_callback *callback = &((const lk_callback_source *)source->state)->callback;
    source->count = callback->count;
    source->is_costly = true;
    source->is_serial = !callback->is_thread_safe;
    for (size_t i = 0; i < source->field_count; i++)
        if (source->fields[i]->axis && !callback->length)
            return lk_fail(LK_ERR_ARGUMENT, "'%s' is a sequence, so its callback needs a `length`",
                           source->fields[i]->name);
    return LK_OK;
}

static int64_t length_of(const lk_source *source, size_t field, int64_t number)
{
    const lk_data_callback *callback = &((const lk_callback_source *)source->state)->callback;
    int64_t length = callback->length(callback->user, number, position_of(source, field));
    return lk_min(lk_max(length, 0), LK_TOO_LARGE);
}

static uint64_t hash_of(const lk_source *source, size_t field)
{
    const lk_callback_source *own = source->state;
    (void)field;
    return lk_hash(own->version, &source->count, sizeof source->count);
}

static lk_status take(const lk_field *field, const lk_value *value, lk_value *out)
{
    if (!value)
        return lk_fail(LK_ERR_ARGUMENT, "it gave no value for '%s'", field->name);
    LK_TRY(lk_samples_check_fit(value, field->name, &field->shape, false));
    return lk_rows_append((lk_read_rows){value, 0, value->rows}, out);
}

static lk_status read_callback(const lk_source *source, const lk_request *request, lk_value out[])
{
    const lk_callback_source *own = source->state;
    if (!*request->scratch && !(*request->scratch = lk_alloc(own->fields.count, sizeof(void *))))
        return LK_ERR_NOMEM;
    lk_value **values = *request->scratch;
    lk_data_request asked = {sizeof asked, request->number, request->augments, request->epoch,
                             request->key};
    lk_status status = own->callback.read(own->callback.user, &asked, values);
    if (status != LK_OK)
        status = lk_fail(status, "it failed");
    for (size_t i = 0; i < source->field_count; i++) {
        lk_value **value = &values[position_of(source, i)];
        if (*value)
            (*value)->sequence_ends.count = 0;
        if (status == LK_OK)
            status = take(source->fields[i], *value, &out[i]);
        lk_value_destroy(*value);
        *value = NULL;
    }
    return status == LK_OK ? LK_OK
                           : lk_fail_context(status, "the data's callback, at sequence %" PRId64,
                                             request->number);
}

const lk_format_def lk_format_callback = {
    "callback",           .open = open_callback, .read = read_callback,
    .free_scratch = free, .length = length_of,   .hash = hash_of,
};

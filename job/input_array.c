#include "job/input_array.h"

#include "device/samples.h"
#include "job/legends.h"
#include "readers/legend.h"

#include <inttypes.h>
#include <math.h>

static lk_dtype dtype_for(const lk_array_header *header)
{
    if (header->type >= LK_STORED_F16)
        return header->type == LK_STORED_F64 ? LK_FLOAT64 : LK_FLOAT32;
    if (header->is_bool)
        return LK_BOOL;
    return header->type < LK_STORED_U32 || header->type == LK_STORED_I32 ? LK_INT32 : LK_INT64;
}

/* A source of data has samples, but here an array may be a scalar, or empty. */
static lk_status find_values(lk_input_array *a)
{
    lk_array_header header;
    lk_shape *shape = &a->given.shape;
    LK_TRY(lk_array_read_header(a->file, lk_npy_parse_header, &header));
    if (header.rank > LK_MAX_RANK)
        return lk_fail(LK_ERR_SHAPE, "it has %d axes, and the limit is %d", header.rank,
                       LK_MAX_RANK);
    a->given.dtype = dtype_for(&header);
    shape->rank = header.rank;
    memcpy(shape->dims, header.dims, sizeof shape->dims);
    if (!header.rank)
        header.dims[header.rank++] = 1;
    if (header.type == LK_STORED_U64) /* which keeps every bit */
        header.type = LK_STORED_I64;
    return lk_shape_count(shape) ? lk_array_adopt(&a->array, &header, &a->file) : LK_OK;
}

static lk_status widen(lk_input_array *a)
{
    int64_t count = lk_shape_count(&a->given.shape), size = lk_dtype_size(a->given.dtype);
    const char *values;
    LK_TRY(lk_blob_map(a->file, &values));
    a->given.values = values += a->array.start;
    if (count && lk_stored_size(a->array.type) == size && a->array.type != LK_STORED_U32 &&
        (uintptr_t)values % (uintptr_t)size == 0)
        return LK_OK;
    if (!(a->given.values = a->widened = lk_alloc((size_t)count + 1, (size_t)size)))
        return LK_ERR_NOMEM;
    if (count)
        lk_stored_convert(a->array.type, values, count, a->given.dtype, a->widened);
    return LK_OK;
}

lk_status lk_input_array_open(lk_input_array *a, const char *name, const char *path)
{
    a->path = path;
    a->given.name = name;
    LK_TRY(lk_blob_open(path, LK_BLOB_BINARY, &a->file));
    lk_status status = find_values(a);
    if (status == LK_OK)
        status = widen(a);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", path);
}

void lk_input_array_close(lk_input_array *a)
{
    lk_blob_close(a->file);
    free(a->widened);
}

static bool take_sample(lk_input_array *a, const lk_shape *stored)
{
    const lk_shape *wanted = &a->input->type.shape;
    a->sample = *wanted;
    for (int i = 0; wanted->rank == stored->rank && i < wanted->rank; i++)
        a->sample.dims[i] = wanted->dims[i] < 0 ? stored->dims[i] : wanted->dims[i];
    return !lk_has_free_axis(&a->sample) && lk_shapes_interchange(stored, &a->sample);
}

static bool takes_indices(lk_var input)
{
    return lk_attr_get(input->node->attrs, "classes") ||
           (lk_get_int(input->node->attrs, "sparse") && input->type.shape.rank == 1);
}

static lk_status fit_shape(lk_input_array *a, const lk_model_port *port)
{
    const lk_shape *shape = &a->given.shape;
    int outer = port->whole ? 0 : 1 + lk_var_is_sequence(a->input);
    lk_shape stored = {shape->rank - outer};
    for (int i = 0; i < stored.rank; i++)
        stored.dims[i] = shape->dims[outer + i];
    a->count = outer ? shape->dims[0] : 1;
    a->steps = outer == 2 ? shape->dims[1] : 1;
    if (!lk_shape_count(shape))
        return lk_fail(LK_ERR_SHAPE, "it is %s, and so has no values for '%s'",
                       lk_shape_text(shape).text, port->name);
    if (stored.rank >= 0 && take_sample(a, &stored) &&
        (!port->whole || lk_shape_equal(&stored, &a->sample)))
        return LK_OK;
    a->holds_indices =
        outer && stored.rank >= 0 && lk_shape_count(&stored) == 1 && takes_indices(a->input);
    if (a->holds_indices)
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE, "it is %s, but '%s' takes %s%s", lk_shape_text(shape).text,
                   port->name, lk_port_shape_text(port).text,
                   takes_indices(a->input) ? ", or an index in place of the last axis" : "");
}

static lk_status check_whole_numbers(const lk_input_array *a, double least, double most)
{
    for (int64_t i = 0, count = lk_shape_count(&a->given.shape); i < count; i++) {
        double value = lk_value_get(a->given.values, a->given.dtype, i);
        if (!(value >= least && value <= most && value == floor(value)))
            return lk_fail(LK_ERR_DATA,
                           "its value %" PRId64 " is %s, but '%s' takes whole numbers from %.0f to "
                           "%.0f",
                           i, lk_real_text(value).text, a->input->node->name, least, most);
    }
    return LK_OK;
}

static lk_status check_values(const lk_input_array *a)
{
    lk_dtype dtype = a->input->type.dtype;
    if (a->holds_indices)
        return check_whole_numbers(a, 0, (double)a->sample.dims[0] - 1);
    if (lk_dtype_is_real(dtype) || dtype == a->given.dtype)
        return LK_OK;
    double most = dtype == LK_BOOL ? 1 : dtype == LK_INT32 ? INT32_MAX : 0x1p53;
    return check_whole_numbers(a, dtype == LK_BOOL ? 0 : -most - 1, most);
}

lk_status lk_input_array_bind(lk_input_array *a, const lk_model_port *port)
{
    a->input = port->var;
    lk_status status = fit_shape(a, port);
    if (status == LK_OK)
        status = check_values(a);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", a->path);
}

static lk_status take_rows(const lk_input_array *a, int64_t first, int64_t count, lk_value *value)
{
    if (!a->holds_indices) {
        value->borrowed =
            lk_element(a->given.values, a->given.dtype, first * lk_shape_count(&a->sample));
        value->rows = count;
        return LK_OK;
    }
    for (int64_t row = first; row < first + count; row++) {
        int64_t index = (int64_t)lk_value_get(a->given.values, a->given.dtype, row);
        LK_TRY(LK_PUSH(value->entries, (lk_link){index, 1}));
        LK_TRY(lk_samples_end_row(value));
    }
    return LK_OK;
}

/* The array is in the user's units. */
static lk_status standardize(lk_var input, lk_value *value)
{
    const lk_attr *legend;
    LK_TRY(lk_input_legend(input, &legend));
    if (value->sparse || !lk_legend_scales(legend))
        return LK_OK;
    lk_value given = *value;
    void *rows;
    *value = (lk_value){LK_FLOAT64, given.shape};
    LK_TRY(lk_samples_add_dense(value, given.rows, &rows));
    lk_samples_read(&given, 0, given.rows, LK_FLOAT64, rows);
    lk_legend_scale(legend, false, LK_FLOAT64, rows, given.rows);
    return LK_OK;
}

lk_status lk_input_array_feed(const lk_input_array *a, lk_executor *executor, int64_t first,
                              int64_t count)
{
    lk_value value = {a->holds_indices ? LK_FLOAT32 : a->given.dtype, a->sample, a->holds_indices};
    lk_status status = take_rows(a, first * a->steps, count * a->steps, &value);
    if (status == LK_OK)
        status = standardize(a->input, &value);
    for (int64_t i = 1; status == LK_OK && lk_var_is_sequence(a->input) && i <= count; i++)
        status = LK_PUSH(value.sequence_ends, i * a->steps);
    if (status == LK_OK)
        status = lk_executor_feed_value(executor, a->input, &value);
    lk_samples_free(&value);
    return status;
}

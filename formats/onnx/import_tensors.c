/* The tensors in a file become parameters, or known values. */
#include "base/half.h"
#include "device/formulas.h"
#include "formats/onnx/import.h"

typedef struct stored {
    const Onnx__Tensor *tensor;
    const lk_expr_type *type;
    lk_shape shape;
    int64_t count;
    const uint8_t *raw; /* NULL if the values are in a typed field */
    uint8_t *external;  /* for free() */
} stored;

static size_t typed_count(const Onnx__Tensor *tensor)
{
    switch (tensor->data_type) {
    case ONNX__TENSOR__TYPE__FLOAT:
        return tensor->n_float_data;
    case ONNX__TENSOR__TYPE__DOUBLE:
        return tensor->n_double_data;
    case ONNX__TENSOR__TYPE__INT64:
        return tensor->n_int64_data;
    case ONNX__TENSOR__TYPE__UINT32:
        return tensor->n_uint64_data;
    default:
        return tensor->n_int32_data;
    }
}

static const void *typed_element(const Onnx__Tensor *tensor, int64_t index)
{
    switch (tensor->data_type) {
    case ONNX__TENSOR__TYPE__FLOAT:
        return tensor->float_data + index;
    case ONNX__TENSOR__TYPE__DOUBLE:
        return tensor->double_data + index;
    case ONNX__TENSOR__TYPE__INT64:
        return tensor->int64_data + index;
    case ONNX__TENSOR__TYPE__UINT32:
        return tensor->uint64_data + index;
    default:
        return tensor->int32_data + index;
    }
}

/* Files are little-endian, as the host is. So a narrow value is the start of a wider field. */
static lk_known element(const stored *s, int64_t index)
{
    int64_t width = s->type->bits / 8;
    lk_known value = {0};
    memcpy(&value.integer, s->raw ? s->raw + index * width : typed_element(s->tensor, index),
           (size_t)width);
    switch (s->tensor->data_type) {
    case ONNX__TENSOR__TYPE__FLOAT:
        return (lk_known){.real = lk_float_of_bits((uint32_t)value.integer)};
    case ONNX__TENSOR__TYPE__FLOAT16:
        return (lk_known){.real = lk_from_half((uint16_t)value.integer)};
    case ONNX__TENSOR__TYPE__BFLOAT16:
        return (lk_known){.real = lk_from_bfloat16((uint16_t)value.integer)};
    case ONNX__TENSOR__TYPE__DOUBLE:
        return value;
    default:
        return lk_known_cast(value, LK_ONNX_TYPE(INT64), s->type);
    }
}

/* Nothing is allocated for a size that the file does not back with data. */
static lk_status locate(lk_onnx_walk *walk, stored *s)
{
    const Onnx__Tensor *tensor = s->tensor;
    if (!s->type->bits)
        return lk_fail(LK_ERR_DATA, "its element type is %s, which is not supported",
                       s->type->name);
    if (tensor->n_dims > LK_MAX_RANK)
        return lk_fail(LK_ERR_DATA, "a tensor may have at most %d axes", LK_MAX_RANK);
    for (s->count = 1; s->shape.rank < (int)tensor->n_dims; s->shape.rank++) {
        int64_t size = s->shape.dims[s->shape.rank] = tensor->dims[s->shape.rank];
        if (size < 0)
            return lk_fail(LK_ERR_DATA, "it has a negative size");
        s->count = lk_size_mul(s->count, size);
    }
    int64_t width = s->type->bits / 8, bytes = lk_size_mul(s->count, width);
    if (tensor->data_location == 1) {
        LK_TRY(lk_onnx_read_external(walk, tensor, bytes, &s->external));
        s->raw = s->external;
        return LK_OK;
    }
    s->raw = tensor->raw_data.len ? tensor->raw_data.data : NULL;
    int64_t held = s->raw ? (int64_t)tensor->raw_data.len : (int64_t)typed_count(tensor) * width;
    if (held != bytes)
        return lk_fail(LK_ERR_DATA, "it is %s %s, but holds %" PRId64 " bytes", s->type->name,
                       lk_shape_text(&s->shape).text, held);
    return LK_OK;
}

static lk_expr as_known(lk_builder *b, const stored *s)
{
    lk_extents shape = lk_extents_of(&s->shape);
    lk_known *values;
    lk_expr x = lk_expr_known(b, s->type, &shape, &values);
    for (int64_t i = 0; values && i < s->count; i++)
        values[i] = element(s, i);
    return x;
}

static lk_expr as_parameter(lk_builder *b, const stored *s, const char *name, bool trainable)
{
    lk_dtype dtype = s->type->dtype;
    void *values = NULL;
    lk_var var = lk_builder_parameter(b, name, dtype, &s->shape, trainable, &values);
    bool as_it_is = s->raw && dtype != LK_BOOL && s->type->bits == 8 * lk_dtype_size(dtype);
    if (var && as_it_is)
        memcpy(values, s->raw, (size_t)(s->count * lk_dtype_size(dtype)));
    for (int64_t i = 0; var && !as_it_is && i < s->count; i++)
        lk_known_store(element(s, i), dtype, values, i);
    lk_extents shape = lk_extents_of(&s->shape);
    return lk_expr_of(b, s->type, &shape, var);
}

static lk_expr convert(lk_onnx_walk *walk, const stored *s, const char *name)
{
    lk_builder *b = &walk->builder;
    lk_onnx_role role = lk_onnx_role_of(walk->file, lk_onnx_text(name));
    bool is_number = walk->file->has_marks && role.mark == LK_ONNX_UNMARKED && s->count == 1;
    bool is_weight = name && lk_dtype_is_real(s->type->dtype) && !is_number && !role.setting;
    if (!s->count || role.decisive || (!is_weight && s->count <= LK_MOST_FOLDED))
        return as_known(b, s);
    if (!s->external) /* a loop, or copies of a weight, could repeat it without end */
        lk_builder_spend(b, s->count * lk_dtype_size(s->type->dtype));
    return as_parameter(b, s, name, is_weight && !role.statistic && role.mark != LK_ONNX_BUFFER);
}

lk_expr lk_onnx_tensor(lk_onnx_walk *walk, const Onnx__Tensor *tensor, const char *name)
{
    stored s = {tensor, lk_expr_type_of(tensor->data_type)};
    lk_status status = locate(walk, &s);
    if (status != LK_OK && name)
        status = lk_fail_context(status, "the initialiser '%s'", name);
    lk_expr value = lk_builder_check(&walk->builder, status) ? convert(walk, &s, name)
                                                             : &walk->builder.harmless;
    free(s.external);
    return value;
}

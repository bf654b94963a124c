/* A model's inputs: their sizes, from the file and the caller, and which axes become rows. */
#include "formats/onnx/import.h"

typedef struct input {
    const char *name;
    const lk_expr_type *type;
    const lk_given_input *given;
    bool is_constant;
    int batch_axis;
    lk_shape declared, shape; /* with LK_FREE for what is open */
} input;

bool lk_onnx_is_input(const lk_onnx_file *file, const Onnx__ValueInfo *info)
{
    return !lk_onnx_role_of(file, lk_onnx_text(info->name)).initializer;
}

const lk_expr_type *lk_onnx_declared_type(const Onnx__ValueInfo *info)
{
    return lk_expr_type_of(
        info->type && info->type->tensor_type ? info->type->tensor_type->elem_type : 0);
}

static int64_t size_of(const Onnx__Dimension *dim)
{
    return dim->has_dim_value && dim->dim_value >= 0 ? dim->dim_value : LK_FREE;
}

/* Time comes first in some recurrent models. */
static int find_batch_axis(const Onnx__Shape *shape, const lk_shape *sizes)
{
    if (sizes->rank < 2 || sizes->dims[1] != LK_FREE)
        return 0;
    return strcasestr(lk_onnx_text(shape->dim[1]->dim_param), "batch") ||
           (sizes->dims[0] != LK_FREE && sizes->dims[0] != 1);
}

static lk_status read_declared(const Onnx__ValueInfo *info, input *in)
{
    const Onnx__TensorType *tensor = info->type ? info->type->tensor_type : NULL;
    if (!tensor)
        return lk_fail(LK_ERR_DATA, "only tensors are supported, and it is none");
    if (!in->type->bits)
        return lk_fail(LK_ERR_DATA, "its element type is %s, which is not supported",
                       in->type->name);
    if (!tensor->shape && !in->given)
        return lk_fail(LK_ERR_DATA, "the file leaves its shape open; give its shape");
    size_t rank = tensor->shape ? tensor->shape->n_dim : (size_t)in->given->shape.rank;
    if (rank > LK_MAX_RANK)
        return lk_fail(LK_ERR_DATA, "a tensor may have at most %d axes", LK_MAX_RANK);
    in->declared.rank = (int)rank;
    for (size_t i = 0; i < rank; i++) {
        in->declared.dims[i] = tensor->shape ? size_of(tensor->shape->dim[i]) : LK_FREE;
    }
    in->batch_axis = tensor->shape ? find_batch_axis(tensor->shape, &in->declared) : 0;
    return LK_OK;
}

static bool has_open_sample(const input *in)
{
    for (int i = 0; i < in->declared.rank; i++)
        if (i != in->batch_axis && in->declared.dims[i] == LK_FREE)
            return true;
    return false;
}

static lk_status take_given_sizes(const lk_import *import, input *in)
{
    in->shape = in->declared;
    if (!in->given)
        return LK_OK;
    lk_shape given = in->given->shape;
    bool is_sequence = given.rank > 1 && given.dims[1] == LK_FREE;
    if (import->for_minibatches && !is_sequence && !has_open_sample(in))
        return LK_OK; /* whoever binds the input compares the samples */
    if (import->for_minibatches && in->batch_axis) {
        given.dims[0] = given.dims[1];
        given.dims[1] = LK_FREE;
    }
    bool fits = given.rank == in->declared.rank;
    for (int i = 0; fits && i < given.rank; i++)
        fits = given.dims[i] == in->declared.dims[i] || given.dims[i] == LK_FREE ||
               in->declared.dims[i] == LK_FREE;
    if (!fits)
        return lk_fail(LK_ERR_DATA, "it is %s, but the model takes %s",
                       lk_dims_text(&in->given->shape).text, lk_dims_text(&in->declared).text);
    in->shape = given;
    return LK_OK;
}

/* Reads the next input that is needed, from `*index` on. Its name is NULL after the last. */
static lk_status next_input(const lk_onnx_file *file, size_t *index, size_t *position, input *in)
{
    const Onnx__Graph *graph = file->model->graph;
    *in = (input){0};
    while (*index < graph->n_input) {
        const Onnx__ValueInfo *info = graph->input[(*index)++];
        const char *name = lk_onnx_text(info->name);
        if (!lk_onnx_is_input(file, info))
            continue;
        const lk_given_input *given = lk_import_given(file->import, name, (*position)++);
        lk_onnx_role role = lk_onnx_role_of(file, name);
        if (!role.needed)
            continue;
        *in = (input){name, lk_onnx_declared_type(info), given,
                      role.decisive && given && given->values};
        lk_status status = read_declared(info, in);
        if (status == LK_OK)
            status = take_given_sizes(file->import, in);
        return status == LK_OK ? LK_OK : lk_fail_context(status, "the input '%s'", name);
    }
    return LK_OK;
}

bool lk_onnx_sizes_are_known(const lk_onnx_file *file)
{
    size_t index = 0, position = 0;
    input in;
    while (next_input(file, &index, &position, &in) == LK_OK && in.name)
        if (lk_has_free_axis(&in.shape))
            return false;
    return true;
}

static lk_expr as_constant(lk_builder *b, const input *in)
{
    lk_extents shape = lk_extents_of(&in->shape);
    lk_known *values;
    lk_expr x = lk_expr_known(b, in->type, &shape, &values);
    for (int64_t i = 0, count = lk_expr_count(x); values && i < count; i++) {
        const lk_given_input *given = in->given;
        values[i] =
            given->dtype == LK_INT64
                ? lk_known_cast((lk_known){.integer = ((const int64_t *)given->values)[i]},
                                LK_ONNX_TYPE(INT64), in->type)
                : lk_known_cast((lk_known){.real = lk_value_get(given->values, given->dtype, i)},
                                LK_ONNX_TYPE(DOUBLE), in->type);
    }
    return x;
}

/* All inputs must agree on the batch. `first` is the first of them, or this one. */
static void make_rows(lk_builder *b, const input *in, const input *first, lk_extents *shape)
{
    int axis = in->batch_axis, time = 1 - axis;
    int64_t fixed = in->declared.dims[axis], size = in->shape.dims[axis];
    if (in == first)
        b->fixed_batch = lk_max(fixed, 0);
    if (!shape->rank || !size || (axis && !b->may_mix) || lk_max(fixed, 0) != b->fixed_batch ||
        (!b->may_mix && size != first->shape.dims[first->batch_axis]))
        lk_builder_fail(b, "the input '%s' is %s, and so lacks the axis of the batch", in->name,
                        lk_dims_text(&in->declared).text);
    shape->at[axis] = (lk_extent){1, LK_BY_BATCH, 1};
    if (shape->rank > 1 && shape->at[time].size == LK_FREE)
        shape->at[time] = (lk_extent){1, LK_BY_TIME, 1};
    for (int i = 0; i < shape->rank; i++)
        if (shape->at[i].size == LK_FREE)
            lk_builder_fail(b, "the input '%s' is %s, with an open size in axis %d; give its shape",
                            in->name, lk_dims_text(&in->declared).text, i);
}

static lk_expr as_input(lk_builder *b, const input *in, const input *first)
{
    lk_extents shape = lk_extents_of(&in->shape);
    if (!b->whole)
        make_rows(b, in, first, &shape);
    lk_shape sample = lk_extents_sample(&shape);
    bool is_sequence = lk_extents_symbols(&shape) & LK_BY_TIME;
    lk_var var = lk_builder_add(
        b, &lk_op_input, in->name, NULL, 0,
        lk_phrase_of("{shape: %s, type: %s, sequence: %s}", lk_shape_text(&sample).text,
                     lk_dtype_name(in->type->dtype), is_sequence ? "true" : "false")
            .text);
    if (!b->rows[LK_BY_BATCH])
        b->rows[LK_BY_BATCH] = var;
    if (is_sequence && !b->rows[LK_BY_TIME])
        b->rows[LK_BY_TIME] = var;
    return lk_expr_of(b, in->type, &shape, var);
}

static bool is_empty(const lk_shape *shape)
{
    return !lk_has_free_axis(shape) && !lk_shape_count(shape);
}

void lk_onnx_define_inputs(lk_onnx_walk *walk)
{
    lk_builder *b = &walk->builder;
    size_t index = 0, position = 0;
    input in, first = {0};
    while (lk_builder_check(b, next_input(walk->file, &index, &position, &in)) && in.name) {
        if (in.is_constant || is_empty(&in.shape))
            lk_onnx_define(walk, in.name, as_constant(b, &in));
        else if (first.name)
            lk_onnx_define(walk, in.name, as_input(b, &in, &first));
        else {
            first = in;
            lk_onnx_define(walk, in.name, as_input(b, &first, &first));
        }
    }
}

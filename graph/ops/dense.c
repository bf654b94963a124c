/* Layers that multiply by a weight. */
#include "graph/build.h"

static lk_shape weight_shape(const lk_op_call *call)
{
    return (lk_shape){
        2, {lk_get_int(call->attrs, "units"), lk_shape_count(&call->inputs[0]->type.shape)}};
}

/* The product of each flattened sample with a matrix. */
static lk_var times(lk_var x, lk_var matrix, bool transposed)
{
    lk_shape row = {2, {1, lk_shape_count(&x->type.shape)}};
    x = x->type.rows ? lk_flatten(x) : lk_reshape(x, &row);
    return lk_flatten(lk_matrix_product(x, false, matrix, transposed));
}

static lk_var dense_compose(const lk_op_call *call)
{
    lk_shape weight = weight_shape(call);
    lk_status status = lk_check_weight(call, &weight);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var y = times(call->inputs[0], call->inputs[1], true);
    if (call->input_count > 2)
        y = LK_EACH(ADD, y, call->inputs[2]);
    return lk_activate(y, call->attrs);
}

static lk_var dense_layer(const lk_op_call *call)
{
    lk_shape weight = weight_shape(call);
    return lk_layer_with_weight(call, &weight);
}

const lk_op_def lk_op_dense = {
    .name = "dense",
    .doc = "weight x + bias, on the flattened sample. `weight` is [units, inputs]. To tie it to "
           "another layer's, such as an `embedding`'s, give that as the second input, as in `in: "
           "[h, words.weight]`; a bias is then still created.",
    .min_inputs = 1,
    .max_inputs = 3,
    .attributes =
        (const lk_option[]){
            {"units", LK_OPTION_COUNT, NULL, "the number of outputs"},
            {"bias", LK_OPTION_BOOL, "true", "whether it has one"},
            LK_ACTIVATION_OPTION,
            LK_INIT_OPTIONS,
            {0},
        },
    .needs_name = true,
    .compose = dense_compose,
    .layer = dense_layer,
    .layer_inputs = 2,
};

static lk_shape table_shape(const lk_op_call *call)
{
    lk_shape weight = weight_shape(call);
    return (lk_shape){2, {weight.dims[1], weight.dims[0]}};
}

static lk_var embedding_compose(const lk_op_call *call)
{
    lk_shape table = table_shape(call);
    lk_status status = lk_check_weight(call, &table);
    if (status == LK_OK && table.dims[0] == 1)
        status = lk_fail(
            LK_ERR_SHAPE,
            "%s is one number, not a one-hot vector; declare it with 'classes', and give its index",
            lk_var_phrase(call->inputs[0]).text);
    return status == LK_OK ? times(call->inputs[0], call->inputs[1], false)
                           : lk_poison(call->graph, status);
}

static lk_var embedding_layer(const lk_op_call *call)
{
    lk_shape table = table_shape(call);
    return lk_layer_with_weight(call, &table);
}

const lk_op_def lk_op_embedding = {
    .name = "embedding",
    .doc =
        "The row of `weight`, [classes, units], that a one-hot x names; of any other x, the "
        "weighted sum of the rows. For a sparse input, it and its gradient touch only those rows.",
    .min_inputs = 1,
    .max_inputs = 2,
    .attributes = (const lk_option[]){{"units", LK_OPTION_COUNT, NULL, "the size of a row"},
                                      LK_INIT_OPTIONS,
                                      {0}},
    .needs_name = true,
    .compose = embedding_compose,
    .layer = embedding_layer,
};

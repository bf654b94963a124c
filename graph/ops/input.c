/* The leaves that a caller feeds. */
#include "graph/ops/move.h"

static lk_status declared_rows(const lk_op_call *call, lk_dim *rows)
{
    const lk_attr *sequence = lk_attr_get(call->attrs, "sequence");
    const char *name = sequence->kind == LK_ATTR_TEXT ? sequence->text : LK_DEFAULT_AXIS;
    lk_axis axis = {LK_AXIS_NAMED};
    *rows = LK_BATCH;
    if (sequence->kind == LK_ATTR_BOOL && !sequence->integer)
        return LK_OK;
    if ((sequence->kind != LK_ATTR_BOOL && sequence->kind != LK_ATTR_TEXT) || !*name ||
        strlen(name) >= sizeof axis.name)
        return lk_fail(LK_ERR_ARGUMENT,
                       "'sequence' is %s, but must be true, false, or a name of up to %zu bytes",
                       lk_attr_phrase(sequence).text, sizeof axis.name - 1);
    memcpy(axis.name, name, strlen(name));
    return lk_axis_intern(call->graph, axis, rows);
}

bool lk_input_is_sparse(const lk_node *input)
{
    const lk_attr *sparse = lk_attr_get(input->attrs, "sparse");
    return sparse ? sparse->integer : lk_attr_get(input->attrs, "classes") != NULL;
}

static lk_status declare_free_axes(const lk_op_call *call, lk_shape *shape)
{
    const lk_attr *given = lk_attr_get(call->attrs, "shape");
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == LK_FREE && !lk_get_int(call->attrs, "sparse"))
            LK_TRY(lk_axis_intern(call->graph, (lk_axis){LK_AXIS_FREE, .begin = i - shape->rank},
                                  &shape->dims[i]));
        else if (shape->dims[i] < 1)
            return lk_fail_at(LK_ERR_ARGUMENT, given->place,
                              "'shape' is %s, but each size must be a whole number of 1 or more",
                              lk_attr_phrase(given).text);
    }
    return LK_OK;
}

static lk_var input_layer(const lk_op_call *call)
{
    bool has_shape = lk_attr_get(call->attrs, "shape");
    if (has_shape == (lk_attr_get(call->attrs, "classes") != NULL))
        return lk_reject(call->graph, LK_ERR_ARGUMENT, "give either 'shape' or 'classes'%s",
                         has_shape ? ", not both" : "");
    lk_shape shape = lk_get_shape(call->attrs, has_shape ? "shape" : "classes");
    lk_type type = {lk_declared_dtype(call), LK_BATCH, shape};
    lk_status status = declared_rows(call, &type.rows);
    if (status == LK_OK)
        status = declare_free_axes(call, &type.shape);
    lk_var input = status == LK_OK ? lk_op_add_typed(call, &type) : lk_poison(call->graph, status);
    if (lk_poisoned(input) || !lk_input_is_sparse(input->node))
        return input;
    /* Every plan must know the same axes, so the one for its products comes about here. */
    size_t node_count = call->graph->nodes.count;
    lk_var trial = lk_expand(call->graph, input);
    bool failed = lk_poisoned(trial);
    lk_graph_truncate(call->graph, node_count);
    return failed ? trial : input;
}

/* A caller gives sequences one after the other, and a sparse input to the host alone. */
static lk_var supplied_compose(const lk_op_call *call)
{
    lk_var own = lk_output(call->node, 0);
    lk_var leaf = lk_node_add(call->graph, call->op, NULL, 0, NULL, &own->type, 1);
    if (lk_poisoned(leaf))
        return leaf;
    leaf->node->origin = own->node;
    return lk_input_is_sparse(own->node) ? lk_expand(call->graph, own) : lk_pack(leaf);
}

const lk_op_def lk_op_input = {
    .name = "input",
    .doc = "A value that the data give, one for each sample or step.",
    .attributes =
        (const lk_option[]){
            {"shape", LK_OPTION_INT, "null", "of a sample; for an executor, a size of -1 is free",
             .list_limit = LK_MAX_RANK},
            {"classes", LK_OPTION_COUNT, "null",
             "instead of a shape: the length of a one-hot vector"},
            {"sequence", LK_OPTION_ANY, "false",
             "true for a sequence on the axis `time`, or the name of another axis"},
            {"sparse", LK_OPTION_BOOL, "null",
             "whether only its entries are kept; by default, if it has classes"},
            LK_TYPE_OPTION,
            {0},
        },
    .needs_name = true,
    .compose = supplied_compose,
    .layer = input_layer,
    .lowering = LK_LOWER_LEAF,
};

/* The gradient that a caller gives for an output. */
const lk_op_def lk_op_seed = {
    .name = "root gradient", .compose = supplied_compose, .lowering = LK_LOWER_LEAF};

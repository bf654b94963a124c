/* Element-wise ops. They broadcast samples by NumPy's rule, and a lone sample over a batch. */
#include "graph/build.h"

static bool is_literal(lk_var x)
{
    return x->node->op == &lk_op_constant && !x->node->args.size;
}

lk_status lk_refuse_rows(lk_var a, lk_var b)
{
    bool both = lk_is_sequence(a->graph, a->type.rows) && lk_is_sequence(a->graph, b->type.rows);
    return lk_fail(
        LK_ERR_SHAPE, "%s is %s, but %s is %s; %s", lk_var_phrase(a).text,
        lk_rows_phrase(a->graph, a->type.rows).text, lk_var_phrase(b).text,
        lk_rows_phrase(a->graph, b->type.rows).text,
        both ? "if their lengths are equal, sequence_broadcast_as puts one on the other's axis"
             : "take one step with sequence_last, or repeat one with sequence_broadcast_as");
}

static lk_status broadcast_into(lk_type *type, const lk_var inputs[], int index)
{
    const lk_type *next = &inputs[index]->type;
    for (int i = 0; next->rows && i < index; i++)
        if (inputs[i]->type.rows && inputs[i]->type.rows != next->rows)
            return lk_refuse_rows(inputs[i], inputs[index]);
    lk_shape merged = {.rank = (int)lk_max(type->shape.rank, next->shape.rank)};
    for (int back = 1; back <= merged.rank; back++) {
        lk_dim a = back <= type->shape.rank ? type->shape.dims[type->shape.rank - back] : 1;
        lk_dim b = back <= next->shape.rank ? next->shape.dims[next->shape.rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return lk_fail(
                LK_ERR_SHAPE,
                "%s and %s do not fit: counted from the last, their sizes must be equal or 1",
                index == 1 ? lk_var_phrase(inputs[0]).text : lk_shape_text(&type->shape).text,
                lk_var_phrase(inputs[index]).text);
        merged.dims[merged.rank - back] = a == 1 ? b : a;
    }
    type->shape = merged;
    type->rows = type->rows ? type->rows : next->rows;
    return LK_OK;
}

/* Finds the one value type of the operands from `first` on, and converts literals to it. */
static lk_status unify(lk_map_op formula, lk_var operands[], int first, int count, lk_dtype *dtype)
{
    lk_var model = operands[first];
    for (int i = first; i < count && is_literal(model); i++)
        model = operands[i];
    *dtype = model->type.dtype;
    bool real = lk_dtype_is_real(*dtype);
    bool selects = formula == LK_MAP_EQUAL || formula == LK_MAP_LESS || formula == LK_MAP_WHERE;
    if (!real && (!lk_map_is_exact(formula) || (*dtype == LK_BOOL && !selects)))
        return lk_fail(LK_ERR_SHAPE, "%s is %s; cast it to a floating-point type",
                       lk_var_phrase(model).text, lk_dtype_name(*dtype));
    for (int i = first; i < count; i++) {
        lk_var x = operands[i];
        if (x->type.dtype == *dtype)
            continue;
        if (!is_literal(x))
            return lk_fail(LK_ERR_SHAPE, "%s is %s, but %s is %s; cast one of them",
                           lk_var_phrase(model).text, lk_dtype_name(*dtype), lk_var_phrase(x).text,
                           lk_dtype_name(x->type.dtype));
        double value = x->node->args.value;
        int64_t stored;
        lk_value_set(&stored, *dtype, 0, value);
        if (!real && lk_value_get(&stored, *dtype, 0) != value)
            return lk_fail(LK_ERR_SHAPE, "%s is %s, which cannot hold %s; cast it first",
                           lk_var_phrase(model).text, lk_dtype_name(*dtype),
                           lk_real_text(value).text);
        operands[i] = lk_number(model, value);
    }
    return LK_OK;
}

lk_var lk_each(lk_map_op formula, const lk_var inputs[])
{
    int count = lk_map_arity(formula);
    lk_var operands[LK_MAP_MAX_ARGS] = {inputs[0]};
    for (int i = 0; i < count; i++)
        if (lk_poisoned(operands[i] = inputs[i]))
            return inputs[i];
    lk_graph *graph = inputs[0]->graph;
    lk_type type = inputs[0]->type;
    lk_status status = unify(formula, operands, formula == LK_MAP_WHERE, count, &type.dtype);
    for (int i = 1; status == LK_OK && i < count; i++)
        status = broadcast_into(&type, inputs, i);
    if (status != LK_OK)
        return lk_poison(graph, status);
    if (formula == LK_MAP_WHERE)
        operands[0] = lk_cast(operands[0], LK_BOOL);
    if (formula == LK_MAP_EQUAL || formula == LK_MAP_LESS)
        type.dtype = LK_BOOL;
    return lk_node_add(graph, &lk_op_formulas[formula], operands, (size_t)count, NULL, &type, 1);
}

lk_var lk_activate(lk_var x, const lk_attr *attrs)
{
    static const lk_map_op activations[] = {LK_MAP_RELU, LK_MAP_TANH, LK_MAP_SIGMOID};
    for (size_t i = 0; i < LK_COUNT(activations); i++)
        if (lk_text_is(attrs, "activation", lk_op_formulas[activations[i]].name))
            return lk_each(activations[i], &x);
    return x;
}

static lk_var compose_formula(const lk_op_call *call)
{
    return lk_each(call->op->formula, call->inputs);
}

/* From left to right, over any number of inputs. */
static lk_var compose_chain(const lk_op_call *call)
{
    lk_var result = call->inputs[0];
    for (size_t i = 1; i < call->input_count; i++)
        result = lk_each(call->op->formula, (const lk_var[]){result, call->inputs[i]});
    return result;
}

/* Where it can, a rule reads only y, so that the input's memory is free sooner. */
static void negate_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = LK_EACH(NEGATE, dy[0]);
}

static void relu_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(IF_POSITIVE, y, dy[0]);
}

static void if_positive_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[1] = LK_EACH(IF_POSITIVE, node->inputs[0], dy[0]);
}

static void add_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = dx[1] = dy[0];
}

static void subtract_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = dy[0];
    dx[1] = LK_EACH(NEGATE, dy[0]);
}

static void multiply_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(MULTIPLY, dy[0], node->inputs[1]);
    dx[1] = LK_EACH(MULTIPLY, dy[0], node->inputs[0]);
}

static void divide_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(DIVIDE, dy[0], node->inputs[1]);
    dx[1] = LK_EACH(NEGATE, LK_EACH(MULTIPLY, dx[0], y));
}

static void where_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[1] = LK_EACH(WHERE, node->inputs[0], dy[0], lk_number(y, 0));
    dx[2] = LK_EACH(WHERE, node->inputs[0], lk_number(y, 0), dy[0]);
}

static void sqrt_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(DIVIDE, dy[0], LK_EACH(ADD, y, y));
}

static void exp_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(MULTIPLY, dy[0], y);
}

static void log_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(DIVIDE, dy[0], node->inputs[0]);
}

static void tanh_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(SUBTRACT, lk_number(y, 1), LK_EACH(MULTIPLY, y, y)));
}

static void sigmoid_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(MULTIPLY, y, LK_EACH(SUBTRACT, lk_number(y, 1), y)));
}

#define ENTRY(FORMULA, op_name, arity, rule, text)     \
    [LK_MAP_##FORMULA] = {.name = (op_name),           \
                          .doc = (text),               \
                          .min_inputs = (arity),       \
                          .max_inputs = (arity),       \
                          .free_axes = true,           \
                          .compose = compose_formula,  \
                          .lowering = LK_LOWER_MAP,    \
                          .formula = LK_MAP_##FORMULA, \
                          .gradient = (rule)}

const lk_op_def lk_op_formulas[LK_MAP_OP_COUNT] = {
    ENTRY(NEGATE, "negate", 1, negate_gradient, "-x."),
    ENTRY(RELU, "relu", 1, relu_gradient, "max(x, 0). Its gradient at 0 is 0."),
    ENTRY(ADD, "add", 2, add_gradient, NULL),
    ENTRY(SUBTRACT, "subtract", 2, subtract_gradient, "a - b."),
    ENTRY(MULTIPLY, "multiply", 2, multiply_gradient, NULL),
    ENTRY(EQUAL, "equal", 2, NULL, "a == b, as bool."),
    ENTRY(LESS, "less", 2, NULL, "a < b, as bool."),
    ENTRY(IF_POSITIVE, "if_positive", 2, if_positive_gradient, NULL),
    ENTRY(WHERE, "where", 3, where_gradient, "Of (c, a, b): a where c is not 0, else b."),
    ENTRY(SQRT, "sqrt", 1, sqrt_gradient, "The square root."),
    ENTRY(EXP, "exp", 1, exp_gradient, "e to the x."),
    ENTRY(LOG, "log", 1, log_gradient, "The natural logarithm."),
    ENTRY(TANH, "tanh", 1, tanh_gradient, "The hyperbolic tangent."),
    ENTRY(SIGMOID, "sigmoid", 1, sigmoid_gradient, "1 / (1 + exp(-x))."),
    ENTRY(DIVIDE, "divide", 2, divide_gradient, "a / b."),
};

const lk_op_def lk_op_add = {
    .name = "add",
    .doc = "The sum of two or more inputs.",
    .min_inputs = 2,
    .max_inputs = SIZE_MAX,
    .free_axes = true,
    .compose = compose_chain,
    .formula = LK_MAP_ADD,
};

const lk_op_def lk_op_multiply = {
    .name = "multiply",
    .doc = "The product of two or more inputs.",
    .min_inputs = 2,
    .max_inputs = SIZE_MAX,
    .free_axes = true,
    .compose = compose_chain,
    .formula = LK_MAP_MULTIPLY,
};

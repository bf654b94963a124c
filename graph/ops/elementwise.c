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
    lk_status status =
        unify(formula, operands, count > 1 && formula == LK_MAP_WHERE, count, &type.dtype);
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

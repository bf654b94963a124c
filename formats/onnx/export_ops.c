/* The primitives within a sample. */
#include "formats/onnx/export_state.h"

#include <ctype.h>
#include <math.h>

/* In postfix: an operand's letter, a number, or an op with the count of its inputs. */
static const char EXPM1[] = /* these two keep their digits near 0 */
    "a Abs1 1 Less2 a 0.5 Mul2 Tanh1 2 Mul2 1 a 0.5 Mul2 Tanh1 Sub2 Div2 a Exp1 1 Sub2 Where3";
static const char LOG1P[] =
    "a 1 Add2 Log1 a Abs1 1 Less2 a a 1 Add2 1 Sub2 Sub2 a 1 Add2 Div2 0 Where3 Add2";
static const char *const formulas[LK_MAP_OP_COUNT] = {
    [LK_MAP_NEGATE] = "a Neg1",
    [LK_MAP_RELU] = "a Relu1",
    [LK_MAP_ABS] = "a Abs1",
    [LK_MAP_MAXIMUM] = "a b Max2",
    [LK_MAP_MINIMUM] = "a b Min2",
    [LK_MAP_ADD] = "a b Add2",
    [LK_MAP_SUBTRACT] = "a b Sub2",
    [LK_MAP_MULTIPLY] = "a b Mul2",
    [LK_MAP_EQUAL] = "a b Equal2",
    [LK_MAP_LESS] = "a b Less2",
    [LK_MAP_IF_POSITIVE] = "a 0 Greater2 b 0 Where3",
    [LK_MAP_WHERE] = "a b c Where3",
    [LK_MAP_SQRT] = "a Sqrt1",
    [LK_MAP_EXP] = "a Exp1",
    [LK_MAP_LOG] = "a Log1",
    [LK_MAP_TANH] = "a Tanh1",
    [LK_MAP_SIGMOID] = "a Sigmoid1",
    [LK_MAP_FLOOR] = "a Floor1",
    [LK_MAP_EXPM1] = EXPM1,
    [LK_MAP_LOG1P] = LOG1P,
    [LK_MAP_NORMAL_CDF] = "a 0.70710678118654752 Mul2 Erf1 1 Add2 0.5 Mul2",
    [LK_MAP_SIN] = "a Sin1",
    [LK_MAP_COS] = "a Cos1",
    [LK_MAP_ASIN] = "a Asin1",
    [LK_MAP_ACOS] = "a Acos1",
    [LK_MAP_SINH] = "a Sinh1",
    [LK_MAP_COSH] = "a Cosh1",
    [LK_MAP_POW] = "a b Pow2",
    [LK_MAP_LOG_ADD_EXP] = "a b Max2 a b Equal2 0 a b Sub2 Abs1 Neg1 Where3 Exp1 1 Add2 Log1 Add2",
    [LK_MAP_DIVIDE] = "a b Div2",
    [LK_MAP_MULTIPLY_ADD] = "a b Mul2 c Add2",
    [LK_MAP_NORMALIZE] = "a b Sub2 c Mul2 d Add2",
};

/* For the types that ONNX, or its usual runtime, lacks an op for. */
static const char *formula_for(lk_map_op formula, lk_dtype dtype)
{
    if (dtype == LK_BOOL && formula != LK_MAP_EQUAL)
        return formula == LK_MAP_LESS ? "a Not1 b And2" : "a b And2 a Not1 c And2 Or2";
    if (formula == LK_MAP_RELU && !lk_dtype_is_real(dtype))
        return "a 0 Max2";
    if (formula == LK_MAP_COS && dtype == LK_FLOAT64)
        return "a 1.5707963267948966 Add2 Sin1";
    return formulas[formula];
}

static const char *evaluate(lk_export *e, const char *formula, lk_dtype dtype,
                            const char *const operands[])
{
    const char *stack[8] = {""};
    size_t depth = 0;
    for (const char *at = formula; *at; at += strspn(at, " ")) {
        int length = (int)strcspn(at, " ");
        if (isupper((unsigned char)*at)) {
            stack[depth] = NULL;
            depth -= (size_t)(at[length - 1] - '0');
            stack[depth] =
                lk_export_node(e->w, lk_phrase_of("%.*s", length - 1, at).text, stack + depth);
        } else {
            stack[depth] = islower((unsigned char)*at)
                               ? operands[*at - 'a']
                               : lk_export_number(e->w, dtype, lk_parse_real(at, NULL));
        }
        depth++;
        at += length;
    }
    return stack[0];
}

static int lead_of(const lk_export *e, lk_var x)
{
    return lk_export_lead(e, x->type.rows, NULL);
}

/* Samples broadcast against each other from their last axes, and rows stay with rows. */
static const char *aligned(lk_export *e, const lk_node *node, size_t index)
{
    lk_var x = node->inputs[index];
    int missing = x->type.rows ? node->outputs[0].type.shape.rank - x->type.shape.rank : 0;
    return lk_export_widen(e->w, e->values[x->id], lead_of(e, x), missing);
}

static const char *map(lk_export *e, const lk_node *node)
{
    const char *operands[LK_MAP_MAX_ARGS] = {0};
    lk_dtype dtype = node->inputs[node->input_count - 1]->type.dtype;
    const char *formula = formula_for(node->op->formula, dtype);
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = aligned(e, node, i);
    return formula ? evaluate(e, formula, dtype, operands) : lk_export_refuse(e);
}

static const char *constant(lk_export *e, const lk_node *node)
{
    lk_dtype dtype = node->outputs[0].type.dtype;
    if (!node->args.size)
        return lk_export_number(e->w, dtype, node->args.value);
    return lk_export_cast(e->w, LK_NODE(e->w, "Squeeze", lk_export_size_of(e, node->args.size)),
                          lk_dtype_name(dtype));
}

static const char *cast(lk_export *e, const lk_node *node)
{
    return lk_export_cast(e->w, lk_export_input(e, node, 0),
                          lk_dtype_name(node->outputs[0].type.dtype));
}

static const char *broadcast(lk_export *e, const lk_node *node)
{
    const char *x = aligned(e, node, 0);
    return LK_NODE(e->w, "Expand", x, lk_export_shape_of(e, &node->outputs[0].type));
}

static const char *same(lk_export *e, const lk_node *node)
{
    return lk_export_input(e, node, 0);
}

static const char *view(lk_export *e, const lk_node *node)
{
    const lk_type *from = &node->inputs[0]->type, *to = &node->outputs[0].type;
    if (from->rows != to->rows &&
        (lk_is_sequence(e->graph, from->rows) || lk_is_sequence(e->graph, to->rows)))
        return lk_export_refuse(e);
    if (from->rows != to->rows || lk_has_free_axis(&to->shape))
        return lk_export_reshape(e, same(e, node), to);
    int64_t sizes[LK_EXPORT_MAX_LEAD + LK_MAX_RANK] = {0}; /* a 0 keeps a size */
    int lead = lead_of(e, node->inputs[0]);
    memcpy(sizes + lead, to->shape.dims, sizeof to->shape.dims);
    return LK_NODE(e->w, "Reshape", same(e, node),
                   lk_export_list(e->w, sizes, (size_t)lead + (size_t)to->shape.rank));
}

static const char *reordered(lk_export *e, lk_var x, const uint8_t order[])
{
    int64_t axes[LK_EXPORT_MAX_LEAD + LK_MAX_RANK];
    int lead = lead_of(e, x), rank = lead + x->type.shape.rank;
    for (int i = 0; i < rank; i++)
        axes[i] = i < lead ? i : lead + order[i - lead];
    const char *y = LK_NODE(e->w, "Transpose", e->values[x->id]);
    lk_export_ints(e->w, "perm", axes, (size_t)rank);
    return y;
}

static const char *permute(lk_export *e, const lk_node *node)
{
    return reordered(e, node->inputs[0], node->args.order);
}

static int axis_of(const lk_export *e, const lk_node *node)
{
    return lead_of(e, node->inputs[0]) + node->args.first_axis;
}

static const char *part(lk_export *e, const lk_node *node)
{
    int64_t first = node->args.firsts[0];
    int64_t size = node->outputs[0].type.shape.dims[node->args.first_axis];
    return lk_export_slice(e->w, same(e, node), axis_of(e, node), first, first + size);
}

/* Each part brings the zeros before it, and the last those after it too. */
static const char *join(lk_export *e, const lk_node *node)
{
    const lk_shape *shape = &node->outputs[0].type.shape;
    const char *parts[LK_MAX_PARTS + 1] = {0};
    int axis = axis_of(e, node), rank = lead_of(e, node->inputs[0]) + shape->rank;
    int64_t end = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        int64_t pads[2 * (LK_EXPORT_MAX_LEAD + LK_MAX_RANK)] = {0};
        pads[axis] = node->args.firsts[i] - end;
        end = node->args.firsts[i] + node->inputs[i]->type.shape.dims[node->args.first_axis];
        pads[rank + axis] =
            i + 1 < node->input_count ? 0 : shape->dims[node->args.first_axis] - end;
        parts[i] = lk_export_input(e, node, i);
        if (pads[axis] || pads[rank + axis])
            parts[i] = LK_NODE(e->w, "Pad", parts[i], lk_export_list(e->w, pads, 2 * (size_t)rank));
    }
    if (node->input_count == 1)
        return parts[0];
    const char *y = lk_export_node(e->w, "Concat", parts);
    lk_export_int(e->w, "axis", axis);
    return y;
}

static const char *transposed_if(lk_export *e, bool wanted, lk_var x)
{
    uint8_t order[LK_MAX_RANK];
    for (int i = 0, last = x->type.shape.rank - 1; i <= last; i++)
        order[i] = (uint8_t)(i == last ? i - 1 : i == last - 1 ? last : i);
    return wanted ? reordered(e, x, order) : e->values[x->id];
}

static const char *product(lk_export *e, const lk_node *node)
{
    if (node->op == &lk_op_matmul && (node->args.transpose_a || node->inputs[1]->type.rows))
        return lk_export_refuse(e);
    const char *a = transposed_if(e, node->args.transpose_a, node->inputs[0]);
    return LK_NODE(e->w, "MatMul", a, transposed_if(e, node->args.transpose_b, node->inputs[1]));
}

/* Over several axes, the index is that of the flat sample. */
static const char *find_greatest(lk_export *e, const lk_node *node)
{
    const char *x = same(e, node);
    bool is_flat = node->args.axis_count != 1;
    int64_t sizes[LK_EXPORT_MAX_LEAD + 1] = {0};
    int axis = axis_of(e, node);
    if (is_flat) {
        sizes[axis] = -1;
        x = LK_NODE(e->w, "Reshape", x, lk_export_list(e->w, sizes, (size_t)axis + 1));
    }
    x = LK_NODE(e->w, "ArgMax", x);
    lk_export_int(e->w, "axis", axis);
    return is_flat ? lk_export_reshape(e, x, &node->outputs[0].type) : x;
}

/* Padded steps become what changes no result. */
static const char *without_padding(lk_export *e, lk_var x, lk_reduce_op op)
{
    if (!lk_var_is_sequence(x) || !lk_export_axis_of(e, x->type.rows)->lengths)
        return e->values[x->id];
    const char *mask =
        lk_export_widen(e->w, lk_export_mask(e, x->type.rows), 2, x->type.shape.rank);
    return lk_export_where(e, mask, e->values[x->id], x->type.dtype,
                           op == LK_REDUCE_MAX   ? -INFINITY
                           : op == LK_REDUCE_SUM ? 0.0
                                                 : 1.0);
}

static const char *reduce(lk_export *e, const lk_node *node)
{
    const lk_args *args = &node->args;
    if (args->reduce == LK_REDUCE_ARGMAX)
        return find_greatest(e, node);
    int64_t axes[LK_EXPORT_MAX_LEAD + LK_MAX_RANK] = {0, 1};
    size_t lead = args->over_rows ? (size_t)lead_of(e, node->inputs[0]) : 0, count = lead;
    for (int i = 0; i < args->axis_count; i++)
        axes[count++] = axis_of(e, node) + i;
    const char *y = lead ? without_padding(e, node->inputs[0], args->reduce) : same(e, node);
    if (args->reduce == LK_REDUCE_SUM) {
        y = LK_NODE(e->w, "ReduceSum", y, lk_export_list(e->w, axes, count));
    } else {
        y = LK_NODE(e->w, args->reduce == LK_REDUCE_MAX ? "ReduceMax" : "ReduceProd", y);
        lk_export_ints(e->w, "axes", axes, count);
    }
    return lead ? LK_NODE(e->w, "Squeeze", y, lk_export_list(e->w, axes, lead)) : y;
}

/* An index outside the axis gives 0, where ONNX would fail. */
static const char *take(lk_export *e, const lk_node *node)
{
    lk_var x = node->inputs[0], indices = node->inputs[1];
    const lk_type *type = &node->outputs[0].type;
    const char *length =
        LK_NODE(e->w, "Squeeze", lk_export_size_of(e, x->type.shape.dims[node->args.first_axis]));
    const char *const operands[] = {e->values[indices->id], length};
    const char *valid = evaluate(e, "a 0 GreaterOrEqual2 a b Less2 And2", LK_INT64, operands);
    const char *safe = lk_export_where(e, valid, operands[0], LK_INT64, 0), *y;
    int rank = lead_of(e, indices) + indices->type.shape.rank;
    if (axis_of(e, node)) {
        y = LK_NODE(e->w, "GatherND", same(e, node), lk_export_widen(e->w, safe, rank, 1));
        lk_export_int(e->w, "batch_dims", axis_of(e, node));
    } else {
        y = LK_NODE(e->w, "Gather", same(e, node), safe);
    }
    valid = lk_export_widen(e->w, valid, rank, type->shape.rank - indices->type.shape.rank);
    return lk_export_where(e, valid, y, type->dtype, 0);
}

static const char *running_sum(lk_export *e, const lk_node *node)
{
    const char *y =
        LK_NODE(e->w, "CumSum", same(e, node), lk_export_number(e->w, LK_INT64, axis_of(e, node)));
    lk_export_int(e->w, "reverse", node->args.transpose_a);
    return y;
}

static const char *top(lk_export *e, const lk_node *node)
{
    LK_NODE(e->w, "TopK", same(e, node),
            LK_INTS(e->w, node->outputs[0].type.shape.dims[node->args.first_axis]));
    char **outputs = lk_export_outputs(e->w, 2);
    return outputs ? outputs[1] : "";
}

const char *lk_export_primitive(lk_export *e, const lk_node *node)
{
    static const struct {
        const char *name;
        lk_export_fn *write;
    } primitives[] = {
        {"constant", constant},   {"cast", cast},
        {"broadcast", broadcast}, {"stop_gradient", same},
        {"view", view},           {"permute", permute},
        {"part", part},           {"join", join},
        {"matmul", product},      {"batched matmul", product},
        {"reduce", reduce},       {"take", take},
        {"scan", running_sum},    {"top", top},
        {"move", lk_export_move},
    };
    if (node->op->lowering == LK_LOWER_HOST || node->outputs[0].type.dtype == LK_BFLOAT16)
        return lk_export_refuse(e);
    for (size_t i = 0; i < LK_COUNT(primitives); i++)
        if (strcmp(primitives[i].name, node->op->name) == 0)
            return primitives[i].write(e, node);
    return node->op->lowering == LK_LOWER_MAP ? map(e, node) : lk_export_refuse(e);
}

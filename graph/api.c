/* The public calls that build and describe a graph. */
#include "graph/inference.h"

static const lk_option graph_options[] = {
    {"seed", LK_OPTION_WHOLE, "0", "of initial values and random ops"},
    {"precision", LK_OPTION_WORD, "float32", "the default value type, or mixed",
     "float32 float64 bfloat16"},
    {0},
};

lk_status lk_graph_create(const char *options, lk_graph **out)
{
    if (!out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_graph_create: out is NULL");
    *out = NULL;
    lk_attr *settings;
    LK_TRY(lk_options_read(options, graph_options, "a graph", &settings));
    lk_status status = lk_graph_new((uint64_t)lk_get_int(settings, "seed"),
                                    lk_dtype_named(lk_get_text(settings, "precision")), out);
    lk_attr_free(settings);
    return status;
}

static lk_var declare(lk_graph *graph, const lk_op_def *op, const char *name, const char *options)
{
    if (!graph || !name || !*name)
        return lk_reject(graph, LK_ERR_ARGUMENT, "lk_%s needs a graph and a name", op->name);
    lk_attr *attrs;
    lk_status status = lk_options_parse(options, &attrs);
    return status != LK_OK          ? lk_poison(graph, status)
           : op == &lk_op_parameter ? lk_declare_parameter(graph, name, attrs)
                                    : lk_op_apply(graph, op, name, attrs, NULL, 0);
}

lk_var lk_input(lk_graph *graph, const char *name, const char *options)
{
    return declare(graph, &lk_op_input, name, options);
}

lk_var lk_parameter(lk_graph *graph, const char *name, const char *options)
{
    return declare(graph, &lk_op_parameter, name, options);
}

lk_var lk_constant(lk_graph *graph, double value)
{
    if (!graph)
        return NULL;
    lk_attr *attrs = lk_attr_new(LK_ATTR_MAP);
    if (lk_attr_put(attrs, "value", lk_attr_real(value)) == LK_OK)
        return lk_op_apply(graph, &lk_op_constant, NULL, attrs, NULL, 0);
    lk_attr_free(attrs);
    return lk_poison(graph, LK_ERR_NOMEM);
}

/* Leaves only the op's attributes in `attrs`, and the name, if there is one, in `*name`. */
static lk_status split_options(lk_attr *attrs, const char *op_name, const lk_op_def **op,
                               char **name)
{
    if (lk_attr_get(attrs, "op"))
        return lk_fail(LK_ERR_ARGUMENT, "'op' is not an option; the first argument names the op");
    LK_TRY(lk_attr_put(attrs, "op", lk_attr_text(op_name ? op_name : "")));
    LK_TRY(lk_op_select(attrs, op));
    lk_attr_remove(attrs, "op");
    const lk_attr *given = lk_attr_get(attrs, "name");
    if (given && (!given->text || !*given->text))
        return lk_fail(LK_ERR_ARGUMENT, "'name' is %s, but must be text",
                       lk_attr_phrase(given).text);
    if (given && !(*name = lk_format("%s", given->text)))
        return LK_ERR_NOMEM;
    lk_attr_remove(attrs, "name");
    return LK_OK;
}

static lk_var apply(lk_graph *graph, const char *op_name, const lk_var inputs[], size_t count,
                    const char *options)
{
    const lk_op_def *op = NULL;
    lk_attr *attrs;
    char *name = NULL;
    lk_status status = lk_options_parse(options, &attrs);
    if (status == LK_OK)
        status = split_options(attrs, op_name, &op, &name);
    if (status != LK_OK) {
        lk_attr_free(attrs);
        return lk_poison(graph, status);
    }
    lk_var result = lk_op_apply(graph, op, name, attrs, inputs, count);
    if (lk_poisoned(result)) {
        status = lk_var_status(result);
        result = lk_poison(graph, lk_fail_context(status, "%s", name ? name : op->name));
    }
    free(name);
    return result;
}

lk_var lk_apply(const char *op, const lk_var inputs[], size_t count, const char *options)
{
    if (!inputs || !count)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (lk_poisoned(inputs[i]))
            return inputs[i];
    return apply(inputs[0]->graph, op, inputs, count, options);
}

lk_var lk_apply0(const char *op, lk_graph *graph, const char *options)
{
    return graph ? apply(graph, op, NULL, 0, options) : NULL;
}

lk_var lk_apply1(const char *op, lk_var x, const char *options)
{
    return lk_apply(op, &x, 1, options);
}

lk_var lk_apply2(const char *op, lk_var a, lk_var b, const char *options)
{
    return lk_apply(op, (const lk_var[]){a, b}, 2, options);
}

lk_var lk_placeholder(lk_var like, const char *options)
{
    return lk_apply1(lk_op_placeholder.name, like, options);
}

lk_status lk_var_type(lk_var var, lk_dtype *dtype, lk_shape *shape, bool *batched)
{
    LK_TRY(lk_var_status(var));
    if (lk_waits(var))
        return lk_vars_check(&var, 1);
    if (dtype)
        *dtype = var->type.dtype;
    for (int i = 0; shape && i < LK_MAX_RANK; i++)
        shape->dims[i] =
            var->node->open_sizes >> i & 1 ? LK_FREE : lk_max(var->type.shape.dims[i], LK_FREE);
    if (shape)
        shape->rank = var->type.shape.rank;
    if (batched)
        *batched = var->type.rows != 0;
    return LK_OK;
}

bool lk_var_is_sequence(lk_var var)
{
    return !lk_poisoned(var) && lk_is_sequence(var->graph, var->type.rows);
}

const char *lk_var_name(lk_var var)
{
    return lk_poisoned(var) ? NULL
           : lk_waits(var)  ? var->node->wanted_name
                            : lk_settled(var)->node->name;
}

lk_var lk_graph_find(lk_graph *graph, const char *name)
{
    if (!graph || !name)
        return lk_reject(graph, LK_ERR_ARGUMENT, "lk_graph_find needs a graph and a name");
    lk_var found = lk_var_named(graph, name);
    if (found)
        return found;
    lk_hint hint = {.wrong = name};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const lk_node *node = graph->nodes.items[i];
        if (node->name && node->op != &lk_op_parameter)
            lk_hint_offer(&hint, node->name);
    }
    return lk_reject(graph, LK_ERR_ARGUMENT, "unknown name '%s'; %s", name,
                     lk_hint_text(&hint).text);
}

size_t lk_graph_parameter_count(const lk_graph *graph)
{
    return graph ? graph->parameters.count : 0;
}

lk_var lk_graph_parameter(lk_graph *graph, size_t index)
{
    if (index >= lk_graph_parameter_count(graph))
        return lk_reject(graph, LK_ERR_ARGUMENT, "there is no parameter %zu", index);
    return graph->parameters.items[index];
}

/* The op table, and applying its ops in a user's graph. */
#include "graph/op.h"

#include "graph/aliases.h"
#include "graph/inference.h"
#include "graph/ops/move.h"
#include "graph/user_ops.h"

#define ONE(name) (&(const lk_op_family){&lk_op_##name, 1})
#define FORMULA(name) (&(const lk_op_family){&lk_op_formulas[LK_MAP_##name], 1})

/* In the order of the manual. */
static const lk_op_family *const families[] = {
    ONE(input),
    ONE(parameter),
    ONE(constant),
    ONE(dense),
    ONE(embedding),
    ONE(conv),
    ONE(conv_transpose),
    ONE(max_pool),
    ONE(average_pool),
    ONE(max_unpool),
    ONE(roi_pool),
    ONE(crop),
    ONE(global_average_pool),
    ONE(batch_norm),
    ONE(dropout),
    ONE(residual_block),
    ONE(lstm),
    ONE(gru),
    ONE(rnn),
    ONE(gru_cell),
    ONE(rnn_stack),
    ONE(stabilizer),
    FORMULA(RELU),
    FORMULA(TANH),
    FORMULA(SIGMOID),
    ONE(cross_entropy_with_softmax),
    ONE(classification_error),
    ONE(add),
    FORMULA(SUBTRACT),
    ONE(multiply),
    FORMULA(DIVIDE),
    FORMULA(NEGATE),
    FORMULA(SQRT),
    FORMULA(EXP),
    FORMULA(LOG),
    FORMULA(EXPM1),
    FORMULA(LOG1P),
    FORMULA(LOG_ADD_EXP),
    FORMULA(POW),
    FORMULA(ABS),
    FORMULA(FLOOR),
    FORMULA(SIN),
    FORMULA(COS),
    FORMULA(ASIN),
    FORMULA(ACOS),
    FORMULA(SINH),
    FORMULA(COSH),
    FORMULA(MAXIMUM),
    FORMULA(MINIMUM),
    FORMULA(EQUAL),
    FORMULA(LESS),
    FORMULA(WHERE),
    ONE(reshape),
    ONE(transpose),
    ONE(slice),
    ONE(concat),
    ONE(cast),
    ONE(stop_gradient),
    ONE(alias),
    ONE(block),
    ONE(placeholder),
    ONE(past_value),
    ONE(future_value),
    ONE(sequence_attention),
    &lk_ops_pointwise,
    &lk_ops_softmax,
    &lk_ops_reductions,
    &lk_ops_products,
    &lk_ops_indexing,
    &lk_ops_random,
    &lk_ops_sampling,
    &lk_ops_regrouping,
    &lk_ops_along_sequences,
    &lk_ops_between_axes,
    &lk_ops_with_padding,
    &lk_ops_within_samples,
    &lk_ops_with_state,
    &lk_ops_losses,
    &lk_ops_sampled,
    &lk_ops_ctc,
    &lk_ops_edit_distance,
    &lk_ops_ranking,
    &lk_ops_dot_product,
    &lk_ops_multi_head,
    &lk_ops_positions,
    &lk_ops_transformer,
};

static size_t built_in_count(void)
{
    size_t count = 0;
    for (size_t i = 0; i < LK_COUNT(families); i++)
        count += families[i]->count;
    return count;
}

size_t lk_op_count(void)
{
    return built_in_count() + lk_user_op_count();
}

const lk_op_def *lk_op_at(size_t index)
{
    for (size_t i = 0; i < LK_COUNT(families); index -= families[i++]->count)
        if (index < families[i]->count)
            return &families[i]->ops[index];
    return lk_user_op_at(index);
}

static const char *name_at(size_t index)
{
    return lk_op_at(index)->name;
}

const lk_op_def *lk_op_named(const char *name)
{
    const lk_alias *alias = lk_alias_named(name);
    name = alias ? alias->op : name;
    for (size_t i = 0; name && i < LK_COUNT(families); i++)
        for (size_t k = 0; k < families[i]->count; k++)
            if (strcmp(families[i]->ops[k].name, name) == 0)
                return &families[i]->ops[k];
    for (size_t i = 0; name && i < lk_user_op_count(); i++)
        if (strcmp(lk_user_op_at(i)->name, name) == 0)
            return lk_user_op_at(i);
    return NULL;
}

lk_status lk_op_select(const lk_attr *map, const lk_op_def **op)
{
    const lk_alias *alias = lk_alias_named(lk_get_text(map, "op"));
    if (alias && !alias->op)
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(map, "op"), "CNTK's %s is no op here. %s",
                          alias->name, alias->note);
    if (alias && (*op = lk_op_named(alias->name)))
        return LK_OK;
    size_t index;
    LK_TRY(lk_options_select(map, "op", "layer", name_at, lk_op_count(), &index));
    *op = lk_op_at(index);
    return LK_OK;
}

lk_var lk_op_add_typed(const lk_op_call *call, const lk_type *type)
{
    lk_var var = lk_node_add(call->graph, call->op, call->inputs, call->input_count, NULL, type, 1);
    if (!lk_poisoned(var) && !(var->node->attrs = lk_attr_copy(call->attrs)))
        return lk_poison(call->graph, LK_ERR_NOMEM);
    return lk_node_name(var, call->name);
}

/* The composition is built once just for its type, and dropped. */
lk_var lk_op_add_whole(const lk_op_call *call, const lk_var inputs[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (lk_poisoned(inputs[i]))
            return inputs[i];
    lk_op_call whole = *call;
    whole.inputs = inputs;
    whole.input_count = count;
    size_t node_count = call->graph->nodes.count;
    lk_var trial = call->op->compose(&whole);
    bool failed = lk_poisoned(trial);
    lk_type type = failed ? (lk_type){0} : trial->type;
    lk_graph_truncate(call->graph, node_count);
    return failed ? trial : lk_op_add_typed(&whole, &type);
}

static lk_status check_axes(const lk_op_call *call)
{
    const lk_op_def *op = call->op;
    for (size_t i = 0; !op->free_axes && i < call->input_count; i++)
        if (lk_has_free_axis(&call->inputs[i]->type.shape))
            return lk_fail(LK_ERR_SHAPE,
                           "%s has a free axis, which %s does not take; reduce over it, or use "
                           "to_sequence_like",
                           lk_var_phrase(call->inputs[i]).text, op->name);
    return op->takes == LK_ANY_ROWS
               ? LK_OK
               : lk_check_sequence(call->inputs[0], op->takes == LK_ANY_SEQUENCE);
}

static lk_status check_call(const lk_op_call *call, lk_attr *attrs)
{
    static const lk_option no_attributes[] = {{0}};
    const lk_op_def *op = call->op;
    if (!attrs)
        return LK_ERR_NOMEM;
    LK_TRY(lk_options_check(attrs, op->attributes ? op->attributes : no_attributes, op->name));
    if (call->input_count >= op->min_inputs && call->input_count <= op->max_inputs)
        return LK_OK;
    lk_phrase most = lk_phrase_of(" to %zu", op->max_inputs);
    const char *or_more = op->max_inputs == SIZE_MAX                      ? " or more"
                          : op->max_inputs > op->min_inputs && !op->layer ? most.text
                                                                          : "";
    return lk_fail(LK_ERR_ARGUMENT, "%s takes %zu%s input%s, but has %zu", op->name, op->min_inputs,
                   or_more, op->min_inputs == 1 && !*or_more ? "" : "s", call->input_count);
}

/* Whether the call gives data alone, so that the op's `layer` must create the parameters. */
static bool gives_only_data(const lk_op_call *call)
{
    const lk_op_def *op = call->op;
    for (size_t i = op->min_inputs; i < call->input_count; i++)
        if (i >= op->layer_inputs || call->inputs[i]->node->open_sizes) /* data has none */
            return false;
    return true;
}

static lk_var add_call(const lk_op_call *call)
{
    const lk_op_def *op = call->op;
    size_t count = call->input_count;
    bool is_layer = op->layer && gives_only_data(call);
    lk_status status = is_layer && count ? lk_vars_check(call->inputs, count) : LK_OK;
    if (status == LK_OK)
        status = check_axes(call);
    return status != LK_OK ? lk_poison(call->graph, status)
           : is_layer      ? op->layer(call)
                           : lk_add_inferring(call);
}

static lk_var add_when_ready(lk_op_call call)
{
    lk_phrase numbered = lk_phrase_of("%s_%zu", call.op->name, call.graph->nodes.count);
    lk_var *settled;
    for (size_t i = 0; i < call.input_count; i++)
        if (lk_waits(call.inputs[i]))
            return lk_wait_for_inputs(&call);
    if (LK_NEW(settled, call.input_count) != LK_OK)
        return lk_poison(call.graph, LK_ERR_NOMEM);
    for (size_t i = 0; i < call.input_count; i++)
        settled[i] = lk_settled(call.inputs[i]);
    call.inputs = settled;
    call.name = !call.name && call.op->needs_name ? numbered.text : call.name;
    lk_var result = add_call(&call);
    free(settled);
    return result;
}

lk_var lk_op_apply(lk_graph *graph, const lk_op_def *op, const char *name, lk_attr *attrs,
                   const lk_var inputs[], size_t count)
{
    lk_op_call call = {graph, op, name, attrs, inputs, count};
    size_t node_count = graph->nodes.count;
    lk_status status = count ? lk_vars_check_owner(inputs, count) : LK_OK;
    if (status == LK_OK)
        status = check_call(&call, attrs);
    lk_var result = status == LK_OK ? add_when_ready(call) : lk_poison(graph, status);
    lk_attr_free(attrs);
    if (lk_poisoned(result)) /* a layer may have made parameters, or other layers, by then */
        lk_graph_truncate(graph, node_count);
    return result;
}

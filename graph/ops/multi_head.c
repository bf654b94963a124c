/* Layers on a sample's last axis: a projection, and attention between projections. */
#include "graph/ops/attention.h"

enum { QUERY, KEYS, VALUES, MASK, DATA_INPUTS };

/* On the last axis. `bias` may be NULL. */
static lk_var project(lk_var x, lk_var weight, lk_var bias)
{
    lk_var y = lk_matrix_product(x, false, weight, true);
    return bias ? LK_EACH(ADD, y, bias) : y;
}

static lk_shape linear_weight(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    return (lk_shape){2, {lk_get_int(call->attrs, "units"), x->type.shape.rank ? lk_width(x) : 1}};
}

static lk_var linear_layer(const lk_op_call *call)
{
    lk_shape weight = linear_weight(call);
    return lk_layer_with_weight(call, &weight);
}

static lk_var linear_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_shape weight = linear_weight(call);
    lk_status status = lk_check_weight(call, &weight);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    return lk_activate(project(x->type.shape.rank ? x : lk_flatten(x), call->inputs[1],
                               call->input_count > 2 ? call->inputs[2] : NULL),
                       call->attrs);
}

typedef enum role {
    IN_WEIGHT,
    Q_WEIGHT,
    K_WEIGHT,
    V_WEIGHT,
    IN_BIAS,
    OUT_WEIGHT,
    OUT_BIAS,
    ROLES
} role;

static const char *const role_names[ROLES] = {"in_proj_weight", "q_proj_weight", "k_proj_weight",
                                              "v_proj_weight",  "in_proj_bias",  "out_proj.weight",
                                              "out_proj.bias"};

/* Gives the shape of each parameter of multi_head_attention; the rank is 0 for one that it lacks.
 */
static lk_status plan_parameters(const lk_op_call *call, const lk_var data[],
                                 lk_shape shapes[ROLES])
{
    for (int i = QUERY; i <= VALUES; i++) {
        LK_TRY(lk_check_steps(data[i], i == QUERY ? lk_get_int(call->attrs, "heads") : 1));
        if (data[i]->type.dtype != data[QUERY]->type.dtype)
            return lk_fail(LK_ERR_SHAPE, "%s and %s differ in type; cast one of them",
                           lk_var_phrase(data[QUERY]).text, lk_var_phrase(data[i]).text);
    }
    int64_t width = lk_width(data[QUERY]);
    bool joint = lk_width(data[KEYS]) == width && lk_width(data[VALUES]) == width;
    int biases = lk_get_int(call->attrs, "bias") ? 1 : 0;
    shapes[IN_WEIGHT] = (lk_shape){joint ? 2 : 0, {3 * width, width}};
    for (int i = QUERY; i <= VALUES; i++)
        shapes[Q_WEIGHT + i] = (lk_shape){joint ? 0 : 2, {width, lk_width(data[i])}};
    shapes[IN_BIAS] = (lk_shape){biases, {3 * width}};
    shapes[OUT_WEIGHT] = (lk_shape){2, {width, width}};
    shapes[OUT_BIAS] = (lk_shape){biases, {width}};
    return LK_OK;
}

static lk_var multi_head_layer(const lk_op_call *call)
{
    lk_var inputs[DATA_INPUTS + ROLES];
    lk_shape shapes[ROLES] = {0};
    size_t count = 0;
    for (; count < MASK || count < call->input_count; count++)
        inputs[count] = call->inputs[count < call->input_count ? count : call->input_count - 1];
    lk_status status = plan_parameters(call, inputs, shapes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    for (role r = 0; r < ROLES; r++)
        if (shapes[r].rank)
            inputs[count++] =
                lk_layer_parameter(call, role_names[r], &shapes[r],
                                   shapes[r].rank == 2 ? "glorot_uniform" : "0", true);
    return lk_op_add_whole(call, inputs, count);
}

/* They end the call's inputs, after `*data` others. */
static lk_status find_parameters(const lk_op_call *call, lk_var found[ROLES], size_t *data)
{
    lk_shape shapes[ROLES] = {0};
    size_t count = 0;
    LK_TRY(plan_parameters(call, call->inputs, shapes));
    for (role r = 0; r < ROLES; r++)
        count += shapes[r].rank != 0;
    if (call->input_count < MASK + count || call->input_count > DATA_INPUTS + count)
        return lk_fail(LK_ERR_ARGUMENT,
                       "%s takes up to 4 inputs, or 3 or 4 and its %zu parameters, but has %zu",
                       call->op->name, count, call->input_count);
    size_t next = *data = call->input_count - count;
    for (role r = 0; r < ROLES; r++) {
        if (shapes[r].rank) {
            LK_TRY(lk_check_operand(call, next, role_names[r], &shapes[r]));
            found[r] = call->inputs[next++];
        }
    }
    return LK_OK;
}

static lk_var multi_head_compose(const lk_op_call *call)
{
    lk_var own[ROLES] = {0}, projected[MASK];
    size_t data = 0;
    lk_status status = find_parameters(call, own, &data);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    const lk_var *in = call->inputs;
    int64_t width = lk_width(in[QUERY]);
    bool to_itself = in[KEYS] == in[QUERY] && in[VALUES] == in[QUERY];
    lk_var all = to_itself ? project(in[QUERY], own[IN_WEIGHT], own[IN_BIAS]) : NULL;
    for (int i = QUERY; i <= VALUES; i++) {
        projected[i] =
            all ? lk_part(all, in[i]->type.shape.rank - 1, i * width, width)
                : project(in[i],
                          own[IN_WEIGHT] ? lk_part(own[IN_WEIGHT], 0, i * width, width)
                                         : own[Q_WEIGHT + i],
                          own[IN_BIAS] ? lk_part(own[IN_BIAS], 0, i * width, width) : NULL);
        if (i != VALUES && lk_get_int(call->attrs, "rotary"))
            projected[i] = lk_rotate(projected[i], lk_get_int(call->attrs, "heads"),
                                     lk_get_real(call->attrs, "rotary_base"), false);
    }
    lk_var y = lk_attend(call, projected[QUERY], projected[KEYS], projected[VALUES],
                         data > MASK ? in[MASK] : NULL);
    return project(y, own[OUT_WEIGHT], own[OUT_BIAS]);
}

static const lk_op_def ops[] = {
    {"linear", "torch.nn.Linear: as dense, but on the last axis, so that the others stay.", 1, 3,
     (const lk_option[]){{"units", LK_OPTION_COUNT, NULL, "the new size of that axis"},
                         {"bias", LK_OPTION_BOOL, "true", "whether it has one"},
                         LK_ACTIVATION_OPTION,
                         LK_INIT_OPTIONS,
                         {0}},
     .needs_name = true, .compose = linear_compose, .layer = linear_layer},
    {"multi_head_attention",
     "Of (query, [keys, [values, [mask]]]), where keys and values are by default the input before: "
     "torch.nn.MultiheadAttention, around scaled_dot_product_attention. Its parameters are "
     "`in_proj_weight` (or, where the widths differ, `q_proj_weight`, `k_proj_weight` and "
     "`v_proj_weight`), `in_proj_bias`, `out_proj.weight` and `out_proj.bias`. They may follow "
     "three or four inputs.",
     1, DATA_INPUTS + ROLES - 1,
     (const lk_option[]){LK_HEADS_OPTION,
                         LK_CAUSAL_OPTION,
                         LK_ROTARY_OPTIONS,
                         {"bias", LK_OPTION_BOOL, "true", "whether the projections have one"},
                         {"dropout", LK_OPTION_FRACTION, "0", "of the weights, in training"},
                         LK_SEED_OPTION,
                         LK_INIT_OPTIONS,
                         {0}},
     .needs_name = true, .compose = multi_head_compose, .layer = multi_head_layer,
     .layer_inputs = DATA_INPUTS},
};

const lk_op_family lk_ops_multi_head = {ops, LK_COUNT(ops)};

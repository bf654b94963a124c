/* Dot-product attention as the kernel of device/attention.h, which holds no matrix of scores.
 *
 * Where a sequence attends to its own axis, the kernel reads the packed rows. Any other sequence is
 * padded to a sample [steps, width], and its padding masked. */
#include "graph/ops/attention.h"
#include "graph/ops/sequence.h"

enum { CAUSAL = 1, JOINT = 2, MASKED = 4 }; /* a node's variant */
enum { QUERY, KEYS, VALUES, OPERANDS };

static lk_dim steps_of(lk_var x)
{
    return x->type.shape.rank == 2 ? x->type.shape.dims[0] : 1;
}

static void find_mask_strides(const lk_type *mask, const lk_sizes *sizes, long long strides[4])
{
    int64_t dims[LK_MAX_DIMS], stride = 1;
    int rank = lk_type_dims(mask, sizes, dims);
    for (int back = 1; back < rank; stride *= dims[rank - back++])
        strides[4 - back] = dims[rank - back] == 1 ? 0 : stride;
    strides[0] = mask->rows ? stride : 0;
}

static void describe_with(const lk_node *node, const lk_type *statistics, const lk_sizes *sizes,
                          lk_attention *a)
{
    const lk_args *args = &node->args;
    const lk_var *in = node->inputs;
    int64_t dims[LK_MAX_DIMS];
    lk_type_dims(statistics, sizes, dims);
    *a = (lk_attention){dims[0],
                        dims[1],
                        dims[2],
                        dims[2],
                        .key = args->key,
                        .dropout = (float)args->dropout,
                        .boost = (float)(1 / (1 - args->dropout)),
                        .scale = (float)args->value,
                        .causal = args->variant & CAUSAL,
                        .has_mask = args->variant & MASKED,
                        .batched = statistics->rows,
                        .joint = args->variant & JOINT};
    a->depth = lk_width(in[QUERY]) / a->heads / (a->joint ? OPERANDS : 1);
    a->value_depth = a->joint ? a->depth : lk_width(in[VALUES]) / a->heads;
    if (args->relation.kind)
        a->packed_rows = lk_size_of(sizes, in[QUERY]->type.rows);
    else if (!a->joint)
        a->keys = lk_size_of(sizes, steps_of(in[KEYS]));
    if (a->has_mask)
        find_mask_strides(&in[a->joint ? 1 : OPERANDS]->type, sizes, a->mask_strides);
}

static void gradient_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    desc->kind = LK_KERNEL_ATTENTION_GRAD;
    desc->dtype = LK_FLOAT32;
    describe_with(node, &node->inputs[node->input_count - 1]->type, sizes, &desc->attention);
}

static void attention_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    static const lk_op_def op = {"attention_grad", .lowering = LK_LOWER_KERNEL, .takes_empty = true,
                                 .describe = gradient_describe};
    size_t count = node->input_count, operands = node->args.variant & JOINT ? 1 : OPERANDS;
    lk_var inputs[LK_MAX_PRIMITIVE_INPUTS];
    lk_type types[OPERANDS];
    memcpy(inputs, node->inputs, count * sizeof(lk_var));
    inputs[count++] = dy[0];
    inputs[count++] = lk_output(node, 0);
    inputs[count++] = lk_output(node, 1);
    for (size_t i = 0; i < operands; i++)
        types[i] = node->inputs[i]->type;
    lk_var first = lk_node_add(inputs[0]->graph, &op, inputs, count, &node->args, types, operands);
    for (size_t i = 0; i < operands; i++)
        dx[i] = lk_sibling(first, i);
}

static void attention_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    desc->kind = LK_KERNEL_ATTENTION;
    desc->dtype = LK_FLOAT32;
    describe_with(node, &node->outputs[1].type, sizes, &desc->attention);
}

static const lk_op_def attention_op = {"attention", .lowering = LK_LOWER_KERNEL,
                                       .takes_empty = true, .describe = attention_describe,
                                       .gradient = attention_gradient};

/* The value whose three thirds the operands are, as after one projection; or NULL. */
static lk_var joint_of(const lk_var operands[OPERANDS])
{
    for (int i = QUERY; i < OPERANDS; i++) {
        const lk_node *part = operands[i]->node;
        int64_t width = lk_width(operands[i]);
        if (part->op != &lk_op_part || part->inputs[0] != operands[QUERY]->node->inputs[0] ||
            lk_width(part->inputs[0]) != OPERANDS * width || part->args.firsts[0] != i * width)
            return NULL;
    }
    return operands[QUERY]->node->inputs[0];
}

/* Gives all operands the same rows, and their steps as an axis of the sample. */
static void make_samples(lk_var operands[OPERANDS], lk_dim rows, lk_var *mask)
{
    lk_var keys = operands[KEYS];
    if (lk_steps_are_rows(keys)) {
        lk_var present = lk_pad_steps(lk_spread(lk_number(keys, 1), keys->type.rows));
        *mask = *mask ? LK_EACH(WHERE, present, *mask, lk_number(keys, 0)) : present;
    }
    for (int i = QUERY; i < OPERANDS; i++) {
        lk_var x = operands[i];
        operands[i] = lk_steps_are_rows(x) ? lk_pad_steps(x)
                                           : lk_broadcast(x, &(lk_type){0, rows, x->type.shape});
    }
}

static lk_var add_node(const lk_op_call *call, const lk_var operands[OPERANDS], lk_var mask,
                       lk_args args, const lk_type *statistics)
{
    lk_var joint = joint_of(operands);
    lk_var inputs[OPERANDS + 2] = {joint ? joint : operands[QUERY], operands[KEYS],
                                   operands[VALUES]};
    size_t count = joint ? 1 : OPERANDS;
    args.variant = (lk_get_int(call->attrs, "causal") ? CAUSAL : 0) | (joint ? JOINT : 0) |
                   (mask ? MASKED : 0);
    if (mask)
        inputs[count++] = mask;
    if ((float)args.dropout >
        0) { /* with the clock and the key that the composition would draw by */
        lk_var draw = lk_draw_uniform(call, statistics, "op");
        if (lk_poisoned(draw))
            return draw;
        inputs[count++] = draw->node->inputs[0];
        args.key = draw->node->args.key;
    }
    lk_type types[] = {operands[QUERY]->type, *statistics};
    types[0].shape.dims[types[0].shape.rank - 1] = lk_width(operands[VALUES]);
    return lk_node_add(call->graph, &attention_op, inputs, count, &args, types, 2);
}

lk_var lk_attend_by_tiles(const lk_op_call *call, const lk_var given[3], lk_var mask, double scale)
{
    lk_graph *graph = call->graph;
    lk_var operands[] = {given[QUERY], given[KEYS], given[VALUES]}, query = given[QUERY];
    lk_args args = {.value = scale};
    args.dropout = graph->mode.training ? lk_get_real(call->attrs, "dropout") : 0;
    lk_type statistics = {LK_FLOAT32, 0, {3, {lk_get_int(call->attrs, "heads"), 1, 2}}};
    bool packed = true;
    for (int i = QUERY; i < OPERANDS; i++) {
        lk_var x = operands[i];
        if (!graph->mode.fuses || x->type.dtype != LK_FLOAT32)
            return NULL;
        packed = packed && lk_steps_are_rows(x) && x->type.rows == query->type.rows;
        if (x->type.rows)
            statistics.rows = lk_steps_are_rows(x) ? LK_BATCH : x->type.rows;
    }
    if (args.dropout > 0 && lk_is_sequence(graph, statistics.rows))
        return NULL; /* its random numbers would need a table */

    if (packed)
        args.relation = (lk_relation){LK_PARENT, lk_packed(query->type.rows), lk_packed(LK_BATCH),
                                      .transposed = true};
    else
        make_samples(operands, statistics.rows, &mask);
    lk_status status = lk_vars_check(operands, OPERANDS);
    statistics.shape.dims[1] = steps_of(query);
    if (status == LK_OK && lk_steps_are_rows(query))
        status = lk_axis_intern(graph, (lk_axis){LK_AXIS_LONGEST, .parent = query->type.rows},
                                &statistics.shape.dims[1]);
    if (status != LK_OK)
        return lk_poison(graph, status);
    lk_var y = add_node(call, operands, mask, args, &statistics);
    return packed || !lk_steps_are_rows(query)
               ? y
               : lk_cut_steps(y, query->type.rows, &(lk_shape){1, {lk_width(given[VALUES])}});
}

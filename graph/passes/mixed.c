/* Mixed precision. Products and convolutions take bfloat16 operands, and the activations between
 * them are stored so. Maps and sums still compute in float32.
 *
 * A narrow value is followed by a cast back to float32, which stands for it in the new graph. The
 * readers that take bfloat16 look through that cast, so mostly it ends up dead. */
#include "graph/passes/passes.h"

typedef enum role {
    WIDE,       /* takes only float32 */
    ALIAS,      /* a view */
    MAP,        /* takes either, operand by operand */
    SUM,        /* takes either */
    STATISTICS, /* likewise, and is bound by memory, as is */
    POOL,       /* whose result has its operand's type */
    PRODUCT,
    CONVOLUTION, /* whose result is always narrow */
} role;

typedef struct traits {
    role role;
    size_t operands; /* so many of the first inputs may be narrow */
    bool has_say;    /* in how its inputs are stored */
    bool feeds;      /* a product of the forward pass depends on it */
} traits;

/* What is known of a value, and of its views. */
typedef struct usage {
    bool multiplied, streamed, needed_wide;
    bool coarse; /* it is narrow, or a map makes it from what is */
    bool narrow;
    lk_var rounded; /* in the new graph: the copy that products read, if it stays wide */
} usage;

typedef struct mixer {
    const lk_graph *graph;
    traits *nodes;
    usage *values;
} mixer;

static traits traits_of_kernel(const lk_kernel_desc *desc)
{
    switch (desc->kind) {
    case LK_KERNEL_MATMUL:
        return (traits){PRODUCT, 2};
    case LK_KERNEL_CONV:
    case LK_KERNEL_CONV_INPUT_GRAD:
    case LK_KERNEL_CONV_WEIGHT_GRAD:
        return (traits){CONVOLUTION, 2};
    case LK_KERNEL_MAX_POOL:
    case LK_KERNEL_MAX_POOL_GRAD:
        return (traits){POOL, 1};
    case LK_KERNEL_MOMENTS:
        return (traits){STATISTICS, 1};
    case LK_KERNEL_CENTERED_SUMS:
        return (traits){STATISTICS, 2};
    case LK_KERNEL_REDUCE:
        return desc->reduce.op == LK_REDUCE_SUM ? (traits){SUM, 1} : (traits){WIDE};
    default:
        return (traits){WIDE};
    }
}

static traits traits_of(const lk_node *node, const lk_sizes *sizes)
{
    lk_kernel_desc desc = {0};
    switch (node->op->lowering) {
    case LK_LOWER_VIEW:
        return (traits){ALIAS, 1};
    case LK_LOWER_MAP:
        return (traits){MAP, node->input_count};
    case LK_LOWER_KERNEL:
        node->op->describe(node, sizes, &desc);
        return desc.dtype == LK_FLOAT32 ? traits_of_kernel(&desc) : (traits){WIDE};
    default:
        return (traits){WIDE};
    }
}

static bool multiplies(const traits *node)
{
    return node->role == PRODUCT || node->role == CONVOLUTION;
}

static usage *usage_of(const mixer *m, lk_var x)
{
    return &m->values[lk_behind_views(x)->id];
}

static bool pass_on(const traits *from, bool forward, traits *to)
{
    traits before = *to;
    to->has_say = to->has_say || from->has_say;
    to->feeds = to->feeds || (from->has_say && forward && (from->feeds || multiplies(from)));
    return to->has_say != before.has_say || to->feeds != before.feeds;
}

/* Round a cycle, it takes several sweeps. */
static void trace_dependence(const mixer *m)
{
    for (bool again = true; again;) {
        again = false;
        for (size_t n = m->graph->nodes.count; n-- > 0;) {
            const lk_node *node = m->graph->nodes.items[n];
            for (size_t i = 0; !node->target && i < node->input_count; i++)
                pass_on(&m->nodes[n], !node->backward, &m->nodes[node->inputs[i]->node->id]);
            if (node->target)
                again |= pass_on(&m->nodes[n], !node->backward, &m->nodes[node->target->node->id]);
        }
    }
}

static void note_reader(const mixer *m, const lk_node *node)
{
    const traits *own = &m->nodes[node->id];
    if (node->target)
        usage_of(m, node->target)->needed_wide = true;
    for (size_t i = 0; !node->target && i < node->input_count; i++) {
        usage *input = usage_of(m, node->inputs[i]);
        /* The gradient of a maximum finds the winner by comparing it with the result. */
        if (i >= own->operands || node->op == &lk_op_formulas[LK_MAP_EQUAL])
            input->needed_wide = true;
        else if (multiplies(own))
            input->multiplied = true;
        else if (own->role == STATISTICS || own->role == POOL)
            input->streamed = true;
    }
}

static void choose_storage(const mixer *m, const lk_node *node)
{
    const traits *own = &m->nodes[node->id];
    lk_var y = lk_output(node, 0);
    usage *result = &m->values[y->id];
    bool may_round = y->type.dtype == LK_FLOAT32 && y->type.rows && !result->needed_wide;
    if (own->role == MAP) {
        for (size_t i = 0; i < node->input_count; i++)
            result->coarse = result->coarse || usage_of(m, node->inputs[i])->coarse;
        result->narrow = may_round && (result->multiplied || (result->streamed && result->coarse));
    } else if (own->role == PRODUCT) { /* the last ones give the loss its scores whole */
        result->narrow = may_round && own->has_say && (own->feeds || node->backward);
    } else {
        result->narrow =
            own->role == CONVOLUTION || (own->role == POOL && usage_of(m, node->inputs[0])->narrow);
    }
    result->coarse = result->coarse || result->narrow;
}

/* Where there are gradients, only what they depend on has a say. So no metric changes a model. */
static lk_status survey(mixer *m, const lk_var roots[], size_t count)
{
    const lk_graph *graph = m->graph;
    lk_sizes sizes = {0};
    lk_status status = lk_sizes_assume(&graph->terms, 1, &sizes);
    bool learns = false;
    for (size_t n = 0; status == LK_OK && n < graph->nodes.count; n++) {
        m->nodes[n] = traits_of(graph->nodes.items[n], &sizes);
        learns = learns || graph->nodes.items[n]->backward;
    }
    free(sizes.items);
    LK_TRY(status);
    for (size_t i = 0; i < count; i++) {
        if (learns && !roots[i]->node->backward)
            continue;
        m->nodes[roots[i]->node->id].has_say = true;
        usage_of(m, roots[i])->needed_wide = true;
    }
    trace_dependence(m);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (m->nodes[n].has_say)
            note_reader(m, graph->nodes.items[n]);
    for (size_t n = 0; n < graph->nodes.count; n++)
        choose_storage(m, graph->nodes.items[n]);
    return LK_OK;
}

static bool is_widened(lk_var x)
{
    return x->node->op == &lk_op_cast && x->type.dtype == LK_FLOAT32 &&
           x->node->inputs[0]->type.dtype == LK_BFLOAT16;
}

static lk_var as_stored(lk_var x)
{
    return is_widened(x) ? x->node->inputs[0] : x;
}

/* A weight is on no cycle, and so neither is its cast. */
static lk_var rounded_input(const lk_rewrite *r, size_t index)
{
    usage *input = &((mixer *)r->context)->values[r->node->inputs[index]->id];
    if (!input->rounded)
        input->rounded = lk_cast(as_stored(r->inputs[index]), LK_BFLOAT16);
    return input->rounded;
}

/* Copies the node onto other inputs, with its first result in bfloat16 if `narrow`. */
static bool retype(lk_rewrite *r, const lk_var inputs[], bool narrow)
{
    lk_var y = lk_node_copy(r->graph, r->node, inputs);
    lk_replace_all(r, y);
    if (!narrow || lk_poisoned(y))
        return true;
    y->type.dtype = LK_BFLOAT16;
    return lk_replace(r, lk_cast(y, LK_FLOAT32));
}

static bool mix(lk_rewrite *r)
{
    const mixer *m = r->context;
    const traits *own = &m->nodes[r->node->id];
    if (own->role == WIDE)
        return false;
    bool narrow = m->values[r->node->outputs[0].id].narrow, all_widened = true;
    lk_var inputs[LK_MAX_PRIMITIVE_INPUTS] = {0};
    for (size_t i = 0; i < r->node->input_count; i++) {
        bool is_operand = i < own->operands;
        all_widened = all_widened && (!is_operand || is_widened(r->inputs[i]));
        inputs[i] = multiplies(own) && (is_operand || narrow) ? rounded_input(r, i)
                    : is_operand                              ? as_stored(r->inputs[i])
                                                              : r->inputs[i];
    }
    if (multiplies(own))
        return retype(r, inputs, narrow);
    if (own->role != MAP)
        return all_widened && retype(r, inputs, own->role == ALIAS || own->role == POOL);
    retype(r, inputs, false);
    return !narrow || lk_replace(r, lk_cast(lk_cast(r->outputs[0], LK_BFLOAT16), LK_FLOAT32));
}

lk_status lk_mix_precision(lk_var roots[], size_t count, lk_graph **out)
{
    mixer m = {roots[0]->graph};
    lk_status status = LK_NEW(m.nodes, m.graph->nodes.count);
    if (status == LK_OK)
        status = LK_NEW(m.values, m.graph->variable_count);
    if (status == LK_OK)
        status = survey(&m, roots, count);
    if (status == LK_OK)
        status = lk_rewrite_graph_with(mix, &m, m.graph->mode, roots, count, out);
    free(m.nodes);
    free(m.values);
    return status;
}

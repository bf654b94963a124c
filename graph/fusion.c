/* A node joins its users' map when they are all in one, and it covers the same elements. So nothing
 * is computed twice, a map has one result, and no cycle can form among the steps. */
#include "graph/fusion.h"

#include "graph/cycles.h"
#include "graph/op.h"

static lk_dtype compute_type(const lk_node *node)
{
    lk_dtype widest = LK_INT64;
    for (size_t i = 0; i <= node->input_count; i++) {
        lk_dtype dtype = (i < node->input_count ? node->inputs[i] : node->outputs)->type.dtype;
        if (dtype == LK_FLOAT64 || (lk_dtype_is_real(dtype) && widest == LK_INT64))
            widest = dtype == LK_FLOAT64 ? LK_FLOAT64 : LK_FLOAT32;
    }
    return widest;
}

/* A value that only a store would round or wrap cannot stay in a register. */
static bool is_exact_in_register(const lk_node *node)
{
    return node->outputs[0].type.dtype == compute_type(node) || node->op->formula == LK_MAP_EQUAL ||
           node->op->formula == LK_MAP_LESS;
}

static bool is_constant(const lk_node *node)
{
    return node->op == &lk_op_constant;
}

/* It is a load, of an input that must be in memory. */
static bool is_strided(const lk_node *node)
{
    return node->op == &lk_op_permute || node->op == &lk_op_part;
}

/* The most that a map may need. */
typedef struct budget {
    int steps, operands;
} budget;

static bool try_to_join(const lk_node *node, const lk_node *host, budget *used)
{
    budget more = {used->steps + (int)node->input_count,
                   used->operands + (int)node->input_count - 1};
    if (more.steps > LK_MAP_MAX_STEPS || more.operands > LK_MAP_MAX_OPERANDS ||
        node->loop != host->loop ||
        !lk_same_extent(&node->outputs[0].type, &host->outputs[0].type) ||
        compute_type(node) != compute_type(host) || !is_exact_in_register(node))
        return false;
    *used = more;
    return true;
}

lk_status lk_fusion_group(const lk_graph *graph, const lk_var outputs[], size_t count, bool fuse,
                          size_t hosts[])
{
    /* Until a node's own turn, its entry holds its users' host, or itself if it must be stored. */
    budget *budgets;
    LK_TRY(LK_NEW(budgets, graph->nodes.count));
    for (size_t n = 0; n < graph->nodes.count; n++)
        hosts[n] = LK_NONE;
    for (size_t i = 0; i < count; i++)
        hosts[outputs[i]->node->id] = outputs[i]->node->id;
    for (size_t n = 0; n < graph->nodes.count; n++) { /* a delay may read what comes after it */
        const lk_node *node = graph->nodes.items[n];
        if (node->loop && lk_is_delay(node))
            hosts[node->inputs[0]->node->id] = node->inputs[0]->node->id;
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const lk_node *node = graph->nodes.items[n];
        bool is_map = node->op->lowering == LK_LOWER_MAP;
        if (is_constant(node))
            continue;
        if (!is_map || !fuse || hosts[n] == n ||
            !try_to_join(node, graph->nodes.items[hosts[n]], &budgets[hosts[n]])) {
            hosts[n] = n;
            budgets[n] = (budget){(int)node->input_count + 2, (int)node->input_count + 1};
        }
        for (size_t i = 0; i < node->input_count; i++) {
            const lk_node *input = node->inputs[i]->node;
            size_t *host = &hosts[input->id];
            if (is_map && is_constant(input))
                continue;
            bool shared = *host != LK_NONE && *host != hosts[n];
            *host = shared || !is_map || is_strided(node) ? input->id : hosts[n];
        }
    }
    free(budgets);
    return LK_OK;
}

typedef struct writer {
    const lk_sizes *sizes;
    lk_map *map;
    const lk_type *space;
    lk_var *operands;
    unsigned in_place;
    lk_var known[LK_MAP_MAX_STEPS]; /* the variable that each step holds, if any */
} writer;

static int write_constant(writer *w, const lk_node *node)
{
    double value =
        node->args.size ? (double)lk_size_of(w->sizes, node->args.size) : node->args.value;
    int64_t rounded;
    lk_value_set(&rounded, node->outputs[0].type.dtype, 0, value);
    return lk_map_constant(w->map, lk_value_get(&rounded, node->outputs[0].type.dtype, 0));
}

/* Loads `x` broadcast over the map, or as a `strided` node reads it. */
static int write_load(writer *w, lk_var x, const lk_node *strided)
{
    const uint8_t *order = strided && strided->op == &lk_op_permute ? strided->args.order : NULL;
    int64_t dims[LK_MAX_DIMS], own[LK_MAX_DIMS] = {0}, strides[LK_MAX_DIMS] = {0}, stride = 1;
    int rank = lk_type_dims(&x->type, w->sizes, dims);
    for (int i = rank; i-- > 0; stride = lk_size_mul(stride, dims[i]))
        own[i] = dims[i] == 1 ? 0 : stride;
    strides[0] = own[0];
    for (int i = 1, missing = w->map->rank - rank; i < rank; i++)
        strides[missing + i] = own[order ? 1 + order[i - 1] : i];
    int operand = lk_map_strided(w->map, x->type.dtype, strides);
    w->operands[operand] = x;
    if (strided && !order)
        w->map->operands[operand].offset =
            strided->args.firsts[0] * own[1 + strided->args.first_axis];
    if (!strided && lk_same_extent(&x->type, w->space) && x->type.dtype == w->space->dtype)
        w->in_place |= 1U << operand;
    return lk_map_load(w->map, operand);
}

static int value_of(writer *w, lk_var x)
{
    for (int step = 0; step < w->map->step_count; step++)
        if (w->known[step] == x)
            return step;
    int step = is_constant(x->node) ? write_constant(w, x->node) : write_load(w, x, NULL);
    w->known[step] = x;
    return step;
}

static int write_node(writer *w, const lk_node *node)
{
    if (is_constant(node))
        return write_constant(w, node);
    if (is_strided(node))
        return write_load(w, node->inputs[0], node);
    int args[LK_MAP_MAX_ARGS] = {0};
    for (size_t i = 0; i < node->input_count; i++)
        args[i] = value_of(w, node->inputs[i]);
    return lk_map_apply(w->map, node->op->formula, args);
}

unsigned lk_fusion_describe(const lk_node *const members[], size_t count, const lk_sizes *sizes,
                            lk_map *map, lk_var operands[LK_MAP_MAX_OPERANDS])
{
    const lk_node *host = members[count - 1];
    writer w = {sizes, map, &host->outputs[0].type, operands};
    int64_t dims[LK_MAX_DIMS];
    int rank = lk_type_dims(w.space, sizes, dims), result = 0;
    lk_map_init(map, compute_type(host), rank, dims);
    for (size_t i = 0; i < count; i++) {
        result = write_node(&w, members[i]);
        w.known[result] = lk_output(members[i], 0);
    }
    lk_map_store(map, lk_map_dense(map, w.space->dtype), result);
    return w.in_place;
}

/* A node joins a later map that covers the same elements, if none of its users comes before that
 * map. So nothing is computed twice, and no cycle can form among the steps. If others use its value
 * too, that is one more of the map's results. */
#include "graph/fusion.h"

#include "graph/cycles.h"
#include "graph/op.h"

enum { RECENT_HOSTS = 4 };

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

/* What a map needs so far. It grows from its last node backwards. */
typedef struct needs {
    int steps, operands; /* but for what is `awaited` */
    int count;
    lk_var awaited[LK_MAP_MAX_OPERANDS + LK_MAP_MAX_ARGS]; /* loads, unless their nodes join too */
} needs;

/* Of a node, until its turn comes: by the steps of its users. */
typedef struct demand {
    size_t first;   /* the earliest of them, or LK_NONE */
    bool by_others; /* something else needs the value */
    bool in_memory; /* even that step needs it there */
} demand;

typedef struct grouping {
    const lk_graph *graph;
    lk_fused *fused;
    demand *demands;
    needs *maps;                 /* by host */
    size_t recent[RECENT_HOSTS]; /* the earliest maps so far, in order */
} grouping;

static int find_awaited(const needs *map, lk_var x)
{
    int at = 0;
    while (at < map->count && map->awaited[at] != x)
        at++;
    return at;
}

static bool add_member(needs *map, const lk_node *node, bool stored)
{
    int own = find_awaited(map, lk_output(node, 0));
    if (own < map->count)
        map->awaited[own] = map->awaited[--map->count];
    map->steps += 1 + stored;
    map->operands += stored + is_strided(node);
    for (size_t i = 0; !is_strided(node) && i < node->input_count; i++) {
        if (is_constant(node->inputs[i]->node))
            map->steps++;
        else if (find_awaited(map, node->inputs[i]) == map->count)
            map->awaited[map->count++] = node->inputs[i];
    }
    return map->steps + map->count <= LK_MAP_MAX_STEPS &&
           map->operands + map->count <= LK_MAP_MAX_OPERANDS;
}

static bool try_to_join(grouping *g, const lk_node *node, size_t index)
{
    const demand *wanted = &g->demands[node->id];
    const lk_node *host = g->graph->nodes.items[index];
    bool is_used_there = index == wanted->first, stored = !is_used_there || wanted->by_others;
    if (host->op->lowering != LK_LOWER_MAP || node->loop != host->loop ||
        !lk_same_extent(&node->outputs[0].type, &host->outputs[0].type) ||
        compute_type(node) != compute_type(host) ||
        (is_used_there && (wanted->in_memory || !is_exact_in_register(node))))
        return false;
    needs grown = g->maps[index];
    if (!add_member(&grown, node, stored))
        return false;
    g->maps[index] = grown;
    g->fused[node->id] = (lk_fused){index, stored};
    return true;
}

/* Maps that only stand side by side become one where a call costs more than its work. */
static bool join_a_map(grouping *g, const lk_node *node)
{
    size_t first = g->demands[node->id].first;
    bool is_result = g->fused[node->id].host == node->id;
    if (is_result && !node->loop)
        return false; /* a caller may stop after it, and has no root gradient yet for a later map */
    if (first != LK_NONE && try_to_join(g, node, first))
        return true;
    for (int i = 0; node->loop && i < RECENT_HOSTS && g->recent[i] < first; i++)
        if (try_to_join(g, node, g->recent[i]))
            return true;
    return false;
}

static void start_step(grouping *g, const lk_node *node)
{
    g->fused[node->id] = (lk_fused){node->id, true};
    if (node->op->lowering != LK_LOWER_MAP)
        return;
    add_member(&g->maps[node->id], node, true);
    memmove(g->recent + 1, g->recent, sizeof g->recent - sizeof *g->recent);
    g->recent[0] = node->id;
}

static void note_inputs(grouping *g, const lk_node *node)
{
    size_t host = g->fused[node->id].host;
    bool is_map = node->op->lowering == LK_LOWER_MAP;
    for (size_t i = 0; i < node->input_count; i++) {
        const lk_node *input = node->inputs[i]->node;
        demand *wanted = &g->demands[input->id];
        if (is_constant(input) && (!is_map || is_strided(node)))
            g->fused[input->id] = (lk_fused){input->id, true};
        if (node->loop && node->loop == input->loop && lk_is_delay(node))
            continue; /* it reads an earlier step of the loop */
        wanted->by_others |= wanted->first != LK_NONE && wanted->first != host;
        if (host < wanted->first)
            *wanted = (demand){host, wanted->by_others};
        wanted->in_memory |= host == wanted->first && (!is_map || is_strided(node));
    }
}

static void group(grouping *g, const lk_var outputs[], size_t count, bool fuse)
{
    const lk_graph *graph = g->graph;
    for (int i = 0; i < RECENT_HOSTS; i++)
        g->recent[i] = LK_NONE;
    for (size_t n = 0; n < graph->nodes.count; n++)
        g->fused[n].host = g->demands[n].first = LK_NONE;
    for (size_t i = 0; i < count; i++) {
        const lk_node *node = outputs[i]->node;
        g->demands[node->id].by_others = true;
        g->fused[node->id] = (lk_fused){node->id, true};
    }
    for (size_t n = 0; n < graph->nodes.count; n++) { /* a delay may read what comes after it */
        const lk_node *node = graph->nodes.items[n];
        if (node->loop && lk_is_delay(node))
            g->demands[node->inputs[0]->node->id].by_others = true;
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const lk_node *node = graph->nodes.items[n];
        if (is_constant(node))
            continue;
        if (node->op->lowering != LK_LOWER_MAP || !fuse || !join_a_map(g, node))
            start_step(g, node);
        note_inputs(g, node);
    }
}

lk_status lk_fusion_group(const lk_graph *graph, const lk_var outputs[], size_t count, bool fuse,
                          lk_fused fused[])
{
    grouping g = {graph, fused};
    lk_status status = LK_NEW(g.demands, graph->nodes.count);
    if (status == LK_OK)
        status = LK_NEW(g.maps, graph->nodes.count);
    if (status == LK_OK)
        group(&g, outputs, count, fuse);
    free(g.demands);
    free(g.maps);
    return status;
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

unsigned lk_fusion_describe(const lk_node *const members[], size_t count, uint64_t stored,
                            const lk_sizes *sizes, lk_map *map,
                            lk_var operands[LK_MAP_MAX_OPERANDS])
{
    const lk_node *host = members[count - 1];
    writer w = {sizes, map, &host->outputs[0].type, operands};
    int64_t dims[LK_MAX_DIMS];
    int rank = lk_type_dims(w.space, sizes, dims), stores[LK_MAP_MAX_STEPS] = {0};
    lk_map_init(map, compute_type(host), rank, dims);
    for (size_t i = 0; i < count; i++) {
        int result = write_node(&w, members[i]);
        w.known[result] = lk_output(members[i], 0);
        stores[i] = map->step_count;
        if (stored >> i & 1)
            lk_map_store(map, 0, result); /* its operand comes after all that are loaded */
    }
    for (size_t i = 0; i < count; i++)
        if (stored >> i & 1)
            map->steps[stores[i]].operand =
                (uint8_t)lk_map_dense(map, members[i]->outputs[0].type.dtype);
    return w.in_place;
}

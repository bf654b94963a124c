/* Branches and loops, where the shapes and constants decide them: the taken path is unrolled. */
#include "formats/onnx/import_op.h"

/* Fails unless the body gives `extra` outputs and then the node's. */
static const Onnx__Graph *body_of(lk_onnx_node *n, const char *name, size_t extra)
{
    const Onnx__Graph *body = lk_onnx_body(n, name);
    if (body && body->n_output != extra + n->out_count)
        lk_onnx_fail(n, "its graph gives %zu outputs, but it has %zu", body->n_output,
                     n->out_count);
    return lk_onnx_failed(n) ? NULL : body;
}

static lk_expr branch(lk_onnx_node *n)
{
    const Onnx__Graph *otherwise = body_of(n, "else_branch", 0),
                      *then = body_of(n, "then_branch", 0);
    bool holds = lk_expr_integer_at(n->in[0], 0);
    lk_expr *results =
        otherwise && then ? lk_onnx_call(n, holds ? then : otherwise, NULL, 0) : NULL;
    if (!results)
        return n->in[0];
    memcpy(n->out, results, n->out_count * sizeof(lk_expr));
    return n->out[0];
}

/* The outputs of one turn, and the turns before it. */
typedef struct turn {
    lk_expr *outputs;
    const struct turn *previous;
} turn;

static const turn *take_turn(lk_onnx_node *n, const Onnx__Graph *body, const lk_expr inputs[],
                             size_t count, const turn *previous)
{
    turn *next = lk_builder_alloc(n->builder, 1, sizeof *next);
    if (!next)
        return NULL;
    *next = (turn){lk_onnx_call(n, body, inputs, count), previous};
    return next->outputs ? next : NULL;
}

/* One output of all turns, along a new axis. */
static lk_expr stacked(lk_onnx_node *n, const turn *last, int64_t count, size_t output,
                       int64_t given_axis, bool reverse)
{
    lk_expr *parts = lk_builder_alloc(n->builder, count, sizeof(lk_expr));
    if (!parts || !last)
        return lk_onnx_fail(n, "it never runs, so the shapes of its outputs are unknown");
    int axis = lk_onnx_axis_of(n, given_axis, last->outputs[output]->shape.rank + 1);
    for (int64_t i = 0; last; last = last->previous, i++)
        parts[reverse ? i : count - 1 - i] = lk_expr_unsqueeze(last->outputs[output], axis);
    return lk_expr_concat(parts, (size_t)count, axis);
}

static lk_expr loop(lk_onnx_node *n)
{
    enum { TURNS, GOES_ON, STATES };
    const Onnx__Graph *body = body_of(n, "body", 1);
    size_t count = (size_t)lk_max((int64_t)n->in_count, STATES), states = count - STATES;
    int64_t most = n->in[TURNS] ? lk_expr_integer_at(n->in[TURNS], 0) : INT64_MAX, turns = 0;
    bool may_stop = n->in[GOES_ON];
    for (size_t i = STATES; i < count; i++)
        if (!n->in[i])
            return lk_onnx_fail(n, "it lacks input %zu", i);
    if (!body || states > n->out_count)
        return lk_onnx_fail(n, "it has fewer outputs than states");
    if (!may_stop)
        n->in[GOES_ON] = lk_expr_number(n->builder, LK_ONNX_TYPE(BOOL), 1);
    const turn *last = NULL;
    for (; turns < most && (!may_stop || lk_expr_integer_at(n->in[GOES_ON], 0)); turns++) {
        n->in[TURNS] = lk_expr_int64(n->builder, turns);
        if (!(last = take_turn(n, body, n->in, count, last)))
            return &n->builder->harmless;
        memcpy(n->in + GOES_ON, last->outputs, (1 + states) * sizeof(lk_expr));
    }
    for (size_t i = 0; i < n->out_count; i++)
        n->out[i] = i < states ? n->in[STATES + i] : stacked(n, last, turns, 1 + i, 0, false);
    return n->out[0];
}

static int64_t entry_of(lk_onnx_node *n, const char *name, size_t index)
{
    lk_expr list = lk_onnx_numbers(n, name);
    return list ? lk_expr_integer_at(list, (int64_t)index) : 0;
}

static lk_expr scan(lk_onnx_node *n)
{
    const Onnx__Graph *body = body_of(n, "body", 0);
    size_t scanned =
        (size_t)lk_onnx_bounded(n, "num_scan_inputs", lk_onnx_int(n, "num_scan_inputs", 0), 1);
    size_t states = n->in_count - scanned;
    lk_expr *inputs = lk_builder_alloc(n->builder, (int64_t)n->in_count, sizeof(lk_expr));
    if (!body || !inputs || scanned > n->in_count || states > n->out_count)
        return lk_onnx_fail(n, "'num_scan_inputs' does not fit its inputs and outputs");
    lk_expr *lists = n->in + states;
    for (size_t i = 0; i < scanned; i++) {
        int axis = lk_onnx_axis_of(n, entry_of(n, "scan_input_axes", i), lists[i]->shape.rank);
        lists[i] = lk_expr_move_axis(lists[i], axis, 0);
        int64_t size = lists[0]->shape.at[0].size;
        if (entry_of(n, "scan_input_directions", i))
            lists[i] = lk_expr_slice(lists[i], 0, size - 1, -1, size);
        lk_expr_sample_axis(lists[i], 0);
    }
    const turn *last = NULL;
    int64_t turns = lists[0]->shape.at[0].size;
    for (int64_t t = 0; t < turns; t++) {
        memcpy(inputs, n->in, states * sizeof(lk_expr));
        for (size_t i = 0; i < scanned; i++)
            inputs[states + i] = lk_expr_take(lists[i], 0, lk_expr_int64(n->builder, t));
        if (!(last = take_turn(n, body, inputs, n->in_count, last)))
            return &n->builder->harmless;
        memcpy(n->in, last->outputs, states * sizeof(lk_expr));
    }
    for (size_t i = 0; i < n->out_count; i++)
        n->out[i] = i < states
                        ? n->in[i]
                        : stacked(n, last, turns, i, entry_of(n, "scan_output_axes", i - states),
                                  entry_of(n, "scan_output_directions", i - states));
    return n->out[0];
}

static const lk_onnx_op ops[] = {
    {"If", branch, 1, 1, .decisive = LK_INPUT(0), .limits = "a constant condition"},
    {"Loop", loop, 0, LK_ONNX_MANY, .decisive = LK_INPUT(0) | LK_INPUT(1),
     .limits = "a constant count and condition; it is unrolled"},
    {"Scan", scan, 1, LK_ONNX_MANY, .since = 9, .limits = "over a fixed axis; it is unrolled"},
};

const lk_onnx_family lk_onnx_control = {ops, LK_COUNT(ops)};

/* RNN, GRU and LSTM. Time becomes a sequence, and each direction a cycle through a delay. So the
 * weights stay as the file has them, and run as fast as a built-in cell's. */
#include "formats/onnx/import_op.h"

enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };

/* The variants are the numbers of gates. */
enum { RNN = 1, GRU = 3, LSTM = 4 };

typedef struct layer {
    lk_onnx_node *n;
    int gates;
    int64_t units, directions;
    bool batch_first, resets_late, couples_gates;
    double clip;
    lk_expr steps, is_within; /* [time, batch, inputs]; [time, batch, 1], or NULL */
} layer;

typedef struct cell {
    const layer *layer;
    int64_t direction;
    bool is_reverse;
    lk_map_op activations[3];
} cell;

/* The direction's part of an input, or NULL. */
static lk_expr part_of(const cell *c, int input, int axis)
{
    lk_onnx_node *n = c->layer->n;
    lk_expr all = n->in[input];
    if (all &&
        (axis >= all->shape.rank || !lk_extent_is(all->shape.at[axis], c->layer->directions)))
        return lk_onnx_fail(n, "input %d must have a part for each direction", input);
    return all ? lk_expr_take(all, axis, lk_expr_int64(n->builder, c->direction)) : NULL;
}

static lk_expr weight_of(const cell *c, int input, int64_t gates, int rank)
{
    lk_expr part = part_of(c, input, 0);
    if (!part)
        return NULL;
    if (part->shape.rank != rank || !lk_extent_is(part->shape.at[0], gates * c->layer->units))
        return lk_builder_fail(part->builder, "input %d does not fit 'hidden_size'", input);
    return lk_expr_of(part->builder, part->type, &part->shape, lk_expr_var_shared(part));
}

/* Gates lie along the last axis. */
static lk_expr gates_of(const cell *c, lk_expr all, int64_t first, int64_t count)
{
    int64_t units = c->layer->units;
    return lk_expr_slice(all, (int)lk_max(all->shape.rank - 1, 0), first * units, 1, count * units);
}

static lk_expr weighted(lk_expr x, lk_expr weight, lk_expr bias)
{
    lk_expr y = lk_expr_matmul(x, lk_expr_move_axis(weight, 0, 1));
    return bias ? LK_EXPR(ADD, y, bias) : y;
}

static lk_expr activated(const cell *c, int which, lk_expr x)
{
    double clip = c->layer->clip;
    if (clip > 0)
        x = lk_onnx_clip(x, lk_expr_like(x, -clip), lk_expr_like(x, clip));
    return lk_expr_each(c->activations[which], &x);
}

typedef struct state {
    lk_var open;
    lk_expr before;
} state;

static bool is_zeros(lk_expr x)
{
    if (!x->known || lk_expr_count(x) > LK_MOST_FOLDED)
        return false;
    for (int64_t i = 0; i < lk_expr_count(x); i++)
        if (x->known[i].integer || !lk_known_is_plain(x->known[i]))
            return false;
    return true;
}

static state open_state(const cell *c, int input)
{
    const layer *l = c->layer;
    lk_builder *b = l->n->builder;
    lk_extents shape = l->steps->shape;
    shape.at[2] = lk_fixed(l->units);
    lk_shape sample = lk_extents_sample(&shape);
    lk_var vars[2] = {lk_builder_apply(b, "placeholder", &l->steps->var, 1, "{shape: %s, type: %s}",
                                       lk_shape_text(&sample).text,
                                       lk_dtype_name(l->steps->type->dtype))};
    lk_expr initial = part_of(c, input, l->batch_first);
    if (initial && !is_zeros(initial)) {
        lk_extents one_step = {2, {shape.at[1], shape.at[2]}};
        initial = shape.at[1].symbols ? lk_expr_for_any_batch(initial, 0) : initial;
        vars[1] = lk_expr_var(lk_expr_reshape(lk_expr_expand(initial, &one_step), &one_step));
    }
    lk_var before = lk_builder_apply(b, c->is_reverse ? "future_value" : "past_value", vars,
                                     vars[1] ? 2 : 1, "{}");
    return (state){vars[0], lk_expr_of(b, l->steps->type, &shape, before)};
}

/* Beyond its length, a sequence keeps its state. */
static lk_expr close_state(const cell *c, state s, lk_expr now)
{
    lk_builder *b = now->builder;
    if (c->layer->is_within)
        now = LK_EXPR(WHERE, c->layer->is_within, now, s.before);
    if (lk_builder_spend(b, 16 * (int64_t)b->graph->nodes.count)) /* its check reads them all */
        lk_builder_check(b, lk_replace_placeholder(s.open, now->var));
    return now;
}

static lk_expr peeping(const cell *c, lk_expr sum, lk_expr peepholes, int which, lk_expr memory)
{
    if (peepholes)
        sum = LK_EXPR(ADD, sum, LK_EXPR(MULTIPLY, gates_of(c, peepholes, which, 1), memory));
    return activated(c, 0, sum);
}

static lk_expr lstm_step(const cell *c, lk_expr sums, lk_expr *memory)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    state s = open_state(c, INITIAL_C);
    lk_expr peepholes = weight_of(c, PEEPHOLES, 3, 1);
    lk_expr input = peeping(c, gates_of(c, sums, INPUT, 1), peepholes, INPUT, s.before);
    lk_expr forget = c->layer->couples_gates
                         ? LK_EXPR(SUBTRACT, lk_expr_like(input, 1), input)
                         : peeping(c, gates_of(c, sums, FORGET, 1), peepholes, FORGET, s.before);
    lk_expr added = LK_EXPR(MULTIPLY, input, activated(c, 1, gates_of(c, sums, CANDIDATE, 1)));
    *memory = close_state(c, s, LK_EXPR(ADD, LK_EXPR(MULTIPLY, forget, s.before), added));
    lk_expr output = peeping(c, gates_of(c, sums, OUTPUT, 1), peepholes, OUTPUT, *memory);
    return LK_EXPR(MULTIPLY, output, lk_expr_each(c->activations[2], memory));
}

static lk_expr gru_step(const cell *c, lk_expr of_x, lk_expr h, lk_expr weight, lk_expr bias)
{
    enum { UPDATE, RESET, CANDIDATE };
    int64_t units = c->layer->units, early = c->layer->resets_late ? GRU : CANDIDATE;
    lk_expr of_h = weighted(h, lk_expr_slice(weight, 0, 0, 1, early * units),
                            bias ? gates_of(c, bias, 0, early) : NULL);
    lk_expr gates[2];
    for (int i = UPDATE; i <= RESET; i++)
        gates[i] = activated(c, 0, LK_EXPR(ADD, gates_of(c, of_x, i, 1), gates_of(c, of_h, i, 1)));
    lk_expr recalled = c->layer->resets_late
                           ? LK_EXPR(MULTIPLY, gates[RESET], gates_of(c, of_h, CANDIDATE, 1))
                           : weighted(LK_EXPR(MULTIPLY, gates[RESET], h),
                                      lk_expr_slice(weight, 0, CANDIDATE * units, 1, units),
                                      bias ? gates_of(c, bias, CANDIDATE, 1) : NULL);
    lk_expr candidate = activated(c, 1, LK_EXPR(ADD, gates_of(c, of_x, CANDIDATE, 1), recalled));
    return LK_EXPR(ADD, candidate,
                   LK_EXPR(MULTIPLY, gates[UPDATE], LK_EXPR(SUBTRACT, h, candidate)));
}

/* Gives h, and for an LSTM c, at every step. */
static void run_cell(const cell *c, lk_expr states[2])
{
    const layer *l = c->layer;
    lk_expr of_inputs = weight_of(c, W, l->gates, 2), of_state = weight_of(c, R, l->gates, 2);
    lk_expr biases = weight_of(c, BIAS, 2 * (int64_t)l->gates, 1);
    lk_expr first = biases ? gates_of(c, biases, 0, l->gates) : NULL;
    lk_expr second = biases ? gates_of(c, biases, l->gates, l->gates) : NULL;
    state s = open_state(c, INITIAL_H);
    lk_expr h;
    if (l->gates == GRU)
        h = gru_step(c, weighted(l->steps, of_inputs, first), s.before, of_state, second);
    else {
        lk_expr of_x = weighted(l->steps, of_inputs, biases ? LK_EXPR(ADD, first, second) : NULL);
        lk_expr sums = LK_EXPR(ADD, of_x, weighted(s.before, of_state, NULL));
        h = l->gates == LSTM ? lstm_step(c, sums, &states[1]) : activated(c, 0, sums);
    }
    states[0] = close_state(c, s, h);
}

static void read_activations(lk_onnx_node *n, cell *c)
{
    static const lk_map_op formulas[] = {LK_MAP_SIGMOID, LK_MAP_TANH, LK_MAP_RELU};
    const Onnx__Attribute *given = lk_onnx_attribute(n, "activations");
    size_t count = c->layer->gates == RNN ? 1 : (size_t)c->layer->gates - 1;
    for (size_t i = 0; i < count; i++) {
        size_t index = (size_t)c->direction * count + i;
        int named = i || count == 1;
        if (given && index >= given->n_strings)
            lk_onnx_fail(n, "'activations' must have %zu for each direction", count);
        else if (given)
            named = lk_onnx_find_word(n, "activations", given->strings[index], "Sigmoid Tanh Relu");
        c->activations[i] = formulas[named];
    }
}

/* A sequence of Lockstep's has its own length, which is what the symbol for time stands for. */
static lk_expr within_lengths(lk_expr x, lk_expr lengths)
{
    if (!lengths || (lengths->known && x->shape.at[0].symbols && lk_expr_count(lengths) == 1 &&
                     lengths->known->symbols == LK_BY_TIME && lengths->known->integer == 1))
        return NULL;
    lk_expr_sample_axis(x, 0);
    lengths = lk_expr_reshape(lk_expr_cast(lengths, LK_ONNX_TYPE(INT64)),
                              &(lk_extents){2, {x->shape.at[1], lk_fixed(1)}});
    lk_expr is_within = LK_EXPR(LESS, lk_expr_indices(x->builder, &x->shape, 0), lengths);
    return lk_expr_to_steps(is_within);
}

/* Its parts are [time or 1, batch, units]. */
static lk_expr joined(const layer *l, lk_expr parts[2], bool has_time)
{
    for (int64_t d = 0; has_time && d < l->directions; d++)
        parts[d] = lk_expr_unsqueeze(parts[d], 1);
    lk_expr all = lk_expr_concat(parts, (size_t)l->directions, has_time);
    return l->batch_first ? lk_expr_move_axis(all, 1 + has_time, 0) : all;
}

static lk_expr recurrent(lk_onnx_node *n)
{
    enum { FORWARD, REVERSE, BOTH };
    int way = lk_onnx_word(n, "direction", "forward reverse bidirectional");
    if (!lk_onnx_check_rank(n, X, 3, 3) || !lk_onnx_check_rank(n, R, 3, 3))
        return n->in[X];
    layer l = {n,
               n->op->variant,
               lk_onnx_bounded(n, "hidden_size",
                               lk_onnx_int(n, "hidden_size", n->in[R]->shape.at[2].size), 1),
               way == BOTH ? 2 : 1,
               lk_onnx_flag(n, "layout", false),
               n->op->variant == GRU && lk_onnx_flag(n, "linear_before_reset", false),
               n->op->variant == LSTM && lk_onnx_flag(n, "input_forget", false),
               lk_onnx_real(n, "clip", 0)};
    lk_expr x = l.batch_first ? lk_expr_move_axis(n->in[X], 1, 0) : n->in[X], results[3][2] = {0};
    l.steps = lk_expr_to_steps(x);
    l.is_within = within_lengths(x, n->in[LENGTHS]);
    for (int64_t d = 0; d < l.directions; d++) {
        cell c = {&l, d, way == REVERSE || d};
        lk_expr states[2] = {0};
        read_activations(n, &c);
        run_cell(&c, states);
        lk_expr y =
            l.is_within ? LK_EXPR(WHERE, l.is_within, states[0], lk_expr_like(x, 0)) : states[0];
        results[0][d] = lk_expr_from_steps(y, x->shape.at[0]);
        for (int i = 0; i < 2; i++)
            results[1 + i][d] = states[i] ? lk_expr_end_step(states[i], 0, !c.is_reverse) : NULL;
    }
    for (int i = 1; i < 3; i++)
        n->out[i] = results[i][0] ? joined(&l, results[i], false) : NULL;
    return results[0][0] ? joined(&l, results[0], true) : x;
}

static const char ACTIVATIONS[] = "activations Sigmoid, Tanh and Relu";

static const lk_onnx_op ops[] = {
    {"RNN", recurrent, 3, 6, RNN, .limits = ACTIVATIONS},
    {"GRU", recurrent, 3, 6, GRU, .limits = ACTIVATIONS},
    {"LSTM", recurrent, 3, 8, LSTM, .limits = ACTIVATIONS},
};

const lk_onnx_family lk_onnx_recurrent = {ops, LK_COUNT(ops)};

/* Recurrent layers: stacks of cells in one or both directions, and where their parameters are. */
#include "graph/ops/cells.h"

#include <inttypes.h>

enum { MAX_LAYERS = 1024 };

typedef struct stack {
    const lk_op_call *call;
    lk_cell_kind kind;
    int64_t inputs, units, outputs, layers, directions;
    bool has[LK_CELL_ROLES];
} stack;

static const char *const roles[LK_CELL_ROLES] = {"weight_ih", "weight_hh", "bias_ih",    "bias_hh",
                                                 "weight_hr", "peepholes", "stabilizers"};

static lk_cell_kind kind_of(const lk_op_call *call)
{
    const char *cell = lk_get_text(call->attrs, "cell");
    if (call->op == &lk_op_rnn)
        cell = lk_get_text(call->attrs, "activation");
    else if (!cell)
        cell = call->op == &lk_op_lstm ? "lstm" : "gru";
    return strcmp(cell, "lstm") == 0   ? LK_CELL_LSTM
           : strcmp(cell, "gru") == 0  ? LK_CELL_GRU
           : strcmp(cell, "tanh") == 0 ? LK_CELL_TANH
                                       : LK_CELL_RELU;
}

static lk_status read_stack(const lk_op_call *call, stack *s)
{
    const lk_attr *attrs = call->attrs;
    int64_t units = lk_get_int(attrs, "units"), projection = lk_get_int(attrs, "projection");
    *s = (stack){call,
                 kind_of(call),
                 lk_shape_count(&call->inputs[0]->type.shape),
                 units,
                 projection ? projection : units,
                 lk_max(1, lk_get_int(attrs, "layers")),
                 1 + lk_get_int(attrs, "bidirectional"),
                 {true, true, true, true, projection != 0, lk_get_int(attrs, "peepholes"),
                  lk_get_int(attrs, "stabilizer")}};
    if (s->layers > MAX_LAYERS)
        return lk_fail(LK_ERR_ARGUMENT, "'layers' is %" PRId64 ", but the limit is %d", s->layers,
                       MAX_LAYERS);
    if (s->directions > 1 && lk_get_int(attrs, "reverse"))
        return lk_fail(LK_ERR_ARGUMENT, "give either 'reverse' or 'bidirectional', not both");
    return lk_check_real(call->inputs[0]);
}

/* Cells count by layer, and within it by direction. */
static int64_t cell_count(const stack *s)
{
    return s->layers * s->directions;
}

static lk_shape shape_of(const stack *s, int64_t cell, lk_cell_role role)
{
    int64_t rows = lk_size_mul(lk_cell_gates(s->kind), s->units);
    int64_t inputs = cell < s->directions ? s->inputs : lk_size_mul(s->directions, s->outputs);
    const lk_shape shapes[LK_CELL_ROLES] = {
        {2, {rows, inputs}},         {2, {rows, s->outputs}}, {1, {rows}}, {1, {rows}},
        {2, {s->outputs, s->units}}, {2, {3, s->units}},      {1, {4}}};
    return shapes[role];
}

static size_t parameter_count(const stack *s)
{
    size_t count = 0;
    for (int role = 0; role < LK_CELL_ROLES; role++)
        count += s->has[role];
    return count * (size_t)cell_count(s);
}

static lk_var new_parameter(const stack *s, int64_t cell, lk_cell_role role)
{
    lk_shape shape = shape_of(s, cell, role);
    lk_phrase name = lk_phrase_of("%s", roles[role]);
    if (s->call->op != &lk_op_gru_cell)
        lk_phrase_add(&name, "_l%" PRId64 "%s", cell / s->directions,
                      cell % s->directions ? "_reverse" : "");
    const char *init = role == LK_STABILIZERS ? LK_STABILIZER_START
                       : shape.rank == 2      ? "glorot_uniform"
                                              : "0";
    return lk_layer_parameter(s->call, name.text, &shape, init, true);
}

static lk_status list_inputs(const stack *s, lk_vars *inputs)
{
    for (size_t i = 0; i < s->call->input_count; i++)
        LK_TRY(LK_PUSH(*inputs, s->call->inputs[i]));
    for (int64_t cell = 0; cell < cell_count(s); cell++)
        for (lk_cell_role role = 0; role < LK_CELL_ROLES; role++)
            if (s->has[role])
                LK_TRY(LK_PUSH(*inputs, new_parameter(s, cell, role)));
    return LK_OK;
}

static lk_var recurrent_layer(const lk_op_call *call)
{
    stack s;
    lk_vars inputs = {0};
    lk_status status = read_stack(call, &s);
    if (status == LK_OK)
        status = list_inputs(&s, &inputs);
    lk_var y = status == LK_OK ? lk_op_add_whole(call, inputs.items, inputs.count)
                               : lk_poison(call->graph, status);
    free(inputs.items);
    return y;
}

/* Finds a cell's parameters among the call's inputs, which they end. */
static lk_status named_cell(const stack *s, int64_t index, lk_cell *cell)
{
    const lk_op_call *call = s->call;
    size_t count = parameter_count(s), data = call->input_count - count;
    if (call->input_count < count + call->op->min_inputs || data > call->op->layer_inputs)
        return lk_fail(LK_ERR_ARGUMENT,
                       "%s takes up to %zu inputs, or those and its %zu parameters, but has %zu",
                       call->op->name, call->op->layer_inputs, count, call->input_count);
    size_t next = data + (size_t)index * count / (size_t)cell_count(s);
    for (lk_cell_role role = 0; role < LK_CELL_ROLES; role++) {
        lk_shape shape = shape_of(s, index, role);
        if (s->has[role]) {
            LK_TRY(lk_check_operand(call, next, roles[role], &shape));
            cell->parameters[role] = call->inputs[next++];
        }
    }
    return LK_OK;
}

/* Where a parameter lies in rnn_stack's one: after all cells' matrices come all their biases. With
 * a cell past the last, it gives the size of all. */
static int64_t flat_offset(const stack *s, int64_t cell, lk_cell_role role)
{
    int64_t offset = 0;
    for (lk_cell_role first = LK_WEIGHT_IH; first <= LK_BIAS_IH; first += 2) {
        for (int64_t i = 0; i < 2 * cell_count(s); i++) {
            lk_cell_role own = first + (lk_cell_role)(i % 2);
            lk_shape shape = shape_of(s, i / 2, own);
            if (i / 2 == cell && own == role)
                return offset;
            offset = lk_size_add(offset, lk_shape_count(&shape));
        }
    }
    return offset;
}

static lk_shape flat_shape(const stack *s)
{
    return (lk_shape){2, {flat_offset(s, cell_count(s), LK_WEIGHT_IH) / s->units, s->units}};
}

static lk_status flat_cell(const stack *s, int64_t index, lk_cell *cell)
{
    lk_shape all = flat_shape(s);
    LK_TRY(lk_check_operand(s->call, 1, "weight", &all));
    for (lk_cell_role role = 0; role <= LK_BIAS_HH; role++) {
        lk_shape shape = shape_of(s, index, role);
        lk_var flat = lk_part(lk_flatten(s->call->inputs[1]), 0, flat_offset(s, index, role),
                              lk_shape_count(&shape));
        cell->parameters[role] = lk_reshape(flat, &shape);
    }
    return LK_OK;
}

static lk_var flat_layer(const lk_op_call *call)
{
    stack s;
    lk_status status = read_stack(call, &s);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_shape shape = flat_shape(&s);
    lk_var weight = lk_layer_parameter(call, "weight", &shape, "glorot_uniform", true);
    return lk_op_add_whole(call, (const lk_var[]){call->inputs[0], weight}, 2);
}

/* Input `index`, if it is data. With two axes, it has a row for each cell. */
static lk_var initial_state(const stack *s, size_t index, int64_t cell)
{
    if (s->call->op == &lk_op_rnn_stack || index >= s->call->input_count - parameter_count(s))
        return NULL;
    lk_var state = s->call->inputs[index];
    bool by_cell = state->type.shape.rank == 2 && state->type.shape.dims[0] == cell_count(s);
    return by_cell ? lk_flatten(lk_part(state, 0, cell, 1)) : state;
}

static lk_var recurrent_compose(const lk_op_call *call)
{
    stack s;
    lk_var x = call->inputs[0], halves[2] = {0};
    lk_status status = read_stack(call, &s);
    for (int64_t index = 0; status == LK_OK && index < cell_count(&s); index++) {
        lk_cell cell = {s.kind, s.units};
        int64_t direction = index % s.directions;
        status = (call->op == &lk_op_rnn_stack ? flat_cell : named_cell)(&s, index, &cell);
        if (status != LK_OK)
            break;
        lk_cell_state initial = {initial_state(&s, 1, index), initial_state(&s, 2, index)};
        halves[direction] =
            lk_cell_loop(call, &cell, x, initial, direction || lk_get_int(call->attrs, "reverse"));
        if (direction + 1 == s.directions)
            x = lk_concat(halves, (size_t)s.directions, 0);
    }
    return status == LK_OK ? x : lk_poison(call->graph, status);
}

static lk_var gru_cell_compose(const lk_op_call *call)
{
    stack s;
    lk_var x = call->inputs[0], h = call->inputs[1];
    lk_status status = read_stack(call, &s);
    lk_cell cell = {s.kind, s.units};
    if (status == LK_OK)
        status = named_cell(&s, 0, &cell);
    if (status == LK_OK && x->type.rows != h->type.rows)
        status = lk_refuse_rows(x, h);
    if (status == LK_OK && (!x->type.rows || h->type.dtype != x->type.dtype ||
                            !lk_shape_equal(&h->type.shape, &(lk_shape){1, {s.units}})))
        status = lk_fail(LK_ERR_SHAPE, "its state %s must be %s [%" PRId64 "] for each sample",
                         lk_var_phrase(h).text, lk_dtype_name(x->type.dtype), s.units);
    return status == LK_OK ? lk_cell_step(&cell, x, (lk_cell_state){h}).h
                           : lk_poison(call->graph, status);
}

#define UNITS                                                   \
    {                                                           \
        "units", LK_OPTION_COUNT, NULL, "the size of the state" \
    }
#define STACKING                                                                                \
    UNITS, {"layers", LK_OPTION_COUNT, "1", "each feeding the next"},                           \
    {                                                                                           \
        "bidirectional", LK_OPTION_BOOL, "false", "both directions side by side, forward first" \
    }
#define REVERSE                                                               \
    {                                                                         \
        "reverse", LK_OPTION_BOOL, "false", "from the last step to the first" \
    }

#define RECURRENT(op_name, states, text, ...)                                               \
    {                                                                                       \
        .name = (op_name), .doc = (text), .min_inputs = 1, .max_inputs = SIZE_MAX,          \
        .attributes = (const lk_option[]){STACKING, REVERSE, LK_INIT_OPTIONS, __VA_ARGS__}, \
        .needs_name = true, .takes = LK_A_SEQUENCE, .compose = recurrent_compose,           \
        .layer = recurrent_layer, .layer_inputs = 1 + (states)                              \
    }

const lk_op_def lk_op_lstm = RECURRENT(
    "lstm", 2,
    "Of (x, [h, [c]]): torch.nn.LSTM, with its parameters, such as `weight_ih_l0`. The initial "
    "states are as past_value takes them; with two axes, they have a row for each layer and "
    "direction.",
    {"projection", LK_OPTION_COUNT, "null", "the size that `weight_hr` makes of h"},
    {"peepholes", LK_OPTION_BOOL, "false",
     "the input, forget and output gates see c, by the rows of `peepholes`"},
    {"stabilizer", LK_OPTION_BOOL, "false",
     "`stabilizers` scale h and c before, c now, and what is projected, on their way to a weight"},
    {0});

const lk_op_def lk_op_gru = RECURRENT("gru", 1, "Of (x, [h]): likewise torch.nn.GRU.", {0});

const lk_op_def lk_op_rnn =
    RECURRENT("rnn", 1, "Of (x, [h]): likewise torch.nn.RNN.",
              {"activation", LK_OPTION_WORD, "tanh", "of the state", "tanh relu"}, {0});

const lk_op_def lk_op_gru_cell = {
    .name = "gru_cell",
    .doc = "Of (x, h): one step, as torch.nn.GRUCell, for a loop of one's own.",
    .min_inputs = 2,
    .max_inputs = 6,
    .attributes = (const lk_option[]){UNITS, LK_INIT_OPTIONS, {0}},
    .needs_name = true,
    .compose = gru_cell_compose,
    .layer = recurrent_layer,
    .layer_inputs = 2,
};

const lk_op_def lk_op_rnn_stack = {
    .name = "rnn_stack",
    .doc = "CNTK's OptimizedRNNStack: the same layers with one `weight`, [rows, units]. It holds "
           "`weight_ih` and `weight_hh` of each layer and direction, and then their biases.",
    .min_inputs = 1,
    .max_inputs = 2,
    .attributes =
        (const lk_option[]){STACKING,
                            {"cell", LK_OPTION_WORD, "lstm", "its kind", "lstm gru tanh relu"},
                            LK_INIT_OPTIONS,
                            {0}},
    .needs_name = true,
    .takes = LK_A_SEQUENCE,
    .compose = recurrent_compose,
    .layer = flat_layer,
};

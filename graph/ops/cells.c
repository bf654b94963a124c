#include "graph/ops/cells.h"

/* x * softplus(4 p) / 4 */
static lk_var stabilize(lk_var x, lk_var p)
{
    /* softplus(z) = relu(z) + log(1 + exp(-|z|)), which cannot overflow */
    lk_var z = LK_EACH(MULTIPLY, p, lk_number(p, 4)), above = LK_EACH(RELU, z);
    lk_var power = LK_EACH(EXP, LK_EACH(SUBTRACT, z, LK_EACH(ADD, above, above)));
    lk_var softplus = LK_EACH(ADD, above, LK_EACH(LOG, LK_EACH(ADD, power, lk_number(p, 1))));
    return LK_EACH(MULTIPLY, x, LK_EACH(DIVIDE, softplus, lk_number(p, 4)));
}

static lk_var stabilized(const lk_cell *cell, lk_var x, int which)
{
    lk_var all = cell->parameters[LK_STABILIZERS];
    return all ? stabilize(x, lk_part(all, 0, which, 1)) : x;
}

static lk_var weighted(const lk_cell *cell, lk_var x, lk_cell_role weight)
{
    return lk_matrix_product(lk_flatten(x), false, cell->parameters[weight], true);
}

static lk_var gate(const lk_cell *cell, lk_var gates, int index)
{
    return lk_part(gates, 0, index * cell->units, cell->units);
}

static lk_var peeping(const lk_cell *cell, lk_var sum, int which, lk_var c)
{
    lk_var all = cell->parameters[LK_PEEPHOLES];
    if (all)
        sum = LK_EACH(ADD, sum, LK_EACH(MULTIPLY, lk_flatten(lk_part(all, 0, which, 1)), c));
    return LK_EACH(SIGMOID, sum);
}

/* Both biases go with the input's product, which is not on the cycle. */
static lk_var summed_gates(const lk_cell *cell, lk_var x, lk_var h)
{
    lk_var bias = LK_EACH(ADD, cell->parameters[LK_BIAS_IH], cell->parameters[LK_BIAS_HH]);
    return LK_EACH(ADD, LK_EACH(ADD, weighted(cell, x, LK_WEIGHT_IH), bias),
                   weighted(cell, h, LK_WEIGHT_HH));
}

static lk_cell_state lstm_step(const lk_cell *cell, lk_var x, lk_cell_state before)
{
    lk_var gates = summed_gates(cell, x, stabilized(cell, before.h, 0));
    lk_var seen = stabilized(cell, before.c, 1);
    lk_var input = peeping(cell, gate(cell, gates, 0), 0, seen);
    lk_var forget = peeping(cell, gate(cell, gates, 1), 1, seen);
    lk_var candidate = LK_EACH(TANH, gate(cell, gates, 2));
    lk_var c =
        LK_EACH(ADD, LK_EACH(MULTIPLY, forget, before.c), LK_EACH(MULTIPLY, input, candidate));
    lk_var output = peeping(cell, gate(cell, gates, 3), 2, stabilized(cell, c, 2));
    lk_var h = LK_EACH(MULTIPLY, output, LK_EACH(TANH, c));
    if (cell->parameters[LK_WEIGHT_HR])
        h = weighted(cell, stabilized(cell, h, 3), LK_WEIGHT_HR);
    return (lk_cell_state){h, c};
}

static lk_var gru_step(const lk_cell *cell, lk_var x, lk_var h)
{
    lk_var of_x = LK_EACH(ADD, weighted(cell, x, LK_WEIGHT_IH), cell->parameters[LK_BIAS_IH]);
    lk_var of_h = LK_EACH(ADD, weighted(cell, h, LK_WEIGHT_HH), cell->parameters[LK_BIAS_HH]);
    lk_var reset = LK_EACH(SIGMOID, LK_EACH(ADD, gate(cell, of_x, 0), gate(cell, of_h, 0)));
    lk_var update = LK_EACH(SIGMOID, LK_EACH(ADD, gate(cell, of_x, 1), gate(cell, of_h, 1)));
    lk_var candidate = LK_EACH(
        TANH, LK_EACH(ADD, gate(cell, of_x, 2), LK_EACH(MULTIPLY, reset, gate(cell, of_h, 2))));
    return LK_EACH(ADD, candidate, LK_EACH(MULTIPLY, update, LK_EACH(SUBTRACT, h, candidate)));
}

lk_cell_state lk_cell_step(const lk_cell *cell, lk_var x, lk_cell_state before)
{
    if (cell->kind == LK_CELL_LSTM)
        return lstm_step(cell, x, before);
    if (cell->kind == LK_CELL_GRU)
        return (lk_cell_state){gru_step(cell, x, before.h)};
    lk_var sum = summed_gates(cell, x, before.h);
    return (lk_cell_state){cell->kind == LK_CELL_TANH ? LK_EACH(TANH, sum) : LK_EACH(RELU, sum)};
}

lk_var lk_cell_loop(const lk_op_call *call, const lk_cell *cell, lk_var x, lk_cell_state initial,
                    bool reverse)
{
    lk_var recurrent = cell->parameters[LK_WEIGHT_HH];
    if (lk_poisoned(x) || lk_poisoned(recurrent))
        return lk_poisoned(x) ? x : recurrent;
    lk_type type = {x->type.dtype, x->type.rows, {1, {recurrent->type.shape.dims[1]}}};
    lk_cell_state open = {lk_open(x->graph, &type)};
    lk_cell_state before = {lk_delay(call, open.h, initial.h, reverse ? -1 : 1)};
    if (cell->kind == LK_CELL_LSTM) {
        type.shape.dims[0] = cell->units;
        open.c = lk_open(x->graph, &type);
        before.c = lk_delay(call, open.c, initial.c, reverse ? -1 : 1);
    }
    lk_cell_state now = lk_cell_step(cell, x, before);
    if (open.c)
        lk_close(open.c, now.c);
    return lk_close(open.h, now.h);
}

static lk_var stabilizer_compose(const lk_op_call *call)
{
    lk_status status = lk_check_real(call->inputs[0]);
    if (status == LK_OK)
        status = lk_check_operand(call, 1, "weight", &(lk_shape){0});
    return status == LK_OK ? stabilize(call->inputs[0], call->inputs[1])
                           : lk_poison(call->graph, status);
}

static lk_var stabilizer_layer(const lk_op_call *call)
{
    lk_var weight = lk_layer_parameter(call, "weight", &(lk_shape){0}, LK_STABILIZER_START, true);
    return lk_op_add_whole(call, (const lk_var[]){call->inputs[0], weight}, 2);
}

const lk_op_def lk_op_stabilizer = {
    .name = "stabilizer",
    .doc = "x times softplus(4 weight) / 4, a learned factor that starts at 1.",
    .min_inputs = 1,
    .max_inputs = 2,
    .needs_name = true,
    .compose = stabilizer_compose,
    .layer = stabilizer_layer,
};

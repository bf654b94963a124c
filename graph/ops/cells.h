/* The cells of recurrent layers, with PyTorch's formulas and gate order. */
#ifndef LK_GRAPH_OPS_CELLS_H
#define LK_GRAPH_OPS_CELLS_H

#include "graph/ops/delay.h"

typedef enum lk_cell_kind { LK_CELL_LSTM, LK_CELL_GRU, LK_CELL_TANH, LK_CELL_RELU } lk_cell_kind;

/* The first four are always there. */
typedef enum lk_cell_role {
    LK_WEIGHT_IH,
    LK_WEIGHT_HH,
    LK_BIAS_IH,
    LK_BIAS_HH,
    LK_WEIGHT_HR,   /* the projection */
    LK_PEEPHOLES,   /* [3, units]: for the input, forget and output gates */
    LK_STABILIZERS, /* [4]: of h before, c before, c now, and what is projected */
    LK_CELL_ROLES
} lk_cell_role;

typedef struct lk_cell {
    lk_cell_kind kind;
    int64_t units;
    lk_var parameters[LK_CELL_ROLES];
} lk_cell;

static inline int64_t lk_cell_gates(lk_cell_kind kind)
{
    return kind == LK_CELL_LSTM ? 4 : kind == LK_CELL_GRU ? 3 : 1;
}

/* h, and for an LSTM c. */
typedef struct lk_cell_state {
    lk_var h, c;
} lk_cell_state;

/* One step, for every row of `x`. */
lk_cell_state lk_cell_step(const lk_cell *cell, lk_var x, lk_cell_state before);

/* The cell's h along a sequence. The parts of `initial` may be NULL, for zeros. */
lk_var lk_cell_loop(const lk_op_call *call, const lk_cell *cell, lk_var x, lk_cell_state initial,
                    bool reverse);

/* A stabilizer whose parameter starts at this leaves its input as it is. */
#define LK_STABILIZER_START "0.99537863"

#endif

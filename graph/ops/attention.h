/* What attention, positions and the layers made of them share. */
#ifndef LK_GRAPH_OPS_ATTENTION_H
#define LK_GRAPH_OPS_ATTENTION_H

#include "graph/ops/math.h"
#include "graph/ops/move.h"

/* Checks that `x` is real, and has steps that `heads` can divide. Those are the first axis of a
 * sample [steps, width], or else its sequence's. Any other vector is one step. */
lk_status lk_check_steps(lk_var x, int64_t heads);

static inline bool lk_steps_are_rows(lk_var x)
{
    return x->type.shape.rank == 1 && lk_is_sequence(x->graph, x->type.rows);
}

static inline int64_t lk_width(lk_var x)
{
    return x->type.shape.dims[x->type.shape.rank - 1];
}

/* By the call's `heads`, `causal` and `dropout`, and its `scale` if it has one. The operands are
 * checked with lk_check_steps(), and `mask` may be NULL. */
lk_var lk_attend(const lk_op_call *call, lk_var query, lk_var keys, lk_var values, lk_var mask);

/* The same for the query, keys and values, by one kernel; or NULL if that cannot serve. The mask
 * has their type, and broadcasts to [heads, queries, keys]. */
lk_var lk_attend_by_tiles(const lk_op_call *call, const lk_var given[3], lk_var mask, double scale);

/* Turns pairs of each head's values by their step's position. */
lk_var lk_rotate(lk_var x, int64_t heads, double base, bool interleaved);

#define LK_HEADS_OPTION                                               \
    {                                                                 \
        "heads", LK_OPTION_COUNT, "1", "the equal parts of the width" \
    }
#define LK_CAUSAL_OPTION                                                                \
    {                                                                                   \
        "causal", LK_OPTION_BOOL, "false", "whether step t sees only the steps up to t" \
    }
#define LK_ROTARY_OPTIONS                                                                          \
    {"rotary", LK_OPTION_BOOL, "false", "whether queries and keys pass through rotary_positions"}, \
    {                                                                                              \
        "rotary_base", LK_OPTION_POSITIVE, "10000", "its base"                                     \
    }

#endif

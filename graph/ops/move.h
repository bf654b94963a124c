/* Moving rows by a relation: the one primitive under all sequence ops and sparse products. */
#ifndef LK_GRAPH_OPS_MOVE_H
#define LK_GRAPH_OPS_MOVE_H

#include "graph/build.h"

static inline lk_side lk_packed(lk_dim rows)
{
    return (lk_side){LK_PACKED, rows};
}

/* The result is `rows` samples of `shape`. Each of its rows adds up those that it is linked to. */
lk_var lk_move(lk_var x, lk_relation relation, lk_dim rows, const lk_shape *shape);

/* Keeps the shape, and goes from the packed rows of `x` to the packed `rows`. The relation's sides
 * are filled in, the other way round if it is transposed. */
lk_var lk_move_rows(lk_var x, lk_relation relation, lk_dim rows);

/* Between the order that callers know and the packed one. Other rows than steps stay as they are.
 */
lk_var lk_pack(lk_var listed);
lk_var lk_unpack(lk_var packed);

/* Repeats `x` over the rows that are nested in its own, or over all if it is a lone sample. */
lk_var lk_spread(lk_var x, lk_dim rows);

/* The sum, or the greatest, of each sequence. Of a nested axis, each run of inner steps is one. */
lk_var lk_fold_steps(lk_var x, lk_reduce_op op);

/* Whole numbers: each step's position in its sequence, and [0, 1, ..., count - 1]. */
lk_var lk_positions(lk_graph *graph, lk_dtype dtype, lk_dim rows);
lk_var lk_count_up(lk_graph *graph, lk_dtype dtype, int64_t count);

/* A sparse input of the user's, as dense and packed rows of the work graph. */
lk_var lk_expand(lk_graph *graph, lk_var input);

/* Fails unless `x` is a sequence, and unless `nested_too` not a nested one. */
lk_status lk_check_sequence(lk_var x, bool nested_too);

#endif

/** Building a graph.
 *
 * Builders return an lk_var. A failure poisons it, and all that is built from it, and the first
 * message is kept: one lk_var_status() at the end serves. A NULL variable counts as poisoned.
 *
 * Shapes leave out the dynamic axes: the batch, and a sequence axis (docs/sequences.md). An input
 * has them, and so has all that is computed from it.
 */
#ifndef LOCKSTEP_GRAPH_H
#define LOCKSTEP_GRAPH_H

#include "lockstep/status.h"
#include "lockstep/types.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct lk_graph lk_graph;

/** A value in a graph. It lives as long as the graph, and is never freed by itself. */
typedef struct lk_variable *lk_var;

/** Creates an empty graph.
 *
 * Options: `seed` (0) of initial values and random ops; `precision` (float32, or float64), the
 * default type of inputs and parameters. With bfloat16 that is float32, and whatever trains or runs
 * the graph multiplies in mixed precision (docs/training.md).
 * Ownership: free `*out` with lk_graph_destroy().
 */
LK_API lk_status lk_graph_create(const char *options, lk_graph **out);
LK_API void lk_graph_destroy(lk_graph *graph);

/** Declares an input. Options: `shape` or `classes` (one-hot); `sequence` (false), true or the name
 * of an axis; `sparse` (true for classes); `type`. A size of -1 is free: each run of an executor
 * decides it. */
LK_API lk_var lk_input(lk_graph *graph, const char *name, const char *options);

/** Declares a parameter. Options: `shape`, in which its first use decides a size of -1; `type`;
 * `init` (glorot_uniform) and the others of docs/ops.md; `trainable` (true). */
LK_API lk_var lk_parameter(lk_graph *graph, const char *name, const char *options);

/** A number, which takes the type of the operands that it meets in an element-wise op. */
LK_API lk_var lk_constant(lk_graph *graph, double value);

/** Applies the op or layer called `op` to `count` inputs of one graph, and returns its output.
 *
 * `options` are the op's attributes (docs/ops.md), and `name`. A layer that is given only its data
 * input creates its parameters, as NAME.weight and so on. */
LK_API lk_var lk_apply(const char *op, const lk_var inputs[], size_t count, const char *options);

/** lk_apply() for no input, as for a tensor `constant` or `random_normal`; for one; and for two. */
LK_API lk_var lk_apply0(const char *op, lk_graph *graph, const char *options);
LK_API lk_var lk_apply1(const char *op, lk_var x, const char *options);
LK_API lk_var lk_apply2(const char *op, lk_var a, lk_var b, const char *options);

/** Stands for a value that is built later, on the dynamic axes of `like`. Options: `shape`
 * (like's); `type`; `name`. */
LK_API lk_var lk_placeholder(lk_var like, const char *options);

/** Says which value that is, and so closes a cycle. Do it before asking for gradients.
 *
 * Errors (nothing changes): LK_ERR_SHAPE if their types differ; LK_ERR_ARGUMENT, with the names of
 * its nodes, for a cycle that has no past_value or future_value. */
LK_API lk_status lk_replace_placeholder(lk_var placeholder, lk_var value);

/** Builds one step of a recurrence from `x` and the states `before`. It sets the states `now`, and
 * returns the step's output. */
typedef lk_var lk_cell_fn(void *user, lk_var x, const lk_var before[], lk_var now[], bool reverse);

/** Runs any cell along the sequence `x`. It calls `cell` once for each direction, before it
 * returns.
 *
 * Options: `states`, a size or a shape for each, such as "states: [128, [4, 8]]"; `reverse`
 * (false); `bidirectional` (false), which concatenates the outputs, forward first. `initial` has
 * each state's start, as past_value takes it. It, or an entry, may be NULL for 0. */
LK_API lk_var lk_recurrence(lk_var x, lk_cell_fn *cell, void *user, const lk_var initial[],
                            const char *options);

/** Sets `gradients[i]` to the gradient of the sum of all of `y`, over the whole minibatch, with
 * respect to `wrt[i]`, an input or a parameter. It is zero where `y` does not depend on it.
 *
 * On an error, every `gradients[i]` is poisoned. */
LK_API lk_status lk_gradients(lk_var y, const lk_var wrt[], size_t count, lk_var gradients[]);

/** LK_OK, or the failure that poisoned `var`, whose message it puts in lk_last_error(). */
LK_API lk_status lk_var_status(lk_var var);

/** A size that each minibatch decides, or that a parameter's first use will. */
enum { LK_FREE = -1 };

/** Describes a variable. Any of the results may be NULL. */
LK_API lk_status lk_var_type(lk_var var, lk_dtype *dtype, lk_shape *shape, bool *batched);
LK_API bool lk_var_is_sequence(lk_var var);

/** The variable's name, which lives as long as the graph; NULL if it has none. */
LK_API const char *lk_var_name(lk_var var);

/** The variable of this name, or a poisoned one. */
LK_API lk_var lk_graph_find(lk_graph *graph, const char *name);

/** The parameters, trainable or not, in the order of their creation. An index past the last gives a
 * poisoned variable. */
LK_API size_t lk_graph_parameter_count(const lk_graph *graph);
LK_API lk_var lk_graph_parameter(lk_graph *graph, size_t index);

/** Copies a parameter's values out, or in. `bytes` must be their exact size. */
LK_API lk_status lk_parameter_read(lk_var parameter, void *values, size_t bytes);
LK_API lk_status lk_parameter_write(lk_var parameter, const void *values, size_t bytes);

#endif

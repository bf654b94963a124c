/** Looking into a graph, and making new graphs of it (docs/surgery.md). */
#ifndef LOCKSTEP_SURGERY_H
#define LOCKSTEP_SURGERY_H

#include "lockstep/graph.h"

/** Later releases may add values. */
typedef enum lk_kind {
    LK_KIND_POISONED = 0,
    LK_KIND_INPUT = 1,
    LK_KIND_PARAMETER = 2,
    LK_KIND_CONSTANT = 3,
    LK_KIND_PLACEHOLDER = 4,
    LK_KIND_RESULT = 5 /**< Of an op. */
} lk_kind;

LK_API lk_kind lk_var_kind(lk_var var);

/** Its owners: the graph, and the op that makes it. NULL if it is poisoned. */
LK_API lk_graph *lk_var_graph(lk_var var);
LK_API const char *lk_var_op(lk_var var);

/** That op's inputs, with its parameters. A block's are its arguments, and a closed placeholder's
 * is what it stands for. An index past the last gives a poisoned variable. */
LK_API size_t lk_var_input_count(lk_var var);
LK_API lk_var lk_var_input(lk_var var, size_t index);

/** Each writes text as snprintf() does, and returns the length that it needs; 0 if it is poisoned.
 *
 * The dynamic axes, outermost first, such as "batch, time". Equal texts mean equal axes.
 * The op's attributes, as JSON, with every default. */
LK_API size_t lk_var_axes(lk_var var, char *text, size_t size);
LK_API size_t lk_var_attributes(lk_var var, char *text, size_t size);

/** Changes the `rate` or the `seed` of a dropout or another random op, for executors and trainers
 * that are created afterwards. */
LK_API lk_status lk_var_set(lk_var var, const char *options);

/** Finds the variables whose names match a shell pattern, in the order of their creation. It stores
 * up to `room` of them, and returns how many there are. */
LK_API size_t lk_graph_find_all(lk_graph *graph, const char *pattern, lk_var found[], size_t room);

/** Likewise those of one kind that `count` outputs depend on, such as the inputs to feed. It sets
 * `*total` to how many there are. Errors: the status that poisoned an output. */
LK_API lk_status lk_find_under(const lk_var outputs[], size_t count, lk_kind kind, lk_var found[],
                               size_t room, size_t *total);

/** A placeholder whose type, shape and axes are unknown. Ops on it wait, and so do their checks,
 * names and parameters, until lk_replace_placeholder() or lk_clone() says what it stands for. */
LK_API lk_var lk_unknown(lk_graph *graph, const char *name);

/** Copies the graph under `count` outputs into the graph `into`, and sets `clones` to their copies.
 *
 * Each of `replaced`, which may be any variable, gives way to its entry in `replacements`, which
 * belongs to `into` and may have another shape. Other inputs stay, or in another graph are found by
 * name or declared there.
 * Options: `parameters`: share (the default, within one graph), copy, or freeze, which is a copy
 * that no training changes; `prefix` of the copies' names (within one graph "clone_N.", else none).
 * On an error `into` is as it was, and every clone is poisoned.
 */
LK_API lk_status lk_clone(const lk_var outputs[], size_t count, const lk_var replaced[],
                          const lk_var replacements[], size_t replaced_count, lk_graph *into,
                          const char *options, lk_var clones[]);

/** Wraps all that lies between the arguments and `root` as one op, which has the value of `root`.
 * It is described and printed as one, and lk_block_root() looks inside.
 * Options: `kind` (block), the name of that op; `name`. */
LK_API lk_var lk_block(lk_var root, const lk_var arguments[], size_t count, const char *options);
LK_API lk_var lk_block_root(lk_var block);

/** Makes these the outputs of their graph, as a loaded model has them: see lk_model_output(). */
LK_API lk_status lk_combine(const lk_var outputs[], size_t count);

/** Calls `each` with the lines, without their newlines, of the graph under `count` outputs.
 * Options: `format`, text (the default) or dot; `blocks` (closed), or open to show their insides.
 */
LK_API lk_status lk_graph_print(const lk_var outputs[], size_t count, const char *options,
                                void (*each)(void *user, const char *line), void *user);

#endif

/** Ops of your own, in C, and the plug-ins that bring them to a job (docs/surgery.md). */
#ifndef LOCKSTEP_FUNCTION_H
#define LOCKSTEP_FUNCTION_H

#include "lockstep/graph.h"
#include "lockstep/value.h"

/** One call of a function's rule. It and all that it gives live until the rule returns. */
typedef struct lk_invocation lk_invocation;

/** The rules run on the host, on one worker's part at a time, and perhaps on several threads at
 * once. To keep the same bits, their results may depend on nothing but the invocation. */
typedef struct lk_function {
    size_t size;      /**< sizeof(lk_function) */
    const char *name; /**< Letters, digits and _. */
    const char *doc;  /**< May be NULL. */
    size_t inputs;    /**< From 1 to 5. Those that have dynamic axes have the same. */
    /** Its attributes with their defaults, as options, or NULL. A model keeps their values. */
    const char *attributes;
    /** Set it if a sample's result needs other steps of its sequence. Then values have lengths, and
     * the function cannot be on a cycle. Otherwise samples come in any order and any number. */
    bool needs_sequences;

    /** Checks the inputs, which have no samples yet, and changes the shapes of a sample of the
     * result (at first input 0's) and of what `forward` saves (at first a scalar). May be NULL. */
    lk_status (*shape)(lk_invocation *call, lk_shape *result, lk_shape *saved);
    /** Writes the result, and what `backward` will need. Both have input 0's type, and start as 0.
     */
    lk_status (*forward)(lk_invocation *call, void *result, void *saved);
    /** Adds to `gradients[i]` for input i, where that is not NULL. One without dynamic axes gets
     * the sum over the samples. May be NULL, for a function that passes no gradient. */
    lk_status (*backward)(lk_invocation *call, const void *result, const void *saved,
                          const void *result_gradient, void *const gradients[]);
    void *user;
} lk_function;

/** Makes it an op for this process: of lk_apply(), of jobs and of the models that are loaded. It
 * copies `function`. Registering the same one again does nothing.
 * Errors: LK_ERR_ARGUMENT if the name is taken, or the description unsound. */
LK_API lk_status lk_register_function(const lk_function *function);

/** An input, which is dense, and its samples one after the other. NULL past the last. */
LK_API const lk_value *lk_invocation_input(const lk_invocation *call, size_t index);
LK_API const void *lk_invocation_data(const lk_invocation *call, size_t index);

/** An attribute. One that is absent or no number gives 0, and one that is no scalar NULL. */
LK_API double lk_invocation_number(const lk_invocation *call, const char *attribute);
LK_API const char *lk_invocation_text(const lk_invocation *call, const char *attribute);

LK_API void *lk_invocation_user(const lk_invocation *call);

/** Records the message for a rule or a plug-in to fail with, and returns `status`. */
LK_API lk_status lk_failure(lk_status status, const char *message);

/** Loads a shared library for the rest of the process, and calls its lockstep_register(), if it has
 * one. Errors: LK_ERR_DATA if it cannot be loaded, or has neither of the two functions below. */
LK_API lk_status lk_load_plugin(const char *path);

/** What a plug-in may define. The first registers its functions. The second builds a job's model in
 * a graph that has the job's inputs, and returns the output; `options` are model.options, as JSON.
 */
LK_API lk_status lockstep_register(void);
LK_API lk_var lockstep_model(lk_graph *graph, const char *options);

#endif

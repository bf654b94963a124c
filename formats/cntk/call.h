/* Translating one of CNTK's functions into whole ops. All pass a poisoned variable on. */
#ifndef LK_FORMATS_CNTK_CALL_H
#define LK_FORMATS_CNTK_CALL_H

#include "formats/cntk/model.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct lk_cntk_call {
    lk_graph *graph;
    const lk_cntk_node *node;
    const lk_attr *attrs;
    lk_var *in; /* sound, and as many as the op takes */
    size_t count;
    size_t output; /* the one that is wanted */
    lk_var loop;   /* on a cycle, a sequence on its axis; else NULL */
} lk_cntk_call;

typedef lk_var lk_cntk_rule(const lk_cntk_call *call);

/* Fails with a list of all that the model uses and Lockstep lacks. */
lk_status lk_cntk_check_support(const lk_cntk_model *model);

/* For the functions of a model that has passed that. */
lk_var lk_cntk_translate(const lk_cntk_call *call);
const char *lk_cntk_op_name(const lk_cntk_node *function);

/* Options for lk_apply(), within one expression. */
#define LK_OPTIONS(...) lk_phrase_of(__VA_ARGS__).text

static inline const char *lk_cntk_truth(bool value)
{
    return value ? "true" : "false";
}

/* A real attribute, as an option. */
lk_phrase lk_cntk_real_text(const lk_cntk_call *call, const char *key);

/* lk_apply() for an op whose random numbers or state need a name: that is the function's uid. */
lk_var lk_cntk_apply_named(const lk_cntk_call *call, const char *op, const lk_var inputs[],
                           size_t count, const char *options);

/* An element-wise op of `x` and a number. */
lk_var lk_cntk_with(const char *op, lk_var x, double number);
lk_var lk_cntk_where(lk_var condition, lk_var then, lk_var otherwise);

/* CNTK's truth values and indices are reals. */
lk_var lk_cntk_real(lk_var x);

/* These give `x` itself where there is nothing to do. */
lk_var lk_cntk_reshaped(lk_var x, lk_shape shape);
lk_var lk_cntk_flattened(lk_var x);

bool lk_cntk_made_by(lk_var x, const char *op);

/* True if all of `x` is one number that is known now. */
bool lk_cntk_number(lk_var x, double *value);

/* CNTK's static axis of a sample of this rank, as a negative one of Lockstep's. It may lie before
 * the first. One that is no such axis gives a number that every op refuses. */
int lk_cntk_axis(const lk_attr *axis, int rank);

/* elementwise.c */
lk_cntk_rule lk_cntk_log, lk_cntk_sqrt, lk_cntk_reciprocal, lk_cntk_pow, lk_cntk_tan, lk_cntk_atan,
    lk_cntk_atanh, lk_cntk_asinh, lk_cntk_straight_through, lk_cntk_fill, lk_cntk_eye,
    lk_cntk_dropout, lk_cntk_random, lk_cntk_random_sample, lk_cntk_inclusion_frequency;

/* axes.c */
lk_cntk_rule lk_cntk_softmax, lk_cntk_log_softmax, lk_cntk_transpose, lk_cntk_slice,
    lk_cntk_reshape, lk_cntk_squeeze, lk_cntk_splice, lk_cntk_pad, lk_cntk_one_hot, lk_cntk_gather,
    lk_cntk_top_k, lk_cntk_reduce, lk_cntk_times, lk_cntk_transpose_times;

/* images.c */
lk_cntk_rule lk_cntk_convolution, lk_cntk_pooling, lk_cntk_unpooling, lk_cntk_roi_pooling,
    lk_cntk_crop, lk_cntk_batch_normalization;

/* sequences.c */
lk_cntk_rule lk_cntk_delay, lk_cntk_steps_where, lk_cntk_packed_index, lk_cntk_gather_packed,
    lk_cntk_scatter_packed, lk_cntk_unpack_sequence, lk_cntk_rnn_stack;

/* criteria.c */
lk_cntk_rule lk_cntk_cross_entropy, lk_cntk_classification_error, lk_cntk_negative_samples,
    lk_cntk_lambda_rank, lk_cntk_ndcg, lk_cntk_edit_distance, lk_cntk_forward_backward;

#endif

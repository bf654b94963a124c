/** Values: the data of one variable for a minibatch, in host memory.
 *
 * A value holds samples of one type and shape, dense or sparse. They may be grouped into sequences,
 * which lie one after the other with no padding.
 *
 * Ownership: free each `*out` with lk_value_destroy(). It is NULL after a failure.
 * Errors: LK_ERR_ARGUMENT for a NULL; LK_ERR_SHAPE for sizes or indices that do not fit.
 */
#ifndef LOCKSTEP_VALUE_H
#define LOCKSTEP_VALUE_H

#include "lockstep/status.h"
#include "lockstep/types.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct lk_value lk_value;

/** What a mask says of a step. */
enum { LK_MASK_PADDING = 0, LK_MASK_VALID = 1, LK_MASK_START = 2 };

/** Copies an array [samples, shape...]. */
LK_API lk_status lk_value_from_array(lk_dtype dtype, const lk_shape *shape, const void *values,
                                     size_t samples, lk_value **out);

/** Likewise, but borrows the array: it must outlive the value, which shows any change to it. */
LK_API lk_status lk_value_view(lk_dtype dtype, const lk_shape *shape, const void *values,
                               size_t samples, lk_value **out);

/** Sparse one-hot vectors of length `classes`. An index of -1 gives zeros. */
LK_API lk_status lk_value_from_indices(int64_t classes, const int64_t indices[], size_t samples,
                                       lk_value **out);

/** Sparse vectors of length `width`, as the columns of a matrix in compressed sparse column form:
 * sample s has `values[k]` at `indices[k]`, for k from `starts[s]` up to `starts[s + 1]`. Values at
 * one index add up. */
LK_API lk_status lk_value_from_csc(lk_dtype dtype, int64_t width, const int32_t starts[],
                                   const int32_t indices[], const void *values, size_t samples,
                                   lk_value **out);

/** Copies sequences out of an array [count, longest, shape...]. In `mask` [count, longest], padding
 * comes last, and a sequence whose first step is not LK_MASK_START continues. A NULL mask makes all
 * steps valid, and all sequences start. */
LK_API lk_status lk_value_from_padded(lk_dtype dtype, const lk_shape *shape, const void *values,
                                      const uint8_t mask[], size_t count, size_t longest,
                                      lk_value **out);

/** Groups the samples into `count` sequences, whose lengths must add up to their number.
 *
 * `starts` may be NULL. Where it is false, a sequence continues the one at its place in the run
 * before, and past_value reads on from there. */
LK_API lk_status lk_value_set_sequences(lk_value *value, const int64_t lengths[],
                                        const bool starts[], size_t count);

/** Some of the sequences, or of the samples if there are none. It shares dense values with `value`,
 * which must outlive it. */
LK_API lk_status lk_value_slice(const lk_value *value, size_t first, size_t count, lk_value **out);

LK_API void lk_value_destroy(lk_value *value);

/** Describes a value. Any of the results may be NULL. */
LK_API lk_status lk_value_type(const lk_value *value, lk_dtype *dtype, lk_shape *shape,
                               bool *sparse);

/** Its sequences, or its samples if there are none; the length of one of them; its longest; all of
 * its samples; and its sparse entries, or else its values that are not 0. NULL gives 0, and so does
 * an index past the last. */
LK_API size_t lk_value_count(const lk_value *value);
LK_API size_t lk_value_length(const lk_value *value, size_t index);
LK_API size_t lk_value_longest(const lk_value *value);
LK_API size_t lk_value_samples(const lk_value *value);
LK_API size_t lk_value_entries(const lk_value *value);

/** The inverses of the constructors, for dense and sparse values alike. `bytes` must be the exact
 * size of `values`. Padding is 0, and `mask` may be NULL. */
LK_API lk_status lk_value_to_array(const lk_value *value, void *values, size_t bytes);
LK_API lk_status lk_value_to_padded(const lk_value *value, void *values, size_t bytes,
                                    uint8_t mask[]);

/** `samples` must be lk_value_samples(). Fails on a sample that is neither one-hot nor zeros. */
LK_API lk_status lk_value_to_indices(const lk_value *value, int64_t indices[], size_t samples);

/** `entries` must be lk_value_entries(), and `starts` must have room for the samples and one more.
 */
LK_API lk_status lk_value_to_csc(const lk_value *value, int32_t starts[], int32_t indices[],
                                 void *values, size_t entries);

#endif

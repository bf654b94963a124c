/* An npy file as the value of a model's input. */
#ifndef LK_JOB_INPUT_ARRAY_H
#define LK_JOB_INPUT_ARRAY_H

#include "formats/importer.h"
#include "lockstep/executor.h"
#include "readers/array.h"

/* Starts zeroed. */
typedef struct lk_input_array {
    const char *path;
    lk_blob *file;
    lk_stored_array array;
    lk_given_input given;
    void *widened; /* the given values, unless they lie in the file as they are */

    lk_var input; /* once it is bound */
    lk_shape sample;
    int64_t count, steps; /* of sequences, and of each */
    bool holds_indices;
} lk_input_array;

/* Borrows both strings. */
lk_status lk_input_array_open(lk_input_array *array, const char *name, const char *path);
void lk_input_array_close(lk_input_array *array);

/* Checks that it suits an input that has a variable. */
lk_status lk_input_array_bind(lk_input_array *array, const lk_model_port *port);

lk_status lk_input_array_feed(const lk_input_array *array, lk_executor *executor, int64_t first,
                              int64_t count);

#endif

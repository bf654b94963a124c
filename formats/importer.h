/* What a format of models implements, to be loaded.
 *
 * An importer builds a user's graph, of whole ops (lk_op_apply()), so that the model can be saved
 * in the native format, which is also how it reaches the other ranks. It says what the model takes
 * and gives through formats/signature.h. */
#ifndef LK_FORMATS_IMPORTER_H
#define LK_FORMATS_IMPORTER_H

#include "base/log.h"
#include "formats/signature.h"

/* What the caller knows of one of the model's inputs. */
typedef struct lk_given_input {
    const char *name; /* the model's name for it, or its position in decimal */
    lk_dtype dtype;
    lk_shape shape;     /* of the whole array; LK_FREE for a batch or a length that will vary */
    const void *values; /* aligned; NULL unless the model is loaded to run on just these */
} lk_given_input;

/* Starts zeroed. An importer keeps no pointer into it. */
typedef struct lk_import {
    const char *bytes;
    size_t size;
    const char *folder; /* of the file, for external data; NULL for a model in memory */
    const lk_given_input *given;
    size_t given_count;
    const char *const *wanted; /* if any, the only names that the caller will look up */
    size_t wanted_count;
    bool for_minibatches; /* each input's first axis must be the batch, whatever the file says */
    lk_log log;           /* for warnings */
} lk_import;

/* What is known of the model's input with this name and position; NULL if nothing is. */
const lk_given_input *lk_import_given(const lk_import *import, const char *name, size_t position);

typedef struct lk_importer {
    const char *name;
    /* Quick, and by the first bytes, so that a truncated file still gets this format's message. */
    bool (*recognises)(const char *bytes, size_t size);
    /* Creates `*graph`, which the caller destroys, after a failure too. The caller adds the path to
     * the message, and turns every status but LK_ERR_NOMEM into LK_ERR_DATA. */
    lk_status (*build)(const lk_import *import, lk_graph **graph);
} lk_importer;

extern const lk_importer lk_importer_native, lk_importer_cntk, lk_importer_onnx;

/* The first that recognises the bytes. */
lk_status lk_importer_for(const char *bytes, size_t size, const lk_importer **out);

#endif

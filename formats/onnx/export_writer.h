/* Writing an ONNX graph. A value is its name, which lives as long as the writer. The first failure
 * is kept, and later calls do no harm, so one check at the end serves. */
#ifndef LK_FORMATS_ONNX_EXPORT_WRITER_H
#define LK_FORMATS_ONNX_EXPORT_WRITER_H

#include "base/hash.h"
#include "base/text.h"
#include "device/value.h"
#include "formats/onnx/onnx.pb-c.h"
#include "formats/protobuf.h"

/* The main graph, or the body of a loop. Starts zeroed. */
typedef struct lk_export_scope {
    LK_LIST(Onnx__Node *) nodes;
    LK_LIST(Onnx__ValueInfo *) inputs, outputs;
} lk_export_scope;

/* Starts zeroed, and then with lk_export_begin(). */
typedef struct lk_export_writer {
    lk_messages memory;
    lk_status status;
    lk_export_scope main, *scope;
    LK_LIST(Onnx__Tensor *) initializers;
    lk_table names; /* of inputs, outputs, initializers and named nodes */
    size_t numbered;
} lk_export_writer;

void lk_export_begin(lk_export_writer *w);
void lk_export_free(lk_export_writer *w);

/* Zeroed memory that lives as long, or NULL after a failure. */
void *lk_export_alloc(lk_export_writer *w, size_t count, size_t size);

/* A new name: this one if it is free, and otherwise one like it. NULL gives a number. */
const char *lk_export_name(lk_export_writer *w, const char *wanted);

/* Appends a node with one output. The inputs end with NULL, and "" leaves one out. */
const char *lk_export_node(lk_export_writer *w, const char *op, const char *const inputs[]);
#define LK_NODE(w, op, ...) lk_export_node((w), (op), (const char *const[]){__VA_ARGS__, NULL})

/* Gives the latest node `count` outputs, and returns them; NULL after a failure. */
char **lk_export_outputs(lk_export_writer *w, size_t count);

/* If `value` is the latest node's only output, both take a name like `wanted`. Returns the value.
 */
const char *lk_export_rename(lk_export_writer *w, const char *value, const char *wanted);

/* These give the latest node an attribute. `words` are `count` times the same. A body is spent. */
void lk_export_int(lk_export_writer *w, const char *name, int64_t value);
void lk_export_real(lk_export_writer *w, const char *name, double value);
void lk_export_ints(lk_export_writer *w, const char *name, const int64_t values[], size_t count);
void lk_export_word(lk_export_writer *w, const char *name, const char *word);
void lk_export_words(lk_export_writer *w, const char *name, const char *word, size_t count);
void lk_export_body(lk_export_writer *w, const char *name, lk_export_scope *body);

/* An initializer, under a name from lk_export_name(). It borrows the values. */
const char *lk_export_tensor(lk_export_writer *w, const char *name, lk_dtype dtype,
                             const lk_shape *shape, const void *values);

/* A scalar, and a vector of int64. Equal ones are stored once. */
const char *lk_export_number(lk_export_writer *w, lk_dtype dtype, double value);
const char *lk_export_list(lk_export_writer *w, const int64_t values[], size_t count);
#define LK_INTS(w, ...)                                 \
    lk_export_list((w), (const int64_t[]){__VA_ARGS__}, \
                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* `type` is one of LK_ARRAY_TYPE_WORDS. */
const char *lk_export_cast(lk_export_writer *w, const char *x, const char *type);

/* Inserts `count` axes of size 1 before the axis `at`. */
const char *lk_export_widen(lk_export_writer *w, const char *x, int at, int count);
const char *lk_export_slice(lk_export_writer *w, const char *x, int axis, int64_t first,
                            int64_t end);

/* A size; or one that varies, which is negative or has a name. */
typedef struct lk_export_size {
    int64_t value;
    const char *name;
} lk_export_size;

/* Declares an input or an output of the present scope. */
void lk_export_port(lk_export_writer *w, bool is_input, const char *name, const char *type,
                    const lk_export_size sizes[], int rank);

/* With `external`, or beyond a protocol buffer's limit, the large tensors go to PATH.data. */
lk_status lk_export_write(lk_export_writer *w, const char *path, bool external);

#endif

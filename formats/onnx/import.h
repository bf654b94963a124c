/* The parts of the ONNX importer.
 *
 * A file is unpacked and surveyed once. Then a walk over its nodes builds the graph, with the batch
 * as Lockstep's rows. If the model mixes samples, and all its sizes are known, a second walk takes
 * each tensor whole, as the one sample of a batch of one. */
#ifndef LK_FORMATS_ONNX_IMPORT_H
#define LK_FORMATS_ONNX_IMPORT_H

#include "formats/importer.h"
#include "formats/onnx/import_op.h"

#include <sys/types.h>

enum {
    LK_ONNX_OLDEST_OPSET = 7,
    LK_ONNX_NEWEST_OPSET = 29,
    LK_ONNX_DEEPEST = 16, /* graphs within graphs */
};

/* What the survey finds out about a name. */
typedef struct lk_onnx_role {
    const Onnx__Tensor *initializer;
    bool needed;
    bool decisive;  /* its values decide a shape, or the like, and so must be known */
    bool statistic; /* a running one */
    bool setting;   /* such as a bound or an exponent */
    enum { LK_ONNX_UNMARKED, LK_ONNX_PARAMETER, LK_ONNX_BUFFER } mark; /* by the exporter */
} lk_onnx_role;

typedef struct lk_onnx_file {
    const lk_import *import;
    lk_messages messages;
    Onnx__Model *model;
    int64_t opset;
    lk_table roles;      /* by name */
    lk_table bodies;     /* the graphs in attributes, by the attribute's address */
    bool has_marks;      /* the exporter says what was a parameter */
    bool merges_weights; /* it stores equal weights once, and names the others by Identity nodes */
} lk_onnx_file;

/* A file of external data. Its tensors may not add up to more than it has. */
typedef struct lk_onnx_store {
    dev_t device;
    ino_t inode;
    int64_t unread;
} lk_onnx_store;

typedef struct lk_onnx_named {
    const char *name;
    lk_expr value;
} lk_onnx_named;

struct lk_onnx_walk {
    const lk_onnx_file *file;
    lk_builder builder;
    lk_table values;              /* by name */
    LK_LIST(lk_onnx_named) named; /* those of the outermost graph, in order */
    LK_LIST(lk_onnx_store) stores;
    int depth;
};

/* A string field that is absent is NULL. */
static inline const char *lk_onnx_text(const char *field)
{
    return field ? field : "";
}

static inline bool lk_onnx_is_standard(const char *domain)
{
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

/* import_survey.c. It fails with all ops that are needed and not supported. */
lk_status lk_onnx_survey(lk_onnx_file *file);
lk_onnx_role lk_onnx_role_of(const lk_onnx_file *file, const char *name);
bool lk_onnx_is_wanted(const lk_import *import, const char *name);
bool lk_onnx_output_is_wanted(const lk_onnx_file *file, size_t position);
bool lk_onnx_node_is_needed(const lk_onnx_file *file, const Onnx__Node *node);

/* import_walk.c */
void lk_onnx_define(lk_onnx_walk *walk, const char *name, lk_expr value);
lk_expr lk_onnx_value(lk_onnx_walk *walk, const char *name);
void lk_onnx_walk_nodes(lk_onnx_walk *walk, const Onnx__Graph *graph);

/* import_tensors.c. `name` is NULL for the tensor of an attribute. */
lk_expr lk_onnx_tensor(lk_onnx_walk *walk, const Onnx__Tensor *tensor, const char *name);

/* import_external.c. Reads `size` bytes, for free(). */
lk_status lk_onnx_read_external(lk_onnx_walk *walk, const Onnx__Tensor *tensor, int64_t size,
                                uint8_t **bytes);

/* import_inputs.c */
bool lk_onnx_sizes_are_known(const lk_onnx_file *file);
void lk_onnx_define_inputs(lk_onnx_walk *walk);
bool lk_onnx_is_input(const lk_onnx_file *file, const Onnx__ValueInfo *info);
const lk_expr_type *lk_onnx_declared_type(const Onnx__ValueInfo *info);

/* import_ports.c. Names the nodes, and lists the model's inputs and outputs. */
void lk_onnx_finish(lk_onnx_walk *walk);

#endif

/* A CNTK model as a flat graph. Blocks, Combines and bound placeholders only pass values on, so
 * here every operand points past them, at the variable or the function that gives it. */
#ifndef LK_FORMATS_CNTK_MODEL_H
#define LK_FORMATS_CNTK_MODEL_H

#include "formats/cntk/dictionary.h"
#include "graph/graph.h"

/* The codes that more than their own translation needs to know. */
enum lk_cntk_code {
    LK_CNTK_WHERE = 13,
    LK_CNTK_PACKED_INDEX = 28,
    LK_CNTK_CONVOLUTION = 33,
    LK_CNTK_PAST_VALUE = 37,
    LK_CNTK_FUTURE_VALUE = 38,
    LK_CNTK_BATCH_NORMALIZATION = 40,
    LK_CNTK_COMBINE = 44,
    LK_CNTK_ROI_POOLING = 47,
    LK_CNTK_RECONCILE = 50,
    LK_CNTK_BLOCK = 57,
    LK_CNTK_UNPACK_SEQUENCE = 72,
    LK_CNTK_ASSIGN = 73,
    LK_CNTK_TOP_K = 87,
};

enum { LK_CNTK_MAX_OUTPUTS = 2 };

typedef struct lk_cntk_node lk_cntk_node;

typedef struct lk_cntk_value {
    lk_cntk_node *node;
    bool is_used;
    bool has_shape; /* a placeholder in the file says what it is, with no size left open */
    lk_shape shape;
    lk_var var; /* once it is built; on a cycle, a placeholder until then */
} lk_cntk_value;

typedef LK_LIST(lk_cntk_value *) lk_cntk_values;

struct lk_cntk_node {
    enum lk_cntk_kind {
        LK_CNTK_INPUT, /* or a placeholder that nothing binds */
        LK_CNTK_PARAMETER,
        LK_CNTK_CONSTANT,
        LK_CNTK_FUNCTION,
        LK_CNTK_USERS_FUNCTION,
    } kind;
    const lk_attr *entry;
    const char *uid;
    const char *name; /* its own, or that of the block whose result it is; may be NULL */
    char *label;      /* its name in the graph */
    bool is_live;
    lk_cntk_value outputs[LK_CNTK_MAX_OUTPUTS];

    /* Of a function. */
    int64_t code;
    const lk_attr *attrs; /* may be NULL */
    lk_cntk_values operands;

    /* Of a variable. */
    const char *bound_to; /* the uid that a block puts in its place */
    const char *owner;    /* the name of the innermost block that uses it */
    const lk_cntk_array *array;
    enum { LK_CNTK_ONLY_READ, LK_CNTK_ASSIGNED, LK_CNTK_STATISTIC, LK_CNTK_COUNTER } role;
};

/* Starts zeroed, and is freed after a failure too. */
typedef struct lk_cntk_model {
    lk_cntk_file file;
    lk_cntk_node *nodes; /* the variables and then the functions, in the file's order */
    size_t count;
    lk_table by_uid;
    lk_cntk_values outputs;
    int hops; /* past blocks and bindings, so far */
} lk_cntk_model;

lk_status lk_cntk_model_read(const char *bytes, size_t size, lk_cntk_model *model);
void lk_cntk_model_free(lk_cntk_model *model);

/* Gives each live node its label. */
lk_status lk_cntk_label_nodes(lk_cntk_model *model);

static inline bool lk_cntk_is(const lk_cntk_node *node, enum lk_cntk_code code)
{
    return node->kind == LK_CNTK_FUNCTION && node->code == code;
}

static inline bool lk_cntk_is_delay(const lk_cntk_node *node)
{
    return lk_cntk_is(node, LK_CNTK_PAST_VALUE) || lk_cntk_is(node, LK_CNTK_FUTURE_VALUE);
}

static inline size_t lk_cntk_output_count(const lk_cntk_node *function)
{
    return 1U + (lk_cntk_is(function, LK_CNTK_TOP_K) ||
                 (lk_cntk_is(function, LK_CNTK_UNPACK_SEQUENCE) &&
                  !lk_get_int(function->attrs, "sequenceUnpackSuppressMaskOutput")));
}

#endif

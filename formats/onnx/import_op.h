/* One ONNX op, one table entry: a rule that composes it from the algebra of expr.h.
 *
 * A rule reads each attribute that it honours. A node with any other is refused, so that an
 * attribute of a later opset cannot be ignored by mistake. */
#ifndef LK_FORMATS_ONNX_IMPORT_OP_H
#define LK_FORMATS_ONNX_IMPORT_OP_H

#include "formats/onnx/expr.h"

typedef struct lk_onnx_walk lk_onnx_walk;
typedef struct lk_onnx_op lk_onnx_op;

enum { LK_ONNX_MOST_INPUTS = 9, LK_ONNX_MANY = 1 << 20 };

typedef struct lk_onnx_node {
    lk_onnx_walk *walk;
    lk_builder *builder;
    const Onnx__Node *proto;
    const lk_onnx_op *op;
    int64_t opset;
    lk_expr *in; /* NULL for an optional one that is absent, up to LK_ONNX_MOST_INPUTS */
    size_t in_count;
    lk_expr *out; /* likewise roomy */
    size_t out_count;
    bool *is_read; /* for each attribute */
} lk_onnx_node;

#define LK_INPUT(index) (1U << (index))

struct lk_onnx_op {
    const char *name;
    lk_expr (*rule)(lk_onnx_node *n); /* gives output 0, and sets any others */
    size_t min_inputs, max_inputs;
    int variant;          /* for a rule that serves several ops */
    unsigned decisive;    /* the inputs whose values must be known */
    unsigned only_shapes; /* those whose values it does not read */
    unsigned settings;    /* those that are no weights, though they may be initialisers */
    int since;            /* if its meaning is older than the oldest opset that is read */
    const char *limits;   /* for the manual */
};

typedef struct lk_onnx_family {
    const lk_onnx_op *ops;
    size_t count;
} lk_onnx_family;

extern const lk_onnx_family lk_onnx_arithmetic, lk_onnx_activations, lk_onnx_constants,
    lk_onnx_shapes, lk_onnx_parts, lk_onnx_indexing, lk_onnx_reductions, lk_onnx_products,
    lk_onnx_windows, lk_onnx_norms, lk_onnx_losses, lk_onnx_resizing, lk_onnx_recurrent,
    lk_onnx_attention, lk_onnx_control;

const lk_onnx_op *lk_onnx_op_at(size_t index);           /* NULL after the last */
const lk_onnx_op *lk_onnx_op_of(const Onnx__Node *node); /* NULL if it is not supported */

#define lk_onnx_fail(n, ...) lk_builder_fail((n)->builder, __VA_ARGS__)

static inline bool lk_onnx_failed(const lk_onnx_node *n)
{
    return lk_builder_failed(n->builder);
}

/* Whether anything needs that output. */
bool lk_onnx_gives(const lk_onnx_node *n, size_t output);

/* Attributes. Each is NULL, or `otherwise`, if it is absent. */
const Onnx__Attribute *lk_onnx_attribute(lk_onnx_node *n, const char *name);
lk_expr lk_onnx_numbers(lk_onnx_node *n, const char *name); /* a number, a list or a tensor */
int64_t lk_onnx_int(lk_onnx_node *n, const char *name, int64_t otherwise);
double lk_onnx_real(lk_onnx_node *n, const char *name, double otherwise);
bool lk_onnx_flag(lk_onnx_node *n, const char *name, bool otherwise);

/* The position of its value among `words`, which have spaces between them. The first is the
 * default. */
int lk_onnx_word(lk_onnx_node *n, const char *name, const char *words);
int lk_onnx_find_word(lk_onnx_node *n, const char *name, ProtobufCBinaryData value,
                      const char *words);

/* What was an attribute in older opsets, and is an input in newer ones. */
lk_expr lk_onnx_operand(lk_onnx_node *n, const char *name, size_t input);
lk_expr lk_onnx_required(lk_onnx_node *n, const char *name, size_t input);

/* A size or a count, from `least` up to what cannot overflow a product with a tensor's size. */
int64_t lk_onnx_bounded(lk_onnx_node *n, const char *name, int64_t value, int64_t least);

/* Axes count from the end if they are negative. After a failure they are 0. */
int lk_onnx_axis_of(lk_onnx_node *n, int64_t axis, int rank);
int lk_onnx_axis(lk_onnx_node *n, int64_t otherwise); /* the attribute "axis", of input 0 */
lk_axes lk_onnx_axes_of(lk_onnx_node *n, lk_expr list, int rank);

/* Fails unless input `index` has so many axes, or more. */
bool lk_onnx_check_rank(lk_onnx_node *n, size_t index, int least, int most);

/* What several families need. */

lk_expr lk_onnx_clip(lk_expr x, lk_expr low, lk_expr high); /* either may be NULL */
lk_expr lk_onnx_softmax(lk_expr x, int axis, bool takes_log);
lk_expr lk_onnx_argmax(lk_expr x, int axis, bool least);

/* A list of sizes, which may hold the symbols. */
lk_extents lk_onnx_extents(lk_expr list);

/* For a matrix in the last two axes, each cell's column less its row. */
lk_expr lk_onnx_diagonals(lk_expr x);

/* Copies of an axis, one after the other; or `adjacent` copies of each of its cells. */
lk_expr lk_onnx_repeat(lk_expr x, int axis, lk_extent copies, bool adjacent);
lk_expr lk_onnx_gather_elements(lk_expr x, int axis, lk_expr indices);

/* Pads an axis with a scalar. */
lk_expr lk_onnx_pad_axis(lk_expr x, int axis, int64_t before, int64_t after, lk_expr value);

/* [N, C, ...] as rows of samples [C, ...]; and the result of a layer on those, as [N, ...]. */
lk_var lk_onnx_images(lk_expr x);
lk_expr lk_onnx_from_images(lk_expr x, lk_var y);

/* Runs the graph in an attribute on these inputs. Its outputs last as long as the builder. */
const Onnx__Graph *lk_onnx_body(lk_onnx_node *n, const char *name);
lk_expr *lk_onnx_call(lk_onnx_node *n, const Onnx__Graph *body, const lk_expr inputs[],
                      size_t count);

#endif

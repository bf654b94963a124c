/* Inside the ONNX export.
 *
 * Ops become their compositions, so that some twenty primitives carry them all. Only the layers
 * that ONNX has whole stay so. A value's tensor has its rows as leading axes: none for a lone
 * sample, [batch], [batch, time], or [batch, time, inner time]. Sequences are padded, and a step
 * beyond a length may hold anything. A loop's body lacks the time of its own axis. */
#ifndef LK_FORMATS_ONNX_EXPORT_STATE_H
#define LK_FORMATS_ONNX_EXPORT_STATE_H

#include "formats/onnx/export_writer.h"
#include "graph/passes/passes.h"

/* int64 tensors of the main graph. */
typedef struct lk_export_axis {
    const char *size;    /* [1]: the padded one */
    const char *lengths; /* [batch, 1]; NULL if all sequences have that size */
    const char *first;   /* of a slice: its first step among its parent's */
} lk_export_axis;

typedef struct lk_export {
    lk_export_writer *w;
    const lk_graph *graph; /* of primitives, scheduled */
    const char **values;   /* by its variables */
    const char **leaves;   /* by the user's nodes */
    lk_export_axis *axes;  /* by index; empty until they are needed */
    lk_var *cut_lengths;   /* by index: what an LK_AXIS_CUT's `var` has become */
    lk_dim loop;           /* the axis that the present body steps along, or 0 */
    bool is_refused;       /* the present node has no counterpart */
} lk_export;

/* Writes a node, and returns its value. */
typedef const char *lk_export_fn(lk_export *e, const lk_node *node);
lk_export_fn lk_export_primitive, lk_export_move;

static inline const char *lk_export_input(const lk_export *e, const lk_node *node, size_t index)
{
    return e->values[node->inputs[index]->id];
}

static inline const char *lk_export_refuse(lk_export *e)
{
    e->is_refused = true;
    return "";
}

/* For the inlining pass: a layer as one node, or NULL if it should become its composition. */
lk_var lk_export_keep_layer(const lk_op_call *call);

/* Writes such a node; NULL if it is none. */
lk_export_fn lk_export_layer;

/* The same two for recurrent layers. */
lk_var lk_export_keep_recurrent(const lk_op_call *call);
lk_export_fn lk_export_recurrent;

enum { LK_EXPORT_MAX_LEAD = 3 };

/* The dynamic axes that rows lie along. Returns how many; `axes` may be NULL. */
int lk_export_lead(const lk_export *e, lk_dim rows, lk_dim axes[LK_EXPORT_MAX_LEAD]);

const lk_export_axis *lk_export_axis_of(lk_export *e, lk_dim axis);

/* [1], of a size within a sample, or of a number of rows. */
const char *lk_export_size_of(lk_export *e, lk_dim size);

/* The whole shape of a type's tensor; and a tensor brought to it. */
const char *lk_export_shape_of(lk_export *e, const lk_type *type);
const char *lk_export_reshape(lk_export *e, const char *x, const lk_type *type);

/* [size]: 0, 1, 2, ... */
const char *lk_export_count_up(lk_export *e, const char *size);

/* [batch, time]: whether a step is within its sequence. */
const char *lk_export_mask(lk_export *e, lk_dim axis);

/* `x` where `mask` holds, and otherwise the number. */
const char *lk_export_where(lk_export *e, const char *mask, const char *x, lk_dtype dtype,
                            double otherwise);

/* The nodes [first, end), as one Scan. `uses` count each variable's; `each` writes a node. */
void lk_export_loop(lk_export *e, size_t first, size_t end, const size_t uses[],
                    void (*each)(void *user, const lk_node *node), void *user);

#endif

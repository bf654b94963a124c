/* Dynamic axes. Each symbol of a graph is one: it counts the rows of a minibatch, or is a size that
 * follows from them. Axes are interned, so ops that derive the same one agree on it. */
#ifndef LK_GRAPH_AXES_H
#define LK_GRAPH_AXES_H

#include "base/text.h"
#include "graph/dim.h"
#include "lockstep/graph.h"

typedef enum lk_axis_kind {
    LK_AXIS_BATCH,   /* a row for each sequence, in the caller's order */
    LK_AXIS_NAMED,   /* the steps of inputs */
    LK_AXIS_SLICE,   /* the steps of `parent` from `begin` to `end` */
    LK_AXIS_WHERE,   /* the steps of `parent`, each as often as `var` says */
    LK_AXIS_INDEXED, /* the steps of `parent` that `var` lists */
    LK_AXIS_CUT,     /* `span` steps in each sequence, or as many as `var` says */
    LK_AXIS_NESTED,  /* for each step of `parent`, all steps of `inner` */
    LK_AXIS_LONGEST, /* a size: the length of the longest sequence of `parent` */
    LK_AXIS_FREE,    /* a size: that of the inputs' free axis `begin`, counted from their last */
    LK_AXIS_TOUCHED, /* a row for each index that the sparse input `var` has anywhere */
} lk_axis_kind;

enum { LK_AXIS_NAME_SIZE = 64 };
#define LK_DEFAULT_AXIS "time"

/* An axis refers only to earlier ones. */
typedef struct lk_axis {
    lk_axis_kind kind;
    lk_dim dim; /* its own symbol */
    lk_dim parent, inner, span;
    int64_t begin, end;
    lk_var var; /* in the user's graph */
    char name[LK_AXIS_NAME_SIZE];
} lk_axis;

/* Gives the symbol of the axis that is like `wanted`, whose `dim` is ignored. */
lk_status lk_axis_intern(lk_graph *graph, lk_axis wanted, lk_dim *dim);

/* `dim` is a symbol. The index is the same among the graph's axes and among its symbols. */
size_t lk_axis_index(const lk_graph *graph, lk_dim dim);
const lk_axis *lk_axis_of(const lk_graph *graph, lk_dim dim);

/* Of a user's input that is a sequence. It lives as long as the graph. */
const char *lk_axis_name(lk_var input);

/* True for rows that are the steps of sequences, nested or not. */
bool lk_is_sequence(const lk_graph *graph, lk_dim rows);

/* The rows that one step of a loop over `axis` takes a block of: its own, and those nested in it.
 */
bool lk_steps_with(const lk_graph *graph, lk_dim rows, lk_dim axis);

/* Whether the values of `var` must be computed before the axis has its lengths. */
bool lk_axis_is_computed(const lk_axis *axis);

/* For messages: "a sequence on the axis 'time'". */
lk_phrase lk_rows_phrase(const lk_graph *graph, lk_dim rows);

/* The rows of a value, as a relation counts them. */
typedef enum lk_row_order {
    LK_PACKED, /* the steps of `dim`, time-major and longest first; one lone row if it is 0 */
    LK_LISTED, /* the steps of `dim`, sequence by sequence, as callers give and get them */
    LK_GRID,   /* `dim` rows for each sequence */
    LK_FLAT,   /* `dim` rows in all */
} lk_row_order;

typedef struct lk_side {
    int64_t order;
    lk_dim dim;
} lk_side;

/* Which step of its own sequence, on the side `from`, step t of the side `to` reads. */
typedef enum lk_relation_kind {
    LK_UNRELATED,
    LK_SHIFTED,  /* t - offset, if there is one */
    LK_FROM_END, /* length + offset + t, likewise */
    LK_ALIGNED,  /* t, or the only one; there must be as many */
    LK_PARENT,   /* the step that t is nested in, or the only one */
    LK_INNER,    /* the step of the inner axis that t stands for */
    LK_SOURCE,   /* the step that the axis `along` took t from */
    LK_WITHIN,   /* the only one, for the first `offset` steps, or if that is negative the last */
    LK_POSITION, /* the only one, times t */
    LK_BY_POSITION, /* row t of a table that all sequences share, which must have it */
    LK_PLACE,       /* as lk_random wants it */
    /* What a delay by `offset` along `along` reads beyond the sequence: in those that start, and in
     * those that continue. On a grid, `to` is what is left of that for the next minibatch. */
    LK_INITIAL,
    LK_CARRIED,
    /* For the input of the LK_AXIS_TOUCHED `along`: its entries, by their index or by their row of
     * that axis; and the index that each row of that axis stands for. */
    LK_ENTRIES,
    LK_TOUCHED_ENTRIES,
    LK_TOUCHED,
} lk_relation_kind;

/* A sparse matrix that follows from the lengths of a minibatch. It has no padding. */
typedef struct lk_relation {
    int64_t kind;
    lk_side to, from;
    lk_dim along;
    int64_t offset;
    int64_t transposed; /* the rows go back from `to` to `from`, and add up there */
} lk_relation;

#endif

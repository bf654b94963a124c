/* Graphs, nodes and variables.
 *
 * A user's graph holds ops whole, as model files do. Compiling copies it into work graphs of
 * primitives. In both, nodes are only appended, and come after their inputs: so a walk is a loop.
 * Only a placeholder points ahead, at its target, and so closes a cycle. */
#ifndef LK_GRAPH_GRAPH_H
#define LK_GRAPH_GRAPH_H

#include "base/attr.h"
#include "base/hash.h"
#include "device/kernel.h"
#include "graph/axes.h"
#include "lockstep/graph.h"

typedef struct lk_op_def lk_op_def;
typedef struct lk_node lk_node;

/* A value is `rows` samples of `shape`. It is a lone sample, the same for all, if `rows` is 0.
 * Otherwise `rows` is a dynamic axis. A size in `shape` that is a symbol is a free axis. */
typedef struct lk_type {
    lk_dtype dtype;
    lk_dim rows;
    lk_shape shape;
} lk_type;

struct lk_variable {
    lk_graph *graph;
    lk_node *node; /* NULL if it is poisoned */
    size_t id;     /* among the graph's variables */
    lk_type type;
    const lk_error *poison;
};

/* What a primitive needs besides its inputs and its type. Each uses a few, and leaves the rest 0.
 * There is no padding, so that equal args are equal bytes. */
typedef struct lk_args {
    double value;                 /* constant */
    lk_dim size;                  /* constant: if not 0, its value is this dimension's */
    uint64_t key;                 /* random; of a leaf, its port */
    const lk_node *owner;         /* on the host: the user's node */
    int64_t stepwise;             /* on the host: it needs no lengths */
    double dropout;               /* attention: the rate */
    int64_t variant;              /* of a row kernel, or of attention: the op's own flags */
    lk_window window;             /* convolution, pooling */
    lk_relation relation;         /* of an op that needs its table */
    int64_t firsts[LK_MAX_PARTS]; /* part, join: where each lies along `first_axis` */
    uint8_t order[LK_MAX_RANK];   /* transpose: the input axis of each output axis */
    uint8_t reduce, first_axis, axis_count;
    bool over_rows; /* reduce: the batch axis too */
    bool transpose_a, transpose_b;
    lk_epilogue epilogue;
} lk_args;

struct lk_node {
    const lk_op_def *op;
    size_t id; /* its place in the graph */
    char *name;
    lk_attr *attrs; /* of a whole op, checked */
    lk_args args;
    size_t input_count, output_count;
    lk_var *inputs;
    lk_var target;           /* of a placeholder, once it is closed */
    const lk_op_def *wanted; /* of a node that waits, and its name: see graph/inference.h */
    char *wanted_name;
    unsigned open_sizes;   /* of a parameter: a bit for each axis that its first use decides */
    lk_node *origin;       /* of a leaf in a work graph: the user's node */
    const lk_node *source; /* in a work graph: the user's node that it was made for */
    bool backward;         /* in a work graph: it was made for a gradient */
    size_t loop;           /* in a scheduled graph: 1 + the index of its loop, or 0 */
    void *values;          /* of a user's parameter, once they are read or written */
    uint64_t revision;     /* of those values */
    struct lk_variable outputs[];
};

/* How a state follows the sums of `weighted` and `weight` over all workers, once a step is
 * accepted. It stays as it is if the weights are all 0. */
typedef struct lk_following {
    enum {
        LK_AT_RATE,          /* state += rate * (weighted / weight - state) */
        LK_BY_TIME_CONSTANT, /* likewise, as batch_norm has it; the weights are samples */
        LK_BY_ADDING,        /* state += weighted */
        LK_BY_REPLACING,     /* state = weighted, which only one worker gives */
        LK_ON_THE_HOST,      /* whoever runs the plan reads the sums */
    } kind;
    double rate;    /* or the time constant, which is negative for a cumulative average */
    lk_node *count; /* the user's parameter with the samples so far, for a time constant */
} lk_following;

typedef struct lk_average {
    lk_node *state;          /* the user's node */
    lk_var weighted, weight; /* float64 */
    lk_following how;
    lk_dim values; /* that each of a worker's estimates is made from */
} lk_average;

/* What a delay keeps for sequences that the next minibatch continues. */
typedef struct lk_carry {
    lk_var state, next;
} lk_carry;

typedef struct lk_loop {
    lk_dim axis;
    bool backward;
    size_t first_step, end_step; /* in its plan */
} lk_loop;

/* What a work graph is for. Compositions read it. */
typedef struct lk_mode {
    bool training, carries;
    bool fuses;          /* a kernel of its own may take a composition's place */
    bool differentiates; /* so such a kernel keeps what its gradient reads */
} lk_mode;

typedef LK_LIST(lk_var) lk_vars;

struct lk_graph {
    uint64_t seed;
    lk_dtype precision;
    bool mixed; /* its plans multiply float32 values in bfloat16; no model file says so */
    lk_terms terms;
    LK_LIST(lk_axis) axes;
    LK_LIST(lk_node *) nodes;
    size_t variable_count;
    lk_table names;
    lk_vars parameters, poisons;
    lk_vars outputs; /* of a loaded model */
    lk_attr *notes;  /* a mapping that its model file keeps, or NULL */

    lk_mode mode;
    LK_LIST(lk_average) averages;
    LK_LIST(lk_carry) carries;
    LK_LIST(lk_loop) loops;
};

/* A `precision` of bfloat16 makes it float32, and `mixed`. */
lk_status lk_graph_new(uint64_t seed, lk_dtype precision, lk_graph **out);

/* An empty work graph with the settings, terms and axes of `model`. */
lk_status lk_graph_like(const lk_graph *model, lk_graph **out);

/* Appends a node, and returns its first output, or the first poisoned input. `args` may be NULL. */
lk_var lk_node_add(lk_graph *graph, const lk_op_def *op, const lk_var inputs[], size_t input_count,
                   const lk_args *args, const lk_type types[], size_t output_count);

/* Appends a node like `node`, of any graph, on other inputs. */
lk_var lk_node_copy(lk_graph *graph, const lk_node *node, const lk_var inputs[]);

static inline lk_var lk_output(const lk_node *node, size_t index)
{
    return (lk_var)&node->outputs[index];
}

/* Another output of the node that made `first`; `first` itself if it is poisoned. */
lk_var lk_sibling(lk_var first, size_t index);

/* The value whose memory `x` is, past any views and closed placeholders. */
lk_var lk_behind_views(lk_var x);

/* Gives a node a name, which must be new in its graph. */
lk_var lk_node_name(lk_var var, const char *name);

/* NULL if no node has that name, or it is NULL. */
lk_var lk_var_named(const lk_graph *graph, const char *name);

/* Drops the nodes from `count` on, with their names and their places among the parameters. */
void lk_graph_truncate(lk_graph *graph, size_t count);

/* For each variable, how many times the nodes under `roots`, and the roots, use it. For free(). */
lk_status lk_graph_count_uses(const lk_graph *graph, const lk_var roots[], size_t count,
                              size_t **uses);
bool lk_node_is_live(const lk_node *node, const size_t uses[]);

/* Fails unless `count` variables are sound, and of one graph; and, for the second, unless all their
 * types are known. */
lk_status lk_vars_check_owner(const lk_var vars[], size_t count);
lk_status lk_vars_check(const lk_var vars[], size_t count);

/* A variable that carries the latest failure. `graph` may be NULL. */
lk_var lk_poison(lk_graph *graph, lk_status status);
#define lk_reject(graph, status, ...) lk_poison((graph), lk_fail((status), __VA_ARGS__))

static inline bool lk_poisoned(lk_var var)
{
    return !var || !var->node;
}

lk_phrase lk_dims_text(const lk_shape *shape); /* "[free, 3]" */

/* For messages: "'image' [1, 28, 28]". */
lk_phrase lk_var_phrase(lk_var var);

/* Its concrete sizes: the rows, or 1, then the sample's. Returns how many there are. */
int lk_type_dims(const lk_type *type, const lk_sizes *sizes, int64_t dims[LK_MAX_DIMS]);
int64_t lk_type_count(const lk_type *type, const lk_sizes *sizes);
int64_t lk_type_bytes(const lk_type *type, const lk_sizes *sizes);
bool lk_same_extent(const lk_type *a, const lk_type *b);
bool lk_has_free_axis(const lk_shape *shape);
int64_t lk_side_rows(lk_side side, const lk_sizes *sizes);

/* The number of values in a sample, which may have free axes. */
lk_status lk_sample_size(lk_graph *graph, const lk_shape *shape, lk_dim *size);

/* Sets `used[i]` for each term that a node's kernel depends on directly. */
void lk_node_mark_terms(const lk_node *node, bool used[]);

#endif

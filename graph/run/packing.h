/* Where the steps of a minibatch's sequences lie, for each dynamic axis.
 *
 * Rows are packed time-major and longest first, so step t of all sequences is one block, and each
 * block is a beginning of the one before. A nested axis has its parent's blocks, with a run of rows
 * in place of each row. */
#ifndef LK_GRAPH_RUN_PACKING_H
#define LK_GRAPH_RUN_PACKING_H

#include "device/samples.h"
#include "graph/plan.h"

typedef LK_LIST(int64_t) lk_numbers;

typedef struct lk_packing {
    lk_numbers firsts; /* each sequence's first row if they were listed, and then their end */
    lk_numbers places; /* each sequence's place within a block */
    lk_numbers blocks; /* each step's first row, and then their end */
    /* The step of the parent that each listed row stands for; or the index of each touched row. */
    lk_numbers sources;
    const struct lk_packing *inner; /* of a nested axis */
    const lk_value *given;          /* the input that it comes from, if any */
} lk_packing;

/* Starts zeroed. Packing again allocates only to grow. */
typedef struct lk_packings {
    const lk_graph *graph;
    int64_t count;    /* of sequences */
    lk_packing *axes; /* these two by an axis's index */
    int64_t *symbols;
    lk_numbers scratch;
} lk_packings;

lk_status lk_packings_create(lk_packings *packings, const lk_graph *graph);
void lk_packings_free(lk_packings *packings);

/* Packs the axis at `index`, after those that it refers to. `given` are the inputs, by port, and
 * `computed` are the values of the axis's `var`. Without them, a sequence keeps all its steps. */
lk_status lk_pack_axis(lk_packings *packings, const lk_plan *plan, size_t index,
                       const lk_value *const given[], const lk_value *computed);

/* Makes a cleared value as one of this type is, but for its contents. Without `packings` it has no
 * lengths. */
lk_status lk_outline(const lk_packings *packings, const lk_type *type, const lk_sizes *sizes,
                     lk_value *value);

static inline const lk_packing *lk_packing_of(const lk_packings *packings, lk_dim axis)
{
    return &packings->axes[lk_axis_index(packings->graph, axis)];
}

/* `dim` is a number or a symbol. */
static inline int64_t lk_packed_size(const lk_packings *packings, lk_dim dim)
{
    return dim >= 0 ? dim : packings->symbols[lk_axis_index(packings->graph, dim)];
}

static inline int64_t lk_length(const lk_packing *packing, int64_t sequence)
{
    return packing->firsts.items[sequence + 1] - packing->firsts.items[sequence];
}

static inline int64_t lk_step_count(const lk_packing *packing)
{
    return (int64_t)packing->blocks.count - 1;
}

static inline int64_t lk_block_rows(const lk_packing *packing, int64_t step)
{
    return step < lk_step_count(packing)
               ? packing->blocks.items[step + 1] - packing->blocks.items[step]
               : 0;
}

static inline bool lk_continues(const lk_packing *packing, int64_t sequence)
{
    const lk_value *given = packing->given;
    return given && given->continues.count && given->continues.items[sequence];
}

#endif

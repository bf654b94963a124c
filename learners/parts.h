/* The inside of a learner, which the files of this room share. */
#ifndef LK_LEARNERS_PARTS_H
#define LK_LEARNERS_PARTS_H

#include "learners/learner.h"
#include "learners/rule.h"

/* What this rank holds of one tensor: whole spans, so with any padding. */
typedef struct lk_held_part {
    size_t tensor;
    lk_range range;
    void *sums;
    int64_t state_offset;
    double *touched; /* as in lk_stripe */
} lk_held_part;

/* The tensors under one rule. */
typedef struct lk_group {
    const lk_attr *settings;
    const lk_learner_rule *rule;
    size_t index; /* of its settings in the list */
    bool of_vectors;
    LK_LIST(lk_held_part) parts;
    int64_t held;
    void *states[LK_MAX_RULE_STATES]; /* the parts', back to back */
    double *scalars;
    double *scales;  /* by tensor, if it clips by norms: from a sum to a clipped mean */
    double *factors; /* by tensor, if its rule scales them */
    void *gradients; /* laid out like a state, if a function on the host takes them */
} lk_group;

/* An update runs these in order. */
typedef enum lk_update_phase {
    LK_SIZE_UP, /* the scalars, and the gradients' squares into the pool */
    LK_CLIP,
    LK_ADVANCE, /* the states of rules that scale tensors, and their measures into the pool */
    LK_MOVE,
    LK_FINISH, /* noise and L1 */
    LK_UPDATE_PHASES
} lk_update_phase;

enum { LK_SCRATCH_BUFFERS = 4 };

struct lk_learner {
    lk_learner_desc desc; /* its stripes last only for lk_learner_create() */
    LK_LIST(lk_group) groups;
    lk_group **group_of; /* by tensor */
    lk_program phases[LK_UPDATE_PHASES];
    bool clips_by_norm, scales_tensors;
    int64_t largest_part, pool_size;
    void *scratch[LK_SCRATCH_BUFFERS], *folds;
    int64_t *span_offsets; /* of each tensor, and of their end, in a measure's half of the pool */
    char *host_arrays;
    LK_LIST(void *) owned; /* device memory */
};

/* learner.c */

/* Zeroed device memory, which lasts as long as the learner. */
lk_status lk_learner_alloc(lk_learner *learner, lk_dtype dtype, int64_t count, void *pointer);

/* Makes sure of the first `count` scratch buffers. Each has room for any part. */
lk_status lk_learner_reserve_scratch(lk_learner *learner, int count);

static inline const lk_flat_tensor *lk_tensor_of(const lk_learner *learner,
                                                 const lk_held_part *part)
{
    return &learner->desc.flat->tensors.items[part->tensor];
}

/* A part without its padding. */
static inline lk_held_part lk_part_trimmed(const lk_learner *learner, lk_held_part part)
{
    part.range = lk_overlap(part.range, lk_tensor_of(learner, &part)->range);
    return part;
}

/* update.c */

lk_status lk_update_plan(lk_learner *learner);
void lk_update_open(lk_rule_map *m, const lk_learner *learner, const lk_group *group,
                    const lk_held_part *part);
/* The gradient as a rule takes it: clipped, and with any coupled decay. */
int lk_update_gradient(lk_rule_map *m, const lk_learner *learner, const lk_group *group,
                       const lk_held_part *part);
void lk_update_move(lk_rule_map *m, const lk_group *group, int direction);
/* Adds the map to a phase, to run if the step is accepted. */
lk_status lk_update_add(lk_learner *learner, lk_update_phase phase, lk_rule_map *m);

/* spans.c */

lk_status lk_spans_lay_out(lk_learner *learner);
lk_status lk_spans_clear(const lk_learner *learner);
/* Writes the sums of each span of a part's `values`, or of their squares, into the pool. */
lk_status lk_spans_add(lk_learner *learner, lk_update_phase phase, const lk_held_part *part,
                       void *values, bool squared, int measure);
/* Adds up the pool's spans of the tensors [first, end). */
lk_status lk_spans_total(lk_learner *learner, lk_update_phase phase, size_t first, size_t end,
                         int measure, double *total);

/* muon.c, noise.c and custom.c */

lk_status lk_muon_plan(lk_learner *learner, const lk_group *group, const lk_held_part *part);
lk_status lk_noise_plan(lk_learner *learner, const lk_group *group);
lk_status lk_custom_plan(lk_learner *learner, lk_group *group);
lk_status lk_custom_update(lk_learner *learner, const lk_group *group);

#endif

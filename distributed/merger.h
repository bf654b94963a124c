/* A merger adds up one flat vector from each worker, and gives every rank the whole sum.
 *
 * A round calls ready() for each turn and bucket in order, then finish(), then deliver(). Its
 * state is sound only between rounds. */
#ifndef LK_DISTRIBUTED_MERGER_H
#define LK_DISTRIBUTED_MERGER_H

#include "base/attr.h"
#include "distributed/crew.h"

typedef struct lk_merger lk_merger;

typedef struct lk_merger_desc {
    lk_crew *crew;              /* it gets the merger's memory, and must outlive it */
    const lk_attr *distributed; /* checked */
    const char *what;           /* for messages; a literal */
    const lk_range *buckets;
    size_t bucket_count;
    void *const *vectors; /* for each turn. All are lost, and the sum replaces the first. */

    /* float64 on the device. finish() raises a bucket's flag from 0 if it finds a value that is not
     * finite; one rank does, if there is any. `non_finite` may be NULL. */
    double *non_finite;
    double *weight;   /* of the vectors: an error that is fed back grows with it */
    double *accepted; /* while it is 0, no round counts */
} lk_merger_desc;

typedef struct lk_merger_ops {
    void (*destroy)(lk_merger *merger);
    lk_status (*ready)(lk_merger *merger, int64_t turn, size_t bucket);
    lk_status (*finish)(lk_merger *merger);
    /* If `counts`, the round's errors are fed back into the next. Otherwise no state changes. */
    lk_status (*deliver)(lk_merger *merger, bool counts);
} lk_merger_ops;

/* Each kind's own state starts with this. */
struct lk_merger {
    const lk_merger_ops *ops;
};

/* The caller destroys `*out`, even after a failure. */
lk_status lk_exact_merger_create(const lk_merger_desc *desc, lk_merger **out);
lk_status lk_coded_merger_create(const lk_merger_desc *desc, lk_merger **out);

static inline void lk_merger_destroy(lk_merger *merger)
{
    if (merger)
        merger->ops->destroy(merger);
}

/* The memory of a coded merger, as a multiple of one vector's. An exact one takes that of a sum. */
double lk_coded_merger_copies(const lk_comm *comm, const lk_attr *distributed);

#endif

/* The sum of one vector from each worker, at every step.
 *
 * A rank takes its workers in turns. Each writes into a slot, and whole subtrees are added as soon
 * as they are complete, so the slots number about log2 of the rank's workers. During the last turn,
 * each bucket leaves for the other ranks as soon as it is ready. A rank without workers has one
 * turn, whose slot it leaves at zero. */
#ifndef LK_DISTRIBUTED_SUM_H
#define LK_DISTRIBUTED_SUM_H

#include "distributed/climb.h"

typedef struct lk_sum lk_sum;

typedef struct lk_sum_desc {
    lk_transport *transport;
    const char *what; /* for messages; a literal */
    int64_t workers;
    int fan_in;
    bool native; /* by the transport's own all-reduce, in an order that nobody promises */
    lk_dtype dtype;
    const lk_range *buckets; /* in order; a slot reaches to the end of the last */
    size_t bucket_count;
    /* As in lk_climb_desc. Each rank has brought lk_sum_common_bytes() to the commons. */
    void *replica;
    bool replica_is_common;
    const lk_commons *commons;
    /* The vector's tensors, if a worker may add some of them to the tree itself; or NULL. */
    const lk_flat *flat;
    /* If not NULL, a float64 on the device for each bucket, which must be 0 before finish(). It
     * becomes 1 if this rank's stripe is not finite. */
    double *non_finite;
} lk_sum_desc;

/* The caller destroys `*out`, even after a failure. */
lk_status lk_sum_create(const lk_sum_desc *desc, lk_sum **out);
void lk_sum_destroy(lk_sum *sum);

/* How many copies of the vector a rank holds at most. */
int lk_sum_copies(const lk_comm *comm, int64_t workers);

/* The slots that other ranks read, for vectors of so many bytes. */
int64_t lk_sum_common_bytes(const lk_comm *comm, int64_t workers, int64_t vector_bytes);

void *lk_sum_slot(const lk_sum *sum, int64_t turn);

/* A worker spares the sum a pass over a tensor if, as it makes it, it adds these arrays to it one
 * by one, and stores it in the last, and not in its slot. It then says so, before the tensor's
 * bucket is ready. The first returns their count, which is 0 if there is nothing to spare. */
int lk_sum_addends(const lk_sum *sum, int64_t turn, size_t tensor, void *addends[LK_MAX_COVER]);
void lk_sum_spare(lk_sum *sum, size_t tensor);

/* Every rank calls this for each turn in order, and within it for each bucket in order. */
lk_status lk_sum_ready(lk_sum *sum, int64_t turn, size_t index);
lk_status lk_sum_finish(lk_sum *sum);

/* This rank's stripe of a bucket's sum. Its address never changes. */
lk_stripe lk_sum_result(const lk_sum *sum, size_t index);

/* Gives every rank all stripes of the replica. */
lk_status lk_sum_share(lk_sum *sum);

#endif

/* The one binary tree along which workers' values are added. It splits a run of workers at the
 * largest power of two below their count, so its nodes are the aligned runs of 2^k workers, cut off
 * at the last worker. Whoever adds whole subtrees gets the same bits as anyone else. */
#ifndef LK_DISTRIBUTED_TREE_H
#define LK_DISTRIBUTED_TREE_H

#include "comm/comm.h"
#include "device/device.h"
#include "learners/flat.h"

enum { LK_MAX_WORKERS = 1 << 16, LK_MAX_COVER = 34 };

/* The workers that ranks [first, end) host. */
static inline lk_range lk_hosted(int64_t workers, int rank_count, lk_range ranks)
{
    return (lk_range){lk_part_start(workers, rank_count, ranks.first),
                      lk_part_start(workers, rank_count, ranks.end)};
}

static inline lk_range lk_own_workers(const lk_comm *comm, int64_t workers)
{
    int rank = lk_comm_rank(comm);
    return lk_hosted(workers, lk_comm_size(comm), (lk_range){rank, rank + 1});
}

/* A rank takes its workers in turns. Without any it has one turn, which counts for nothing. */
static inline int64_t lk_turns(const lk_comm *comm, int64_t workers)
{
    return lk_max(1, lk_range_size(lk_own_workers(comm, workers)));
}

/* Cuts a run of workers into the fewest whole subtrees, in order. Returns how many there are. */
int lk_tree_cover(int64_t workers, lk_range run, lk_range subtrees[LK_MAX_COVER]);

/* A subtree's sum, in device memory. */
typedef struct lk_addend {
    lk_range subtree;
    void *values;
} lk_addend;

/* `count` values of each of some addends, which make up one subtree. */
typedef struct lk_addition {
    lk_dtype dtype;
    int64_t count;
    const lk_addend *addends;
    size_t addend_count;
    size_t into;        /* the addend whose values the sum replaces; the others' may be lost */
    double *non_finite; /* if not NULL, a flag as for lk_program_add_checked() */
} lk_addition;

/* Adds calls that take one pass over the addends, where they are few. */
lk_status lk_tree_add(lk_program *program, lk_addition sum);

#endif

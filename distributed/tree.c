/* Recursion here follows the tree, which is at most 17 deep. */
#include "distributed/tree.h"

#include "device/bound_map.h"

enum { ADDENDS_PER_MAP = 8 };

int lk_tree_cover(int64_t workers, lk_range run, lk_range subtrees[LK_MAX_COVER])
{
    int count = 0;
    for (int64_t at = run.first; at < run.end; at = subtrees[count++].end) {
        int64_t size = 1;
        while (at % (2 * size) == 0 && at + size < workers &&
               lk_min(at + 2 * size, workers) <= run.end)
            size *= 2;
        subtrees[count] = (lk_range){at, lk_min(at + size, workers)};
    }
    return count;
}

/* How many of two or more addends lie in the left half of their subtree. */
static size_t left_count(const lk_addend addends[], size_t count)
{
    int64_t first = addends[0].subtree.first, half = 1;
    while (first + 2 * half < addends[count - 1].subtree.end)
        half *= 2;
    size_t left = 1;
    while (addends[left].subtree.first < first + half)
        left++;
    return left;
}

static int write_sum(lk_bound_map *bound, const lk_addend addends[], size_t count)
{
    if (count == 1)
        return lk_bound_load(bound, bound->map.compute, addends[0].values);
    size_t left = left_count(addends, count);
    int a = write_sum(bound, addends, left);
    return LK_MAP(&bound->map, ADD, a, write_sum(bound, addends + left, count - left));
}

/* Adds up the addends [first, end) of a sum, which then stand as one. */
static lk_status add_half(lk_program *program, lk_addition sum, size_t first, size_t end,
                          lk_addend *half)
{
    size_t into = first <= sum.into && sum.into < end ? sum.into : first;
    *half = (lk_addend){{sum.addends[first].subtree.first, sum.addends[end - 1].subtree.end},
                        sum.addends[into].values};
    return lk_tree_add(program, (lk_addition){sum.dtype, sum.count, sum.addends + first,
                                              end - first, into - first});
}

lk_status lk_tree_add(lk_program *program, lk_addition sum)
{
    if (!sum.count || (sum.addend_count == 1 && !sum.non_finite))
        return LK_OK;
    if (sum.addend_count == 1)
        return lk_program_add_reduce(program, LK_REDUCE_NON_FINITE, sum.dtype, sum.count,
                                     sum.addends->values, sum.non_finite);
    if (sum.addend_count > ADDENDS_PER_MAP) {
        lk_addend halves[2];
        size_t left = left_count(sum.addends, sum.addend_count);
        LK_TRY(add_half(program, sum, 0, left, &halves[0]));
        LK_TRY(add_half(program, sum, left, sum.addend_count, &halves[1]));
        return lk_tree_add(program, (lk_addition){sum.dtype, sum.count, halves, 2, sum.into >= left,
                                                  sum.non_finite});
    }
    lk_bound_map bound;
    lk_bound_map_init(&bound, sum.dtype, sum.count);
    int total = write_sum(&bound, sum.addends, sum.addend_count);
    lk_map_store(&bound.map, (int)sum.into, total); /* the addends were loaded in their order */
    return sum.non_finite ? lk_program_add_checked(program, &bound, sum.non_finite)
                          : lk_program_add_bound(program, &bound, NULL);
}

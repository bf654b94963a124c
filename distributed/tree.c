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

lk_status lk_tree_add(lk_program *program, lk_dtype dtype, int64_t count, const lk_addend addends[],
                      size_t addend_count, size_t into)
{
    if (addend_count < 2 || !count)
        return LK_OK;
    lk_addend halves[2];
    if (addend_count > ADDENDS_PER_MAP) {
        size_t left = left_count(addends, addend_count);
        size_t first = into < left ? into : 0, second = into < left ? left : into;
        LK_TRY(lk_tree_add(program, dtype, count, addends, left, first));
        LK_TRY(
            lk_tree_add(program, dtype, count, addends + left, addend_count - left, second - left));
        int64_t middle = addends[left].subtree.first;
        halves[0] = (lk_addend){{addends[0].subtree.first, middle}, addends[first].values};
        halves[1] =
            (lk_addend){{middle, addends[addend_count - 1].subtree.end}, addends[second].values};
        addends = halves;
        addend_count = 2;
        into = into >= left;
    }
    lk_bound_map bound;
    lk_bound_map_init(&bound, dtype, count);
    int sum = write_sum(&bound, addends, addend_count);
    lk_map_store(&bound.map, (int)into, sum); /* the addends were loaded in their order */
    return lk_program_add_bound(program, &bound, NULL);
}

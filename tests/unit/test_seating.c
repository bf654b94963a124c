/* Placement, on hwloc's synthetic topologies. */
#include "comm/seating.h"
#include "tests/unit/support/check.h"

#include <hwloc/glibc-sched.h>

enum { MOST_RANKS = 4 };

/* Two sockets of four cores, with two processors each: 0-7 and 8-15. */
static const char SERVER[] = "package:2 [numa] core:4 pu:2";

typedef struct row {
    const char *name, *topology;
    struct {
        const char *allowed, *gpu, *near;
        int threads;
        int cores;
        const char *bound;
    } ranks[MOST_RANKS + 1];
    bool bound_by_mpirun;
    const char *flaws[LK_SEATING_FLAWS];
} row;

static const row rows[] = {
    {"one rank takes all", SERVER, {{"0-15", .cores = 8, "0-15"}}},
    {"a socket each", SERVER, {{"0-15", .cores = 4, "0-7"}, {"0-15", .cores = 4, "8-15"}}},
    {"the middle rank straddles",
     SERVER,
     {{"0-15", .cores = 2, "0-7"}, {"0-15", .cores = 2, "0-15"}, {"0-15", .cores = 2, "8-15"}}},
    {"one node needs no binding",
     "package:1 core:4 pu:1",
     {{"0-3", .cores = 2, "0-3"}, {"0-3", .cores = 2, "0-3"}}},
    {"within the allowed set", SERVER, {{"4-11", .cores = 2, "4-7"}, {"4-11", .cores = 2, "8-11"}}},
    {"more threads than its share",
     SERVER,
     {{"0-15", .threads = 8, 4, "0-15"}, {"0-15", .threads = 8, 4, "0-15"}}},
    {"near its GPU",
     SERVER,
     {{"0-15", "b", "8-15", .cores = 2, "8-15"},
      {"0-15", "a", "0-7", .cores = 4, "0-7"},
      {"0-15", "c", "8-15", .cores = 2, "8-15"}}},
    {"bound far from its GPU",
     SERVER,
     {{"0-1", "a", "0-7", .cores = 1, "0-1"}, {"2-3", "b", "8-15", .cores = 1, "2-3"}},
     true,
     {[LK_FAR_FROM_GPU] = "rank 1 may use no core near its GPU, at b"}},
    {"one GPU for two",
     SERVER,
     {{"0-15", "a", "0-7", .cores = 2, "0-7"}, {"0-15", "a", "0-7", .cores = 2, "0-7"}},
     .flaws = {[LK_SHARED_GPU] = "rank 0 and rank 1 share the GPU at a"}},
    {"mpirun's core each",
     SERVER,
     {{"0-1", .cores = 1, "0-1"}, {"2-3", .cores = 1, "2-3"}},
     true,
     {[LK_IDLE_CORES] = "leaves 6 of 8 cores idle"}},
    {"a part of the host by choice", SERVER, {{"0-1", .cores = 1, "0-1"}}},
    {"too many ranks",
     "package:1 core:2 pu:1",
     {{"0-1", .cores = 1, "0-1"}, {"0-1", .cores = 1, "0-1"}, {"0-1", .cores = 1, "0-1"}},
     .flaws = {[LK_SHARED_CORES] = "3 threads of 3 ranks, from rank 0, share 2 processors"}},
    {"too many threads",
     SERVER,
     {{"0-7", .cores = 4, "0-7"}, {"8-9", .threads = 4, 1, "8-9"}},
     .flaws = {[LK_SHARED_CORES] = "4 threads of 1 rank, from rank 1, share 2 processors"}},
};

static cpu_set_t set_of(hwloc_topology_t topology, const char *list)
{
    cpu_set_t set;
    hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();
    if (list)
        assert_int_equal(hwloc_bitmap_list_sscanf(bitmap, list), 0);
    hwloc_cpuset_to_glibc_sched_affinity(topology, bitmap, &set, sizeof set);
    hwloc_bitmap_free(bitmap);
    return set;
}

static void check_row(hwloc_topology_t topology, const row *r)
{
    lk_seat seats[MOST_RANKS];
    int count = 0;
    for (; r->ranks[count].allowed; count++) {
        seats[count] =
            (lk_seat){count, set_of(topology, r->ranks[count].allowed),
                      .near = set_of(topology, r->ranks[count].near), r->ranks[count].threads};
        if (r->ranks[count].gpu)
            seats[count].gpu[0] = r->ranks[count].gpu[0];
    }
    lk_seating_plan(topology, seats, count);
    for (int i = 0; i < count; i++) {
        cpu_set_t bound = set_of(topology, r->ranks[i].bound);
        if (seats[i].cores != r->ranks[i].cores || !CPU_EQUAL(&bound, &seats[i].bound))
            fail_msg("%s: rank %d has %d cores, and is bound to %d processors", r->name, i,
                     seats[i].cores, CPU_COUNT(&seats[i].bound));
    }
    lk_phrase flaws[LK_SEATING_FLAWS];
    lk_seating_review(topology, seats, count, r->bound_by_mpirun, flaws);
    for (int i = 0; i < LK_SEATING_FLAWS; i++)
        if (r->flaws[i] ? !strstr(flaws[i].text, r->flaws[i]) : flaws[i].text[0] != '\0')
            fail_msg("%s: flaw %d is '%s'", r->name, i, flaws[i].text);
}

static void ranks_divide_their_host(void **state)
{
    (void)state;
    for (const row *r = rows; r < rows + LK_COUNT(rows); r++) {
        hwloc_topology_t topology;
        assert_int_equal(hwloc_topology_init(&topology), 0);
        assert_int_equal(hwloc_topology_set_synthetic(topology, r->topology), 0);
        assert_int_equal(hwloc_topology_load(topology), 0);
        check_row(topology, r);
        hwloc_topology_destroy(topology);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(ranks_divide_their_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

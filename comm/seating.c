#include "comm/seating.h"

#include <hwloc/glibc-sched.h>
#include <string.h>

static cpu_set_t processors_of(hwloc_topology_t topology, hwloc_const_cpuset_t bitmap)
{
    cpu_set_t set;
    hwloc_cpuset_to_glibc_sched_affinity(topology, bitmap, &set, sizeof set);
    return set;
}

static cpu_set_t common(cpu_set_t a, cpu_set_t b)
{
    CPU_AND(&a, &a, &b);
    return a;
}

static bool overlap(cpu_set_t a, cpu_set_t b)
{
    cpu_set_t both = common(a, b);
    return CPU_COUNT(&both);
}

/* The next core that has a processor in `set`. Where cores are unknown, each processor is one. */
static hwloc_obj_t next_core(hwloc_topology_t topology, cpu_set_t set, hwloc_obj_t core)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    do
        core = hwloc_get_next_obj_by_depth(topology, depth, core);
    while (core && !overlap(set, processors_of(topology, core->cpuset)));
    return core;
}

static int count_cores(hwloc_topology_t topology, cpu_set_t set)
{
    int count = 0;
    for (hwloc_obj_t core = NULL; (core = next_core(topology, set, core));)
        count++;
    return count;
}

static cpu_set_t wanted_by(const lk_seat *seat)
{
    return overlap(seat->allowed, seat->near) ? common(seat->allowed, seat->near) : seat->allowed;
}

/* All processors of the NUMA nodes of the cores [first, end) among those in `set`. */
static cpu_set_t nodes_of(hwloc_topology_t topology, cpu_set_t set, int64_t first, int64_t end)
{
    cpu_set_t nodes = {{0}};
    hwloc_obj_t core = NULL;
    for (int64_t i = 0; i < end && (core = next_core(topology, set, core)); i++) {
        hwloc_obj_t holder = core;
        while (!holder->memory_arity && holder->parent)
            holder = holder->parent;
        cpu_set_t node = processors_of(topology, holder->cpuset);
        if (i >= first)
            CPU_OR(&nodes, &nodes, &node);
    }
    return nodes;
}

static void plan_seat(hwloc_topology_t topology, const lk_seat seats[], int count, lk_seat *seat)
{
    cpu_set_t wanted = wanted_by(seat);
    int rivals = 0, alike = 0, place = 0, cores = count_cores(topology, wanted);
    for (const lk_seat *other = seats; other < seats + count; other++) {
        cpu_set_t others = wanted_by(other);
        rivals += overlap(wanted, others);
        alike += CPU_EQUAL(&wanted, &others);
        place += CPU_EQUAL(&wanted, &others) && other < seat;
    }
    seat->cores = (int)lk_max(1, cores / lk_max(1, rivals));
    if (seat->threads > seat->cores)
        seat->bound = seat->allowed;
    else if (!rivals || rivals != alike || cores < alike)
        seat->bound = wanted;
    else
        seat->bound = common(wanted, nodes_of(topology, wanted, lk_part_start(cores, alike, place),
                                              lk_part_start(cores, alike, place + 1)));
}

void lk_seating_plan(hwloc_topology_t topology, lk_seat seats[], int count)
{
    for (lk_seat *seat = seats; seat < seats + count; seat++)
        plan_seat(topology, seats, count, seat);
}

static int threads_of(const lk_seat *seat)
{
    return seat->gpu[0] ? 1 : seat->threads ? seat->threads : seat->cores;
}

static lk_phrase find_shared_cores(const lk_seat seats[], int count)
{
    for (const lk_seat *seat = seats; seat < seats + count; seat++) {
        int ranks = 0, threads = 0, room = CPU_COUNT(&seat->allowed);
        for (const lk_seat *other = seats; other < seats + count; other++) {
            cpu_set_t both = common(seat->allowed, other->allowed);
            if (CPU_EQUAL(&both, &other->allowed)) {
                ranks++;
                threads += threads_of(other);
            }
        }
        if (room && threads > room)
            return lk_phrase_of("%d threads of %d rank%s, from rank %d, share %d processor%s; use "
                                "fewer ranks or threads, or allow them more cores",
                                threads, ranks, ranks == 1 ? "" : "s", seat->rank, room,
                                room == 1 ? "" : "s");
    }
    return (lk_phrase){""};
}

static lk_phrase find_shared_gpu(const lk_seat seats[], int count)
{
    for (const lk_seat *seat = seats; seat < seats + count; seat++)
        for (const lk_seat *other = seat + 1; seat->gpu[0] && other < seats + count; other++)
            if (strcmp(seat->gpu, other->gpu) == 0)
                return lk_phrase_of("rank %d and rank %d share the GPU at %s; start one rank a GPU",
                                    seat->rank, other->rank, seat->gpu);
    return (lk_phrase){""};
}

static lk_phrase find_far_from_gpu(const lk_seat seats[], int count)
{
    for (const lk_seat *seat = seats; seat < seats + count; seat++)
        if (CPU_COUNT(&seat->near) && !overlap(seat->allowed, seat->near))
            return lk_phrase_of("rank %d may use no core near its GPU, at %s; start it with mpirun "
                                "--bind-to none, or srun --cpu-bind=none",
                                seat->rank, seat->gpu);
    return (lk_phrase){""};
}

static lk_phrase find_idle_cores(hwloc_topology_t topology, const lk_seat seats[], int count)
{
    cpu_set_t used = {{0}};
    for (const lk_seat *seat = seats; seat < seats + count; seat++)
        CPU_OR(&used, &used, &seat->allowed);
    int all =
        count_cores(topology, processors_of(topology, hwloc_topology_get_allowed_cpuset(topology)));
    int idle = all - count_cores(topology, used);
    if (idle <= 0 || seats->gpu[0])
        return (lk_phrase){""};
    return lk_phrase_of("mpirun's binding leaves %d of %d cores idle; give it --bind-to none, or "
                        "start more ranks",
                        idle, all);
}

void lk_seating_review(hwloc_topology_t topology, const lk_seat seats[], int count,
                       bool bound_by_mpirun, lk_phrase flaws[LK_SEATING_FLAWS])
{
    flaws[LK_SHARED_CORES] = find_shared_cores(seats, count);
    flaws[LK_SHARED_GPU] = find_shared_gpu(seats, count);
    flaws[LK_FAR_FROM_GPU] = find_far_from_gpu(seats, count);
    flaws[LK_IDLE_CORES] =
        bound_by_mpirun ? find_idle_cores(topology, seats, count) : (lk_phrase){""};
}

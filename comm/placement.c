#include "comm/placement.h"

#include "comm/seating.h"
#include "comm/world.h"

#include <ctype.h>
#include <errno.h>
#include <hwloc/glibc-sched.h>
#include <hwloc/linux.h>

typedef struct findings {
    lk_phrase flaws[LK_SEATING_FLAWS];
} findings;

static lk_status load_topology(hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0 ||
        hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
        hwloc_topology_set_cache_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE) != 0 ||
        hwloc_topology_load(*topology) != 0)
        return lk_fail(LK_ERR_DEVICE, "hwloc cannot read this host's topology: %s",
                       strerror(errno));
    return LK_OK;
}

/* Keeps the seats of this host, of those of all ranks, plans them, and returns this rank's. */
static const lk_seat *plan_host(lk_comm *comm, lk_seat seats[])
{
    lk_placement *own = &comm->placement;
    *own = (lk_placement){0};
    for (int rank = 0; rank < comm->size; rank++) {
        if (!lk_share_a_host(comm, rank, comm->rank))
            continue;
        seats[rank].rank = rank;
        seats[rank].allowed = comm->members[rank].allowed;
        own->local_rank += rank < comm->rank;
        seats[own->local_size++] = seats[rank];
    }
    lk_seating_plan(comm->topology, seats, own->local_size);
    own->cores = seats[own->local_rank].cores;
    return &seats[own->local_rank];
}

lk_status lk_placement_find(lk_comm *comm)
{
    lk_seat *seats;
    LK_TRY(load_topology(&comm->topology));
    LK_TRY(LK_NEW(seats, comm->size));
    plan_host(comm, seats);
    free(seats);
    return LK_OK;
}

static cpu_set_t processors_near(hwloc_topology_t topology, const char *gpu)
{
    lk_phrase path = lk_phrase_of("/sys/bus/pci/devices/%s/local_cpus", gpu);
    for (char *c = path.text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    cpu_set_t near = {{0}};
    hwloc_bitmap_t bitmap = gpu[0] ? hwloc_bitmap_alloc() : NULL;
    if (bitmap && hwloc_linux_read_path_as_cpumask(path.text, bitmap) == 0)
        hwloc_cpuset_to_glibc_sched_affinity(topology, bitmap, &near, sizeof near);
    hwloc_bitmap_free(bitmap);
    return near;
}

/* A refusal costs only speed. Memory is preferred and not forced, so a full node is no failure. */
static void bind_to(lk_comm *comm, const cpu_set_t *processors)
{
    bool narrows = !CPU_EQUAL(processors, &comm->members[comm->rank].allowed);
    hwloc_bitmap_t bitmap = narrows || comm->is_bound ? hwloc_bitmap_alloc() : NULL;
    if (!bitmap)
        return;
    hwloc_cpuset_from_glibc_sched_affinity(comm->topology, bitmap, processors, sizeof *processors);
    hwloc_set_cpubind(comm->topology, bitmap, HWLOC_CPUBIND_THREAD);
    hwloc_set_membind(comm->topology, bitmap, narrows ? HWLOC_MEMBIND_BIND : HWLOC_MEMBIND_DEFAULT,
                      HWLOC_MEMBIND_THREAD);
    comm->is_bound = narrows;
    hwloc_bitmap_free(bitmap);
}

void lk_placement_free(lk_comm *comm)
{
    if (comm->is_bound)
        bind_to(comm, &comm->members[comm->rank].allowed);
    if (comm->topology)
        hwloc_topology_destroy(comm->topology);
}

/* Hosts are mostly alike, so one stands for all that have a flaw. */
static void warn(const lk_comm *comm, const findings all[])
{
    for (int flaw = 0; flaw < LK_SEATING_FLAWS; flaw++) {
        int first = 0, hosts = 0;
        for (int rank = comm->size; rank-- > 0;) {
            first = all[rank].flaws[flaw].text[0] ? rank : first;
            hosts += all[rank].flaws[flaw].text[0] != '\0';
        }
        if (hosts)
            lk_say(&comm->log, "warning: on host %s%s, %s", comm->members[first].host,
                   hosts > 1 ? lk_phrase_of(" and %d more", hosts - 1).text : "",
                   all[first].flaws[flaw].text);
    }
}

static lk_status take(lk_comm *comm, const lk_seat *wish, lk_seat seats[], findings all[])
{
    LK_TRY(lk_comm_all_gather(comm, wish, sizeof *wish, seats));
    const lk_seat *own = plan_host(comm, seats);
    const char *binding = getenv("LOCKSTEP_BIND");
    if (!binding || strcmp(binding, "none") != 0)
        bind_to(comm, &own->bound);
    findings found = {0};
    if (own == seats)
        lk_seating_review(comm->topology, seats, comm->placement.local_size,
                          getenv("OMPI_MCA_orte_bound_at_launch"), found.flaws);
    LK_TRY(lk_comm_all_gather(comm, &found, sizeof found, all));
    warn(comm, all);
    return LK_OK;
}

lk_status lk_placement_take(lk_comm *comm, const char *gpu, int threads)
{
    lk_seat wish = {.near = processors_near(comm->topology, gpu), .threads = gpu[0] ? 0 : threads};
    memccpy(wish.gpu, gpu, '\0', sizeof wish.gpu - 1);
    lk_seat *seats;
    findings *all = NULL;
    lk_status status = LK_NEW(seats, comm->size);
    status = lk_comm_agree(comm, status == LK_OK ? LK_NEW(all, comm->size) : status);
    if (status == LK_OK && all)
        status = take(comm, &wish, seats, all);
    free(seats);
    free(all);
    return status;
}

lk_placement lk_comm_placement(const lk_comm *comm)
{
    return comm->placement;
}

bool lk_comm_has_one_node(const lk_comm *comm)
{
    cpu_set_t used = {{0}};
    for (int rank = 0; rank < comm->size; rank++)
        CPU_OR(&used, &used, &comm->members[rank].allowed);
    int nodes = 0;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(comm->topology, HWLOC_OBJ_NUMANODE, node));) {
        cpu_set_t near;
        hwloc_cpuset_to_glibc_sched_affinity(comm->topology, node->cpuset, &near, sizeof near);
        CPU_AND(&near, &near, &used);
        nodes += CPU_COUNT(&near) > 0;
    }
    return !comm->spans_hosts && nodes <= 1;
}

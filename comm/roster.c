#include "base/build.h"
#include "comm/world.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

enum { MOST_HOSTS_LISTED = 6 };

static lk_phrase list_interfaces(void)
{
    lk_phrase list = {""};
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    for (const struct ifaddrs *i = all; i; i = i->ifa_next) {
        if (!i->ifa_addr || !i->ifa_netmask || i->ifa_addr->sa_family != AF_INET ||
            (i->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
            continue;
        struct sockaddr_in address, mask;
        char dotted[INET_ADDRSTRLEN];
        memcpy(&address, i->ifa_addr, sizeof address);
        memcpy(&mask, i->ifa_netmask, sizeof mask);
        lk_phrase_add(&list, "%s%s %s/%d", list.text[0] ? ", " : "", i->ifa_name,
                      inet_ntop(AF_INET, &address.sin_addr, dotted, sizeof dotted),
                      __builtin_popcount(mask.sin_addr.s_addr));
    }
    if (all)
        freeifaddrs(all);
    return list.text[0] ? list : lk_phrase_of("no interface but the loopback");
}

lk_member lk_member_here(void)
{
    lk_member own = {""};
    gethostname(own.host, sizeof own.host - 1);
    memccpy(own.interfaces, list_interfaces().text, '\0', sizeof own.interfaces - 1);
    if (sched_getaffinity(0, sizeof own.allowed, &own.allowed) != 0)
        CPU_ZERO(&own.allowed);
    return own;
}

/* Two builds need not agree on any other message, so this one keeps its form for ever. */
static lk_status compare_builds(lk_comm *comm)
{
    char own[128] = "", *all;
    memccpy(own, lk_build_text().text, '\0', sizeof own - 1);
    LK_TRY(LK_NEW(all, (size_t)comm->size * sizeof own));
    lk_status status = lk_comm_all_gather(comm, own, sizeof own, all);
    for (int rank = 1; status == LK_OK && rank < comm->size; rank++)
        if (strcmp(all, all + (size_t)rank * sizeof own) != 0)
            status = lk_fail(LK_ERR_MISMATCH,
                             "rank %d runs the build %s, but rank 0 runs %s; install one build of "
                             "Lockstep on all hosts",
                             rank, all + (size_t)rank * sizeof own, all);
    free(all);
    return status;
}

lk_status lk_roster_gather(lk_comm *comm)
{
    LK_TRY(compare_builds(comm));
    lk_member own = lk_member_here(), *members;
    LK_TRY(LK_NEW(members, comm->size));
    lk_status status = lk_comm_all_gather(comm, &own, sizeof own, members);
    if (status != LK_OK) {
        free(members);
        return status;
    }
    comm->members = members;
    for (int rank = 1; rank < comm->size; rank++)
        comm->spans_hosts = comm->spans_hosts || !lk_share_a_host(comm, 0, rank);
    return LK_OK;
}

bool lk_share_a_host(const lk_comm *comm, int rank, int other)
{
    return strcmp(comm->members[rank].host, comm->members[other].host) == 0;
}

const char *lk_comm_host(const lk_comm *comm, int rank)
{
    return comm->members[rank].host;
}

lk_phrase lk_rank_text(const lk_comm *comm, int rank)
{
    const lk_member *members = comm->members;
    return lk_phrase_of("rank %d on host %s", rank,
                        members ? members[rank].host : lk_member_here().host);
}

void lk_add_network_advice(const lk_member members[], int count)
{
    lk_error_set(
        NULL,
        "%s. If the hosts cannot connect, select an interface or a subnet that joins them, "
        "with OMPI_MCA_btl_tcp_if_include (UCX_NET_DEVICES under UCX, and "
        "NCCL_SOCKET_IFNAME for NCCL)",
        lk_last_error());
    for (int i = 0, listed = 0; i < count && listed < MOST_HOSTS_LISTED; i++) {
        int first = 0;
        while (strcmp(members[first].host, members[i].host) != 0)
            first++;
        if (first == i && members[i].host[0])
            lk_error_set(NULL, "%s%s %s has %s", lk_last_error(), listed++ ? ";" : ":",
                         members[i].host, members[i].interfaces);
    }
}

/* Which transport serves. All ranks decide from the same facts, so they decide alike. */
#include "base/hash.h"
#include "comm/mpi_transport.h"
#include "comm/nccl_transport.h"
#include "device/plugin.h"

#include <unistd.h>

typedef struct facts {
    bool has_nccl;
    uint64_t
        gpu; /* a hash of the host's name and the bus address, by which NCCL tells GPUs apart */
} facts;

static uint64_t identify_gpu(const lk_device *device)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const char *address = device->bus_address.text;
    return lk_hash(lk_hash(0, host, strlen(host)), address, strlen(address));
}

static lk_status load_nccl(const lk_device *device, const void **calls)
{
    if (!device->backend->native_stream)
        return lk_fail(LK_ERR_ARGUMENT, "it needs a GPU, and the device is %s",
                       device->backend->name);
    return lk_plugin_load("nccl", calls);
}

static int by_gpu(const void *a, const void *b)
{
    uint64_t first = ((const facts *)a)->gpu, second = ((const facts *)b)->gpu;
    return (first > second) - (first < second);
}

static lk_status survey(lk_comm *comm, facts own, bool *all_have_nccl, bool *gpu_is_shared)
{
    size_t ranks = (size_t)lk_comm_size(comm);
    facts *all;
    lk_status status = lk_comm_agree(comm, LK_NEW(all, ranks));
    if (status == LK_OK)
        status = lk_comm_all_gather(comm, &own, sizeof own, all);
    if (status == LK_OK && all) {
        qsort(all, ranks, sizeof *all, by_gpu);
        for (size_t i = 0; i < ranks; i++) {
            *all_have_nccl &= all[i].has_nccl;
            *gpu_is_shared |= i && all[i].gpu == all[i - 1].gpu;
        }
    }
    free(all);
    return status;
}

/* NCCL refuses two ranks on one GPU of one host. Posing as separate hosts gets past that, at the
 * price of going through the network stack: it is for testing NCCL where there is a single card. */
static void pose_as_own_host(const lk_comm *comm)
{
    setenv("NCCL_HOSTID", lk_phrase_of("lockstep-rank-%d", lk_comm_rank(comm)).text, 0);
    setenv("NCCL_NVLS_ENABLE", "0", 0);
}

/* `*calls` is NULL if MPI is to serve. */
static lk_status choose(lk_comm *comm, const lk_device *device, bool forced, const void **calls)
{
    lk_status loaded = load_nccl(device, calls);
    if (forced && loaded != LK_OK)
        lk_error_add_context(NULL, "distributed.transport is nccl");
    if (forced)
        LK_TRY(lk_comm_agree(comm, loaded));
    bool all_have_nccl = true, gpu_is_shared = false;
    LK_TRY(survey(comm, (facts){loaded == LK_OK, identify_gpu(device)}, &all_have_nccl,
                  &gpu_is_shared));
    if (forced && gpu_is_shared)
        pose_as_own_host(comm);
    if (!forced && (gpu_is_shared || !all_have_nccl))
        *calls = NULL;
    return LK_OK;
}

lk_status lk_transport_open(lk_comm *comm, lk_device *device, lk_transport **out)
{
    *out = NULL;
    const char *wanted = lk_comm_transport(comm);
    bool forced = strcmp(wanted, "nccl") == 0;
    const void *calls = NULL;
    if (forced || (strcmp(wanted, "auto") == 0 && lk_comm_size(comm) > 1))
        LK_TRY(choose(comm, device, forced, &calls));
    if (calls)
        return lk_nccl_transport_open(comm, device, calls, out);
    return lk_comm_agree(comm, lk_mpi_transport_open(comm, device, out));
}

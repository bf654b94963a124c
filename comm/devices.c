#include "comm/devices.h"

#include "base/pulse.h"
#include "comm/placement.h"
#include "comm/world.h"
#include "device/cpu/isa.h"
#include "device/gpu.h"

typedef struct finding {
    bool has_gpu;
    lk_phrase obstacle;
} finding;

/* Ranks with no card at all need no excuse, unless others have one. */
static void settle(const finding all[], int ranks, lk_device_request *request, lk_phrase *why_not)
{
    int with_gpu = 0, culprit = -1;
    for (int rank = ranks; rank-- > 0;) {
        with_gpu += all[rank].has_gpu;
        if (all[rank].obstacle.text[0] ||
            (!all[rank].has_gpu && (culprit < 0 || !all[culprit].obstacle.text[0])))
            culprit = rank;
    }
    request->kind = with_gpu == ranks ? "gpu" : "cpu";
    if (culprit >= 0 && all[culprit].obstacle.text[0])
        *why_not = ranks == 1 ? all[0].obstacle
                              : lk_phrase_of("rank %d: %s", culprit, all[culprit].obstacle.text);
    else if (culprit >= 0 && with_gpu)
        *why_not = lk_phrase_of("rank %d has none, and all ranks must use one kind", culprit);
}

static lk_status choose_kind(lk_comm *comm, lk_device_request *request, lk_phrase *why_not)
{
    finding own = {0}, *all;
    own.has_gpu = lk_device_finds_gpu(request, &own.obstacle);
    lk_status status = lk_comm_agree(comm, LK_NEW(all, lk_comm_size(comm)));
    if (status == LK_OK)
        status = lk_comm_all_gather(comm, &own, sizeof own, all);
    if (status == LK_OK && all)
        settle(all, lk_comm_size(comm), request, why_not);
    free(all);
    return status;
}

static lk_status agree_on_instructions(lk_comm *comm)
{
    lk_isa own = LK_ISA_BASELINE;
    LK_TRY(lk_comm_agree(comm, lk_isa_widest(&own)));
    int64_t least[] = {own, -(int64_t)own};
    LK_TRY(lk_comm_least(comm, least, LK_COUNT(least)));
    if (least[0] == -least[1])
        return LK_OK;
    lk_isa_limit((lk_isa)least[0]);
    lk_say(&comm->log, "the ranks' processors differ, so all use %s, their common instruction set",
           lk_isa_name((lk_isa)least[0]));
    return LK_OK;
}

typedef struct equipment {
    lk_phrase hardware, libraries;
} equipment;

/* Each value is still updated once, or from equal sums, so the replicas stay equal. */
static void warn_of_differences(const lk_comm *comm, const equipment all[])
{
    for (int rank = 1; rank < comm->size; rank++) {
        bool same_hardware = strcmp(all[rank].hardware.text, all->hardware.text) == 0;
        if (same_hardware && strcmp(all[rank].libraries.text, all->libraries.text) == 0)
            continue;
        lk_say(&comm->log,
               "warning: %s has %s, but rank 0 has %s; the bits may depend on where the ranks run",
               lk_rank_text(comm, rank).text,
               same_hardware ? all[rank].libraries.text : all[rank].hardware.text,
               same_hardware ? all->libraries.text : all->hardware.text);
        return;
    }
}

static lk_status compare_equipment(lk_comm *comm, const lk_device *device)
{
    equipment own = {device->hardware, device->libraries}, *all;
    lk_status status = lk_comm_agree(comm, LK_NEW(all, comm->size));
    if (status == LK_OK)
        status = lk_comm_all_gather(comm, &own, sizeof own, all);
    if (status == LK_OK && all)
        warn_of_differences(comm, all);
    free(all);
    return status;
}

/* Placement comes first, so that the device's threads and pinned memory start in the right place.
 */
static lk_status open_device(lk_comm *comm, lk_device_request request, lk_device **out)
{
    lk_phrase why_not = {""};
    request.local_rank = lk_comm_placement(comm).local_rank;
    if (strcmp(request.kind, "auto") == 0)
        LK_TRY(choose_kind(comm, &request, &why_not));
    lk_gpu gpu = {0};
    bool is_gpu = strcmp(request.kind, "gpu") == 0, present;
    if (is_gpu) /* opening it will say what is wrong */
        (void)lk_gpu_choose(&request, &gpu, &present);
    else
        LK_TRY(agree_on_instructions(comm));
    LK_TRY(lk_placement_take(comm, gpu.bus_address, request.threads));
    LK_TRY(lk_comm_agree(comm, lk_device_open(&request, out)));
    (*out)->timeout = lk_comm_timeout(comm);
    (*out)->why_no_gpu = why_not;
    return compare_equipment(comm, *out);
}

lk_status lk_comm_open_device(lk_comm *comm, lk_device_request request, lk_device **out)
{
    *out = NULL;
    lk_phase outer = lk_phase_begin("opening the device");
    lk_status status = open_device(comm, request, out);
    if (status != LK_OK) {
        lk_device_close(*out);
        *out = NULL;
    }
    lk_phase_end(outer);
    return status;
}

/* A region is an anonymous file, which a neighbour opens through its owner's /proc/PID/fd. */
#include "comm/commons.h"

#include "comm/world.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 has it, before the C library names it */
#endif

enum { HUGE_PAGE = 2 << 20 };

/* How a rank tells the others of its region. */
typedef struct offer {
    int64_t bytes;
    uint64_t token; /* in the file's name: a process id may mean another process to the reader */
    int process, file;
} offer;

typedef struct region {
    char *memory;
    int64_t bytes;
} region;

struct lk_commons {
    int ranks;
    region *regions;
};

static lk_status refusal(const char *what)
{
    return lk_fail(LK_ERR_NOMEM, "%s: %s", what, strerror(errno));
}

static lk_phrase name_of(const offer *o)
{
    return lk_phrase_of("lockstep-%016" PRIx64, o->token);
}

/* At a multiple of the huge page, or the kernel could give it none. */
static lk_status map_region(region *r, int file, int64_t bytes)
{
    size_t length = (size_t)lk_round_up(bytes, sysconf(_SC_PAGESIZE));
    char *room = mmap(NULL, length + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return refusal("cannot map it");
    size_t before = -(uintptr_t)room % HUGE_PAGE;
    if (before)
        munmap(room, before);
    munmap(room + before + length, HUGE_PAGE - before);
    *r = (region){room + before, bytes};
    if (mmap(r->memory, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
        MAP_FAILED)
        return refusal("cannot map it");
    return LK_OK;
}

/* All pages are taken now, where a lack is an error: at a later touch it would be a SIGBUS. */
static lk_status reserve(const offer *own)
{
    struct rlimit limit; /* passing it would raise a signal too */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)own->bytes)
        return lk_fail(LK_ERR_NOMEM, "%s is above the limit on a file's size (ulimit -f)",
                       lk_bytes_text(own->bytes).text);
    int result;
    do
        result = fallocate(own->file, 0, 0, own->bytes);
    while (result != 0 && errno == EINTR);
    return result ? refusal(lk_phrase_of("cannot reserve %s", lk_bytes_text(own->bytes).text).text)
                  : LK_OK;
}

static lk_status make_region(region *r, offer *own)
{
    if (getrandom(&own->token, sizeof own->token, 0) != sizeof own->token)
        return refusal("cannot name it");
    if ((own->file = memfd_create(name_of(own).text, MFD_CLOEXEC)) < 0)
        return refusal("cannot create it");
    LK_TRY(reserve(own));
    LK_TRY(map_region(r, own->file, own->bytes));
    /* Most hosts give shared memory huge pages only on this demand, and only where it has been
     * touched. A refusal costs TLB misses, and nothing else. */
    memset(r->memory, 0, (size_t)r->bytes);
    madvise(r->memory, (size_t)(r->bytes / HUGE_PAGE * HUGE_PAGE), MADV_COLLAPSE);
    return LK_OK;
}

static lk_status accept_offer(region *r, const offer *o, int rank)
{
    lk_phrase path = lk_phrase_of("/proc/%d/fd/%d", o->process, o->file), target = {""};
    if (readlink(path.text, target.text, sizeof target.text - 1) < 0 ||
        !strstr(target.text, name_of(o).text))
        return lk_fail(LK_ERR_NOMEM, "/proc does not show the files of rank %d", rank);
    int file = open(path.text, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return refusal(lk_phrase_of("cannot open that of rank %d", rank).text);
    lk_status status = map_region(r, file, o->bytes);
    close(file);
    return status;
}

static lk_status accept_offers(lk_commons *self, const lk_comm *comm, const offer offers[])
{
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && offers[rank].bytes && lk_share_a_host(comm, rank, comm->rank))
            LK_TRY(accept_offer(&self->regions[rank], &offers[rank], rank));
    return LK_OK;
}

/* Collective, and so is its status. */
static lk_status connect_ranks(lk_commons *self, lk_comm *comm, offer *own, offer offers[])
{
    LK_TRY(lk_comm_agree(comm, own->bytes ? make_region(&self->regions[comm->rank], own) : LK_OK));
    LK_TRY(lk_comm_all_gather(comm, own, sizeof *own, offers));
    return lk_comm_agree(comm, accept_offers(self, comm, offers));
}

static lk_status create(int ranks, lk_commons **self, offer **offers)
{
    LK_TRY(LK_NEW(*self, 1));
    LK_TRY(LK_NEW((*self)->regions, ranks));
    (*self)->ranks = ranks;
    return LK_NEW(*offers, ranks);
}

lk_status lk_commons_open(lk_transport *transport, int64_t bytes, lk_commons **out)
{
    lk_comm *comm = transport->comm;
    *out = NULL;
    int64_t is_alone = comm->placement.local_size == 1, all_are_alone = is_alone;
    if (!transport->device->backend->is_host || strcmp(comm->transport, "auto") != 0)
        return LK_OK;
    LK_TRY(lk_comm_least(comm, &all_are_alone, 1));
    if (all_are_alone)
        return LK_OK;

    lk_commons *self = NULL;
    offer own = {is_alone ? 0 : bytes, .process = getpid(), .file = -1}, *offers = NULL;
    lk_status status = lk_comm_agree(comm, create(comm->size, &self, &offers));
    if (status == LK_OK && self && offers)
        status = connect_ranks(self, comm, &own, offers);
    if (own.file >= 0)
        close(own.file);
    free(offers);
    if (status == LK_OK) {
        *out = self;
        transport->shares_memory = true;
        return LK_OK;
    }
    lk_commons_close(self);
    if (lk_comm_is_broken(comm))
        return status;
    lk_say(&comm->log, "warning: MPI takes the place of shared memory, which is slower: %s",
           lk_last_error());
    return LK_OK;
}

void lk_commons_close(lk_commons *commons)
{
    if (!commons)
        return;
    for (int rank = 0; rank < commons->ranks; rank++)
        if (commons->regions[rank].memory)
            munmap(commons->regions[rank].memory, (size_t)commons->regions[rank].bytes);
    free(commons->regions);
    free(commons);
}

char *lk_commons_of(const lk_commons *commons, int64_t rank)
{
    return commons ? commons->regions[rank].memory : NULL;
}

/* The ranks cannot talk, but mpirun, which started them, reaches them all. So each leaves its
 * particulars with MPI's name service, which mpirun runs. */
#include "comm/unreachable.h"

#include "base/clock.h"
#include "comm/roll_call.h"

#include <string.h>

enum { MOST_ASKED = 256 };

static lk_phrase name_of(int rank)
{
    return lk_phrase_of("lockstep-rank-%d", rank);
}

static bool look_up(int rank, lk_member *member)
{
    char entry[MPI_MAX_PORT_NAME] = "";
    if (MPI_Lookup_name(name_of(rank).text, MPI_INFO_NULL, entry) != MPI_SUCCESS)
        return false;
    size_t length = strcspn(entry, " ");
    memcpy(member->host, entry, (size_t)lk_min((int64_t)length, sizeof member->host - 1));
    memccpy(member->interfaces, entry + length + (entry[length] != '\0'), '\0',
            sizeof member->interfaces - 1);
    return true;
}

/* Returns the first rank that does not publish in time, or -1. */
static int look_up_all(lk_member members[], int count)
{
    double end = lk_now() + LK_ROLL_CALL_SECONDS;
    int absent = -1;
    for (int rank = count; rank-- > 0;) {
        bool found;
        while (!(found = look_up(rank, &members[rank])) && lk_now() < end)
            lk_sleep(0.1);
        absent = found ? absent : rank;
    }
    return absent;
}

void lk_explain_unreachable(lk_comm *comm, bool ask_mpirun)
{
    lk_member own = lk_member_here(), *members = NULL;
    int count = (int)lk_min(comm->size, MOST_ASKED);
    lk_phrase entry = lk_phrase_of("%s %s", own.host, own.interfaces);
    comm->vitals.awaited = "mpirun to name the hosts";
    if (ask_mpirun && (members = calloc((size_t)count, sizeof *members)) &&
        MPI_Publish_name(name_of(comm->rank).text, MPI_INFO_NULL, entry.text) == MPI_SUCCESS) {
        int absent = look_up_all(members, count);
        if (absent >= 0)
            lk_error_add_context(NULL, "no answer from rank %d", absent);
        lk_add_network_advice(members, count);
    } else {
        lk_add_network_advice(&own, 1);
    }
    comm->vitals.awaited = NULL;
    free(members);
}

/* Starting and ending MPI. */
#include "comm/world.h"

#include "base/options.h"
#include "base/pulse.h"
#include "comm/heartbeat.h"
#include "comm/launcher.h"
#include "comm/placement.h"
#include "comm/unreachable.h"
#include "comm/watchdog.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const lk_option options_table[] = {
    {"timeout", LK_OPTION_DURATION, "300s", "how long the ranks may make no progress"},
    {"start_timeout", LK_OPTION_DURATION, "null", "the deadline of MPI's own start and end"},
    {0},
};

static const double SHORTEST_START = 10;

lk_status lk_mpi_status(int result)
{
    if (result == MPI_SUCCESS)
        return LK_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(result, text, &length);
    return lk_fail(LK_ERR_COMM, "MPI failed: %s", text);
}

static lk_status start_mpi(lk_comm *comm, const lk_launcher *launcher)
{
    int started, ended, level, length, size;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (ended)
        return lk_fail(LK_ERR_COMM, "MPI has been finalised, and cannot start again; keep one "
                                    "communicator for the life of the process");
    comm->vitals.awaited = "all ranks to start MPI; one may be stopped, or its host out of reach";
    int result = started ? MPI_Query_thread(&level)
                         : MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    comm->vitals.awaited = NULL;
    lk_pulse();
    LK_TRY(lk_mpi_status(result));
    comm->started_mpi = !started;
    if (level < MPI_THREAD_MULTIPLE)
        return lk_fail(LK_ERR_COMM, "MPI runs without MPI_THREAD_MULTIPLE, which Lockstep needs");
    if (comm->started_mpi)
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Get_library_version(comm->library, &length);
    comm->library[strcspn(comm->library, ",\n")] = '\0';
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return lk_launcher_check(launcher, size);
}

static lk_status connect_ranks(lk_comm *comm, MPI_Comm ranks)
{
    MPI_Request request;
    MPI_Comm_rank(ranks, &comm->rank);
    MPI_Comm_size(ranks, &comm->size);
    LK_TRY(lk_comm_complete(comm, MPI_Comm_idup(ranks, &comm->mpi, &request), &request,
                            "the ranks to connect"));
    LK_TRY(lk_mpi_status(MPI_Comm_set_errhandler(comm->mpi, MPI_ERRORS_RETURN)));
    LK_TRY(lk_roster_gather(comm));
    return lk_comm_agree(comm, lk_placement_find(comm));
}

/* `adopted` is NULL for all that were launched. */
static lk_status join(lk_comm *comm, const MPI_Comm *adopted)
{
    lk_launcher launcher = lk_launcher_find();
    int started;
    MPI_Initialized(&started);
    if (!started && !launcher.offers_pmi) {
        LK_TRY(lk_launcher_check(&launcher, 1));
        LK_TRY(lk_roster_gather(comm));
        LK_TRY(lk_placement_find(comm));
        return lk_watchdog_start(comm, false);
    }
    if (!started)
        lk_launcher_spare_dev_shm(&launcher);
    comm->rank = launcher.rank; /* for a message before MPI can tell */
    LK_TRY(lk_watchdog_start(comm, true));
    LK_TRY(start_mpi(comm, &launcher));
    lk_status status = connect_ranks(comm, adopted ? *adopted : MPI_COMM_WORLD);
    if (lk_comm_is_broken(comm))
        lk_explain_unreachable(comm, launcher.is_open_mpi && comm->started_mpi);
    return status == LK_OK && comm->size > 1 ? lk_heartbeat_start(comm) : status;
}

static void free_comm(lk_comm *comm)
{
    lk_watchdog_stop(comm);
    lk_alarm_free(&comm->alarm);
    lk_placement_free(comm);
    free(comm->members);
    free(comm);
}

static lk_status create(const MPI_Comm *adopted, const char *options, lk_comm **out)
{
    lk_attr *settings;
    LK_TRY(lk_options_read(options, options_table, "a communicator", &settings));
    double timeout = lk_get_seconds(settings, "timeout");
    double start_timeout = lk_get_seconds(settings, "start_timeout");
    lk_attr_free(settings);

    lk_comm *comm;
    LK_TRY(LK_NEW(comm, 1));
    comm->mpi = MPI_COMM_NULL;
    comm->size = 1;
    comm->timeout = comm->start_timeout =
        start_timeout > 0 ? start_timeout : fmax(timeout, SHORTEST_START);
    lk_comm_set_transport(comm, "auto");
    lk_alarm_init(&comm->alarm);
    lk_phase outer = lk_phase_begin_step("starting", 0);
    lk_status status = join(comm, adopted);
    lk_phase_end(outer);
    if (status != LK_OK) {
        free_comm(comm);
        return status;
    }
    comm->timeout = timeout;
    *out = comm;
    return LK_OK;
}

lk_status lk_comm_create(const char *options, lk_comm **out)
{
    if (!out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_comm_create: out is NULL");
    *out = NULL;
    return create(NULL, options, out);
}

lk_status lk_comm_adopt(int handle, const char *options, lk_comm **out)
{
    if (!out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_comm_adopt: out is NULL");
    *out = NULL;
    int started, ended, is_inter = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended)
        return lk_fail(LK_ERR_ARGUMENT, "lk_comm_adopt: MPI is not running");
    MPI_Comm adopted = MPI_Comm_f2c(handle);
    if (!adopted || adopted == MPI_COMM_NULL ||
        MPI_Comm_test_inter(adopted, &is_inter) != MPI_SUCCESS || is_inter)
        return lk_fail(LK_ERR_ARGUMENT, "lk_comm_adopt: %d is no intracommunicator's handle",
                       handle);
    return create(&adopted, options, out);
}

/* First sees that all ranks have come this far, while one that has not can still be named. */
static void leave(lk_comm *comm)
{
    MPI_Request request;
    if (lk_comm_complete(comm, MPI_Ibarrier(comm->mpi, &request), &request, "all ranks to end") !=
        LK_OK) {
        lk_watchdog_hand_over(comm);
        return;
    }
    comm->timeout = comm->start_timeout;
    comm->vitals.awaited = "all ranks to end MPI; the run's files are complete";
    lk_heartbeat_stop(comm);
    if (comm->alarm.raised) {
        lk_comm_break(comm, lk_fail(LK_ERR_TIMEOUT, "waited for all ranks to end"));
        lk_watchdog_hand_over(comm);
        return;
    }
    MPI_Comm_free(&comm->mpi);
    if (comm->started_mpi)
        MPI_Finalize();
}

void lk_comm_destroy(lk_comm *comm)
{
    if (!comm)
        return;
    lk_phase outer = lk_phase_begin_step("ending", 0);
    if (comm->mpi != MPI_COMM_NULL && !lk_comm_is_broken(comm))
        leave(comm);
    lk_heartbeat_stop(comm);
    free_comm(comm);
    lk_phase_end(outer);
}

int lk_comm_rank(const lk_comm *comm)
{
    return comm ? comm->rank : lk_launcher_find().rank;
}

int lk_comm_size(const lk_comm *comm)
{
    return comm ? comm->size : 1;
}

void lk_comm_set_timeout(lk_comm *comm, double seconds)
{
    comm->timeout = seconds;
}

double lk_comm_timeout(const lk_comm *comm)
{
    return comm->timeout;
}

void lk_comm_set_transport(lk_comm *comm, const char *word)
{
    snprintf(comm->transport, sizeof comm->transport, "%s", word);
}

const char *lk_comm_transport(const lk_comm *comm)
{
    return comm->transport;
}

const char *lk_comm_library(const lk_comm *comm)
{
    return comm->mpi == MPI_COMM_NULL ? NULL : comm->library;
}

void lk_comm_set_log(lk_comm *comm, lk_log log)
{
    comm->log = log;
}

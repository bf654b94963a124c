/* Starting and ending MPI. */
#include "comm/world.h"

#include "base/options.h"

#include <stdio.h>
#include <string.h>

static const lk_option options_table[] = {
    {"timeout", LK_OPTION_DURATION, "300s", "the deadline of every wait"},
    {0},
};

lk_status lk_mpi_status(int result)
{
    if (result == MPI_SUCCESS)
        return LK_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(result, text, &length);
    return lk_fail(LK_ERR_COMM, "MPI failed: %s", text);
}

static bool was_launched(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

static lk_status join(lk_comm *comm)
{
    int started, ended, level, length;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started && !was_launched())
        return LK_OK;
    if (ended)
        return lk_fail(LK_ERR_COMM, "MPI has been finalised, and cannot start again; keep one "
                                    "communicator for the life of the process");
    LK_TRY(lk_mpi_status(started ? MPI_Query_thread(&level)
                                 : MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level)));
    comm->started_mpi = !started;
    if (level < MPI_THREAD_MULTIPLE)
        return lk_fail(LK_ERR_COMM, "MPI runs without MPI_THREAD_MULTIPLE, which Lockstep needs");

    MPI_Get_library_version(comm->library, &length);
    comm->library[strcspn(comm->library, ",\n")] = '\0';
    MPI_Comm_rank(MPI_COMM_WORLD, &comm->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &comm->size);
    MPI_Request request;
    LK_TRY(lk_comm_complete(comm, MPI_Comm_idup(MPI_COMM_WORLD, &comm->mpi, &request), &request,
                            "all ranks to start"));
    comm->joined = true;
    return lk_mpi_status(MPI_Comm_set_errhandler(comm->mpi, MPI_ERRORS_RETURN));
}

lk_status lk_comm_create(const char *options, lk_comm **out)
{
    if (!out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_comm_create: out is NULL");
    *out = NULL;
    lk_attr *settings;
    LK_TRY(lk_options_read(options, options_table, "a communicator", &settings));
    double timeout = lk_get_seconds(settings, "timeout");
    lk_attr_free(settings);

    lk_comm *comm;
    LK_TRY(LK_NEW(comm, 1));
    *comm = (lk_comm){.mpi = MPI_COMM_NULL, .size = 1, .timeout = timeout, .transport = "auto"};
    lk_status status = join(comm);
    if (status == LK_OK)
        status = lk_comm_find_placement(comm);
    if (status == LK_OK)
        *out = comm;
    else
        free(comm);
    return status;
}

void lk_comm_destroy(lk_comm *comm)
{
    if (!comm)
        return;
    /* MPI_Finalize() has no deadline, so first see that all ranks have come this far. */
    MPI_Request request;
    if (comm->mpi != MPI_COMM_NULL && !lk_comm_is_broken(comm) &&
        lk_comm_complete(comm, MPI_Ibarrier(comm->mpi, &request), &request, "all ranks to end") ==
            LK_OK) {
        MPI_Comm_free(&comm->mpi);
        if (comm->started_mpi)
            MPI_Finalize();
    }
    free(comm);
}

int lk_comm_rank(const lk_comm *comm)
{
    return comm ? comm->rank : 0;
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

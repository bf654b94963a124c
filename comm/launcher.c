#include "comm/launcher.h"

#include "base/memory.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { OPEN_MPI_SEGMENT = (4 << 20) + 4096 };

static int number_in(const char *name, int fallback)
{
    const char *text = getenv(name);
    return text && *text ? (int)strtol(text, NULL, 10) : fallback;
}

/* The innermost launcher counts: mpirun may itself run in a step of Slurm's. */
lk_launcher lk_launcher_find(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return (lk_launcher){number_in("OMPI_COMM_WORLD_RANK", 0),
                             number_in("OMPI_COMM_WORLD_SIZE", 1), true, true};
    return (lk_launcher){
        .rank = number_in("PMIX_RANK", number_in("PMI_RANK", number_in("SLURM_PROCID", 0))),
        .size = number_in("PMI_SIZE", number_in("SLURM_STEP_NUM_TASKS", 1)),
        .offers_pmi = getenv("PMIX_RANK") || getenv("PMI_RANK"),
        .is_slurm = getenv("SLURM_STEP_NUM_TASKS"),
    };
}

lk_status lk_launcher_check(const lk_launcher *launcher, int size)
{
    if (size >= launcher->size)
        return LK_OK;
    return lk_fail(LK_ERR_MISMATCH,
                   "%d ranks were started without a PMI that this MPI can use, so they cannot find "
                   "each other, and each would train a copy of its own; %s",
                   launcher->size,
                   launcher->is_slurm
                       ? "use srun --mpi=pmix (srun --mpi=list shows the choices), or mpirun"
                       : "use the mpirun of the MPI that Lockstep was built with");
}

void lk_launcher_spare_dev_shm(const lk_launcher *launcher)
{
    int64_t ranks_here = number_in("OMPI_COMM_WORLD_LOCAL_SIZE",
                                   (int)lk_min(launcher->size, sysconf(_SC_NPROCESSORS_ONLN)));
    const char *folder = getenv("PMIX_SERVER_TMPDIR");
    struct statvfs room;
    /* A file system with no limit has no blocks. */
    if (folder && statvfs("/dev/shm", &room) == 0 && room.f_blocks &&
        (int64_t)(room.f_bavail * room.f_frsize) < ranks_here * OPEN_MPI_SEGMENT)
        setenv("OMPI_MCA_btl_vader_backing_directory", folder, 0);
}

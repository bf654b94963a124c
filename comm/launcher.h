/* What mpirun or srun has told this process, through its environment. */
#ifndef LK_COMM_LAUNCHER_H
#define LK_COMM_LAUNCHER_H

#include "base/error.h"

#include <stdbool.h>

typedef struct lk_launcher {
    int rank, size;   /* 0 and 1 if there is none */
    bool offers_pmi;  /* by which MPI's ranks find each other */
    bool is_open_mpi; /* its own mpirun */
    bool is_slurm;
} lk_launcher;

lk_launcher lk_launcher_find(void);

/* Fails unless MPI's world of `size` holds all the ranks that were started. */
lk_status lk_launcher_check(const lk_launcher *launcher, int size);

/* Before MPI starts. Open MPI keeps a file for each rank in /dev/shm, and does not reserve its
 * pages. Where they may not fit, this sends them to the launcher's temporary folder. */
void lk_launcher_spare_dev_shm(const lk_launcher *launcher);

#endif

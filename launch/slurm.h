/* Slurm's times. */
#ifndef LK_LAUNCH_SLURM_H
#define LK_LAUNCH_SLURM_H

/* Of one of Slurm's forms, from MINUTES to DAYS-HOURS:MINUTES:SECONDS; -1 if the text is none. */
long slurm_seconds(const char *text);

/* Until the allocation that this process runs in ends; 0 if there is none, or no end is known. It
 * may start a process, so call it before MPI starts. */
long slurm_seconds_left(void);

#endif

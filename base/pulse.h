/* What this process is doing, and whether it gets on: the evidence by which a watchdog tells slow
 * from stuck. There is one for the process, as a process is one rank.
 *
 *     lk_phase outer = lk_phase_begin("loading the data");
 *     ...
 *     lk_phase_end(outer);
 */
#ifndef LK_BASE_PULSE_H
#define LK_BASE_PULSE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Some work is done. Any thread may say so, and it costs next to nothing. */
void lk_pulse(void);

/* It has risen if there was a pulse since the last look. */
int64_t lk_pulse_count(void);

typedef struct lk_phase {
    const char *doing; /* a literal; NULL outside the library's long calls */
    int64_t step;      /* from 1; 0 outside the steps */
    bool has_clock;    /* time on `clock`, a thread's, counts as progress too */
    clockid_t clock;
} lk_phase;

/* These return this thread's phase so far, for lk_phase_end().
 *
 * Work on the host needs no pulses: it gets on while this thread uses the processor, which a read
 * that never returns does not. The step stays that of the outer phase. */
lk_phase lk_phase_begin(const char *doing);

/* The same, while this thread sleeps until `worker` is done. */
lk_phase lk_phase_begin_for(const char *doing, pthread_t worker);

/* Only pulses count here, since a thread spins while it waits for a device or for its fellows. */
lk_phase lk_phase_begin_step(const char *doing, int64_t step);

void lk_phase_end(lk_phase outer);

/* The latest of any thread. */
lk_phase lk_phase_now(void);

#endif

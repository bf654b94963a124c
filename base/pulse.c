#include "base/pulse.h"

#include <stdatomic.h>

/* A flag and not a count, so that many threads' pulses only read a shared cache line. */
static atomic_bool pulsed;
static atomic_llong pulses_seen;

static pthread_mutex_t phase_lock = PTHREAD_MUTEX_INITIALIZER;
static lk_phase latest;
static _Thread_local lk_phase own;

void lk_pulse(void)
{
    if (!atomic_load_explicit(&pulsed, memory_order_relaxed))
        atomic_store_explicit(&pulsed, true, memory_order_relaxed);
}

int64_t lk_pulse_count(void)
{
    int64_t fresh = atomic_exchange(&pulsed, false);
    return atomic_fetch_add(&pulses_seen, fresh) + fresh;
}

static lk_phase change_to(lk_phase phase)
{
    lk_phase outer = own;
    pthread_mutex_lock(&phase_lock);
    latest = own = phase;
    pthread_mutex_unlock(&phase_lock);
    lk_pulse();
    return outer;
}

lk_phase lk_phase_begin_for(const char *doing, pthread_t worker)
{
    lk_phase phase = {doing, own.step};
    phase.has_clock = pthread_getcpuclockid(worker, &phase.clock) == 0;
    return change_to(phase);
}

lk_phase lk_phase_begin(const char *doing)
{
    return lk_phase_begin_for(doing, pthread_self());
}

lk_phase lk_phase_begin_step(const char *doing, int64_t step)
{
    return change_to((lk_phase){doing, step});
}

void lk_phase_end(lk_phase outer)
{
    if (!outer.doing) /* the caller's own work counts too */
        outer.has_clock = pthread_getcpuclockid(pthread_self(), &outer.clock) == 0;
    change_to(outer);
}

lk_phase lk_phase_now(void)
{
    pthread_mutex_lock(&phase_lock);
    lk_phase phase = latest;
    pthread_mutex_unlock(&phase_lock);
    return phase;
}

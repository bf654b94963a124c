#include "base/wait.h"

#include "base/clock.h"

#include <sched.h>

/* A short wait spins, for the latency. A longer one gives its core to whoever shares it, which may
 * be the very rank that it waits for, and a long one sleeps. */
static void pause_after(double waited)
{
    if (waited > 20e-3)
        lk_sleep(waited < 1 ? 50e-6 : 1e-3);
    else if (waited > 20e-6)
        sched_yield();
}

lk_status lk_wait(double timeout, const char *what, lk_poll_fn *poll, void *context)
{
    double start = lk_now(), waited = 0;
    for (;;) {
        bool done = false;
        LK_TRY(poll(context, &done));
        if (done)
            return LK_OK;
        if (waited > timeout)
            return lk_fail(LK_ERR_TIMEOUT, "waited %g s for %s", timeout, what);
        pause_after(waited);
        waited = lk_now() - start;
    }
}

#include "base/thread.h"

#include <signal.h>
#include <string.h>

lk_status lk_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t blocked, callers;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV); /* a thread's own faults still reach their handlers */
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return failure ? lk_fail(LK_ERR_NOMEM, "cannot start a thread: %s", strerror(failure)) : LK_OK;
}

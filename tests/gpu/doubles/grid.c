/* Each thread of a block is a coroutine, which runs until it ends or meets a barrier. A replayed
 * graph takes threads and blocks backwards, so a kernel with a race does not repeat its bits.
 *
 * The compiler's own jumps make the switch. swapcontext() makes a system call each time, and
 * longjmp() is watched by AddressSanitizer and by _FORTIFY_SOURCE. */
#include "tests/gpu/doubles/grid.h"

#include "tests/gpu/doubles/runtime.h"

#include <ucontext.h>

#define SWITCHES_STACKS __attribute__((noinline, no_sanitize_address))

enum { STACK_BYTES = 128 << 10 };

typedef void *resume_point[5];

double_place double_block, double_thread;

static resume_point scheduler, threads[LK_CUDA_THREADS];
static char stacks[LK_CUDA_THREADS][STACK_BYTES + 64]; /* staggered, to spread over the cache */
static bool started[LK_CUDA_THREADS];
static double_kernel *running;
static const lk_cuda_args *running_args;
static int at_barrier;

SWITCHES_STACKS static void jump(resume_point to)
{
    __builtin_longjmp(to, 1);
}

SWITCHES_STACKS static void yield(void)
{
    if (!__builtin_setjmp(threads[double_thread.x]))
        jump(scheduler);
}

void double_barrier(void)
{
    at_barrier++;
    yield();
}

static void serve(void)
{
    for (;;) {
        running(*running_args);
        yield();
    }
}

SWITCHES_STACKS static void start(void)
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[double_thread.x], .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    started[double_thread.x] = true;
    setcontext(&context);
}

SWITCHES_STACKS static void resume(void)
{
    if (__builtin_setjmp(scheduler))
        return;
    if (started[double_thread.x])
        jump(threads[double_thread.x]);
    start();
}

void double_run_grid(double_kernel *kernel, const lk_cuda_args *args, unsigned blocks,
                     bool backwards)
{
    running = kernel;
    running_args = args;
    for (unsigned b = 0; b < blocks; b++) {
        double_block.x = backwards ? blocks - 1 - b : b;
        do {
            at_barrier = 0;
            for (unsigned t = 0; t < LK_CUDA_THREADS; t++) {
                double_thread.x = backwards ? LK_CUDA_THREADS - 1 - t : t;
                resume();
            }
            double_require(at_barrier % LK_CUDA_THREADS == 0,
                           "all threads meet a barrier, or none");
        } while (at_barrier);
    }
}

/* The program: signals, messages and the exit status, around the public API. */
#include "base/clock.h"
#include "launch/arguments.h"
#include "lockstep/lockstep.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_BAD_INPUT = 2, EXIT_TRY_AGAIN = 75 };

static lk_job *_Atomic running_job;
static atomic_int signals_seen, last_signal;

/* A second Ctrl-C is for someone who will not wait for the checkpoint. */
static void request_stop(int number)
{
    atomic_store(&last_signal, number);
    if (atomic_fetch_add(&signals_seen, 1) && number == SIGINT) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    lk_job_stop(atomic_load(&running_job)); // NOLINT(bugprone-signal-handler): documented as safe
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* a closed log must not end the training */
    signal(SIGXFSZ, SIG_IGN); /* a file over the size limit is a failed write, with a message */
}

static void log_line(void *user, const char *line)
{
    (void)user;
    fprintf(stderr, "lockstep: %s\n", line);
}

static int exit_status_of(lk_status status)
{
    switch (status) {
    case LK_OK:
        return EXIT_SUCCESS;
    case LK_ERR_ARGUMENT:
    case LK_ERR_SHAPE:
    case LK_ERR_DATA:
    case LK_ERR_NOMEM:
    case LK_ERR_MISMATCH:
        return EXIT_BAD_INPUT;
    case LK_INTERRUPTED:
        return EXIT_TRY_AGAIN;
    default:
        return EXIT_FAILURE;
    }
}

static int print_result(const char *text, const char *ending)
{
    if (printf("%s%s", text, ending) >= 0 && fflush(stdout) == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "lockstep: error: cannot write the result to standard output\n");
    return EXIT_FAILURE;
}

/* mpirun ends all ranks at the first failing exit, and a broken communicator has no barrier. So the
 * others stay until the spokesman has spoken and left, which mpirun's SIGTERM tells them. */
static void let_the_spokesman_finish(void)
{
    enum { MOST_SECONDS = 10 };
    atomic_store(&last_signal, 0);
    for (double start = lk_now();
         atomic_load(&last_signal) != SIGTERM && lk_now() - start < MOST_SECONDS;)
        lk_sleep(0.05);
}

static int conclude(const lk_comm *comm, const lk_job *job, lk_status status)
{
    bool speaks = lk_comm_rank(comm) == lk_comm_spokesman(comm);
    if (!speaks && (status == LK_ERR_COMM || status == LK_ERR_TIMEOUT))
        let_the_spokesman_finish();
    if (speaks && status == LK_OK)
        return print_result(lk_job_result(job), "\n");
    if (speaks)
        fprintf(stderr, "lockstep: %s%s\n",
                status == LK_INTERRUPTED ? "" : "error: ", lk_last_error());
    return exit_status_of(status);
}

static int run_job(lk_comm *comm, const arguments *args)
{
    lk_job *job;
    lk_status status = lk_job_load(comm, args->job, args->overrides, args->override_count, &job);
    if (status != LK_OK)
        return conclude(comm, NULL, status);
    lk_job_set_log(job, log_line, NULL);
    atomic_store(&running_job, job);
    if (atomic_load(&signals_seen))
        lk_job_stop(job);
    status = args->command == COMMAND_TRAIN ? lk_job_train(job, args->out)
                                            : lk_job_evaluate(job, args->model);
    atomic_store(&running_job, NULL);
    int exit_status = conclude(comm, job, status);
    lk_job_destroy(job);
    return exit_status;
}

static void print_line(void *exit_status, const char *line)
{
    if (*(int *)exit_status == EXIT_SUCCESS)
        *(int *)exit_status = print_result(line, "\n");
}

static int list_devices(const lk_comm *comm)
{
    int exit_status = EXIT_SUCCESS;
    lk_status status = lk_describe_devices(print_line, &exit_status);
    return status == LK_OK ? exit_status : conclude(comm, NULL, status);
}

static int run(lk_comm *comm, int argc, char *argv[], arguments *args)
{
    bool speaks = lk_comm_rank(comm) == 0;
    if (!parse_arguments(argc, argv, args)) {
        if (speaks)
            fprintf(stderr, "lockstep: error: %s\n", args->mistake);
        return EXIT_BAD_INPUT;
    }
    if (args->to_print)
        return speaks ? print_result(args->to_print, "") : EXIT_SUCCESS;
    if (args->wants_version)
        return speaks && printf("lockstep ") > 0 ? print_result(lk_version(), "\n") : EXIT_SUCCESS;
    if (args->wants_devices)
        return speaks ? list_devices(comm) : EXIT_SUCCESS;
    return run_job(comm, args);
}

int main(int argc, char *argv[])
{
    catch_signals();
    lk_comm *comm;
    arguments args = {.overrides = calloc((size_t)argc + 1, sizeof *args.overrides)};
    if (!args.overrides || lk_comm_create(NULL, &comm) != LK_OK) {
        fprintf(stderr, "lockstep: error: %s\n",
                args.overrides ? lk_last_error() : "out of memory");
        free(args.overrides);
        return EXIT_FAILURE;
    }
    int exit_status = run(comm, argc, argv, &args);
    /* mpirun ends all ranks at the first failing exit, so none leaves before rank 0 has spoken. */
    lk_comm_destroy(comm);
    free(args.overrides);
    return exit_status;
}

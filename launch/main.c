/* The program: signals, messages and the exit status, around the public API. */
#include "base/clock.h"
#include "launch/batch_script.h"
#include "launch/call_options.h"
#include "launch/slurm.h"
#include "launch/terminal.h"
#include "lockstep/lockstep.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static void print_line(void *exit_status, const char *line)
{
    if (*(int *)exit_status == EXIT_SUCCESS)
        *(int *)exit_status = print_result(line, "\n");
}

static const char *prefix_of(lk_status status)
{
    return status == LK_INTERRUPTED ? "lockstep: " : "lockstep: error: ";
}

/* Other threads may hold any lock, and the log may be what hangs. */
static void end_a_hang(void *user, lk_status status, const char *message)
{
    enum { SECONDS_TO_SPEAK = 3 };
    (void)user;
    sigset_t bell;
    sigemptyset(&bell);
    sigaddset(&bell, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &bell, NULL);
    alarm(SECONDS_TO_SPEAK);
    if (message)
        dprintf(STDERR_FILENO, "%s%s%s\n", terminal_eraser(), prefix_of(status), message);
    _exit(status == LK_INTERRUPTED ? EXIT_TRY_AGAIN : EXIT_FAILURE);
}

/* mpirun ends all ranks at the first failing exit, and a broken communicator has no barrier. So the
 * others stay until the spokesman has spoken and left, which mpirun's SIGTERM tells them. Returns
 * whether it came. */
static bool let_the_spokesman_finish(void)
{
    enum { MOST_SECONDS = 5 };
    atomic_store(&last_signal, 0);
    for (double start = lk_now();
         atomic_load(&last_signal) != SIGTERM && lk_now() - start < MOST_SECONDS;)
        lk_sleep(0.05);
    return atomic_load(&last_signal) == SIGTERM;
}

/* `result` is NULL if all is printed. */
static int conclude(const lk_comm *comm, const char *result, lk_status status)
{
    bool speaks = lk_comm_rank(comm) == lk_comm_spokesman(comm);
    if (!speaks && lk_comm_is_broken(comm))
        let_the_spokesman_finish();
    if (speaks)
        fputs(terminal_eraser(), stderr);
    if (speaks && status == LK_OK && result)
        return print_result(result, "\n");
    if (speaks && status != LK_OK)
        fprintf(stderr, "%s%s\n", prefix_of(status), lk_last_error());
    return exit_status_of(status);
}

static int lack_memory(void)
{
    fprintf(stderr, "lockstep: error: out of memory\n");
    return EXIT_FAILURE;
}

static lk_status train(lk_job *job, const arguments *args, double end_time, int *printed)
{
    char options[64];
    if (end_time > 0) {
        double left = end_time - lk_now();
        snprintf(options, sizeof options, "time_left: %.0f", left > 1 ? left : 1);
        lk_status status = lk_job_set_options(job, options);
        if (status != LK_OK)
            return status;
    }
    lk_status status = args->allow_changes ? lk_job_set_options(job, "allow_changes: true") : LK_OK;
    if (status == LK_OK && args->profile)
        status = lk_job_set_options(job, "profile: true");
    if (status != LK_OK)
        return status;
    if (terminal_has_bar())
        lk_job_set_progress(job, terminal_draw_bar, NULL);
    return args->dry_run ? lk_job_dry_run(job, args->out, print_line, printed)
                         : lk_job_train(job, args->out);
}

static lk_status predict(lk_job *job, const arguments *args)
{
    char *options = call_options(args);
    lk_status status =
        options ? lk_job_predict(job, args->model, args->out, options) : LK_ERR_NOMEM;
    free(options);
    return status;
}

static int print_batch_script(const arguments *args)
{
    char *script = batch_script(args);
    if (!script)
        fprintf(stderr, "lockstep: error: cannot make the script: %s\n", strerror(errno));
    int exit_status = script ? print_result(script, "") : EXIT_FAILURE;
    free(script);
    return exit_status;
}

/* There is no work to save, so a signal just ends it. */
static void yield_to_signals(void)
{
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    if (atomic_load(&signals_seen))
        raise(atomic_load(&last_signal));
}

static int use_data(lk_comm *comm, lk_job *job, const arguments *args)
{
    yield_to_signals();
    char *options = call_options(args);
    if (!options)
        return lack_memory();
    int exit_status = EXIT_SUCCESS;
    lk_status status = args->command == COMMAND_READ
                           ? lk_job_read(job, options, print_line, &exit_status)
                           : lk_job_convert(job, args->out, options);
    free(options);
    return status == LK_OK ? exit_status : conclude(comm, NULL, status);
}

static int verify(lk_comm *comm, lk_job *job, const arguments *args, const char *options)
{
    bool same = false;
    lk_status status = lk_job_verify(job, args->verified, options, &same);
    int exit_status = conclude(comm, lk_job_result(job), status);
    if (status != LK_OK || same)
        return exit_status;
    if (lk_comm_rank(comm) == 0)
        fprintf(stderr, "lockstep: error: the repeat differs from %s\n", args->verified);
    return EXIT_FAILURE;
}

static int bench(lk_comm *comm, lk_job *job, const arguments *args, const char *options)
{
    int printed = EXIT_SUCCESS;
    lk_status status = lk_job_bench(job, options, args->json ? NULL : print_line, &printed);
    int exit_status = conclude(comm, args->json ? lk_job_result(job) : NULL, status);
    return exit_status == EXIT_SUCCESS ? printed : exit_status;
}

static int rehearse(lk_comm *comm, const arguments *args)
{
    yield_to_signals();
    const word_list *set = &args->overrides;
    lk_job *job;
    lk_status status = args->job ? lk_job_load(comm, args->job, set->items, set->count, &job)
                                 : lk_job_load_standard(comm, set->items, set->count, &job);
    if (status != LK_OK)
        return conclude(comm, NULL, status);
    lk_job_set_log(job, terminal_log, NULL);
    char *options = call_options(args);
    int exit_status = !options                          ? lack_memory()
                      : args->command == COMMAND_VERIFY ? verify(comm, job, args, options)
                                                        : bench(comm, job, args, options);
    free(options);
    lk_job_destroy(job);
    return exit_status;
}

static int run_job(lk_comm *comm, const arguments *args, double end_time)
{
    lk_job *job;
    lk_status status =
        lk_job_load(comm, args->job, args->overrides.items, args->overrides.count, &job);
    if (status != LK_OK)
        return conclude(comm, NULL, status);
    if (args->command == COMMAND_SBATCH) { /* the job is sound, so it is worth the queue */
        lk_job_destroy(job);
        return lk_comm_rank(comm) ? EXIT_SUCCESS : print_batch_script(args);
    }
    lk_job_set_log(job, terminal_log, NULL);
    if (args->command == COMMAND_READ || args->command == COMMAND_CONVERT) {
        int exit_status = use_data(comm, job, args);
        lk_job_destroy(job);
        return exit_status;
    }
    int printed = EXIT_SUCCESS;
    atomic_store(&running_job, job);
    if (atomic_load(&signals_seen))
        lk_job_stop(job);
    status = args->command == COMMAND_TRAIN     ? train(job, args, end_time, &printed)
             : args->command == COMMAND_PREDICT ? predict(job, args)
                                                : lk_job_evaluate(job, args->model);
    atomic_store(&running_job, NULL);
    int exit_status = conclude(comm, lk_job_result(job), status);
    lk_job_destroy(job);
    return exit_status == EXIT_SUCCESS ? printed : exit_status;
}

static int describe(lk_comm *comm, const arguments *args)
{
    int exit_status = EXIT_SUCCESS;
    lk_status status = LK_OK;
    if (args->command == COMMAND_DOCTOR)
        status =
            lk_doctor(comm, args->overrides.items, args->overrides.count, print_line, &exit_status);
    else if (lk_comm_rank(comm) == 0)
        status = args->command == COMMAND_SCHEMA ? lk_job_schema(print_line, &exit_status)
                 : args->command == COMMAND_OPS
                     ? lk_describe_ops(args->op, print_line, &exit_status)
                     : lk_describe_devices(print_line, &exit_status);
    return status == LK_OK ? exit_status : conclude(comm, NULL, status);
}

static int use_model(lk_comm *comm, const arguments *args)
{
    yield_to_signals();
    char *options = call_options(args);
    if (!options)
        return lack_memory();
    int exit_status = EXIT_SUCCESS;
    lk_status status = LK_OK;
    if (args->command == COMMAND_PREDICT)
        status = lk_predict(comm, args->model, args->out, options, terminal_log, NULL);
    else if (lk_comm_rank(comm) == 0)
        status = args->command == COMMAND_CONVERT
                     ? lk_model_convert(args->model, args->out, options, terminal_log, NULL)
                     : lk_model_inspect(args->model, options, print_line, &exit_status);
    free(options);
    return status == LK_OK ? exit_status : conclude(comm, NULL, status);
}

static int write_report(lk_comm *comm, const arguments *args)
{
    yield_to_signals();
    if (lk_comm_rank(comm) != 0)
        return EXIT_SUCCESS;
    char *options = call_options(args);
    if (!options)
        return lack_memory();
    const char *path = args->out ? args->out : "report.html";
    lk_status status = lk_write_report(args->runs.items, args->runs.count, path, options);
    free(options);
    if (status == LK_OK)
        fprintf(stderr, "lockstep: the report is in %s\n", path);
    return conclude(comm, NULL, status);
}

static int run(lk_comm *comm, const arguments *args, double end_time)
{
    bool speaks = lk_comm_rank(comm) == 0;
    if (args->mistake[0]) {
        if (speaks)
            fprintf(stderr, "lockstep: error: %s\n", args->mistake);
        return EXIT_BAD_INPUT;
    }
    if (args->to_print)
        return speaks ? print_result(args->to_print, "") : EXIT_SUCCESS;
    if (args->wants_version)
        return speaks && printf("lockstep ") > 0 ? print_result(lk_version(), "\n") : EXIT_SUCCESS;
    if (args->command == COMMAND_VERIFY || args->command == COMMAND_BENCH)
        return rehearse(comm, args);
    if (args->command == COMMAND_REPORT)
        return write_report(comm, args);
    if (args->job)
        return run_job(comm, args, end_time);
    return args->model ? use_model(comm, args) : describe(comm, args);
}

static lk_status join(const arguments *args, lk_comm **comm)
{
    char options[256];
    const char *start = getenv("LOCKSTEP_START_TIMEOUT");
    snprintf(options, sizeof options, "{timeout: %g, start_timeout: %.64s}",
             lk_job_timeout(args->job, args->overrides.items, args->overrides.count),
             start && *start ? start : "null");
    return lk_comm_create(options, comm);
}

/* All ranks find a mismatch. Any other failure may be this rank's alone. */
static int fail_to_join(lk_status status)
{
    if (lk_comm_rank(NULL) == 0 || (!let_the_spokesman_finish() && status != LK_ERR_MISMATCH))
        fprintf(stderr, "lockstep: error: %s%s\n",
                status == LK_ERR_ARGUMENT ? "LOCKSTEP_START_TIMEOUT: " : "", lk_last_error());
    return EXIT_FAILURE;
}

int main(int argc, char *argv[])
{
    catch_signals();
    lk_on_hang(end_a_hang, NULL);
    arguments args = {0};
    if (parse_arguments(argc, argv, &args) && !args.to_print)
        check_batch_arguments(&args);
    if (args.command == COMMAND_TRAIN && args.job && !args.mistake[0] && !args.dry_run)
        terminal_choose_bar(args.progress);
    bool keeps_time = args.job && args.command == COMMAND_TRAIN && lk_comm_rank(NULL) == 0;
    long left = keeps_time ? slurm_seconds_left() : 0;
    double end_time = left ? lk_now() + (double)left : 0;

    lk_comm *comm;
    lk_status status = join(&args, &comm);
    int exit_status = status == LK_OK ? run(comm, &args, end_time) : fail_to_join(status);
    /* mpirun ends all ranks at the first failing exit, so none leaves before rank 0 has spoken. */
    lk_comm_destroy(comm);
    free_arguments(&args);
    return exit_status;
}

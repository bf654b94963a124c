#include "launch/batch_script.h"

#include "launch/slurm.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm's signal comes so long before the limit: a sixth of it, up to this. */
enum { LONGEST_NOTICE = 120 };

static const char opening[] =
    "\n"
    "# Slurm signals this shell, and srun passes the signal on to the ranks.\n"
    "signalled='' ranks=''\n"
    "trap 'signalled=yes; kill -USR1 $ranks 2>/dev/null' USR1 TERM\n"
    "\n"
    "# With --kill-on-bad-exit, the first rank to exit with 75 would kill the rest, and hide it.\n"
    "srun --mpi=\"${SLURM_MPI_TYPE:-pmix}\" --kill-on-bad-exit=0 --wait=10 \\\n"
    "  ${SLURM_CPUS_PER_TASK:+\"--cpus-per-task=$SLURM_CPUS_PER_TASK\"} \\\n"
    " ";

static const char closing[] =
    " &\n"
    "ranks=$!\n"
    "while kill -0 $ranks 2>/dev/null; do # a signal ends the wait, but not the ranks\n"
    "  wait $ranks\n"
    "done\n"
    "wait $ranks\n"
    "status=$?\n"
    "\n"
    "# 75 is a stop with a checkpoint, and a signal may also find the ranks still starting. A job\n"
    "# that was cancelled, or that Slurm requeues by itself, is no longer RUNNING.\n"
    "if [[ $status == 75 || ($signalled && $status != 0) ]] &&\n"
    "  [[ $(squeue --noheader --format=%T --jobs \"$SLURM_JOB_ID\") == RUNNING ]]; then\n"
    "  scontrol requeue \"$SLURM_JOB_ID\"\n"
    "fi\n"
    "exit $status\n";

static bool check_count(arguments *args, const char *option, const char *text, bool may_have_type)
{
    const char *colon = text && may_have_type ? strrchr(text, ':') : NULL;
    const char *digits = colon ? colon + 1 : text;
    if (!text || (!digits[strspn(digits, "0123456789")] && digits[strspn(digits, "0")]))
        return true;
    return refuse(args, "%s is '%s', but must be a whole number, 1 or more", option, text);
}

bool check_batch_arguments(arguments *args)
{
    if (args->time && slurm_seconds(args->time) < 0)
        return refuse(args,
                      "--time is '%s', but must be minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, "
                      "as Slurm takes it",
                      args->time);
    for (char **word = args->slurm_options; word && *word; word++)
        if (strchr(*word, '\n') || (word == args->slurm_options && **word != '-'))
            return refuse(args, "after -- come options of sbatch, each on one line, but got '%s'",
                          *word);
    return check_count(args, "--nodes", args->nodes, false) &&
           check_count(args, "--tasks-per-node", args->tasks_per_node, false) &&
           check_count(args, "--gpus-per-node", args->gpus_per_node, true) &&
           check_count(args, "--cpus-per-task", args->cpus_per_task, false);
}

static bool is_plain(const char *word)
{
    while (isalnum((unsigned char)*word) || (*word && strchr("-_./:=,+@%", *word)))
        word++;
    return !*word;
}

static bool has_control_codes(const char *word)
{
    while (*word && !iscntrl((unsigned char)*word))
        word++;
    return *word;
}

/* A word stays on its line, since sbatch takes "#PBS" for a directive even within quotes. */
static void put_shell_word(FILE *script, const char *word)
{
    bool escapes = has_control_codes(word);
    const char *quote = is_plain(word) ? "" : "'";
    fprintf(script, " %s%s", escapes ? "$" : "", quote);
    for (; *word; word++) {
        if (escapes && (iscntrl((unsigned char)*word) || strchr("'\\", *word)))
            fprintf(script, "\\x%02x", *word);
        else
            fprintf(script, *word == '\'' ? "'\\''" : "%c", *word);
    }
    fputs(quote, script);
}

/* sbatch reads its own lines, in which a backslash escapes any character. */
static void put_sbatch_text(FILE *script, const char *text)
{
    const char *quote = is_plain(text) ? "" : "\"";
    fputs(quote, script);
    for (; *text; text++)
        fprintf(script, strchr("\"\\", *text) ? "\\%c" : "%c",
                iscntrl((unsigned char)*text) ? ' ' : *text);
    fputs(quote, script);
}

static void put_directive(FILE *script, const char *name, const char *value)
{
    if (!value)
        return;
    fprintf(script, "\n#SBATCH --%s=", name);
    put_sbatch_text(script, value);
}

static void put_directives(FILE *script, const arguments *args)
{
    const char *slash = strrchr(args->job, '/'), *gpus = args->gpus_per_node;
    const char *gpu_count = gpus && strrchr(gpus, ':') ? strrchr(gpus, ':') + 1 : gpus;
    char name[128];
    snprintf(name, sizeof name, "%s", slash ? slash + 1 : args->job);
    char *dot = strrchr(name, '.');
    if (dot && dot > name)
        *dot = '\0';
    put_directive(script, "job-name", name);
    put_directive(script, "nodes", args->nodes ? args->nodes : "1");
    put_directive(script, "ntasks-per-node",
                  args->tasks_per_node ? args->tasks_per_node
                  : gpu_count          ? gpu_count
                                       : "1");
    put_directive(script, "gpus-per-node", gpus);
    put_directive(script, "cpus-per-task", args->cpus_per_task);
    put_directive(script, "time", args->time);
    long notice = args->time ? slurm_seconds(args->time) / 6 : 0;
    fprintf(script, "\n#SBATCH --signal=B:USR1@%ld\n#SBATCH --requeue\n#SBATCH --open-mode=append",
            notice > 0 && notice < LONGEST_NOTICE ? notice : LONGEST_NOTICE);
    for (char **word = args->slurm_options; word && *word; word++) {
        fputs(**word == '-' ? "\n#SBATCH " : " ", script);
        put_sbatch_text(script, *word);
    }
}

static void put_script(FILE *script, const arguments *args, const char *program, const char *folder)
{
    fputs("#!/bin/bash", script);
    put_directives(script, args);
    fputs("\n\ncd", script);
    put_shell_word(script, folder);
    fprintf(script, " || exit\n%s", opening);
    put_shell_word(script, program);
    put_shell_word(script, "train");
    put_shell_word(script, args->job);
    if (args->out) {
        put_shell_word(script, "--out");
        put_shell_word(script, args->out);
    }
    for (size_t i = 0; i < args->overrides.count; i++) {
        put_shell_word(script, "--set");
        put_shell_word(script, args->overrides.items[i]);
    }
    fputs(closing, script);
}

char *batch_script(const arguments *args)
{
    char *text = NULL, *program = realpath("/proc/self/exe", NULL), *folder = getcwd(NULL, 0);
    size_t size;
    FILE *script = program && folder ? open_memstream(&text, &size) : NULL;
    if (script) {
        put_script(script, args, program, folder);
        fclose(script);
    }
    free(program);
    free(folder);
    return text;
}

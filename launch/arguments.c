#include "launch/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define SET_HELP \
    "  --set KEY=VALUE  change the job: KEY is dotted, and VALUE is YAML; may be repeated\n"
#define OUT_HELP "  --out DIR        the run's folder; by default runs/ and the job's name\n"
#define COMMAND_NAMES "train, eval, devices, doctor, sbatch, ops"

static const char general_help[] =
    "Lockstep trains neural networks on many processes, with the same bits on any number.\n\n"
    "usage: lockstep train JOB [--out DIR] [--allow-changes] [--set KEY=VALUE]...\n"
    "       lockstep eval JOB --model MODEL [--set KEY=VALUE]...\n"
    "       lockstep devices\n"
    "       lockstep doctor [--set KEY=VALUE]...\n"
    "       lockstep sbatch JOB [OPTION]... [-- SLURM_OPTION...]\n"
    "       lockstep ops [NAME]\n"
    "       lockstep COMMAND --help\n"
    "       lockstep --version\n\n"
    "Start it by mpirun or srun for several ranks, or by itself for one.\n"
    "Exit status: 0 done; 2 a bad job, data or model; 75 stopped, with a checkpoint; 1 all else.\n";

static const struct {
    const char *name;
    bool takes_job;
    const char *help;
} commands[COMMAND_COUNT] = {
    [COMMAND_TRAIN] =
        {"train", true,
         "usage: lockstep train JOB [--out DIR] [--allow-changes] [--set KEY=VALUE]...\n\n"
         "Trains the job, or resumes it from DIR, and prints the run's summary as "
         "JSON.\n\n" OUT_HELP
         "  --allow-changes  resume even if the job or its data have changed, and record "
         "how\n" SET_HELP
         "\nexample: mpirun -np 4 lockstep train job.yaml --set learner.rate=0.01\n"},
    [COMMAND_EVAL] = {"eval", true,
                      "usage: lockstep eval JOB --model MODEL [--set KEY=VALUE]...\n\n"
                      "Prints a model's loss and metric on the job's test data, as JSON.\n\n"
                      "  --model MODEL    a model file, or a run's folder\n" SET_HELP
                      "\nexample: lockstep eval job.yaml --model runs/job\n"},
    [COMMAND_DEVICES] =
        {"devices", false,
         "usage: lockstep devices\n\n"
         "Lists this host's CPU and GPUs, and says why a GPU cannot be used, if it cannot.\n"},
    [COMMAND_DOCTOR] =
        {"doctor", false,
         "usage: lockstep doctor [--set KEY=VALUE]...\n\n"
         "Describes each rank, measures the links, checks an all-reduce, and advises a strategy.\n"
         "Start it just as you would start a job.\n\n"
         "  --set KEY=VALUE  device, exclude_gpus, distributed.transport or distributed.timeout\n"
         "\nexample: srun --mpi=pmix --nodes=4 lockstep doctor\n"},
    [COMMAND_SBATCH] =
        {"sbatch", true,
         "usage: lockstep sbatch JOB [OPTION]... [-- SLURM_OPTION...]\n\n"
         "Prints a Slurm batch script for the job. It takes a checkpoint and requeues itself on\n"
         "SIGUSR1, before its time limit, and when it is preempted.\n\n" OUT_HELP SET_HELP
         "  --nodes N        by default 1\n"
         "  --tasks-per-node N\n"
         "                   the ranks of a node; by default one for each GPU, or else 1\n"
         "  --gpus-per-node N, --cpus-per-task N, --time T\n"
         "                   as for Slurm\n"
         "\nexample: lockstep sbatch job.yaml --nodes 4 --time 2:00:00 -- -p gpu | sbatch\n"},
    [COMMAND_OPS] = {"ops", false,
                     "usage: lockstep ops [NAME]\n\n"
                     "Prints the reference of all ops, or of one. NAME may be CNTK's.\n"},
};

#define FOR(name) (1U << COMMAND_##name)

static const struct option {
    const char *name;
    unsigned commands;
    size_t field; /* in the arguments */
    bool is_flag;
} options[] = {
    {"--out", FOR(TRAIN) | FOR(SBATCH), offsetof(arguments, out)},
    {"--allow-changes", FOR(TRAIN), offsetof(arguments, allow_changes), true},
    {"--model", FOR(EVAL), offsetof(arguments, model)},
    {"--nodes", FOR(SBATCH), offsetof(arguments, nodes)},
    {"--tasks-per-node", FOR(SBATCH), offsetof(arguments, tasks_per_node)},
    {"--gpus-per-node", FOR(SBATCH), offsetof(arguments, gpus_per_node)},
    {"--cpus-per-task", FOR(SBATCH), offsetof(arguments, cpus_per_task)},
    {"--time", FOR(SBATCH), offsetof(arguments, time)},
    {"--set", ~(FOR(DEVICES) | FOR(OPS)), offsetof(arguments, overrides)},
    {0},
};

bool refuse(arguments *args, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(args->mistake, sizeof args->mistake, format, values);
    va_end(values);
    return false;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool applies(const struct option *option, const arguments *args)
{
    return option->commands >> args->command & 1;
}

static bool names_option(const char *word, const char *option)
{
    size_t length = strlen(option);
    return strncmp(word, option, length) == 0 && (!word[length] || word[length] == '=');
}

static bool refuse_option(const char *word, arguments *args)
{
    char known[256] = "";
    for (const struct option *option = options; option->name; option++)
        if (applies(option, args))
            snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
                     known[0] ? ", " : "", option->name);
    return refuse(args, "unknown option '%s'; %s takes %s%s", word, commands[args->command].name,
                  known[0] ? known : "none",
                  args->command == COMMAND_SBATCH ? ", and Slurm's own after --" : "");
}

/* Takes "--option value" or "--option=value" from `*words`, and moves that past it. */
static bool take_option(char ***words, arguments *args)
{
    const char *word = *(*words)++, *equals = strchr(word, '=');
    const struct option *option = options;
    while (option->name && !(applies(option, args) && names_option(word, option->name)))
        option++;
    if (!option->name)
        return refuse_option(word, args);
    const char **target = option->field == offsetof(arguments, overrides)
                              ? &args->overrides[args->override_count++]
                              : (const char **)((char *)args + option->field);
    if (option->is_flag) {
        *target = word;
        return !equals || refuse(args, "%s takes no value", option->name);
    }
    *target = equals ? equals + 1 : **words ? *(*words)++ : "";
    return **target || refuse(args, "%s needs a value", word);
}

static bool take_job(const char *word, arguments *args)
{
    const char *name = commands[args->command].name;
    const char *hint = strchr(word, '=') ? "; put --set before each KEY=VALUE" : "";
    if (!commands[args->command].takes_job)
        return refuse(args, "%s takes no job, but got '%s'%s", name, word, hint);
    if (args->job)
        return refuse(args, "%s takes one job, but got '%s' and '%s'%s", name, args->job, word,
                      hint);
    args->job = word;
    return true;
}

static bool take_op(const char *word, arguments *args)
{
    if (args->op)
        return refuse(args, "ops takes one name, but got '%s' and '%s'", args->op, word);
    args->op = word;
    return true;
}

static bool parse_command(char **words, arguments *args)
{
    const char *name = commands[args->command].name;
    bool (*take_word)(const char *, arguments *) =
        args->command == COMMAND_OPS ? take_op : take_job;
    while (*words && !args->slurm_options) {
        if (asks_for_help(*words)) {
            args->to_print = commands[args->command].help;
            return true;
        }
        if (args->command == COMMAND_SBATCH && strcmp(*words, "--") == 0)
            args->slurm_options = words + 1;
        else if (!(**words == '-' ? take_option(&words, args) : take_word(*words++, args)))
            return false;
    }
    if (!args->job && commands[args->command].takes_job)
        return refuse(args, "%s needs a job file; see lockstep %s --help", name, name);
    return args->command != COMMAND_EVAL || args->model ||
           refuse(args, "eval needs --model, with a model file or a run's folder");
}

bool parse_arguments(int argc, char *argv[], arguments *args)
{
    if (argc < 2)
        return refuse(args, "give a command, one of " COMMAND_NAMES "; see lockstep --help");
    args->to_print = asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0 ? general_help : NULL;
    args->wants_version = strcmp(argv[1], "--version") == 0;
    if (args->to_print || args->wants_version)
        return true;
    for (int i = 0; i < COMMAND_COUNT; i++) {
        args->command = (command)i;
        if (strcmp(argv[1], commands[i].name) == 0)
            return parse_command(argv + 2, args);
    }
    return refuse(args, "unknown command '%s'; choose from " COMMAND_NAMES, argv[1]);
}

#include "launch/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define SET_HELP \
    "  --set KEY=VALUE  change the job: KEY is dotted, and VALUE is YAML; may be repeated\n"

static const char general_help[] =
    "Lockstep trains neural networks on many processes, with the same bits on any number.\n\n"
    "usage: lockstep train JOB [--out DIR] [--set KEY=VALUE]...\n"
    "       lockstep eval JOB --model MODEL [--set KEY=VALUE]...\n"
    "       lockstep devices\n"
    "       lockstep COMMAND --help\n"
    "       lockstep --version\n\n"
    "Start it by mpirun or srun for several ranks, or by itself for one.\n"
    "Exit status: 0 done; 2 a bad job, data or model; 75 stopped, with a checkpoint; 1 all else.\n";

static const char devices_help[] =
    "usage: lockstep devices\n\n"
    "Lists this host's CPU and GPUs, and says why a GPU cannot be used, if it cannot.\n";

static const struct {
    const char *name, *own_option, *help;
} commands[] = {
    [COMMAND_TRAIN] =
        {"train", "--out",
         "usage: lockstep train JOB [--out DIR] [--set KEY=VALUE]...\n\n"
         "Trains the job, or resumes it from DIR, and prints the run's summary as JSON.\n\n"
         "  --out DIR        the run's folder; by default runs/ and the job's name\n" SET_HELP
         "\nexample: mpirun -np 4 lockstep train job.yaml --set learner.rate=0.01\n"},
    [COMMAND_EVAL] = {"eval", "--model",
                      "usage: lockstep eval JOB --model MODEL [--set KEY=VALUE]...\n\n"
                      "Prints a model's loss and metric on the job's test data, as JSON.\n\n"
                      "  --model MODEL    a model file, or a run's folder\n" SET_HELP
                      "\nexample: lockstep eval job.yaml --model runs/job\n"},
};

__attribute__((format(printf, 2, 3))) static bool refuse(arguments *args, const char *format, ...)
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

static bool names_option(const char *word, const char *option)
{
    size_t length = strlen(option);
    return strncmp(word, option, length) == 0 && (!word[length] || word[length] == '=');
}

/* Takes "--option value" or "--option=value" from `*words`, and moves that past it. */
static bool take_option(char ***words, arguments *args)
{
    const char *word = *(*words)++, *own = commands[args->command].own_option;
    const char **target = args->command == COMMAND_TRAIN ? &args->out : &args->model;
    if (names_option(word, "--set"))
        target = &args->overrides[args->override_count++];
    else if (!names_option(word, own))
        return refuse(args, "unknown option '%s'; %s takes %s and --set", word,
                      commands[args->command].name, own);
    const char *equals = strchr(word, '=');
    *target = equals ? equals + 1 : **words ? *(*words)++ : "";
    return **target || refuse(args, "%s needs a value", word);
}

static bool parse_command(char **words, arguments *args)
{
    const char *name = commands[args->command].name;
    while (*words) {
        if (asks_for_help(*words)) {
            args->to_print = commands[args->command].help;
            return true;
        }
        if (**words != '-' && args->job)
            return refuse(args, "%s takes one job, but got '%s' and '%s'%s", name, args->job,
                          *words, strchr(*words, '=') ? "; put --set before each KEY=VALUE" : "");
        if (**words != '-')
            args->job = *words++;
        else if (!take_option(&words, args))
            return false;
    }
    if (!args->job)
        return refuse(args, "%s needs a job file; see lockstep %s --help", name, name);
    return args->command != COMMAND_EVAL || args->model ||
           refuse(args, "eval needs --model, with a model file or a run's folder");
}

static bool parse_devices(char **words, arguments *args)
{
    args->wants_devices = true;
    args->to_print = *words && asks_for_help(*words) ? devices_help : NULL;
    return !*words || args->to_print || refuse(args, "devices takes nothing, but got '%s'", *words);
}

bool parse_arguments(int argc, char *argv[], arguments *args)
{
    if (argc < 2)
        return refuse(args, "give a command, train or eval; see lockstep --help");
    args->to_print = asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0 ? general_help : NULL;
    args->wants_version = strcmp(argv[1], "--version") == 0;
    if (args->to_print || args->wants_version)
        return true;
    if (strcmp(argv[1], "devices") == 0)
        return parse_devices(argv + 2, args);
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        args->command = (command)i;
        if (strcmp(argv[1], commands[i].name) == 0)
            return parse_command(argv + 2, args);
    }
    return refuse(args, "unknown command '%s'; choose from train, eval, devices", argv[1]);
}

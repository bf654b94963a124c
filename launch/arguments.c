#include "launch/arguments.h"

#include "launch/commands.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOR(name) (1U << COMMAND_##name)

static const struct option {
    const char *name;
    unsigned commands;
    size_t field; /* in the arguments */
    enum { ONE_VALUE, FLAG, LIST, LIST_OF_PAIRS } kind;
} options[] = {
    {"--out", FOR(BENCH) | FOR(REPORT) | FOR(TRAIN) | FOR(SBATCH) | FOR(PREDICT),
     offsetof(arguments, out)},
    {"--allow-changes", FOR(TRAIN), offsetof(arguments, allow_changes), FLAG},
    {"--dry-run", FOR(TRAIN), offsetof(arguments, dry_run), FLAG},
    {"--progress", FOR(TRAIN), offsetof(arguments, progress)},
    {"--title", FOR(REPORT), offsetof(arguments, title)},
    {"--model", FOR(EVAL), offsetof(arguments, model)},
    {"--input", FOR(PREDICT), offsetof(arguments, inputs), LIST_OF_PAIRS},
    {"--job", FOR(PREDICT), offsetof(arguments, job)},
    {"--output", FOR(PREDICT) | FOR(CONVERT) | FOR(INSPECT), offsetof(arguments, outputs), LIST},
    {"--shape", FOR(CONVERT) | FOR(INSPECT), offsetof(arguments, shapes), LIST_OF_PAIRS},
    {"--format", FOR(CONVERT), offsetof(arguments, format)},
    {"--weights", FOR(CONVERT), offsetof(arguments, weights)},
    {"--partial", FOR(CONVERT), offsetof(arguments, partial), FLAG},
    {"--rename", FOR(CONVERT), offsetof(arguments, renames), LIST_OF_PAIRS},
    {"--lengths", FOR(CONVERT), offsetof(arguments, lengths), FLAG},
    {"--indices", FOR(CONVERT), offsetof(arguments, indices), FLAG},
    {"--external-data", FOR(CONVERT), offsetof(arguments, external_data), FLAG},
    {"--dot", FOR(INSPECT), offsetof(arguments, dot), FLAG},
    {"--minibatch", FOR(PREDICT) | FOR(INSPECT), offsetof(arguments, minibatch)},
    {"--steps", FOR(INSPECT) | FOR(BENCH), offsetof(arguments, steps)},
    {"--device", FOR(PREDICT), offsetof(arguments, device)},
    {"--threads", FOR(PREDICT), offsetof(arguments, threads)},
    {"--split", FOR(PREDICT) | FOR(CONVERT) | FOR(READ), offsetof(arguments, split)},
    {"--limit", FOR(READ), offsetof(arguments, limit)},
    {"--summary", FOR(READ), offsetof(arguments, summary), FLAG},
    {"--profile", FOR(TRAIN), offsetof(arguments, profile), FLAG},
    {"--from", FOR(VERIFY), offsetof(arguments, from)},
    {"--to", FOR(VERIFY), offsetof(arguments, to)},
    {"--warm-up", FOR(BENCH), offsetof(arguments, warm_up)},
    {"--repeats", FOR(BENCH), offsetof(arguments, repeats)},
    {"--seconds", FOR(BENCH), offsetof(arguments, seconds)},
    {"--latency", FOR(BENCH), offsetof(arguments, latency)},
    {"--bandwidth", FOR(BENCH), offsetof(arguments, bandwidth)},
    {"--json", FOR(BENCH), offsetof(arguments, json), FLAG},
    {"--nodes", FOR(SBATCH), offsetof(arguments, nodes)},
    {"--tasks-per-node", FOR(SBATCH), offsetof(arguments, tasks_per_node)},
    {"--gpus-per-node", FOR(SBATCH), offsetof(arguments, gpus_per_node)},
    {"--cpus-per-task", FOR(SBATCH), offsetof(arguments, cpus_per_task)},
    {"--time", FOR(SBATCH), offsetof(arguments, time)},
    {"--set",
     FOR(PREDICT) | FOR(CONVERT) | FOR(TRAIN) | FOR(EVAL) | FOR(READ) | FOR(DOCTOR) | FOR(SBATCH) |
         FOR(VERIFY) | FOR(BENCH),
     offsetof(arguments, overrides), LIST},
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

static void list_name(char *list, size_t size, const char *name)
{
    snprintf(list + strlen(list), size - strlen(list), "%s%s", *list ? ", " : "", name);
}

static bool refuse_option(const char *word, arguments *args)
{
    char known[256] = "";
    for (const struct option *option = options; option->name; option++)
        if (applies(option, args))
            list_name(known, sizeof known, option->name);
    return refuse(args, "unknown option '%s'; %s takes %s%s", word, commands[args->command].name,
                  known[0] ? known : "none",
                  args->command == COMMAND_SBATCH ? ", and Slurm's own after --" : "");
}

static void *field_at(arguments *args, size_t offset)
{
    return (char *)args + offset;
}

static bool add_to_list(const struct option *option, const char *value, arguments *args)
{
    word_list *list = field_at(args, option->field);
    if (option->kind == LIST_OF_PAIRS && !strchr(value, '='))
        return refuse(args, "%s takes NAME=VALUE, but got '%s'", option->name, value);
    const char **items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return refuse(args, "out of memory");
    list->items = items;
    items[list->count++] = value;
    return true;
}

/* Takes "--option value" or "--option=value" from `*words`, and moves that past it. Once the
 * model is known, more inputs may follow the first. */
static bool take_option(char ***words, arguments *args)
{
    const char *word = *(*words)++, *equals = strchr(word, '=');
    const struct option *option = options;
    while (option->name && !(applies(option, args) && names_option(word, option->name)))
        option++;
    if (!option->name)
        return refuse_option(word, args);
    const char **target = field_at(args, option->field);
    if (option->kind == FLAG) {
        *target = word;
        return !equals || refuse(args, "%s takes no value", option->name);
    }
    const char *value = equals ? equals + 1 : **words ? *(*words)++ : "";
    if (!*value)
        return refuse(args, "%s needs a value", word);
    if (option->kind == ONE_VALUE) {
        *target = value;
        return true;
    }
    bool taken = add_to_list(option, value, args);
    while (taken && option->field == offsetof(arguments, inputs) && args->model && **words &&
           ***words != '-' && strchr(**words, '='))
        taken = add_to_list(option, *(*words)++, args);
    return taken;
}

static bool take_operand(const char *word, arguments *args)
{
    if (args->command == COMMAND_REPORT)
        return add_to_list(&(struct option){.field = offsetof(arguments, runs)}, word, args);
    const char *name = commands[args->command].name;
    const operand *operands = commands[args->command].operands;
    const char *hint = !strchr(word, '=')                 ? ""
                       : args->command == COMMAND_PREDICT ? "; put --input before NAME=FILE"
                                                          : "; put --set before each KEY=VALUE";
    const char **last = NULL;
    size_t i = 0;
    for (; i < MAX_OPERANDS && operands[i].noun; i++) {
        last = field_at(args, operands[i].field);
        if (!*last) {
            *last = word;
            return true;
        }
    }
    return last ? refuse(args, "%s takes one %s, but got '%s' and '%s'%s", name,
                         operands[i - 1].noun, *last, word, hint)
                : refuse(args, "%s takes no job, but got '%s'%s", name, word, hint);
}

static bool ends_in(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ending) == 0;
}

/* What convert writes tells whether it reads a model or a job. */
static bool choose_conversion(arguments *args)
{
    if (args->format ? strcmp(args->format, "cbf") == 0 : ends_in(args->out, ".cbf")) {
        args->job = args->model;
        args->model = NULL;
    } else if (args->split || args->overrides.count || ends_in(args->model, ".yaml")) {
        return refuse(
            args,
            "a job's data convert to cbf; end the result's name in .cbf, or say --format cbf");
    }
    return true;
}

static bool check_prediction(arguments *args)
{
    if (!args->out)
        return refuse(args, "predict needs --out, with a folder for the outputs");
    if (args->job && args->inputs.count)
        return refuse(args, "give either --job or --input, not both");
    if (args->job && (args->device || args->threads))
        return refuse(args, "the job gives the device and the threads; change them with --set");
    return args->job || (!args->split && !args->overrides.count) ||
           refuse(args, "--split and --set are for the data of --job; add that, or remove them");
}

static bool find_job_of_run(arguments *args)
{
    if (asprintf(&args->job_of_run, "%s/job.yaml", args->verified) < 0)
        args->job_of_run = NULL;
    args->job = args->job_of_run;
    return args->job || refuse(args, "out of memory");
}

static bool check_complete(arguments *args)
{
    const char *name = commands[args->command].name;
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        const operand *own = &commands[args->command].operands[i];
        if (own->wanted && !*(const char **)field_at(args, own->field))
            return refuse(args, "%s needs %s; see lockstep %s --help", name, own->wanted, name);
    }
    if (args->command == COMMAND_REPORT && !args->runs.count)
        return refuse(args, "report needs the folder of a run; see lockstep report --help");
    if (args->progress && strcmp(args->progress, "auto") != 0 &&
        strcmp(args->progress, "bar") != 0 && strcmp(args->progress, "lines") != 0)
        return refuse(args, "--progress is '%s', but must be auto, bar or lines", args->progress);
    if (args->command == COMMAND_CONVERT)
        return choose_conversion(args);
    if (args->command == COMMAND_VERIFY)
        return find_job_of_run(args);
    if (args->command == COMMAND_PREDICT)
        return check_prediction(args);
    return args->command != COMMAND_EVAL || args->model ||
           refuse(args, "eval needs --model, with a model file or a run's folder");
}

static bool parse_command(char **words, arguments *args)
{
    while (*words && !args->slurm_options) {
        if (asks_for_help(*words)) {
            args->to_print = commands[args->command].help;
            return true;
        }
        if (args->command == COMMAND_SBATCH && strcmp(*words, "--") == 0)
            args->slurm_options = words + 1;
        else if (!(**words == '-' ? take_option(&words, args) : take_operand(*words++, args)))
            return false;
    }
    return check_complete(args);
}

void free_arguments(arguments *args)
{
    free(args->runs.items);
    free(args->overrides.items);
    free(args->job_of_run);
    free(args->inputs.items);
    free(args->outputs.items);
    free(args->shapes.items);
    free(args->renames.items);
}

bool parse_arguments(int argc, char *argv[], arguments *args)
{
    char names[256] = "";
    for (int i = 0; i < COMMAND_COUNT; i++)
        list_name(names, sizeof names, commands[i].name);
    if (argc < 2)
        return refuse(args, "give a command, one of %s; see lockstep --help", names);
    args->to_print = asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0 ? general_help : NULL;
    args->wants_version = strcmp(argv[1], "--version") == 0;
    if (args->to_print || args->wants_version)
        return true;
    for (int i = 0; i < COMMAND_COUNT; i++) {
        args->command = (command)i;
        if (strcmp(argv[1], commands[i].name) == 0)
            return parse_command(argv + 2, args);
    }
    return refuse(args, "unknown command '%s'; choose from %s", argv[1], names);
}

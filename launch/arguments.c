#include "launch/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SET_HELP \
    "  --set KEY=VALUE  change the job: KEY is dotted, and VALUE is YAML; may be repeated\n"
#define OUT_HELP "  --out DIR        the run's folder; by default runs/ and the job's name\n"
#define LOAD_HELP                                                                                \
    "  --output NAME      an output or a node to keep instead of all outputs; may be repeated\n" \
    "  --shape NAME=SIZES of an input that ONNX leaves open, such as x=-1,128 for a batch\n"
#define COMMAND_NAMES                                                                        \
    "train, eval, predict, read, convert, inspect, verify, bench, report, devices, doctor, " \
    "sbatch, ops, schema"

static const char general_help[] =
    "Lockstep trains neural networks on many processes, with the same bits on any number.\n\n"
    "usage: lockstep train JOB [--out DIR] [--set KEY=VALUE]... [OPTION]...\n"
    "       lockstep eval JOB --model MODEL [--set KEY=VALUE]...\n"
    "       lockstep predict MODEL --input NAME=FILE.npy... --out DIR [OPTION]...\n"
    "       lockstep read JOB [--split NAME] [--limit N] [--summary] [--set KEY=VALUE]...\n"
    "       lockstep convert MODEL OUT [OPTION]...\n"
    "       lockstep convert JOB OUT.cbf [--split NAME] [--set KEY=VALUE]...\n"
    "       lockstep inspect MODEL [OPTION]...\n"
    "       lockstep verify RUN [--from STEP] [--to STEP] [--set KEY=VALUE]...\n"
    "       lockstep bench [JOB] [OPTION]...\n"
    "       lockstep report RUN... [--out FILE] [--title TEXT]\n"
    "       lockstep devices\n"
    "       lockstep doctor [--set KEY=VALUE]...\n"
    "       lockstep sbatch JOB [OPTION]... [-- SLURM_OPTION...]\n"
    "       lockstep ops [NAME]\n"
    "       lockstep schema\n"
    "       lockstep COMMAND --help\n"
    "       lockstep --version\n\n"
    "Start it by mpirun or srun for several ranks, or by itself for one.\n"
    "Exit status: 0 done; 2 a bad job, data or model; 75 stopped, with a checkpoint; 1 all else.\n"
    "\nexample: mpirun -np 2 lockstep train job.yaml\n";

/* A word that is no option. */
typedef struct operand {
    size_t field; /* in the arguments */
    const char *noun;
    const char *wanted; /* NULL if it may be left out */
} operand;

enum { MAX_OPERANDS = 2 };

#define A_JOB                                         \
    {                                                 \
        offsetof(arguments, job), "job", "a job file" \
    }
#define A_MODEL                                                                \
    {                                                                          \
        offsetof(arguments, model), "model", "a model file, or a run's folder" \
    }

static const struct {
    const char *name;
    operand operands[MAX_OPERANDS];
    const char *help;
} commands[COMMAND_COUNT] = {
    [COMMAND_TRAIN] =
        {"train",
         {A_JOB},
         "usage: lockstep train JOB [--out DIR] [--set KEY=VALUE]... [OPTION]...\n\n"
         "Trains the job, or resumes it from DIR, and prints the run's summary as "
         "JSON.\n\n" OUT_HELP
         "  --dry-run        check all, print the shapes and the memory, and leave DIR alone\n"
         "  --progress KIND  bar, lines, or auto, the default, which is a bar on a terminal\n"
         "  --allow-changes  resume even if the job or its data have changed, and record "
         "how\n"
         "  --profile        time every op, and leave profile.json and a trace.json for "
         "Perfetto\n" SET_HELP
         "\nexample: mpirun -np 4 lockstep train job.yaml --set learner.rate=0.01\n"},
    [COMMAND_EVAL] = {"eval",
                      {A_JOB},
                      "usage: lockstep eval JOB --model MODEL [--set KEY=VALUE]...\n\n"
                      "Prints a model's loss and metric on the job's test data, as JSON.\n\n"
                      "  --model MODEL    a model file, or a run's folder\n" SET_HELP
                      "\nexample: lockstep eval job.yaml --model runs/job\n"},
    [COMMAND_PREDICT] =
        {"predict",
         {A_MODEL},
         "usage: lockstep predict MODEL --input NAME=FILE.npy... --out DIR [OPTION]...\n"
         "       lockstep predict MODEL --job JOB [--split NAME] --out DIR [OPTION]...\n\n"
         "Runs a native, ONNX or CNTK model, and writes its output K to DIR/output_K.npy.\n"
         "Arrays are [batch, ...] or [batch, time, ...], and an ONNX model's as it declares.\n\n"
         "  --input NAME=FILE  an array for the input of this name, or this position from 0\n"
         "  --job JOB          read that job's data instead, changed by any --set KEY=VALUE\n"
         "  --split NAME       of those: train, validation or test, the default\n"
         "  --output NAME      an output or a node to compute instead; may be repeated\n"
         "  --minibatch N      the sequences of one run; by default 64\n"
         "  --device KIND, --threads N\n"
         "                     as in a job, where there is none\n"
         "\nexample: lockstep predict runs/job --input image=images.npy --out predictions\n"},
    [COMMAND_READ] =
        {"read",
         {A_JOB},
         "usage: lockstep read JOB [--split NAME] [--limit N] [--summary] [--set KEY=VALUE]...\n\n"
         "Prints the data as the model gets them, unshuffled: a line of JSON for each sequence.\n\n"
         "  --split NAME     train, the default, validation or test\n"
         "  --limit N        the most sequences\n"
         "  --summary        their counts, lengths, ranges and class balance instead\n" SET_HELP
         "\nexample: lockstep read job.yaml --limit 2\n"},
    [COMMAND_CONVERT] =
        {"convert",
         {A_MODEL, {offsetof(arguments, out), "result", "a path to write"}},
         "usage: lockstep convert MODEL OUT [OPTION]...\n"
         "       lockstep convert JOB OUT.cbf [--split NAME] [--set KEY=VALUE]...\n\n"
         "Writes a native, ONNX or CNTK model in another format, or with other weights.\n"
         "Or writes a split of a job's data, by default train, in CNTK's binary format.\n\n"
         "  --format FORMAT    native, onnx, cbf, or weights for a PyTorch state_dict;\n"
         "                     by default onnx or cbf if OUT ends so, and otherwise native\n"
         "  --lengths          in ONNX, take the lengths of padded sequences as an input too\n"
         "  --indices          in ONNX, take classes as indices, and not as one-hot vectors\n"
         "  --external-data    in ONNX, put the weights into OUT.data, as beyond 2 GiB\n"
         "  --weights FILE     first take the values of a safetensors file, by name\n"
         "  --partial          let names be missing from it, or unexpected\n"
         "  --rename OLD=NEW   names that start with OLD in weights start with NEW in the "
         "model\n" LOAD_HELP "\nexample: lockstep convert runs/job model.onnx\n"},
    [COMMAND_INSPECT] =
        {"inspect",
         {A_MODEL},
         "usage: lockstep inspect MODEL [OPTION]...\n\n"
         "Prints a model's inputs, outputs, layers, parameters, FLOPs and memory.\n\n"
         "  --minibatch N, --steps N\n"
         "                     the sequences, and their length, that the costs are for; by default "
         "1\n"
         "  --dot              print the graph for Graphviz instead\n" LOAD_HELP
         "\nexample: lockstep inspect model.onnx --dot | dot -Tsvg > model.svg\n"},
    [COMMAND_VERIFY] =
        {"verify",
         {{offsetof(arguments, verified), "run", "a run's folder"}},
         "usage: lockstep verify RUN [--from STEP] [--to STEP] [--set KEY=VALUE]...\n\n"
         "Repeats a run on any number of ranks, and writes nothing. It confirms the bits, or\n"
         "names the first step and tensor that differ, with the exit status 1. Prints JSON.\n\n"
         "  --from STEP      start from this checkpoint; by default from the beginning\n"
         "  --to STEP        end at this checkpoint; by default at the run's end\n" SET_HELP
         "\nexample: mpirun -np 3 lockstep verify runs/job\n"},
    [COMMAND_BENCH] =
        {"bench",
         {{offsetof(arguments, job), "job"}},
         "usage: lockstep bench [JOB] [OPTION]...\n\n"
         "Times a job's steps, or a standard perceptron's, against the device's measured peak.\n"
         "It also times the collectives alone, and predicts the scaling to 1,024 ranks.\n\n"
         "  --warm-up N      steps that are not timed; by default 10\n"
         "  --repeats N      by default 5\n"
         "  --seconds S      of a repeat, about; by default 1\n"
         "  --steps N        of a repeat, instead\n"
         "  --latency S, --bandwidth BYTES_A_SECOND\n"
         "                   predict for such links, and not for the measured ones\n"
         "  --json           print JSON instead of the table\n"
         "  --out FILE       write the JSON there too\n" SET_HELP
         "\nexample: mpirun -np 2 lockstep bench job.yaml --out bench.json\n"},
    [COMMAND_REPORT] =
        {"report",
         {{0}},
         "usage: lockstep report RUN... [--out FILE] [--title TEXT]\n\n"
         "Writes one self-contained HTML page about the runs in these folders: their curves, time\n"
         "by phase and rank, bytes, and what differs between their jobs.\n\n"
         "  --out FILE       by default report.html\n"
         "  --title TEXT     of the page\n"
         "\nexample: lockstep report runs/exact runs/quantized --out comparison.html\n"},
    [COMMAND_DEVICES] =
        {"devices",
         {{0}},
         "usage: lockstep devices\n\n"
         "Lists this host's CPU and GPUs, and says why a GPU cannot be used, if it cannot.\n"
         "\nexample: lockstep devices\n"},
    [COMMAND_DOCTOR] =
        {"doctor",
         {{0}},
         "usage: lockstep doctor [--set KEY=VALUE]...\n\n"
         "Describes each rank, measures the links, checks an all-reduce, and advises a strategy.\n"
         "Start it just as you would start a job.\n\n"
         "  --set KEY=VALUE  device, exclude_gpus, distributed.transport or distributed.timeout\n"
         "\nexample: srun --mpi=pmix --nodes=4 lockstep doctor\n"},
    [COMMAND_SBATCH] =
        {"sbatch",
         {A_JOB},
         "usage: lockstep sbatch JOB [OPTION]... [-- SLURM_OPTION...]\n\n"
         "Prints a Slurm batch script for the job. It takes a checkpoint and requeues itself on\n"
         "SIGUSR1, before its time limit, and when it is preempted.\n\n" OUT_HELP SET_HELP
         "  --nodes N        by default 1\n"
         "  --tasks-per-node N\n"
         "                   the ranks of a node; by default one for each GPU, or else 1\n"
         "  --gpus-per-node N, --cpus-per-task N, --time T\n"
         "                   as for Slurm\n"
         "\nexample: lockstep sbatch job.yaml --nodes 4 --time 2:00:00 -- -p gpu | sbatch\n"},
    [COMMAND_OPS] = {"ops",
                     {{offsetof(arguments, op), "name"}},
                     "usage: lockstep ops [NAME]\n\n"
                     "Prints the reference of all ops, or of one. NAME may be CNTK's.\n"
                     "\nexample: lockstep ops conv\n"},
    [COMMAND_SCHEMA] =
        {"schema",
         {{0}},
         "usage: lockstep schema\n\n"
         "Prints the JSON Schema of a job, with which an editor completes and checks one.\n"
         "\nexample: lockstep schema > job.schema.json\n"},
};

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

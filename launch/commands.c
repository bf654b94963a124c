#include "launch/commands.h"

#define SET_HELP \
    "  --set KEY=VALUE  change the job: KEY is dotted, and VALUE is YAML; may be repeated\n"
#define OUT_HELP "  --out DIR        the run's folder; by default runs/ and the job's name\n"
#define LOAD_HELP                                                                                \
    "  --output NAME      an output or a node to keep instead of all outputs; may be repeated\n" \
    "  --shape NAME=SIZES of an input that ONNX leaves open, such as x=-1,128 for a batch\n"

const char general_help[] =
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

#define A_JOB                                         \
    {                                                 \
        offsetof(arguments, job), "job", "a job file" \
    }
#define A_MODEL                                                                \
    {                                                                          \
        offsetof(arguments, model), "model", "a model file, or a run's folder" \
    }

const command_def commands[COMMAND_COUNT] = {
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

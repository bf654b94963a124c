/* A small transformer learns a text byte by byte, and writes some of its own, on any number of
 * ranks: char_transformer TEXT [STEPS [MODEL]]
 *
 * It trains on windows of the first nine tenths of the file, and is tested on the rest. */
#include <lockstep/lockstep.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 256, WINDOW = 64, MINIBATCH = 32, BLOCKS = 2, REPORTS = 5, SAMPLE = 240 };
enum { NOW, NEXT, INPUTS };

#define TRY(call)                  \
    do {                           \
        lk_status status = (call); \
        if (status != LK_OK)       \
            return status;         \
    } while (0)

typedef struct example {
    unsigned char *text;
    long size, trained; /* the bytes of all, and of the part to train on */
    uint64_t random;    /* the same on all ranks, since all must give the same minibatch */
    lk_comm *comm;
    lk_graph *graph;
    lk_var inputs[INPUTS], scores, loss, guess;
    lk_value *values[INPUTS];
    lk_trainer *trainer;
    lk_evaluator *evaluator;
    lk_executor *executor;
} example;

static bool read_text(example *e, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    e->size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    e->trained = e->size / 10 * 9;
    bool read = e->trained > WINDOW && fseek(file, 0, SEEK_SET) == 0 &&
                (e->text = malloc((size_t)e->size)) && fread(e->text, (size_t)e->size, 1, file);
    fclose(file);
    return read;
}

static double uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 11) * 0x1p-53;
}

static lk_status make_model(example *e)
{
    TRY(lk_graph_create("seed: 1", &e->graph));
    e->inputs[NOW] = lk_input(e->graph, "now", "classes: 256, sequence: true");
    e->inputs[NEXT] = lk_input(e->graph, "next", "classes: 256, sequence: true");
    lk_var x = lk_apply1("embedding", e->inputs[NOW], "units: 64");
    for (int block = 0; block < BLOCKS; block++)
        x = lk_apply1("transformer_block", x, "heads: 4, causal: true, rotary: true");
    e->scores = lk_apply1("dense", lk_apply1("layer_norm", x, NULL), "units: 256, name: scores");
    e->loss = lk_apply2("cross_entropy_with_softmax", e->scores, e->inputs[NEXT], NULL);
    /* Sampling at a temperature of 0.7 makes fewer slips. */
    lk_var last = lk_apply1("sequence_last", e->scores, NULL);
    e->guess =
        lk_apply1("softmax", lk_apply2("divide", last, lk_constant(e->graph, 0.7), NULL), NULL);
    return lk_var_status(e->guess);
}

static lk_status set_windows(example *e, int input, const unsigned char *const starts[],
                             const int64_t lengths[], size_t count)
{
    int64_t bytes[MINIBATCH * WINDOW];
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        for (int64_t t = 0; t < lengths[i]; t++)
            bytes[total++] = starts[i][t + (input == NEXT)];
    lk_value_destroy(e->values[input]);
    TRY(lk_value_from_indices(BYTES, bytes, total, &e->values[input]));
    return lk_value_set_sequences(e->values[input], lengths, NULL, count);
}

static lk_status train_step(example *e)
{
    const unsigned char *starts[MINIBATCH];
    int64_t lengths[MINIBATCH];
    for (int i = 0; i < MINIBATCH; i++) {
        starts[i] = e->text + (long)(uniform(&e->random) * (double)(e->trained - WINDOW));
        lengths[i] = WINDOW;
    }
    for (int input = 0; input < INPUTS; input++)
        TRY(set_windows(e, input, starts, lengths, MINIBATCH));
    return lk_trainer_step(e->trainer, e->inputs, (const lk_value *const *)e->values, INPUTS, NULL);
}

/* The last window is as long as what is left. */
static lk_status test(example *e, double *bits_per_byte)
{
    TRY(lk_trainer_store(e->trainer));
    TRY(lk_evaluator_reset(e->evaluator));
    for (long at = e->trained; at < e->size - 1;) {
        const unsigned char *starts[MINIBATCH];
        int64_t lengths[MINIBATCH];
        size_t count = 0;
        for (; count < MINIBATCH && at < e->size - 1; at += lengths[count++]) {
            starts[count] = e->text + at;
            lengths[count] = e->size - 1 - at < WINDOW ? e->size - 1 - at : WINDOW;
        }
        const lk_report *report;
        for (int input = 0; input < INPUTS; input++)
            TRY(set_windows(e, input, starts, lengths, count));
        TRY(lk_evaluator_step(e->evaluator, e->inputs, (const lk_value *const *)e->values, INPUTS,
                              &report));
        *bits_per_byte = report->loss / log(2);
    }
    return LK_OK;
}

/* Goes on from the first byte of the text. Each new one sees a window of those before. */
static lk_status print_sample(example *e)
{
    unsigned char sample[SAMPLE] = {e->text[0]};
    uint64_t random = e->random;
    for (int64_t size = 1; size < SAMPLE; size++) {
        int64_t length = size < WINDOW ? size : WINDOW;
        float chances[BYTES];
        TRY(set_windows(e, NOW, (const unsigned char *[]){sample + size - length}, &length, 1));
        TRY(lk_executor_feed_value(e->executor, e->inputs[NOW], e->values[NOW]));
        TRY(lk_executor_run(e->executor));
        TRY(lk_executor_fetch(e->executor, 0, chances, sizeof chances));
        double left = uniform(&random);
        while (sample[size] < BYTES - 1 && (left -= chances[sample[size]]) >= 0)
            sample[size]++;
    }
    for (int i = 0; i < SAMPLE; i++) /* a control character could upset the terminal */
        putchar(sample[i] == '\n' || (sample[i] >= ' ' && sample[i] <= '~') ? sample[i] : '?');
    printf("\n\n");
    return LK_OK;
}

static lk_status run(example *e, long steps, const char *model)
{
    char options[200];
    snprintf(options, sizeof options,
             "learner: {type: adamw, rate: {type: cosine, value: 0.01, length: %ld, unit: steps}},"
             "distributed: {workers: 4}",
             steps);
    TRY(lk_comm_create(NULL, &e->comm));
    TRY(make_model(e));
    TRY(lk_trainer_create(e->comm, e->loss, NULL, 0, options, &e->trainer));
    TRY(lk_evaluator_create(e->comm, e->loss, NULL, 0, "distributed: {workers: 4}", &e->evaluator));
    TRY(lk_executor_create(&e->guess, 1, NULL, &e->executor));
    bool speaks = lk_comm_rank(e->comm) == 0;
    for (long step = 1; step <= steps; step++) {
        double bits = 0;
        TRY(train_step(e));
        if (step % (steps / REPORTS > 100 ? steps / REPORTS : 100) && step < steps)
            continue;
        TRY(test(e, &bits));
        if (speaks) {
            printf("step %ld: %.3f bits for each byte of the test\n", step, bits);
            TRY(print_sample(e));
        }
    }
    return speaks && model ? lk_model_save(&e->scores, 1, model) : LK_OK;
}

int main(int argc, char **argv)
{
    example e = {0};
    long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 500;
    if (argc < 2 || steps < 1 || !read_text(&e, argv[1])) {
        fprintf(
            stderr,
            "usage: char_transformer TEXT [STEPS [MODEL]]; TEXT is a file of at least 80 bytes\n");
        free(e.text);
        return 2;
    }
    lk_status status = run(&e, steps, argc > 3 ? argv[3] : NULL);
    if (status != LK_OK && lk_comm_rank(e.comm) == lk_comm_spokesman(e.comm))
        fprintf(stderr, "char_transformer: %s\n", lk_last_error());
    lk_executor_destroy(e.executor);
    lk_evaluator_destroy(e.evaluator);
    lk_trainer_destroy(e.trainer);
    for (int input = 0; input < INPUTS; input++)
        lk_value_destroy(e.values[input]);
    lk_graph_destroy(e.graph);
    lk_comm_destroy(e.comm);
    free(e.text);
    return status != LK_OK;
}

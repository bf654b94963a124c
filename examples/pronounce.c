/* Greedy decoding with the model of pronounce.yaml: pronounce MODEL MAPPING WORD...
 *
 * It builds a second decoder on the trained parameters, whose loop feeds each step the phoneme that
 * the step before chose. MAPPING lists the symbols, one on each line. */
#include <lockstep/lockstep.h>

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { SYMBOLS = 69, SYMBOL_SIZE = 8, MOST_STEPS = 40 };
enum { STATE, CONTEXT, PHONEME };

static char symbols[SYMBOLS][SYMBOL_SIZE];

static int64_t index_of(const char *symbol)
{
    int64_t index = SYMBOLS - 1;
    while (index >= 0 && strcmp(symbols[index], symbol) != 0)
        index--;
    return index;
}

static bool read_symbols(const char *path)
{
    FILE *file = fopen(path, "r");
    int count = 0;
    while (file && count < SYMBOLS && fscanf(file, "%7s", symbols[count]) == 1)
        count++;
    if (file)
        fclose(file);
    return count == SYMBOLS;
}

/* A layer that is given its parameters uses those, and creates none. */
static lk_var decode_step(void *model, lk_var x, const lk_var before[], lk_var now[], bool reverse)
{
    (void)x, (void)reverse;
    lk_var spoken =
        lk_apply2("embedding", before[PHONEME], lk_graph_find(model, "spoken.weight"), "units: 32");
    const lk_var cell[] = {lk_apply2("concat", spoken, before[CONTEXT], NULL),
                           before[STATE],
                           lk_graph_find(model, "state.weight_ih"),
                           lk_graph_find(model, "state.weight_hh"),
                           lk_graph_find(model, "state.bias_ih"),
                           lk_graph_find(model, "state.bias_hh")};
    now[STATE] = lk_apply("gru_cell", cell, 6, "units: 96");
    now[CONTEXT] =
        lk_apply2("sequence_attention", now[STATE], lk_graph_find(model, "memory"), NULL);
    const lk_var output[] = {lk_apply2("concat", now[STATE], now[CONTEXT], NULL),
                             lk_graph_find(model, "scores.weight"),
                             lk_graph_find(model, "scores.bias")};
    return now[PHONEME] = lk_apply1("hardmax", lk_apply("dense", output, 3, "units: 69"), NULL);
}

static lk_status feed(lk_executor *executor, lk_var input, const int64_t indices[], int64_t length)
{
    lk_value *value;
    lk_status status = lk_value_from_indices(SYMBOLS, indices, (size_t)length, &value);
    if (status == LK_OK)
        status = lk_value_set_sequences(value, &length, NULL, 1);
    if (status == LK_OK)
        status = lk_executor_feed_value(executor, input, value);
    lk_value_destroy(value);
    return status;
}

static lk_status pronounce(lk_executor *executor, lk_var letters, const char *word)
{
    int64_t indices[MOST_STEPS] = {index_of("<s>")}, length = 1, end = index_of("</s>");
    for (const char *next = word; *next && length < MOST_STEPS - 1; next++)
        indices[length++] = index_of((char[]){(char)toupper((unsigned char)*next), '\0'});
    indices[length++] = end;
    lk_value *phonemes = NULL;
    lk_status status = feed(executor, letters, indices, length);
    if (status == LK_OK)
        status = lk_executor_run(executor);
    if (status == LK_OK)
        status = lk_executor_value(executor, 0, &phonemes);
    if (status == LK_OK)
        status = lk_value_to_indices(phonemes, indices, MOST_STEPS);
    lk_value_destroy(phonemes);
    if (status != LK_OK)
        return status;
    printf("%s", word);
    for (int t = 0; t < MOST_STEPS && indices[t] != end; t++)
        printf(" %s", symbols[indices[t]] + (symbols[indices[t]][0] == '~'));
    printf("\n");
    return LK_OK;
}

static lk_status pronounce_all(lk_graph *model, char *words[])
{
    /* This input only says how many steps the decoder takes. */
    lk_var steps = lk_input(model, "steps", "classes: 69, sequence: decoding");
    const lk_var initial[] = {[STATE] = lk_graph_find(model, "start"), [PHONEME] = NULL};
    lk_var phonemes = lk_recurrence(steps, decode_step, model, initial, "states: [96, 96, 69]");
    lk_executor *executor;
    lk_status status = lk_executor_create(&phonemes, 1, NULL, &executor);
    if (status == LK_OK)
        status = feed(executor, steps, (const int64_t[MOST_STEPS]){0}, MOST_STEPS);
    for (; status == LK_OK && *words; words++)
        status = pronounce(executor, lk_graph_find(model, "letters"), *words);
    lk_executor_destroy(executor);
    return status;
}

int main(int argc, char *argv[])
{
    if (argc < 4 || !read_symbols(argv[2])) {
        fprintf(stderr, "usage: pronounce MODEL MAPPING WORD...; MAPPING lists 69 symbols\n");
        return 2;
    }
    lk_graph *model;
    lk_status status = lk_model_load(argv[1], &model);
    if (status == LK_OK)
        status = pronounce_all(model, argv + 3);
    if (status != LK_OK)
        fprintf(stderr, "%s\n", lk_last_error());
    lk_graph_destroy(model);
    return status != LK_OK;
}

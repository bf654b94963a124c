/* The edit distance between two sequences of tokens. */
#include "graph/ops/host.h"
#include "graph/ops/losses.h"

typedef LK_LIST(int64_t) tokens;

/* The cheapest way from one beginning to another. */
typedef struct script {
    double cost;
    int64_t edits;
} script;

typedef struct comparison {
    double substitution, deletion, insertion;
    tokens prediction, reference;
    LK_LIST(script) row;
} comparison;

static bool is_ignored(const lk_attr *ignored, int64_t token)
{
    for (size_t i = 0; i < lk_attr_count(ignored); i++)
        if (lk_attr_item(ignored, i)->integer == token)
            return true;
    return false;
}

static lk_status read_tokens(const lk_host_call *call, size_t input, int64_t sequence, tokens *out)
{
    const lk_value *value = &call->inputs[input];
    const int64_t *all = (const int64_t *)lk_samples_row(value, lk_samples_first(value, sequence));
    const lk_attr *ignored = lk_attr_get(call->attrs, "ignore");
    bool squash = lk_text_is(call->attrs, "squash", "both") ||
                  (input == 0 && lk_text_is(call->attrs, "squash", "prediction"));
    out->count = 0;
    for (int64_t t = 0; t < lk_samples_length(value, sequence); t++)
        if (!(squash && t && all[t] == all[t - 1]) && !is_ignored(ignored, all[t]))
            LK_TRY(LK_PUSH(*out, all[t]));
    return LK_OK;
}

static script edited(script before, double cost)
{
    return (script){before.cost + cost, before.edits + 1};
}

/* At a tie a substitution wins, and then an insertion, as in CNTK. */
static script cheapest(script substituted, script deleted, script inserted)
{
    if (substituted.cost <= deleted.cost && substituted.cost <= inserted.cost)
        return substituted;
    return deleted.cost < inserted.cost ? deleted : inserted;
}

static int64_t count_edits(comparison *c)
{
    script *row = c->row.items;
    row[0] = (script){0};
    for (size_t k = 0; k < c->reference.count; k++)
        row[k + 1] = edited(row[k], c->insertion);
    for (size_t i = 0; i < c->prediction.count; i++) {
        script diagonal = row[0];
        row[0] = edited(diagonal, c->deletion);
        for (size_t k = 0; k < c->reference.count; k++) {
            script above = row[k + 1];
            row[k + 1] = c->prediction.items[i] == c->reference.items[k]
                             ? diagonal
                             : cheapest(edited(diagonal, c->substitution),
                                        edited(above, c->deletion), edited(row[k], c->insertion));
            diagonal = above;
        }
    }
    return row[c->reference.count].edits;
}

static lk_status compare(const lk_host_call *call, int64_t sequence, comparison *c)
{
    LK_TRY(read_tokens(call, 0, sequence, &c->prediction));
    LK_TRY(read_tokens(call, 1, sequence, &c->reference));
    LK_TRY(LK_RESERVE(c->row, c->reference.count + 1));
    size_t length = lk_get_int(call->attrs, "normalize") ? c->reference.count : 1;
    lk_host_set(call, 0, sequence, (double)count_edits(c) / (double)(length ? length : 1));
    return LK_OK;
}

static lk_status distance_run(const lk_host_call *call)
{
    comparison c = {lk_get_real(call->attrs, "substitution"), lk_get_real(call->attrs, "deletion"),
                    lk_get_real(call->attrs, "insertion")};
    lk_status status = LK_OK;
    for (int64_t i = 0; status == LK_OK && i < call->outputs[0].rows; i++)
        status = compare(call, i, &c);
    free(c.prediction.items);
    free(c.reference.items);
    free(c.row.items);
    return status;
}

static lk_var distance_compose(const lk_op_call *call)
{
    static const lk_op_def op = {.name = "edits", .lowering = LK_LOWER_HOST, .run = distance_run};
    lk_status status = lk_check_sequence(call->inputs[1], false);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var inputs[] = {lk_class_of(call->inputs[0]), lk_class_of(call->inputs[1])}, output;
    return lk_on_host(call, &op, inputs, 2, NULL, &(lk_type){call->graph->precision, LK_BATCH}, 1,
                      &output);
}

static const lk_op_def ops[] = {
    {"edit_distance",
     "Of (prediction, reference), for each sequence: the edits that turn one into the other. A "
     "step is an index, or scores whose first maximum counts. The costs only choose the edits. It "
     "runs on the host, and passes no gradient.",
     2, 2,
     (const lk_option[]){
         {"normalize", LK_OPTION_BOOL, "true", "whether it divides by the reference's tokens"},
         {"squash", LK_OPTION_WORD, "none", "whose repeats are merged first",
          "none prediction both"},
         {"ignore", LK_OPTION_WHOLE, "null", "tokens that are then dropped, such as a blank",
          .list_limit = LK_ANY_LENGTH},
         {"substitution", LK_OPTION_NON_NEGATIVE, "1", "its cost"},
         {"deletion", LK_OPTION_NON_NEGATIVE, "1", "the cost of dropping a predicted token"},
         {"insertion", LK_OPTION_NON_NEGATIVE, "1", "the cost of adding one"},
         {0}},
     .takes = LK_A_SEQUENCE, .compose = distance_compose},
};

const lk_op_family lk_ops_edit_distance = {ops, LK_COUNT(ops)};

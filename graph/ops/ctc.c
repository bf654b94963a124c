/* Connectionist temporal classification (Graves, Fernandez, Gomez and Schmidhuber, 2006).
 *
 * A path goes through states: blank, token 0, blank, token 1, ..., blank. At each frame it stays,
 * moves on by one, or skips a blank between two different tokens. All sums are of logarithms. */
#include "graph/ops/host.h"
#include "graph/ops/losses.h"

#include <inttypes.h>
#include <math.h>

enum { SCORES, LABELS, MARKS };

typedef struct state {
    int64_t symbol;
    int64_t last_frame; /* that a path may spend here */
} state;

/* Of one sequence. Its memory serves the next. */
typedef struct lattice {
    int64_t frames, classes, blank;
    LK_LIST(state) states;
    LK_LIST(double) logs;    /* [frames, classes]: the softmax */
    LK_LIST(double) forward; /* [frames, states]: of all paths up to there, that frame included */
    LK_LIST(double) onward;  /* [states]: of all paths from there on */
} lattice;

static double log_add(double a, double b)
{
    double high = a < b ? b : a, low = a < b ? a : b;
    return low == -INFINITY ? high : high + log1p(exp(low - high));
}

static int64_t blank_of(const lk_attr *attrs, int64_t classes)
{
    int64_t blank = lk_get_int(attrs, "blank");
    return blank < 0 ? classes + blank : blank;
}

static lk_status add_token(lattice *l, int64_t sequence, int64_t token)
{
    if (token < 0 || token >= l->classes || token == l->blank)
        return lk_fail(LK_ERR_DATA,
                       "sequence %" PRId64 " has the label %" PRId64 ", but there are %" PRId64
                       " classes, of which %" PRId64 " is the blank",
                       sequence, token, l->classes, l->blank);
    LK_TRY(LK_PUSH(l->states, (state){token, l->frames}));
    return LK_PUSH(l->states, (state){l->blank, l->frames});
}

static lk_status list_states(const lk_host_call *call, int64_t sequence, lattice *l)
{
    const lk_value *labels = &call->inputs[LABELS];
    bool aligned = call->node->input_count > MARKS, delayed = lk_attr_get(call->attrs, "delay");
    int64_t first = lk_samples_first(labels, sequence);
    int64_t delay = lk_min(lk_get_int(call->attrs, "delay"), l->frames);
    l->states.count = 0;
    LK_TRY(LK_PUSH(l->states, (state){l->blank, l->frames}));
    for (int64_t t = 0; t < lk_samples_length(labels, sequence); t++) {
        if (aligned && lk_host_get(&call->inputs[MARKS], first + t) != 2)
            continue;
        if (delayed && l->states.count > 1) {
            l->states.items[l->states.count - 2].last_frame = t + delay;
            l->states.items[l->states.count - 3].last_frame = t + delay - 1;
        }
        LK_TRY(add_token(l, sequence, (int64_t)lk_host_get(labels, first + t)));
    }
    return LK_OK;
}

static void take_logs(const lk_value *scores, int64_t first, lattice *l)
{
    for (int64_t t = 0; t < l->frames; t++) {
        double *row = l->logs.items + t * l->classes, top = -INFINITY, sum = 0;
        for (int64_t c = 0; c < l->classes; c++) {
            row[c] = lk_host_get(scores, (first + t) * l->classes + c);
            top = fmax(top, row[c]);
        }
        for (int64_t c = 0; c < l->classes; c++)
            sum += exp(row[c] -= top);
        sum = log(sum);
        for (int64_t c = 0; c < l->classes; c++)
            row[c] -= sum;
    }
}

static double emission(const lattice *l, int64_t t, int64_t s)
{
    const state *at = &l->states.items[s];
    return t > at->last_frame ? -INFINITY : l->logs.items[t * l->classes + at->symbol];
}

static bool may_skip_to(const lattice *l, int64_t s)
{
    return s >= 2 && s < (int64_t)l->states.count &&
           l->states.items[s].symbol != l->states.items[s - 2].symbol;
}

/* Gives the logarithm of the labels' probability. */
static double go_forward(lattice *l)
{
    int64_t count = (int64_t)l->states.count;
    if (!l->frames)
        return count == 1 ? 0 : -INFINITY;
    double *row = l->forward.items;
    for (int64_t s = 0; s < count; s++)
        row[s] = s < 2 ? emission(l, 0, s) : -INFINITY;
    for (int64_t t = 1; t < l->frames; t++, row += count) {
        for (int64_t s = 0; s < count; s++) {
            double sum = s ? log_add(row[s], row[s - 1]) : row[s];
            row[count + s] =
                emission(l, t, s) + (may_skip_to(l, s) ? log_add(sum, row[s - 2]) : sum);
        }
    }
    return count > 1 ? log_add(row[count - 1], row[count - 2]) : row[0];
}

/* Turns `logs` into the slopes: each class's probability, less the share of the paths in it. */
static void go_back(lattice *l, double total)
{
    int64_t count = (int64_t)l->states.count;
    double *onward = l->onward.items;
    for (int64_t s = 0; s < count; s++)
        onward[s] = s >= count - 2 ? 0 : -INFINITY;
    for (int64_t t = l->frames; t--;) {
        double *shares = l->forward.items + t * count, *row = l->logs.items + t * l->classes;
        for (int64_t s = 0; s < count; s++) {
            shares[s] = exp(shares[s] + onward[s] - total);
            onward[s] += emission(l, t, s);
        }
        for (int64_t c = 0; c < l->classes; c++)
            row[c] = exp(row[c]);
        for (int64_t s = 0; s < count; s++) {
            row[l->states.items[s].symbol] -= shares[s];
            if (s + 1 < count)
                onward[s] = log_add(onward[s], onward[s + 1]);
            if (may_skip_to(l, s + 2))
                onward[s] = log_add(onward[s], onward[s + 2]);
        }
    }
}

static lk_status score_sequence(const lk_host_call *call, int64_t sequence, lattice *l)
{
    const lk_value *scores = &call->inputs[SCORES];
    int64_t first = lk_samples_first(scores, sequence);
    l->frames = lk_samples_length(scores, sequence);
    LK_TRY(list_states(call, sequence, l));
    LK_TRY(LK_RESERVE(l->logs, (size_t)(l->frames * l->classes)));
    LK_TRY(LK_RESERVE(l->forward, (size_t)lk_size_mul(l->frames, (int64_t)l->states.count)));
    LK_TRY(LK_RESERVE(l->onward, l->states.count));
    take_logs(scores, first, l);
    double total = go_forward(l);
    if (total == -INFINITY && lk_get_int(call->attrs, "zero_infinity"))
        return LK_OK;
    lk_host_set(call, 0, sequence, -total);
    go_back(l, total);
    for (int64_t i = 0; i < l->frames * l->classes; i++)
        lk_host_set(call, 1, first * l->classes + i, l->logs.items[i]);
    return LK_OK;
}

static lk_status ctc_run(const lk_host_call *call)
{
    lattice l = {.classes = lk_shape_count(&call->inputs[SCORES].shape)};
    l.blank = blank_of(call->attrs, l.classes);
    lk_status status = LK_OK;
    for (int64_t i = 0; status == LK_OK && i < call->outputs[0].rows; i++)
        status = score_sequence(call, i, &l);
    free(l.states.items);
    free(l.logs.items);
    free(l.forward.items);
    free(l.onward.items);
    return status;
}

static lk_status check_ctc(const lk_op_call *call)
{
    lk_var scores = call->inputs[SCORES], labels = call->inputs[LABELS];
    int64_t classes = lk_shape_count(&scores->type.shape), blank = blank_of(call->attrs, classes);
    int64_t width = lk_shape_count(&labels->type.shape);
    LK_TRY(lk_check_real(scores));
    LK_TRY(lk_check_sequence(labels, false));
    if (lk_shape_squeezed(&scores->type.shape).rank != 1 || width > classes)
        return lk_fail(LK_ERR_SHAPE,
                       "%s must be a vector of scores for the classes of %s, and for the blank",
                       lk_var_phrase(scores).text, lk_var_phrase(labels).text);
    if (blank < 0 || blank >= classes)
        return lk_fail(LK_ERR_ARGUMENT, "'blank' is %" PRId64 ", but there are %" PRId64 " classes",
                       lk_get_int(call->attrs, "blank"), classes);
    if (!lk_get_int(call->attrs, "aligned"))
        return lk_attr_get(call->attrs, "delay")
                   ? lk_fail(LK_ERR_ARGUMENT, "'delay' needs labels that are 'aligned'")
                   : LK_OK;
    if (width == 1)
        return lk_fail(LK_ERR_SHAPE, "aligned labels must be vectors, but %s is one number",
                       lk_var_phrase(labels).text);
    return lk_check_same_rows(scores, labels);
}

static lk_var ctc_compose(const lk_op_call *call)
{
    static const lk_op_def op = {
        .name = "ctc", .lowering = LK_LOWER_HOST, .run = ctc_run, .gradient = lk_slopes_gradient};
    lk_var scores = call->inputs[SCORES], labels = lk_stop_gradient(call->inputs[LABELS]);
    lk_status status = check_ctc(call);
    if (status != LK_OK || lk_poisoned(labels))
        return status != LK_OK ? lk_poison(call->graph, status) : labels;
    lk_var inputs[MARKS + 1] = {scores, lk_class_of(labels)}, outputs[2];
    bool aligned = lk_get_int(call->attrs, "aligned");
    if (aligned)
        inputs[MARKS] =
            lk_reduce_axes(lk_cast(labels, scores->type.dtype), LK_REDUCE_MAX, LK_ALL_AXES);
    const lk_type types[] = {{scores->type.dtype, LK_BATCH}, scores->type};
    return lk_on_host(call, &op, inputs, 2U + aligned, NULL, types, 2, outputs);
}

static const lk_op_def ops[] = {
    {"ctc_loss",
     "Of (scores, labels), for each sequence: -log of the probability that the softmax of the "
     "scores spells the labels, once repeats are merged and blanks dropped. The labels are one-hot "
     "or indices, on an axis of their own. It runs on the host.",
     2, 2,
     (const lk_option[]){
         {"blank", LK_OPTION_INT, "-1", "its class; if negative, from the end"},
         {"zero_infinity", LK_OPTION_BOOL, "false",
          "whether a sequence that is too short for its labels gives 0, and no gradient"},
         {"aligned", LK_OPTION_BOOL, "false",
          "CNTK's labels, on the scores' axis: 2 at a token's first frame, and 1 at its others"},
         {"delay", LK_OPTION_WHOLE, "null",
          "with those: how many frames after the next one's first a token may still come"},
         {0}},
     .takes = LK_A_SEQUENCE, .compose = ctc_compose},
};

const lk_op_family lk_ops_ctc = {ops, LK_COUNT(ops)};

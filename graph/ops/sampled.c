/* Losses over many classes that look at only a few. Each is also the output layer. */
#include "graph/ops/host.h"
#include "graph/ops/losses.h"

#include <inttypes.h>
#include <math.h>

enum { X, LABEL, EXTRA, WEIGHT, BIAS };

static lk_shape weight_shape(const lk_op_call *call)
{
    int64_t classes = lk_attr_get(call->attrs, "classes")
                          ? lk_get_int(call->attrs, "classes")
                          : lk_shape_count(&call->inputs[LABEL]->type.shape);
    return (lk_shape){2, {classes, lk_shape_count(&call->inputs[X]->type.shape)}};
}

static lk_var output_layer(const lk_op_call *call)
{
    lk_shape shape = weight_shape(call);
    lk_var inputs[] = {call->inputs[X], call->inputs[LABEL], call->inputs[EXTRA],
                       lk_layer_parameter(call, "weight", &shape, "glorot_uniform", true), NULL};
    if (call->op->max_inputs > BIAS)
        inputs[BIAS] = lk_layer_parameter(call, "bias", &(lk_shape){1, {shape.dims[0]}}, "0", true);
    return lk_op_add_whole(call, inputs, call->op->max_inputs);
}

static lk_status check_output_layer(const lk_op_call *call)
{
    lk_shape shape = weight_shape(call);
    if (call->input_count != call->op->max_inputs)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes 3 inputs, or those and its weight and bias",
                       call->op->name);
    LK_TRY(lk_check_real(call->inputs[X]));
    LK_TRY(lk_check_same_rows(call->inputs[X], call->inputs[LABEL]));
    LK_TRY(lk_check_operand(call, WEIGHT, "weight", &shape));
    return call->input_count > BIAS
               ? lk_check_operand(call, BIAS, "bias", &(lk_shape){1, {shape.dims[0]}})
               : LK_OK;
}

/* For each one-hot label, its entry of a vector. As a product, it keeps a sparse label so. */
static lk_var entry_at(lk_var label, lk_var vector)
{
    lk_shape column = {2, {lk_poisoned(vector) ? 1 : vector->type.shape.dims[0], 1}};
    return lk_total(lk_matrix_product(label, false, lk_reshape(vector, &column), false));
}

static lk_var nce_compose(const lk_op_call *call)
{
    lk_shape classes = {1, {weight_shape(call).dims[0]}};
    lk_status status = check_output_layer(call);
    if (status == LK_OK && classes.dims[0] == 1)
        status = lk_fail(LK_ERR_SHAPE, "the label %s must be one-hot; declare it with 'classes'",
                         lk_var_phrase(call->inputs[LABEL]).text);
    if (status == LK_OK)
        status = lk_check_operand(call, EXTRA, "noise", &classes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    int64_t count = lk_get_int(call->attrs, "samples");
    bool duplicates = lk_get_int(call->attrs, "duplicates");
    lk_var x = lk_flatten(call->inputs[X]), weight = call->inputs[WEIGHT],
           bias = call->inputs[BIAS];
    lk_var label = lk_cast(lk_flatten(call->inputs[LABEL]), call->inputs[X]->type.dtype);
    lk_var noise = lk_stop_gradient(call->inputs[EXTRA]);
    lk_var prior = lk_times(LK_EACH(DIVIDE, noise, lk_total(noise)), (double)count);

    lk_var right = lk_total(LK_EACH(MULTIPLY, x, lk_matrix_product(label, false, weight, false)));
    right = LK_EACH(ADD, right, entry_at(label, bias));
    lk_var missed = lk_softplus(LK_EACH(SUBTRACT, LK_EACH(LOG, entry_at(label, prior)), right));

    lk_var drawn = lk_draw_classes(call, noise, count, duplicates), own = lk_take(prior, 0, drawn);
    lk_var scores = LK_EACH(ADD, lk_matrix_product(x, false, lk_take(weight, 0, drawn), true),
                            lk_take(bias, 0, drawn));
    lk_var expected = lk_take(lk_inclusion_frequency(noise, count, duplicates), 0, drawn);
    lk_var fooled = LK_EACH(MULTIPLY, LK_EACH(DIVIDE, own, expected),
                            LK_EACH(LOG_ADD_EXP, scores, LK_EACH(LOG, own)));
    return LK_EACH(ADD, missed,
                   LK_EACH(SUBTRACT, lk_total(fooled), lk_total(lk_times_log(prior, prior))));
}

static lk_var full_softmax_loss(const lk_op_call *call, lk_var x, lk_var right)
{
    lk_var all =
        LK_EACH(ADD, lk_matrix_product(x, false, call->inputs[WEIGHT], true), call->inputs[BIAS]);
    return lk_total(LK_EACH(SUBTRACT, lk_log_sum_exp(all, LK_ALL_AXES, false), right));
}

static lk_var given_samples_compose(const lk_op_call *call)
{
    lk_var x = lk_flatten(call->inputs[X]), words = lk_flatten(call->inputs[LABEL]);
    int64_t count = lk_shape_count(&call->inputs[LABEL]->type.shape) - 1;
    lk_status status = check_output_layer(call);
    if (status == LK_OK &&
        (!count || lk_shape_count(&call->inputs[EXTRA]->type.shape) != count + 1))
        status = lk_fail(LK_ERR_SHAPE,
                         "%s must list the right class and one or more others, and %s a number "
                         "for each of them",
                         lk_var_phrase(call->inputs[LABEL]).text,
                         lk_var_phrase(call->inputs[EXTRA]).text);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var products = LK_EACH(MULTIPLY, lk_take(call->inputs[WEIGHT], 0, words), x);
    lk_var scores = LK_EACH(ADD, lk_flatten(lk_reduce_axes(products, LK_REDUCE_SUM, 1U << 1)),
                            lk_take(call->inputs[BIAS], 0, words));
    if (lk_text_is(call->attrs, "mode", "softmax"))
        return full_softmax_loss(call, x, lk_part(scores, 0, 0, 1));
    if (lk_text_is(call->attrs, "mode", "unnormalized"))
        return LK_EACH(NEGATE, lk_total(lk_part(scores, 0, 0, 1)));
    lk_var log_noise = lk_cast(lk_flatten(call->inputs[EXTRA]), call->inputs[X]->type.dtype);
    lk_var odds = LK_EACH(SUBTRACT, scores, lk_plus(log_noise, log((double)count)));
    return LK_EACH(ADD, lk_total(lk_softplus(LK_EACH(NEGATE, lk_part(odds, 0, 0, 1)))),
                   lk_total(lk_softplus(lk_part(odds, 0, 1, count))));
}

/* The host's part of class_cross_entropy has these inputs; DY is that of its weight's gradient. */
enum { OWN_WEIGHT = LABEL + 1, DY };
enum { WORD, GROUP, FIRST, END, LABEL_SIZE };

static lk_status read_label(const lk_host_call *call, int64_t row, int64_t label[LABEL_SIZE])
{
    double own[LABEL_SIZE], groups = call->node->args.value;
    int64_t words = call->inputs[OWN_WEIGHT].shape.dims[0];
    for (int i = 0; i < LABEL_SIZE; i++)
        own[i] = lk_host_get(&call->inputs[LABEL], row * LABEL_SIZE + i);
    bool sound = own[GROUP] >= 0 && own[GROUP] < groups && own[FIRST] >= 0 &&
                 own[FIRST] <= own[WORD] && own[WORD] + 1 <= own[END] && own[END] <= (double)words;
    if (!sound)
        return lk_fail(LK_ERR_DATA,
                       "a label is (%g, %g, %g, %g), but must be a class, one of %g groups, and "
                       "that group's range among the %" PRId64 " classes",
                       own[WORD], own[GROUP], own[FIRST], own[END], groups, words);
    for (int i = 0; i < LABEL_SIZE; i++)
        label[i] = (int64_t)own[i];
    return LK_OK;
}

/* Gives the loss within the group, and its slope for each of the group's scores. */
static double score_group(const lk_host_call *call, int64_t row, const int64_t label[],
                          double slopes[])
{
    int64_t width = call->inputs[OWN_WEIGHT].shape.dims[1];
    double top = -INFINITY, sum = 0;
    for (int64_t word = label[FIRST]; word < label[END]; word++) {
        slopes[word] = 0;
        for (int64_t i = 0; i < width; i++)
            slopes[word] += lk_host_get(&call->inputs[X], row * width + i) *
                            lk_host_get(&call->inputs[OWN_WEIGHT], word * width + i);
        top = fmax(top, slopes[word]);
    }
    double gap = top - slopes[label[WORD]];
    for (int64_t word = label[FIRST]; word < label[END]; word++)
        sum += slopes[word] = exp(slopes[word] - top);
    for (int64_t word = label[FIRST]; word < label[END]; word++)
        slopes[word] = slopes[word] / sum - (word == label[WORD]);
    return log(sum) + gap;
}

/* Adds a multiple of an input's row to a row of the last output. */
static void add_row(const lk_host_call *call, int64_t to, double factor, size_t input, int64_t from)
{
    size_t last = call->node->output_count - 1;
    int64_t width = call->inputs[OWN_WEIGHT].shape.dims[1];
    for (int64_t i = 0; i < width; i++)
        lk_host_set(call, last, to * width + i,
                    lk_value_get(call->results[last], call->outputs[last].dtype, to * width + i) +
                        factor * lk_host_get(&call->inputs[input], from * width + i));
}

static lk_status visit_row(const lk_host_call *call, int64_t row, double slopes[])
{
    int64_t label[LABEL_SIZE] = {0};
    LK_TRY(read_label(call, row, label));
    double loss = score_group(call, row, label, slopes);
    bool forward = call->node->input_count == DY;
    if (forward)
        lk_host_set(call, 0, row, loss);
    for (int64_t word = label[FIRST]; word < label[END]; word++) {
        if (forward)
            add_row(call, row, slopes[word], OWN_WEIGHT, word);
        else
            add_row(call, word, slopes[word] * lk_host_get(&call->inputs[DY], row), X, row);
    }
    return LK_OK;
}

static lk_status group_run(const lk_host_call *call)
{
    double *slopes;
    lk_status status = LK_NEW(slopes, call->inputs[OWN_WEIGHT].shape.dims[0]);
    for (int64_t row = 0; status == LK_OK && row < call->inputs[X].rows; row++)
        status = visit_row(call, row, slopes);
    free(slopes);
    return status;
}

static void group_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    static const lk_op_def op = {"group weights", .lowering = LK_LOWER_HOST, .run = group_run};
    const lk_var inputs[] = {node->inputs[X], node->inputs[LABEL], node->inputs[OWN_WEIGHT], dy[0]};
    lk_slopes_gradient(node, dy, dx);
    dx[OWN_WEIGHT] = lk_host_node(&op, inputs, DY + 1, &node->args, &inputs[OWN_WEIGHT]->type, 1);
}

static lk_var class_compose(const lk_op_call *call)
{
    static const lk_op_def op = {"within group", .lowering = LK_LOWER_HOST, .run = group_run,
                                 .gradient = group_gradient};
    lk_var x = call->inputs[X], label = call->inputs[LABEL], scores = call->inputs[EXTRA];
    int64_t groups = lk_shape_count(&scores->type.shape);
    lk_status status = check_output_layer(call);
    if (status == LK_OK && label->type.rows != x->type.rows)
        status = lk_refuse_rows(x, label);
    if (status == LK_OK && lk_shape_count(&label->type.shape) != LABEL_SIZE)
        status = lk_fail(LK_ERR_SHAPE, "the label %s must be 4 numbers", lk_var_phrase(label).text);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var group = lk_cast(lk_part(lk_flatten(label), 0, GROUP, 1), LK_INT64), outputs[2];
    lk_var one_hot = lk_cast(LK_EACH(EQUAL, lk_count_up(call->graph, LK_INT64, groups), group),
                             scores->type.dtype);
    lk_var within =
        lk_on_host(call, &op, (const lk_var[]){x, label, call->inputs[WEIGHT]}, DY,
                   &(lk_args){.value = (double)groups, .stepwise = true},
                   (const lk_type[]){{x->type.dtype, x->type.rows}, x->type}, 2, outputs);
    return LK_EACH(ADD, lk_total(lk_softmax_loss(lk_flatten(scores), one_hot, LK_ALL_AXES, 0)),
                   within);
}

#define CLASSES {"classes", LK_OPTION_COUNT, NULL, "the rows of `weight`"}, LK_INIT_OPTIONS

static const lk_op_def ops[] = {
    {"nce_loss",
     "Of (x, label, noise): noise-contrastive estimation for the scores z = `weight` x + `bias`. "
     "Each step draws k classes s in proportion to noise, a vector. With p = k noise / sum(noise) "
     "and L = log(exp(z) + p), it is L - z at the label, + sum(p L / the expected draws of s) - "
     "sum(p log(p)).",
     3, 5,
     (const lk_option[]){
         {"samples", LK_OPTION_COUNT, "32", "k"},
         {"duplicates", LK_OPTION_BOOL, "true", "whether a class may be drawn twice"},
         LK_SEED_OPTION,
         LK_INIT_OPTIONS,
         {0}},
     .needs_name = true, .compose = nce_compose, .layer = output_layer},
    {"nce_loss_given_samples",
     "Of (x, indices, log_noise), which list the right class and then k drawn ones, with their log "
     "probabilities. With d = `weight` x + `bias` - log(k) - log_noise at those, it is "
     "softplus(-d) of the first + softplus(d) of the others. An index outside the classes scores "
     "0.",
     3, 5,
     (const lk_option[]){CLASSES,
                         {"mode", LK_OPTION_WORD, "sampled",
                          "to evaluate, the full cross entropy instead, or minus the right score",
                          "sampled softmax unnormalized"},
                         {0}},
     .needs_name = true, .compose = given_samples_compose, .layer = output_layer},
    {"class_cross_entropy",
     "Of (x, label, group_scores): the cross entropy of a class's group, + that of `weight` x "
     "within the group, which runs on the host. The label is the class, its group, the group's "
     "first class, and the one after its last.",
     3, 4, (const lk_option[]){CLASSES, {0}}, .needs_name = true, .compose = class_compose,
     .layer = output_layer},
};

const lk_op_family lk_ops_sampled = {ops, LK_COUNT(ops)};

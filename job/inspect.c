/* Describing a stored model. */
#include "graph/op.h"
#include "graph/ops/totals.h"
#include "graph/parameter.h"
#include "job/cost.h"
#include "job/stored_model.h"
#include "job/text_table.h"
#include "lockstep/surgery.h"
#include "lockstep/tools.h"

static const lk_option options_table[] = {
    {"format", LK_OPTION_WORD, "text", "of the lines", "text dot"},
    {"minibatch", LK_OPTION_COUNT, "1", "the sequences that the costs are for"},
    {"steps", LK_OPTION_COUNT, "1", "of each of those"},
    LK_REQUEST_OPTIONS,
    {0},
};

typedef struct inspection {
    lk_graph *model;
    lk_log out;
    lk_signature signature;
    lk_cost running, training;
    lk_vars trainable, results; /* the latter of a training step */
    bool *counted;              /* by node: a parameter that a layer has shown */
    lk_text_table table;
} inspection;

static lk_status print_ports(inspection *in, const char *kind, const lk_ports *ports)
{
    LK_TRY(lk_text_table_add(&in->table, (const char *[]){kind, "type", "shape", "", ""}));
    for (size_t i = 0; i < ports->count; i++) {
        const lk_model_port *port = &ports->items[i];
        bool is_unused = !port->var && ports == &in->signature.inputs;
        LK_TRY(lk_text_table_add(
            &in->table,
            (const char *[]){lk_phrase_of("%zu %s", i, port->name ? port->name : "").text,
                             is_unused ? "" : port->type,
                             is_unused ? "unused" : lk_port_shape_text(port).text, "", ""}));
    }
    lk_text_table_print(&in->table, &in->out);
    return LK_OK;
}

/* One that layers share counts for the first. */
static int64_t new_parameters(const inspection *in, const lk_node *node)
{
    int64_t count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const lk_node *input = node->inputs[i]->node;
        if (input->op == &lk_op_parameter && lk_parameter_is_trainable(input) &&
            !in->counted[input->id])
            count += lk_shape_count(&input->outputs[0].type.shape);
        in->counted[input->id] = true;
    }
    return count;
}

static lk_status print_layers(inspection *in)
{
    LK_TRY(lk_text_table_add(&in->table,
                             (const char *[]){"layer", "op", "sample", "parameters", "FLOPs"}));
    for (size_t n = 0; n < in->model->nodes.count; n++) {
        lk_node *node = in->model->nodes.items[n];
        if (!node->input_count || !lk_node_is_live(node, in->signature.uses))
            continue;
        int64_t parameters = new_parameters(in, node), flops = in->running.flops_by_node[n];
        if (node->name || parameters || flops)
            LK_TRY(lk_text_table_add(
                &in->table,
                (const char *[]){node->name ? node->name : "-", lk_var_op(node->outputs),
                                 lk_dims_text(&node->outputs[0].type.shape).text,
                                 lk_count_text(parameters).text, lk_count_text(flops).text}));
    }
    lk_text_table_print(&in->table, &in->out);
    return LK_OK;
}

static lk_status print_parameters(inspection *in)
{
    int64_t counts[2] = {0}, bytes = 0;
    for (size_t i = 0; i < in->model->parameters.count; i++) {
        lk_var parameter = in->model->parameters.items[i];
        bool is_trainable = lk_parameter_is_trainable(parameter->node);
        if (!in->signature.uses[parameter->id])
            continue;
        counts[is_trainable] += lk_shape_count(&parameter->type.shape);
        bytes += lk_parameter_bytes(parameter->node);
        if (is_trainable)
            LK_TRY(LK_PUSH(in->trainable, parameter));
    }
    lk_say(&in->out, "parameters: %s trainable and %s others, in %s", lk_count_text(counts[1]).text,
           lk_count_text(counts[0]).text, lk_bytes_text(bytes).text);
    return LK_OK;
}

/* As if the loss were the sum of all real outputs' squares. */
static lk_status estimate_training(inspection *in)
{
    lk_var loss = NULL;
    for (size_t i = 0; i < in->signature.roots.count; i++) {
        lk_var output = in->signature.roots.items[i];
        loss = lk_dtype_is_real(output->type.dtype) ? lk_add_products(loss, output, output) : loss;
    }
    in->results.count = in->trainable.count;
    LK_TRY(LK_RESERVE(in->results, in->results.count + 1));
    LK_TRY(lk_gradients(loss, in->trainable.items, in->trainable.count, in->results.items));
    in->results.items[in->results.count++] = loss;
    return lk_cost_estimate(&in->results, &in->training);
}

static void print_cost(const inspection *in, const char *of, const lk_cost *cost)
{
    lk_say(&in->out, "%s: %s FLOPs, and %s of memory besides the parameters", of,
           lk_count_text(cost->flops).text, lk_bytes_text(cost->bytes).text);
}

static lk_status describe(inspection *in)
{
    LK_TRY(lk_signature_read(in->model, NULL, &in->signature));
    LK_TRY(LK_NEW(in->running.flops_by_node, in->model->nodes.count));
    LK_TRY(LK_NEW(in->counted, in->model->nodes.count));
    bool has_steps = false;
    for (size_t i = 0; i < in->signature.inputs.count; i++) {
        const lk_model_port *port = &in->signature.inputs.items[i];
        has_steps = has_steps || lk_var_is_sequence(port->var) || lk_has_free_axis(&port->shape);
        if (port->whole && port->var)
            in->running.batch = in->training.batch = 1;
    }
    if (in->signature.roots.count)
        LK_TRY(lk_cost_estimate(&in->signature.roots, &in->running));
    LK_TRY(print_ports(in, "input", &in->signature.inputs));
    LK_TRY(print_ports(in, "output", &in->signature.outputs));
    LK_TRY(print_layers(in));
    LK_TRY(print_parameters(in));
    lk_say(&in->out, "minibatch: %s%s%s", lk_count_text(in->running.batch).text,
           has_steps ? ", of length " : "", has_steps ? lk_count_text(in->running.steps).text : "");
    print_cost(in, "prediction", &in->running);
    if (in->trainable.count && estimate_training(in) == LK_OK)
        print_cost(in, "gradients", &in->training);
    return LK_OK;
}

lk_status lk_model_inspect(const char *model, const char *options, lk_log_fn *each, void *user)
{
    if (!model || !each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_inspect: the model or each is NULL");
    lk_model_request request = {0};
    inspection in = {.out = {each, user}, .table.numbers_from = 3};
    lk_status status = lk_model_request_read(&request, options, options_table, "an inspection");
    if (status == LK_OK)
        status = lk_stored_model_open(model, &request, &in.model);
    in.running = in.training =
        (lk_cost){lk_get_int(request.options, "minibatch"), lk_get_int(request.options, "steps")};
    in.training.training = true;
    if (status == LK_OK)
        status = lk_text_is(request.options, "format", "dot")
                     ? lk_graph_print(in.model->outputs.items, in.model->outputs.count,
                                      "format: dot", each, user)
                     : describe(&in);
    lk_text_table_free(&in.table);
    free(in.counted);
    free(in.running.flops_by_node);
    free(in.trainable.items);
    free(in.results.items);
    lk_signature_free(&in.signature);
    lk_graph_destroy(in.model);
    lk_model_request_free(&request);
    return status;
}

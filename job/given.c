#include "job/given.h"

#include "base/json.h"
#include "graph/op.h"
#include "graph/parameter.h"

#include <inttypes.h>

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? lk_hash(hash, text, strlen(text) + 1) : hash;
}

/* Defaults are left out, since a later release may have more of them. */
static lk_status hash_attrs(uint64_t *hash, const lk_attr *attrs)
{
    lk_bytes text = {0};
    lk_attr set = {.kind = LK_ATTR_MAP};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && attrs && i < attrs->children.count; i++)
        if (!attrs->children.items[i]->is_default)
            status = LK_PUSH(set.children, attrs->children.items[i]);
    if (status == LK_OK && (status = lk_json_write(&set, false, &text)) == LK_OK)
        *hash = hash_text(*hash, text.items);
    free(set.children.items);
    free(text.items);
    return status;
}

/* A variable's hash covers all that it is computed from, and no other node of its graph. */
static lk_status hash_node(const lk_node *node, uint64_t hashes[])
{
    uint64_t hash = hash_text(hash_text(0, node->op->name), node->name);
    LK_TRY(hash_attrs(&hash, node->attrs));
    for (size_t i = 0; i < node->input_count; i++)
        hash = lk_hash(hash, &hashes[node->inputs[i]->id], sizeof hash);
    for (size_t i = 0; i < node->output_count; i++) {
        const lk_type *type = &node->outputs[i].type;
        hash = hash_text(hash_text(hash, lk_dtype_name(type->dtype)),
                         lk_shape_text(&type->shape).text);
        hashes[node->outputs[i].id] = hash;
    }
    return LK_OK;
}

static lk_status describe_graph(lk_attr *settings, const char *key, const lk_graph *graph,
                                const lk_var roots[], size_t count)
{
    size_t *uses;
    uint64_t *hashes, all = 0;
    LK_TRY(lk_graph_count_uses(graph, roots, count, &uses));
    lk_status status = LK_NEW(hashes, graph->variable_count);
    for (size_t i = 0; status == LK_OK && i < graph->nodes.count; i++) {
        const lk_node *node = graph->nodes.items[i];
        if (lk_node_is_live(node, uses) && (status = hash_node(node, hashes)) == LK_OK)
            all = lk_hash(all, &hashes[node->outputs[0].id], sizeof all);
    }
    free(hashes);
    free(uses);
    LK_TRY(status);
    return lk_attr_put(settings, key, lk_attr_text(lk_phrase_of("graph %016" PRIx64, all).text));
}

static lk_status list_inputs(lk_vars *inputs, const lk_var roots[], size_t count)
{
    const lk_graph *graph = roots[0]->graph;
    size_t *uses;
    LK_TRY(lk_graph_count_uses(graph, roots, count, &uses));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < graph->nodes.count; i++) {
        const lk_node *node = graph->nodes.items[i];
        if (node->op == &lk_op_input && lk_node_is_live(node, uses))
            status = LK_PUSH(*inputs, lk_output(node, 0));
    }
    free(uses);
    return status;
}

static lk_status take_objective(lk_given *given, const lk_given_desc *desc)
{
    lk_objective *objective = &given->objective;
    if (desc->metric_count > LK_MAX_METRICS || (desc->metric_count && !desc->metrics))
        return lk_fail(LK_ERR_ARGUMENT, "%s takes an array of up to %d metrics", desc->owner,
                       LK_MAX_METRICS);
    lk_var scored[1 + LK_MAX_METRICS] = {desc->loss};
    for (size_t i = 0; i < desc->metric_count; i++)
        scored[1 + i] = objective->metrics[i] = desc->metrics[i];
    LK_TRY(lk_vars_check(scored, 1 + desc->metric_count));
    for (size_t i = 0; i <= desc->metric_count; i++)
        if (!scored[i]->type.rows)
            return lk_fail(LK_ERR_SHAPE,
                           "%s depends on no input, but must have a value for each sample",
                           i ? "a metric" : "the loss");
    objective->loss = desc->loss;
    objective->metric_count = desc->metric_count;
    return list_inputs(&given->inputs, scored, 1 + desc->metric_count);
}

static lk_status prepare(lk_given *given, lk_comm *comm, const lk_given_desc *desc)
{
    LK_TRY(take_objective(given, desc));
    LK_TRY(LK_NEW(given->job, 1));
    given->job->comm = comm;
    LK_TRY(lk_options_parse(desc->options, &given->job->settings));
    lk_attr *settings = given->job->settings;
    const lk_graph *graph = desc->loss->graph;
    LK_TRY(lk_job_check_part(settings, desc->keys, desc->more, desc->owner));
    lk_attr *distributed = lk_attr_get(settings, "distributed");
    if (lk_attr_get(distributed, "timeout")->is_default)
        LK_TRY(lk_attr_put(distributed, "timeout", lk_attr_real(lk_comm_timeout(comm))));
    LK_TRY(lk_attr_put(settings, "seed", lk_attr_int((int64_t)graph->seed)));
    if (graph->mixed) /* the graph's hash shows the other precisions */
        LK_TRY(lk_attr_put(settings, "precision", lk_attr_text("bfloat16")));
    LK_TRY(describe_graph(settings, "model", graph, &desc->loss, 1));
    return describe_graph(settings, "metric", graph, desc->metrics, desc->metric_count);
}

lk_status lk_given_open(lk_given *given, lk_comm *comm, const lk_given_desc *desc)
{
    LK_TRY(lk_comm_agree(comm, prepare(given, comm, desc)));
    return lk_settings_check_same(comm, given->job->settings,
                                  "its graph or options are not rank 0's",
                                  "make the same calls on all ranks");
}

void lk_given_free(lk_given *given)
{
    lk_job_destroy(given->job);
    free(given->inputs.items);
}

/* The parameters that the loss does not use are no part of the hashes that the ranks compared. */
static lk_status realize_all(lk_comm *comm, const lk_graph *graph)
{
    uint64_t own = 0;
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < graph->parameters.count; i++) {
        lk_node *node = graph->parameters.items[i]->node;
        int64_t bytes = lk_parameter_bytes(node);
        own = lk_hash(hash_text(own, node->name), &bytes, sizeof bytes);
        status = lk_parameter_realize(node);
    }
    LK_TRY(lk_comm_agree(comm, status));
    uint64_t first = own;
    LK_TRY(lk_comm_broadcast_value(comm, &first, sizeof first));
    return lk_comm_agree(
        comm, first == own
                  ? LK_OK
                  : lk_fail(LK_ERR_MISMATCH, "its graph has other parameters than rank 0's"));
}

lk_status lk_given_share_parameters(const lk_given *given)
{
    lk_comm *comm = given->job->comm;
    const lk_graph *graph = given->objective.loss->graph;
    LK_TRY(realize_all(comm, graph));
    for (size_t i = 0; i < graph->parameters.count; i++) {
        lk_node *node = graph->parameters.items[i]->node;
        node->revision++;
        LK_TRY(lk_comm_broadcast_value(comm, node->values, (size_t)lk_parameter_bytes(node)));
    }
    return LK_OK;
}

static lk_status check_complete(const lk_given *given, const lk_var inputs[], size_t count)
{
    for (size_t i = 0; i < given->inputs.count; i++) {
        size_t values = 0;
        for (size_t k = 0; k < count; k++)
            values += inputs[k] == given->inputs.items[i];
        if (values != 1)
            return lk_fail(LK_ERR_ARGUMENT, "the input '%s' has %s",
                           lk_var_name(given->inputs.items[i]), values ? "two values" : "no value");
    }
    return LK_OK;
}

static lk_status open_data(lk_given_data *data, const lk_given *given, const lk_var inputs[],
                           const lk_value *const values[], size_t count)
{
    if (!count || !inputs || !values)
        return lk_fail(LK_ERR_ARGUMENT, "the data have no inputs, or no values");
    LK_TRY(lk_vars_check(inputs, count));
    for (size_t i = 0; i < count; i++) {
        if (inputs[i]->node->op != &lk_op_input || inputs[i]->graph != given->objective.loss->graph)
            return lk_fail(LK_ERR_ARGUMENT, "variable %zu is no input of the loss's graph", i);
        if (!values[i])
            return lk_fail(LK_ERR_ARGUMENT, "the value of '%s' is NULL", lk_var_name(inputs[i]));
    }
    LK_TRY(check_complete(given, inputs, count));
    /* In the graph's order, so that all datasets have the same fields. */
    for (size_t i = 0; i < given->inputs.count; i++) {
        size_t k = 0;
        while (inputs[k] != given->inputs.items[i])
            k++;
        LK_TRY(LK_PUSH(data->fields, lk_field_of(inputs[k])));
        LK_TRY(LK_PUSH(data->values, values[k]));
    }
    return lk_dataset_of_values(data->fields.items, data->values.items, data->fields.count,
                                &data->dataset);
}

lk_status lk_given_data_open(lk_given_data *data, const lk_given *given, const lk_var inputs[],
                             const lk_value *const values[], size_t count)
{
    lk_given_data fresh = {0};
    lk_status status = open_data(&fresh, given, inputs, values, count);
    lk_given_data_free(status == LK_OK ? data : &fresh);
    if (status == LK_OK)
        *data = fresh;
    return status;
}

void lk_given_data_free(lk_given_data *data)
{
    if (!data->is_borrowed)
        lk_dataset_close(data->dataset);
    free(data->fields.items);
    free(data->values.items);
    *data = (lk_given_data){0};
}

const lk_report *lk_report_fill(lk_held_report *held, lk_report_kind kind, const lk_scores *scores,
                                size_t metric_count)
{
    lk_report *report = &held->report;
    report->size = sizeof *report;
    report->kind = kind;
    report->samples = (int64_t)scores->loss.samples;
    report->loss = lk_tally_mean(scores->loss);
    report->metric_count = metric_count;
    report->metrics = held->metrics;
    for (size_t i = 0; i < metric_count; i++)
        held->metrics[i] = lk_tally_mean(scores->metrics[i]);
    return report;
}

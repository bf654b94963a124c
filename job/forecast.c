#include "job/forecast.h"

#include "graph/op.h"
#include "graph/parameter.h"
#include "job/text_table.h"
#include "lockstep/surgery.h"

static lk_phrase batch_shape_text(lk_var var)
{
    lk_phrase sample = lk_dims_text(&var->type.shape);
    char axes[2 * LK_AXIS_NAME_SIZE + 32];
    lk_var_axes(var, axes, sizeof axes);
    return lk_phrase_of("%s%s%s", sample.text, *axes ? " over " : "", axes);
}

/* Inputs and layers have names, and the nodes inside a layer have none. */
static lk_status print_layers(const lk_graph *graph, lk_text_table *table, const lk_log *out)
{
    LK_TRY(
        lk_text_table_add(table, (const char *[LK_TEXT_COLUMNS]){"layer", "op", "type", "shape"}));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        lk_node *node = graph->nodes.items[i];
        if (node->name && node->op != &lk_op_parameter)
            LK_TRY(lk_text_table_add(
                table, (const char *[LK_TEXT_COLUMNS]){node->name, lk_var_op(node->outputs),
                                                       lk_dtype_name(node->outputs->type.dtype),
                                                       batch_shape_text(node->outputs).text}));
    }
    lk_text_table_print(table, out);
    return LK_OK;
}

static lk_status print_parameters(const lk_rig *rig, lk_text_table *table, const lk_log *out)
{
    const lk_vars *parameters = &rig->network.graph->parameters;
    const lk_replica *replica = lk_training_replica(rig->training);
    LK_TRY(
        lk_text_table_add(table, (const char *[]){"parameter", "shape", "trained", "", "values"}));
    for (size_t i = 0; i < replica->parameter_count; i++) {
        lk_var parameter = parameters->items[i];
        const lk_shape *shape = &parameter->type.shape;
        LK_TRY(lk_text_table_add(
            table, (const char *[]){parameter->node->name, lk_shape_text(shape).text,
                                    lk_replica_trains(replica, parameter->node) ? "yes" : "no", "",
                                    lk_count_text(lk_shape_count(shape)).text}));
    }
    lk_text_table_print(table, out);
    return LK_OK;
}

static lk_status print_data(const lk_rig *rig, lk_text_table *table, const lk_log *out)
{
    LK_TRY(lk_text_table_add(table, (const char *[]){"data", "", "", "", "sequences"}));
    for (int split = 0; split < LK_SPLITS; split++)
        if (rig->data[split])
            LK_TRY(lk_text_table_add(
                table, (const char *[]){lk_split_name(split), "", "", "",
                                        lk_count_text(lk_dataset_count(rig->data[split])).text}));
    lk_text_table_print(table, out);
    return LK_OK;
}

static lk_status print_memory(const lk_rig *rig, lk_text_table *table, const lk_log *out)
{
    lk_memory_plan plan = lk_training_memory(rig->training);
    const struct {
        const char *of;
        int64_t bytes;
    } rows[] = {
        {"parameters", plan.parameters},
        {"gradients, learner and checkpoint", plan.need.learning},
        {"a worker's samples and activations", plan.need.samples},
        {"in all", plan.parameters + plan.need.learning + plan.need.samples},
        {"available", plan.available},
    };
    lk_phrase title = lk_phrase_of("memory of rank 0, on its %s", rig->device->backend->name);
    LK_TRY(lk_text_table_add(table, (const char *[LK_TEXT_COLUMNS]){title.text}));
    for (size_t i = 0; i < LK_COUNT(rows); i++)
        LK_TRY(lk_text_table_add(
            table, (const char *[]){rows[i].of, "", "", "", lk_bytes_text(rows[i].bytes).text}));
    lk_text_table_print(table, out);
    return LK_OK;
}

static lk_status print_tables(const lk_rig *rig, lk_text_table *table, const lk_log *out)
{
    LK_TRY(print_layers(rig->network.graph, table, out));
    LK_TRY(print_parameters(rig, table, out));
    LK_TRY(print_data(rig, table, out));
    return print_memory(rig, table, out);
}

lk_status lk_forecast_print(const lk_rig *rig, const char *folder, const lk_log *out)
{
    lk_text_table table = {.numbers_from = LK_TEXT_COLUMNS - 1};
    lk_status status = print_tables(rig, &table, out);
    lk_text_table_free(&table);
    LK_TRY(status);
    int64_t taken = lk_training_progress(rig->training)->at.steps;
    int64_t left = lk_training_is_over(rig->training) ? 0 : rig->timetable.steps - taken;
    lk_say(out, "The job is sound. It would %s%s, and take %s%s step%s, into %s.",
           taken ? "resume from step " : "start afresh", taken ? lk_count_text(taken).text : "",
           rig->timetable.dealer.batching.in_tokens ? "about " : "", lk_count_text(left).text,
           left == 1 ? "" : "s", folder);
    return LK_OK;
}

/* The search for cycles runs on a skeleton: a graph with a node for each of the model's. */
#include "formats/cntk/order.h"

#include "graph/op.h"

static size_t source_of(const lk_cntk_model *model, size_t n, size_t operand)
{
    return (size_t)(model->nodes[n].operands.items[operand]->node - model->nodes);
}

static lk_status build_skeleton(const lk_cntk_model *model, lk_graph *skeleton)
{
    struct lk_variable stand_in = {.node = &(lk_node){0}};
    lk_vars inputs = {0};
    lk_status status = LK_OK;
    for (size_t n = 0; status == LK_OK && n < model->count; n++) {
        size_t count = model->nodes[n].operands.count;
        while (status == LK_OK && inputs.count < count)
            status = LK_PUSH(inputs, &stand_in);
        if (status == LK_OK)
            status = lk_var_status(
                lk_node_add(skeleton, &lk_op_alias, inputs.items, count, NULL, &(lk_type){0}, 1));
    }
    free(inputs.items);
    lk_node **nodes = skeleton->nodes.items;
    for (size_t n = 0; status == LK_OK && n < model->count; n++)
        for (size_t i = 0; i < nodes[n]->input_count; i++)
            nodes[n]->inputs[i] = nodes[source_of(model, n, i)]->outputs;
    return status;
}

/* A loop is cut where its delays read. The file may have no shape for such a place; then the loop
 * is also cut where the file is: at the operands that point ahead. A cut edge points at its own
 * node, which orders nothing. */
static lk_status cut_loops(const lk_cntk_model *model, const size_t loop_of[], lk_graph *skeleton)
{
    bool *lacks_shape;
    LK_TRY(LK_NEW(lacks_shape, model->count));
    for (size_t n = 0; n < model->count; n++) {
        const lk_cntk_node *node = &model->nodes[n];
        if (lk_cntk_is_delay(node) && node->operands.count && !node->operands.items[0]->has_shape)
            lacks_shape[loop_of[n]] = true;
    }
    for (size_t n = 0; n < model->count; n++) {
        const lk_cntk_node *node = &model->nodes[n];
        for (size_t i = 0; i < node->operands.count; i++)
            if (node->operands.items[i]->has_shape &&
                ((lk_cntk_is_delay(node) && i == 0) ||
                 (lacks_shape[loop_of[n]] && source_of(model, n, i) > n)))
                skeleton->nodes.items[n]->inputs[i] = skeleton->nodes.items[n]->outputs;
    }
    free(lacks_shape);
    return LK_OK;
}

static lk_status order_by(const lk_cntk_model *model, lk_graph *skeleton, lk_components *found,
                          lk_components *cut)
{
    size_t *placed;
    LK_TRY(build_skeleton(model, skeleton));
    LK_TRY(lk_components_find(skeleton, NULL, 0, false, found));
    LK_TRY(cut_loops(model, found->of, skeleton));
    LK_TRY(lk_components_find(skeleton, NULL, 0, false, cut));
    LK_TRY(LK_NEW(placed, model->count));
    for (size_t i = 0; i < model->count; i++) {
        size_t start = found->of[cut->order[i]];
        found->order[start + placed[start]++] = cut->order[i];
    }
    free(placed);
    return LK_OK;
}

lk_status lk_cntk_order(const lk_cntk_model *model, lk_components *found)
{
    lk_graph *skeleton;
    lk_components cut = {0};
    LK_TRY(lk_graph_new(0, LK_FLOAT32, &skeleton));
    lk_status status = order_by(model, skeleton, found, &cut);
    lk_components_free(&cut);
    lk_graph_destroy(skeleton);
    return status;
}

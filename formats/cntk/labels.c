/* CNTK's names need not be unique, and a graph's must be. A node is NAME if no other wants that,
 * else NAME.UID; with no name it is UID. A parameter of a named block wants BLOCK.NAME. Jobs bind
 * inputs by name, so those yield only to each other. */
#include "formats/cntk/model.h"

#include <string.h>

static lk_status want_label(lk_cntk_node *node, lk_table *first, bool shared[],
                            const lk_cntk_node *nodes)
{
    node->label = !node->name   ? lk_format("%s", node->uid)
                  : node->owner ? lk_format("%s.%s", node->owner, node->name)
                                : lk_format("%s", node->name);
    if (!node->label)
        return LK_ERR_NOMEM;
    const lk_cntk_node *rival = lk_table_get(first, node->label, strlen(node->label));
    if (!rival)
        return lk_table_put(first, node->label, strlen(node->label), node);
    shared[node - nodes] = true;
    shared[rival - nodes] |= rival->kind != LK_CNTK_INPUT || node->kind == LK_CNTK_INPUT;
    return LK_OK;
}

static lk_status label_all(lk_cntk_model *model, lk_table *first, bool shared[])
{
    for (int inputs = 1; inputs >= 0; inputs--)
        for (size_t n = 0; n < model->count; n++)
            if (model->nodes[n].is_live && (model->nodes[n].kind == LK_CNTK_INPUT) == inputs)
                LK_TRY(want_label(&model->nodes[n], first, shared, model->nodes));
    for (size_t n = 0; n < model->count; n++) {
        lk_cntk_node *node = &model->nodes[n];
        if (!shared[n] || !node->name)
            continue;
        char *wanted = node->label;
        node->label = lk_format("%s.%s", wanted, node->uid);
        free(wanted);
        if (!node->label)
            return LK_ERR_NOMEM;
    }
    return LK_OK;
}

lk_status lk_cntk_label_nodes(lk_cntk_model *model)
{
    lk_table first = {0};
    bool *shared;
    LK_TRY(LK_NEW(shared, model->count));
    lk_status status = label_all(model, &first, shared);
    free(shared);
    lk_table_free(&first);
    return status;
}

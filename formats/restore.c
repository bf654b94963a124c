/* Taking a stored model's values into a graph of the same structure, whatever its names. */
#include "graph/cycles.h"
#include "graph/inference.h"
#include "graph/parameter.h"
#include "lockstep/model.h"

typedef struct pair {
    lk_node *own, *stored;
} pair;

typedef struct matching {
    lk_node **stored_of, **own_of; /* by node */
    LK_LIST(pair) pairs;
} matching;

/* Those that say nothing of the structure. The last two are restored. */
static const char *const incidental[] = {"init", "trainable", "frozen", "rate", "seed"};
enum { FIRST_RESTORED = 3 };

static lk_status refuse(pair p, const char *difference)
{
    return lk_fail(LK_ERR_MISMATCH, "the graph has %s where the file has %s: %s",
                   lk_node_phrase(p.own).text, lk_node_phrase(p.stored).text, difference);
}

static lk_status match(matching *m, lk_var own, lk_var stored)
{
    pair p = {lk_settled(own)->node, stored->node};
    if (m->stored_of[p.own->id] == p.stored)
        return LK_OK;
    if (m->stored_of[p.own->id] || m->own_of[p.stored->id])
        return refuse(p, "one of them is shared, and the other is not");
    m->stored_of[p.own->id] = p.stored;
    m->own_of[p.stored->id] = p.own;
    return LK_PUSH(m->pairs, p);
}

static lk_status compare_attributes(pair p)
{
    lk_attr *attrs[] = {lk_attr_copy(p.stored->attrs), lk_attr_copy(p.own->attrs)};
    lk_phrase difference;
    lk_status status = attrs[0] && attrs[1] ? LK_OK : LK_ERR_NOMEM;
    for (size_t i = 0; status == LK_OK && i < 2 * LK_COUNT(incidental); i++)
        lk_attr_remove(attrs[i % 2], incidental[i / 2]);
    if (status == LK_OK && lk_attr_differs(attrs[0], attrs[1], &difference))
        status = refuse(p, difference.text);
    lk_attr_free(attrs[0]);
    lk_attr_free(attrs[1]);
    return status;
}

static lk_status compare(matching *m, pair p)
{
    LK_TRY(lk_check_closed(p.own));
    if (p.own->op != p.stored->op || p.own->input_count != p.stored->input_count)
        return refuse(p, "their ops or their numbers of inputs differ");
    if (p.own->outputs[0].type.dtype != p.stored->outputs[0].type.dtype)
        return refuse(p, "their value types differ");
    LK_TRY(compare_attributes(p));
    for (size_t i = 0; i < p.own->input_count; i++)
        LK_TRY(match(m, p.own->inputs[i], p.stored->inputs[i]));
    return p.own->target ? match(m, p.own->target, p.stored->target) : LK_OK;
}

static lk_status take_values(pair p)
{
    for (size_t i = FIRST_RESTORED; i < LK_COUNT(incidental); i++) {
        const lk_attr *stored = lk_attr_get(p.stored->attrs, incidental[i]);
        if (stored || lk_attr_get(p.own->attrs, incidental[i]))
            LK_TRY(lk_attr_put(p.own->attrs, incidental[i],
                               stored ? lk_attr_copy(stored) : lk_attr_new(LK_ATTR_NULL)));
    }
    if (p.own->op != &lk_op_parameter)
        return LK_OK;
    return lk_parameter_write(p.own->outputs, p.stored->values,
                              (size_t)lk_parameter_bytes(p.stored));
}

static lk_status restore(matching *m, const lk_var outputs[], size_t count, const lk_graph *stored)
{
    if (count != stored->outputs.count)
        return lk_fail(LK_ERR_MISMATCH, "the file has %zu outputs, not %zu", stored->outputs.count,
                       count);
    LK_TRY(LK_NEW(m->stored_of, outputs[0]->graph->nodes.count));
    LK_TRY(LK_NEW(m->own_of, stored->nodes.count));
    for (size_t i = 0; i < count; i++)
        LK_TRY(match(m, outputs[i], stored->outputs.items[i]));
    for (size_t i = 0; i < m->pairs.count; i++)
        LK_TRY(compare(m, m->pairs.items[i]));
    for (size_t i = 0; i < m->pairs.count; i++)
        LK_TRY(take_values(m->pairs.items[i]));
    return LK_OK;
}

lk_status lk_model_restore(const lk_var outputs[], size_t count, const char *path)
{
    lk_graph *stored;
    matching m = {0};
    LK_TRY(lk_vars_check(outputs, count));
    LK_TRY(lk_model_load(path, &stored));
    lk_status status = restore(&m, outputs, count, stored);
    lk_graph_destroy(stored);
    free(m.stored_of);
    free(m.own_of);
    free(m.pairs.items);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", path);
}

/* Builds the nodes of a graph in their order, and keeps their values by name. */
#include "formats/onnx/import.h"

void lk_onnx_define(lk_onnx_walk *walk, const char *name, lk_expr value)
{
    lk_builder *b = &walk->builder;
    if (!*name)
        return;

    if (lk_builder_check(b, lk_table_put(&walk->values, name, strlen(name), value)) && !walk->depth)
        lk_builder_check(b, LK_PUSH(walk->named, (lk_onnx_named){name, value}));
}

/* An initialiser comes about at its first use, so parameters lie in the order of their layers. */
lk_expr lk_onnx_value(lk_onnx_walk *walk, const char *name)
{
    lk_builder *b = &walk->builder;
    lk_expr value = lk_table_get(&walk->values, name, strlen(name));
    if (value)
        return value;
    const Onnx__Tensor *initializer = lk_onnx_role_of(walk->file, name).initializer;
    if (!initializer)
        return lk_builder_fail(
            b,
            "'%s' is no input, no initialiser, and no output of an earlier node; "
            "the graph is incomplete, out of order or cyclic",
            name);
    value = lk_onnx_tensor(walk, initializer, name);
    lk_onnx_define(walk, name, value);
    return value;
}

static void read_inputs(lk_onnx_node *n)
{
    enum { MOST_ATTRIBUTES = 64 };
    const lk_onnx_op *op = n->op;
    if (n->proto->n_attribute > MOST_ATTRIBUTES)
        lk_onnx_fail(n, "it has %zu attributes", n->proto->n_attribute);
    if (n->in_count < op->min_inputs || n->in_count > op->max_inputs)
        lk_onnx_fail(n, "it cannot have %zu inputs", n->in_count);
    for (size_t i = 0; i < n->in_count && !lk_onnx_failed(n); i++) {
        const char *name = n->proto->input[i];
        if (*name)
            n->in[i] = lk_onnx_value(n->walk, name);
        else if (i < op->min_inputs || (op->max_inputs == LK_ONNX_MANY && op->min_inputs))
            lk_onnx_fail(n, "it lacks input %zu", i);
    }
}

static void define_outputs(lk_onnx_node *n)
{
    const Onnx__Node *proto = n->proto;
    for (size_t i = 0; i < proto->n_attribute; i++)
        if (!n->is_read[i])
            lk_onnx_fail(n, "its attribute '%s' is not supported",
                         lk_onnx_text(proto->attribute[i]->name));
    for (size_t i = 0; i < n->out_count; i++) {
        if (n->out[i])
            lk_onnx_define(n->walk, proto->output[i], n->out[i]);
        else if (lk_onnx_gives(n, i))
            lk_onnx_fail(n, "its output %zu is not supported", i);
    }
    /* A node's own name serves for its first output too, unless a tensor has that name. */
    const char *name = lk_onnx_text(proto->name);
    if (!n->walk->depth && !lk_table_get(&n->walk->values, name, strlen(name)) &&
        (!lk_onnx_role_of(n->walk->file, name).needed ||
         lk_onnx_is_wanted(n->walk->file->import, name)))
        lk_onnx_define(n->walk, name, n->out[0]);
}

static void build_node(lk_onnx_walk *walk, const Onnx__Node *proto)
{
    lk_builder *b = &walk->builder;
    lk_onnx_node n = {walk, b, proto, lk_onnx_op_of(proto), walk->file->opset};
    n.in_count = proto->n_input;
    n.out_count = proto->n_output;
    n.in = lk_builder_alloc(b, (int64_t)n.in_count + LK_ONNX_MOST_INPUTS, sizeof(lk_expr));
    n.out = lk_builder_alloc(b, (int64_t)n.out_count + LK_ONNX_MOST_INPUTS, sizeof(lk_expr));
    n.is_read = lk_builder_alloc(b, (int64_t)proto->n_attribute, sizeof(bool));
    if (!n.op) /* the survey passed it by, since only an earlier node needs it */
        lk_builder_fail(b, "it is not supported");
    else if (n.in && n.out && n.is_read) {
        read_inputs(&n);
        if (lk_builder_failed(b))
            return;
        lk_expr first = n.op->rule(&n);
        n.out[0] = first;
        define_outputs(&n);
    }
}

void lk_onnx_walk_nodes(lk_onnx_walk *walk, const Onnx__Graph *graph)
{
    lk_builder *b = &walk->builder;
    for (size_t i = 0; i < graph->n_node && !lk_builder_failed(b); i++) {
        const Onnx__Node *node = graph->node[i];
        if (!lk_builder_spend(b, 64 * (int64_t)(1 + node->n_output)) ||
            !lk_onnx_node_is_needed(walk->file, node))
            continue;
        build_node(walk, node);
        if (!lk_builder_failed(b))
            continue;
        lk_status status = lk_error_raise(&b->error);
        lk_error_keep(&b->error, lk_fail_context(status, "the %.60s that gives '%.200s'",
                                                 lk_onnx_text(node->op_type), node->output[0]));
    }
}

const Onnx__Graph *lk_onnx_body(lk_onnx_node *n, const char *name)
{
    const Onnx__Attribute *attribute = lk_onnx_attribute(n, name);
    const Onnx__Graph *body = lk_table_get(&n->walk->file->bodies, &attribute, sizeof(void *));
    if (!body)
        lk_onnx_fail(n, "it lacks the graph '%s'", name);
    return body;
}

lk_expr *lk_onnx_call(lk_onnx_node *n, const Onnx__Graph *body, const lk_expr inputs[],
                      size_t count)
{
    lk_onnx_walk *walk = n->walk;
    if (body->n_input != count)
        lk_onnx_fail(n, "its graph takes %zu inputs, not %zu", body->n_input, count);
    lk_builder_spend(n->builder, 256 * (int64_t)(1 + count));
    lk_expr *outputs = lk_builder_alloc(n->builder, (int64_t)body->n_output, sizeof(lk_expr));
    if (!outputs)
        return NULL;
    walk->depth++;
    for (size_t i = 0; i < count; i++)
        lk_onnx_define(walk, lk_onnx_text(body->input[i]->name), inputs[i]);
    lk_onnx_walk_nodes(walk, body);
    for (size_t i = 0; i < body->n_output; i++)
        outputs[i] = lk_onnx_value(walk, lk_onnx_text(body->output[i]->name));
    walk->depth--;
    return lk_onnx_failed(n) ? NULL : outputs;
}

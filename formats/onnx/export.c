/* The course of an export: inlining, the model's inputs, its nodes, and its outputs. */
#include "formats/onnx/export.h"

#include "formats/onnx/export_state.h"
#include "graph/cycles.h"
#include "graph/ops/math.h"
#include "graph/ops/move.h"
#include "graph/parameter.h"
#include "lockstep/model.h"

/* Marks the value of a user's named node, so that its tensor can have that name. */
static const lk_op_def label = {.name = "label", .lowering = LK_LOWER_VIEW};

static bool inline_op(lk_rewrite *r)
{
    const lk_node *node = r->node;
    lk_op_call call = {r->graph,  node->op,          node->name, node->attrs,
                       r->inputs, node->input_count, node};
    lk_var y = lk_export_keep_layer(&call);
    y = y ? y : lk_export_keep_recurrent(&call);
    if (y)
        lk_replace(r, y);
    else
        lk_inline_ops(r);
    y = r->outputs[0];
    if (node->name && node->input_count && !node->target && !lk_poisoned(y))
        lk_replace(r, lk_node_add(r->graph, &label, &y, 1, NULL, &y->type, 1));
    return true;
}

static bool has_classes(lk_var x)
{
    return x->node->op == &lk_op_input && lk_attr_get(x->node->attrs, "classes");
}

static lk_var indices_of(lk_graph *graph, lk_var input)
{
    lk_var leaf =
        lk_node_add(graph, &lk_op_input, NULL, 0, NULL, &(lk_type){LK_INT64, input->type.rows}, 1);
    if (!lk_poisoned(leaf))
        leaf->node->origin = input->node;
    return leaf;
}

/* An embedding looks its rows up. For all else the one-hot vectors are made. */
static bool inline_with_indices(lk_rewrite *r)
{
    lk_var own = lk_output(r->node, 0);
    if (r->node->op == &lk_op_embedding && has_classes(r->node->inputs[0]))
        return lk_replace(r, lk_take(r->inputs[1], 0, indices_of(r->graph, r->node->inputs[0])));
    if (!has_classes(own))
        return inline_op(r);
    lk_var classes = lk_count_up(r->graph, LK_INT64, own->type.shape.dims[0]);
    return lk_replace(r,
                      lk_cast(LK_EACH(EQUAL, indices_of(r->graph, own), classes), own->type.dtype));
}

typedef struct exporter {
    lk_export e;
    lk_export_writer writer;
    const lk_signature *signature;
    const lk_attr *options;
    const lk_graph *model;
    lk_vars roots; /* the outputs, and then the lengths that cut axes */
    lk_graph *inlined, *scheduled;
    size_t *uses;
    const lk_node **labels; /* by variable: the user's node whose value it is */
    const char **output_names;
    LK_LIST(const lk_node *) refused; /* the first of each op */
} exporter;

static bool cuts(const exporter *x, const lk_axis *axis)
{
    return axis->kind == LK_AXIS_CUT && axis->var && x->signature->uses[axis->var->id];
}

static lk_status make_graph(exporter *x)
{
    size_t outputs = x->signature->roots.count;
    for (size_t i = 0; i < outputs; i++)
        LK_TRY(LK_PUSH(x->roots, x->signature->roots.items[i]));
    for (size_t i = 0; i < x->model->axes.count; i++)
        if (cuts(x, &x->model->axes.items[i]))
            LK_TRY(LK_PUSH(x->roots, x->model->axes.items[i].var));
    lk_graph *whole = NULL;
    lk_var *roots = x->roots.items;
    lk_rule *rule = lk_get_int(x->options, "indices") ? inline_with_indices : inline_op;
    lk_status status = lk_rewrite_graph(rule, (lk_mode){0}, roots, x->roots.count, &whole);
    if (status == LK_OK) /* drops what is dead */
        status = lk_rewrite_graph(NULL, (lk_mode){0}, roots, x->roots.count, &x->inlined);
    lk_graph_destroy(whole);
    LK_TRY(status);
    return lk_schedule(roots, x->roots.count, roots + outputs, x->roots.count - outputs,
                       &x->scheduled);
}

static lk_status make_tables(exporter *x)
{
    lk_export *e = &x->e;
    const lk_graph *graph = e->graph = x->scheduled;
    LK_TRY(LK_NEW(e->values, graph->variable_count));
    LK_TRY(LK_NEW(e->leaves, x->model->nodes.count));
    LK_TRY(LK_NEW(e->axes, graph->axes.count));
    LK_TRY(LK_NEW(e->cut_lengths, graph->axes.count));
    LK_TRY(LK_NEW(x->labels, graph->variable_count));
    LK_TRY(LK_NEW(x->output_names, x->signature->outputs.count));
    for (size_t i = 0, root = x->signature->roots.count; i < x->model->axes.count; i++)
        if (cuts(x, &x->model->axes.items[i]))
            e->cut_lengths[i] = x->roots.items[root++];
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        if (node->op == &label)
            x->labels[node->inputs[0]->id] = node->source;
    }
    return lk_graph_count_uses(graph, x->roots.items, x->roots.count, &x->uses);
}

static lk_export_size declared_size(exporter *x, lk_dim size)
{
    if (size >= 0)
        return (lk_export_size){size};
    const lk_graph *graph = x->e.graph;
    bool is_symbol = graph->terms.items[-1 - size].kind == LK_TERM_SYMBOL;
    const lk_axis *axis = is_symbol ? lk_axis_of(graph, size) : NULL;
    if (axis && axis->kind == LK_AXIS_LONGEST)
        axis = lk_axis_of(graph, axis->parent);
    if (axis && axis->kind == LK_AXIS_CUT && axis->span >= 0)
        return (lk_export_size){axis->span};
    lk_phrase name = size == LK_BATCH                      ? lk_phrase_of("batch")
                     : axis && axis->kind == LK_AXIS_NAMED ? lk_phrase_of("%s", axis->name)
                                                           : lk_phrase_of("size_%d", (int)-size);
    char *own = lk_export_alloc(&x->writer, sizeof name.text, 1);
    return (lk_export_size){0, own ? memcpy(own, name.text, sizeof name.text) : ""};
}

/* A whole array lacks the batch. */
static void declare(exporter *x, bool is_input, const char *name, const lk_model_port *port,
                    const lk_type *type)
{
    lk_dim dims[LK_EXPORT_MAX_LEAD + LK_MAX_RANK];
    lk_export_size sizes[LK_COUNT(dims)];
    int lead = lk_export_lead(&x->e, type->rows, dims), rank = 0;
    memcpy(dims + lead, type->shape.dims, sizeof type->shape.dims);
    for (int i = port->whole && lead; i < lead + type->shape.rank; i++)
        sizes[rank++] = declared_size(x, dims[i]);
    lk_export_port(&x->writer, is_input, name, port->type, sizes, rank);
}

static void measure(exporter *x, const char *input, int position, lk_dim dim)
{
    lk_export_axis *axis = &x->e.axes[lk_axis_index(x->e.graph, dim)];
    if (axis->size)
        return;
    axis->size = LK_NODE(&x->writer, "Shape", input);
    lk_export_int(&x->writer, "start", position);
    lk_export_int(&x->writer, "end", position + 1);
}

static void declare_input(exporter *x, lk_model_port port, const char *name)
{
    lk_export_writer *w = &x->writer;
    lk_type type = port.var->type;
    if (lk_get_int(x->options, "indices") && has_classes(port.var)) {
        type = (lk_type){LK_INT64, type.rows};
        port.type = lk_dtype_name(type.dtype);
    }
    declare(x, true, name, &port, &type);
    if (strcmp(port.type, lk_dtype_name(type.dtype)) != 0)
        name = lk_export_cast(w, name, lk_dtype_name(type.dtype));
    name = x->e.leaves[port.var->node->id] = lk_export_widen(w, name, 0, port.whole);
    lk_dim dims[LK_EXPORT_MAX_LEAD + LK_MAX_RANK];
    int lead = lk_export_lead(&x->e, type.rows, dims);
    memcpy(dims + lead, type.shape.dims, sizeof type.shape.dims);
    for (int i = 0; i < lead + type.shape.rank; i++)
        if (dims[i] < 0)
            measure(x, name, i, dims[i]);
}

static void declare_lengths(exporter *x)
{
    lk_export_writer *w = &x->writer;
    for (size_t i = 0; i < x->model->axes.count; i++) {
        const lk_axis *axis = &x->model->axes.items[i];
        if (axis->kind != LK_AXIS_NAMED || !x->e.axes[i].size)
            continue;
        bool is_usual = strcmp(axis->name, LK_DEFAULT_AXIS) == 0;
        const char *name =
            lk_export_name(w, is_usual ? "lengths" : lk_phrase_of("%s_lengths", axis->name).text);
        lk_export_port(w, true, name, "int64", &(lk_export_size){0, "batch"}, 1);
        x->e.axes[i].lengths = lk_export_widen(w, name, 1, 1);
    }
}

/* The user's names are taken before any other, those of inputs and outputs first. */
static void declare_leaves(exporter *x)
{
    const lk_signature *s = x->signature;
    const char **names = x->e.leaves;
    for (size_t i = 0; i < s->inputs.count; i++)
        if (s->inputs.items[i].var)
            names[s->inputs.items[i].var->node->id] =
                lk_export_name(&x->writer, s->inputs.items[i].name);
    for (size_t i = 0; i < s->outputs.count; i++) {
        const char *name = s->outputs.items[i].name;
        x->output_names[i] =
            lk_export_name(&x->writer, name ? name : lk_phrase_of("output_%zu", i).text);
    }
    for (size_t i = 0; i < s->inputs.count; i++)
        if (s->inputs.items[i].var)
            declare_input(x, s->inputs.items[i], names[s->inputs.items[i].var->node->id]);
    if (lk_get_int(x->options, "lengths"))
        declare_lengths(x);
}

static const char *write_parameter(exporter *x, lk_node *parameter)
{
    lk_export_writer *w = &x->writer;
    const lk_type *type = &parameter->outputs[0].type;
    if (w->status == LK_OK)
        w->status = lk_parameter_realize(parameter);
    return lk_export_tensor(w, lk_export_name(w, parameter->name), type->dtype, &type->shape,
                            parameter->values);
}

static const char *value_of(exporter *x, const lk_node *node)
{
    lk_export *e = &x->e;
    if (node->op == &label)
        return lk_export_input(e, node, 0);
    if (node->op == &lk_op_input)
        return e->leaves[node->origin->id];
    if (node->op == &lk_op_parameter)
        return write_parameter(x, node->origin);
    if (node->op == &lk_op_expand) {
        lk_var input = lk_axis_of(e->graph, node->args.relation.along)->var;
        lk_dtype dtype = node->outputs[0].type.dtype;
        const char *dense = e->leaves[input->node->id];
        return input->type.dtype == dtype ? dense
                                          : lk_export_cast(e->w, dense, lk_dtype_name(dtype));
    }
    const char *y = lk_export_layer(e, node);
    y = y ? y : lk_export_recurrent(e, node);
    return y ? y : lk_export_primitive(e, node);
}

static void note_refusal(exporter *x, const lk_node *source)
{
    for (size_t i = 0; i < x->refused.count; i++)
        if (x->refused.items[i]->op == source->op)
            return;
    if (LK_PUSH(x->refused, source) != LK_OK)
        x->writer.status = LK_ERR_NOMEM;
}

static bool is_an_output(const exporter *x, const lk_node *users)
{
    for (size_t i = 0; i < x->signature->roots.count; i++)
        if (x->signature->roots.items[i]->node == users)
            return true;
    return false;
}

static void write_node(void *user, const lk_node *node)
{
    exporter *x = user;
    size_t before = x->writer.scope->nodes.count;
    const lk_node *named = x->labels[node->outputs[0].id];
    x->e.is_refused = false;
    const char *y = value_of(x, node);
    if (named && x->writer.scope->nodes.count > before && !x->e.loop && !is_an_output(x, named))
        y = lk_export_rename(&x->writer, y, named->name);
    for (size_t i = 0; i < node->output_count; i++)
        x->e.values[node->outputs[i].id] = y;
    if (x->e.is_refused)
        note_refusal(x, node->source);
}

static void write_nodes(exporter *x)
{
    const lk_graph *graph = x->e.graph;
    for (size_t first = 0, end = 1; first < graph->nodes.count; first = end++) {
        size_t loop = graph->nodes.items[first]->loop;
        while (loop && end < graph->nodes.count && graph->nodes.items[end]->loop == loop)
            end++;
        if (loop)
            lk_export_loop(&x->e, first, end, x->uses, write_node, x);
        else
            write_node(x, graph->nodes.items[first]);
    }
}

/* Padded steps are 0. */
static void write_output(exporter *x, const lk_model_port *port, lk_var root, const char *name)
{
    lk_export *e = &x->e;
    const lk_type *type = &root->type;
    const char *y = e->values[root->id];
    e->is_refused = lk_export_lead(e, type->rows, NULL) == LK_EXPORT_MAX_LEAD;
    if (!e->is_refused && lk_var_is_sequence(root) && lk_export_axis_of(e, type->rows)->lengths)
        y = lk_export_where(
            e, lk_export_widen(e->w, lk_export_mask(e, type->rows), 2, type->shape.rank), y,
            type->dtype, 0);
    if (e->is_refused && !x->refused.count)
        note_refusal(x, port->var->node);
    if (port->whole && type->rows)
        y = LK_NODE(e->w, "Squeeze", y, LK_INTS(e->w, 0));
    if (strcmp(port->type, lk_dtype_name(type->dtype)) != 0)
        y = lk_export_cast(e->w, y, port->type);
    LK_NODE(e->w, "Identity", y);
    char **outputs = lk_export_outputs(e->w, 1);
    if (outputs)
        outputs[0] = (char *)name;
    declare(x, false, name, port, type);
}

static lk_status refuse(const exporter *x)
{
    lk_error_set(NULL, "the model cannot be exported to ONNX, for these ops:");
    for (size_t i = 0; i < x->refused.count; i++) {
        const lk_node *node = x->refused.items[i];
        lk_error_set(NULL, "%s %s%s%s", lk_last_error(), node->op->name,
                     node->name ? lk_phrase_of(" (as '%.60s')", node->name).text : "",
                     i + 1 < x->refused.count ? "," : ";");
    }
    return lk_fail(LK_ERR_ARGUMENT, "%s choose outputs that come before them", lk_last_error());
}

static lk_status export_model(exporter *x, const char *path)
{
    const lk_ports *outputs = &x->signature->outputs;
    if (outputs->count != x->signature->roots.count)
        return lk_fail(LK_ERR_ARGUMENT, "an output is empty; choose the others by name");
    LK_TRY(lk_vars_check(x->signature->roots.items, outputs->count));
    x->model = outputs->items[0].var->graph;
    LK_TRY(make_graph(x));
    LK_TRY(make_tables(x));
    declare_leaves(x);
    write_nodes(x);
    for (size_t i = 0; i < outputs->count; i++)
        write_output(x, &outputs->items[i], x->roots.items[i], x->output_names[i]);
    return x->refused.count
               ? refuse(x)
               : lk_export_write(&x->writer, path, lk_get_int(x->options, "external_data"));
}

lk_status lk_export_onnx(const lk_signature *signature, const lk_attr *options, const char *path)
{
    exporter x = {{&x.writer}, .signature = signature, .options = options};
    lk_export_begin(&x.writer);
    lk_status status = export_model(&x, path);
    lk_export_free(&x.writer);
    lk_graph_destroy(x.inlined);
    lk_graph_destroy(x.scheduled);
    free(x.e.values);
    free(x.e.leaves);
    free(x.e.axes);
    free(x.e.cut_lengths);
    free(x.roots.items);
    free(x.uses);
    free(x.labels);
    free(x.output_names);
    free(x.refused.items);
    return status;
}

lk_status lk_model_export(const lk_var outputs[], size_t count, const char *path,
                          const char *options)
{
    static const lk_option table[] = {LK_EXPORT_OPTIONS, {0}};
    lk_attr *settings;
    lk_signature signature = {0};
    if (!path)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_export: the path is NULL");
    LK_TRY(lk_options_read(options, table, "an export", &settings));
    lk_status status = lk_signature_under(outputs, count, &signature);
    if (status == LK_OK)
        status = lk_export_onnx(&signature, settings, path);
    lk_signature_free(&signature);
    lk_attr_free(settings);
    return status;
}

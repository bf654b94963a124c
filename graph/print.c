/* A graph as text, and for Graphviz. */
#include "graph/inference.h"
#include "lockstep/surgery.h"

static const lk_option options_table[] = {
    {"format", LK_OPTION_WORD, "text", "of the lines", "text dot"},
    {"blocks", LK_OPTION_WORD, "closed", "whether their insides show", "closed open"},
    {0},
};

typedef struct printer {
    bool dot, opens_blocks;
    void (*each)(void *user, const char *line);
    void *user;
    bool *shown; /* by node */
    lk_vars pending;
    lk_bytes line;
    lk_status status; /* the first failure; nothing is added after it */
} printer;

static bool is_open_block(const printer *p, lk_var var)
{
    return p->opens_blocks && var->node->op == &lk_op_block;
}

static size_t input_count(const printer *p, lk_var var)
{
    return is_open_block(p, var) ? 1 : lk_var_input_count(var);
}

static lk_var input_at(const printer *p, lk_var var, size_t index)
{
    return is_open_block(p, var) ? lk_block_root(var) : lk_var_input(var, index);
}

static lk_status mark_shown(printer *p, const lk_var outputs[], size_t count)
{
    LK_TRY(LK_NEW(p->shown, outputs[0]->graph->nodes.count));
    for (size_t i = 0; i < count; i++)
        LK_TRY(LK_PUSH(p->pending, lk_settled(outputs[i])));
    while (p->pending.count) {
        lk_var var = p->pending.items[--p->pending.count];
        for (size_t i = 0; !p->shown[var->node->id] && i < input_count(p, var); i++)
            LK_TRY(LK_PUSH(p->pending, input_at(p, var, i)));
        p->shown[var->node->id] = true;
    }
    return LK_OK;
}

static void put(printer *p, const char *text)
{
    if (p->status == LK_OK)
        p->status = lk_bytes_append(&p->line, text, strlen(text));
}

/* A name may hold anything, and must stay within its line and its quotes. Graphviz also reads
 * HTML's entities. */
static void put_escaped(printer *p, const char *text)
{
    for (; *text; text++) {
        put(p, p->dot && (*text == '"' || *text == '\\') ? "\\" : "");
        put(p, (unsigned char)*text < ' ' ? " " : (const char[]){*text, '\0'});
        put(p, p->dot && *text == '&' ? "amp;" : "");
    }
}

static void end_line(printer *p)
{
    if (p->status == LK_OK)
        p->each(p->user, p->line.items);
    p->line.count = 0;
}

static void put_name(printer *p, lk_var var)
{
    const char *name = var->node->name ? var->node->name : var->node->wanted_name;
    put_escaped(p, name ? name : lk_phrase_of("%%%zu", var->node->id).text);
}

static void put_type(printer *p, lk_var var)
{
    char axes[2 * LK_AXIS_NAME_SIZE + 32];
    lk_var_axes(var, axes, sizeof axes);
    if (lk_waits(var))
        put(p, "?");
    else
        put_escaped(p,
                    lk_phrase_of("%s %s%s%s", lk_dtype_name(var->type.dtype),
                                 lk_dims_text(&var->type.shape).text, *axes ? " over " : "", axes)
                        .text);
}

static void print_text(printer *p, lk_var var)
{
    put_name(p, var);
    put(p, " = ");
    put_escaped(p, lk_var_op(var));
    put(p, "(");
    for (size_t i = 0; i < input_count(p, var); i++) {
        put(p, i ? ", " : "");
        put_name(p, input_at(p, var, i));
    }
    put(p, ") : ");
    put_type(p, var);
    const lk_attr *attrs = var->node->attrs;
    for (size_t i = 0, shown = 0; attrs && i < attrs->children.count; i++) {
        const lk_attr *value = attrs->children.items[i];
        if (value->kind != LK_ATTR_NULL)
            put_escaped(p, lk_phrase_of("%s%s: %s", shown++ ? ", " : "; ", value->key,
                                        lk_attr_phrase(value).text)
                               .text);
    }
    end_line(p);
}

/* The edge that closes a cycle is dashed. */
static void print_dot(printer *p, lk_var var)
{
    lk_kind kind = lk_var_kind(var);
    put(p, lk_phrase_of("  n%zu [shape=%s, label=\"", var->node->id,
                        kind == LK_KIND_RESULT  ? "box"
                        : kind == LK_KIND_INPUT ? "invhouse"
                                                : "ellipse")
               .text);
    put_name(p, var);
    put(p, "\\n");
    put_escaped(p, lk_var_op(var));
    put(p, "\\n");
    put_type(p, var);
    put(p, "\"];");
    end_line(p);
    for (size_t i = 0; i < input_count(p, var); i++) {
        put(p, lk_phrase_of("  n%zu -> n%zu%s;", input_at(p, var, i)->node->id, var->node->id,
                            kind == LK_KIND_PLACEHOLDER ? " [style=dashed, constraint=false]" : "")
                   .text);
        end_line(p);
    }
}

static lk_status print(printer *p, const lk_var outputs[], size_t count)
{
    const lk_graph *graph = outputs[0]->graph;
    LK_TRY(mark_shown(p, outputs, count));
    if (p->dot)
        p->each(p->user, "digraph lockstep {");
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (p->shown[n])
            (p->dot ? print_dot : print_text)(p, graph->nodes.items[n]->outputs);
    if (p->dot)
        p->each(p->user, "}");
    return p->status;
}

lk_status lk_graph_print(const lk_var outputs[], size_t count, const char *options,
                         void (*each)(void *user, const char *line), void *user)
{
    lk_attr *settings;
    if (!each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_graph_print: each is NULL");
    LK_TRY(lk_vars_check_owner(outputs, count));
    LK_TRY(lk_options_read(options, options_table, "printing", &settings));
    printer p = {lk_text_is(settings, "format", "dot"), lk_text_is(settings, "blocks", "open"),
                 each, user};
    lk_status status = print(&p, outputs, count);
    lk_attr_free(settings);
    free(p.shown);
    free(p.pending.items);
    free(p.line.items);
    return status;
}

/* A cycle becomes a Scan along time. Each delay is a chain of its states, and they start at 0,
 * since what comes from beyond the sequence is added outside. */
#include "formats/onnx/export_state.h"
#include "graph/cycles.h"

enum { MOST_STEPS_BACK = 64 };

typedef LK_LIST(const char *) names;

typedef struct scan {
    lk_export *e;
    const lk_node *const *nodes;
    size_t count;
    const lk_loop *loop;
    lk_export_scope body;
    names operands;    /* of the Scan: the states' starts, and then the scanned values */
    names states;      /* within the body, by delay, the newest first */
    const char *valid; /* within the body, if the states must stay 0 in the padding */
    lk_vars scanned, results;
    size_t *uses_inside;
} scan;

static int64_t steps_back(const lk_node *node)
{
    return lk_is_delay(node) ? llabs(node->args.relation.offset) : 0;
}

/* As one step has it. */
static void declare(lk_export *e, bool is_input, const char *name, const lk_type *type)
{
    lk_export_size sizes[LK_EXPORT_MAX_LEAD + LK_MAX_RANK];
    int rank = lk_is_sequence(e->graph, type->rows) &&
                       lk_axis_of(e->graph, type->rows)->kind == LK_AXIS_NESTED
                   ? 2
                   : 1;
    sizes[0] = sizes[1] = (lk_export_size){-1};
    for (int i = 0; i < type->shape.rank; i++)
        sizes[rank++] = (lk_export_size){type->shape.dims[i]};
    lk_export_port(e->w, is_input, name, lk_dtype_name(type->dtype), sizes, rank);
}

/* Returns its name within the body. */
static lk_status add_operand(scan *s, const char *value, const lk_type *type, const char **inside)
{
    lk_export_writer *w = s->e->w;
    w->scope = &s->body;
    declare(s->e, true, *inside = lk_export_name(w, NULL), type);
    w->scope = &w->main;
    return LK_PUSH(s->operands, value);
}

static lk_status add_states(scan *s)
{
    lk_export *e = s->e;
    for (size_t n = 0; n < s->count; n++) {
        const lk_type *type = &s->nodes[n]->outputs[0].type;
        const char *inside;
        for (int64_t k = 0; k < lk_min(steps_back(s->nodes[n]), MOST_STEPS_BACK); k++) {
            const char *shape =
                lk_export_shape_of(e, &(lk_type){type->dtype, LK_BATCH, type->shape});
            const char *zeros =
                LK_NODE(e->w, "Expand", lk_export_number(e->w, type->dtype, 0), shape);
            LK_TRY(add_operand(s, zeros, type, &inside));
            LK_TRY(LK_PUSH(s->states, inside));
        }
    }
    return LK_OK;
}

/* The mask is scanned if it is needed, or if nothing else would tell the number of steps. */
static lk_status add_scanned(scan *s)
{
    lk_export *e = s->e;
    for (size_t n = 0; n < s->count; n++) {
        for (size_t i = 0; i < s->nodes[n]->input_count; i++) {
            lk_var x = s->nodes[n]->inputs[i];
            if (s->uses_inside[x->id]++ || x->node->loop == s->nodes[n]->loop || !x->type.rows)
                continue;
            LK_TRY(LK_PUSH(s->scanned, x));
            LK_TRY(add_operand(s, e->values[x->id], &x->type, &e->values[x->id]));
        }
    }
    bool masks = s->loop->backward && lk_export_axis_of(e, s->loop->axis)->lengths;
    const char *valid = NULL;
    if (masks || !s->scanned.count)
        LK_TRY(add_operand(s, lk_export_mask(e, s->loop->axis), &(lk_type){LK_BOOL}, &valid));
    s->valid = masks ? valid : NULL;
    return LK_OK;
}

static void add_result(const scan *s, const char *value, const lk_type *type)
{
    declare(s->e, false, LK_NODE(s->e->w, "Identity", value), type);
}

static void pass_states_on(const scan *s)
{
    lk_export *e = s->e;
    for (size_t n = 0, state = 0; n < s->count; n++) {
        const lk_type *type = &s->nodes[n]->outputs[0].type;
        for (int64_t k = 0; k < lk_min(steps_back(s->nodes[n]), MOST_STEPS_BACK); k++, state++) {
            const char *next = k ? s->states.items[state - 1] : lk_export_input(e, s->nodes[n], 0);
            if (!k && s->valid)
                next = lk_export_where(e, lk_export_widen(e->w, s->valid, 1, type->shape.rank),
                                       next, type->dtype, 0);
            add_result(s, next, type);
        }
    }
}

static lk_status write_body(scan *s, const size_t uses[], void (*each)(void *, const lk_node *),
                            void *user)
{
    lk_export *e = s->e;
    for (size_t n = 0, state = 0; n < s->count; n++) {
        size_t chain = (size_t)steps_back(s->nodes[n]);
        state += (size_t)lk_min((int64_t)chain, MOST_STEPS_BACK);
        if (chain && chain <= MOST_STEPS_BACK)
            e->values[s->nodes[n]->outputs[0].id] = s->states.items[state - 1];
        else
            each(user, s->nodes[n]);
    }
    pass_states_on(s);
    for (size_t n = 0; n < s->count; n++) {
        lk_var y = lk_output(s->nodes[n], 0);
        if (uses[y->id] == s->uses_inside[y->id])
            continue;
        LK_TRY(LK_PUSH(s->results, y));
        add_result(s, e->values[y->id], &y->type);
    }
    return LK_OK;
}

static void repeat(lk_export_writer *w, const char *name, int64_t value, size_t count)
{
    int64_t *values = lk_export_alloc(w, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++)
        values[i] = value;
    if (values)
        lk_export_ints(w, name, values, count);
}

static lk_status write_scan(scan *s)
{
    lk_export *e = s->e;
    size_t states = s->states.count, scanned = s->operands.count - states;
    for (size_t i = 0; i < s->scanned.count; i++)
        e->values[s->scanned.items[i]->id] = s->operands.items[states + i];
    LK_TRY(LK_PUSH(s->operands, NULL));
    lk_export_node(e->w, "Scan", s->operands.items);
    char **outputs = lk_export_outputs(e->w, states + s->results.count);
    for (size_t i = 0; outputs && i < s->results.count; i++)
        e->values[s->results.items[i]->id] = outputs[states + i];
    lk_export_int(e->w, "num_scan_inputs", (int64_t)scanned);
    repeat(e->w, "scan_input_axes", 1, scanned);
    repeat(e->w, "scan_input_directions", s->loop->backward, scanned);
    repeat(e->w, "scan_output_axes", 1, s->results.count);
    repeat(e->w, "scan_output_directions", s->loop->backward, s->results.count);
    return LK_OK;
}

void lk_export_loop(lk_export *e, size_t first, size_t end, const size_t uses[],
                    void (*each)(void *user, const lk_node *node), void *user)
{
    scan s = {e, (const lk_node *const *)e->graph->nodes.items + first, end - first};
    s.loop = &e->graph->loops.items[s.nodes[0]->loop - 1];
    lk_status status = LK_NEW(s.uses_inside, e->graph->variable_count);
    if (status == LK_OK)
        status = add_states(&s);
    if (status == LK_OK)
        status = add_scanned(&s);
    e->w->scope = &s.body;
    e->loop = s.loop->axis;
    if (status == LK_OK)
        status = write_body(&s, uses, each, user);
    e->w->scope = &e->w->main;
    e->loop = 0;
    if (status == LK_OK)
        status = write_scan(&s);
    e->w->status = e->w->status == LK_OK ? status : e->w->status;
    lk_export_body(e->w, "body", &s.body);
    free(s.operands.items);
    free(s.states.items);
    free(s.scanned.items);
    free(s.results.items);
    free(s.uses_inside);
}

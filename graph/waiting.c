/* Nodes that wait for an unknown placeholder.
 *
 * Round a cycle, a placeholder's type follows from itself. So it is guessed, the cycle is built,
 * and the type that comes out is the next guess, until the two agree. */
#include "graph/cycles.h"
#include "graph/inference.h"
#include "lockstep/surgery.h"

enum { MAX_ROUNDS = 16 };

const lk_op_def lk_op_waiting = {.name = "placeholder"};

lk_var lk_settled(lk_var var)
{
    bool waited =
        !lk_poisoned(var) && var->node->op == &lk_op_placeholder && !var->node->input_count;
    return waited ? var->node->target : var;
}

lk_var lk_wait_for_inputs(const lk_op_call *call)
{
    lk_op_call unnamed = *call;
    unnamed.op = &lk_op_waiting;
    unnamed.name = NULL;
    lk_var var = lk_op_add_typed(&unnamed, &(lk_type){0});
    if (lk_poisoned(var))
        return var;
    var->node->wanted = call->op;
    if (call->name && !(var->node->wanted_name = lk_format("%s", call->name)))
        return lk_poison(call->graph, LK_ERR_NOMEM);
    return var;
}

lk_var lk_unknown(lk_graph *graph, const char *name)
{
    if (!graph)
        return NULL;
    lk_attr *none = lk_attr_new(LK_ATTR_MAP);
    lk_var var = none ? lk_wait_for_inputs(&(lk_op_call){graph, NULL, name, none})
                      : lk_poison(graph, LK_ERR_NOMEM);
    lk_attr_free(none);
    return var;
}

typedef struct waiter {
    lk_node *node;
    bool blocked;  /* by a placeholder that is still open */
    lk_var result; /* in the present round */
    bool guessed;  /* then the result is a typed placeholder of this shape */
    lk_shape guess;
    lk_dtype dtype;
} waiter;

typedef struct settlement {
    lk_graph *graph;
    size_t node_count; /* before */
    waiter *waiters;   /* by node */
    lk_vars inputs;
    lk_shape first_guess;
} settlement;

static const lk_var *needs_of(const lk_node *node, size_t *count)
{
    *count = node->wanted ? node->input_count : node->target != NULL;
    return node->wanted ? node->inputs : &node->target;
}

static void mark_blocked(settlement *s)
{
    for (bool again = true; again;) {
        again = false;
        for (waiter *w = s->waiters; w < s->waiters + s->node_count; w++) {
            size_t count;
            const lk_var *needs = w->node ? needs_of(w->node, &count) : NULL;
            bool blocked = needs && !count;
            for (size_t i = 0; needs && i < count; i++)
                blocked = blocked || s->waiters[needs[i]->node->id].blocked;
            again = again || blocked != w->blocked;
            w->blocked = blocked;
        }
    }
}

static lk_var result_of(const settlement *s, lk_var var)
{
    return lk_waits(var) ? s->waiters[var->node->id].result : lk_settled(var);
}

static bool is_pending(const waiter *w)
{
    return w->node && !w->blocked && !w->result;
}

/* Leaves it pending if an input is. */
static lk_status try_to_apply(settlement *s, waiter *w)
{
    const lk_node *node = w->node;
    size_t count;
    const lk_var *needs = needs_of(node, &count);
    s->inputs.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!result_of(s, needs[i]))
            return LK_OK;
        LK_TRY(LK_PUSH(s->inputs, result_of(s, needs[i])));
    }
    w->result = node->wanted ? lk_op_apply(s->graph, node->wanted, node->wanted_name,
                                           lk_attr_copy(node->attrs), s->inputs.items, count)
                             : result_of(s, node->target);
    lk_status status = lk_var_status(w->result);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", lk_node_phrase(node).text);
}

/* A cycle is on the axis of the first sequence that enters it. */
static lk_var entering_sequence(const settlement *s)
{
    for (const waiter *w = s->waiters; w < s->waiters + s->node_count; w++)
        for (size_t i = 0; is_pending(w) && i < w->node->input_count; i++)
            if (lk_var_is_sequence(result_of(s, w->node->inputs[i])))
                return result_of(s, w->node->inputs[i]);
    return lk_reject(s->graph, LK_ERR_SHAPE, "no sequence enters the cycle");
}

static lk_status guess(const settlement *s, waiter *w)
{
    if (!w->guessed) {
        w->guess = s->first_guess;
        w->dtype = s->graph->precision;
    }
    w->guessed = true;
    lk_phrase options =
        lk_phrase_of("shape: %s, type: %s", lk_shape_text(&w->guess).text, lk_dtype_name(w->dtype));
    w->result =
        lk_node_name(lk_placeholder(entering_sequence(s), options.text), w->node->wanted_name);
    return lk_var_status(w->result);
}

static lk_status apply_all(settlement *s)
{
    for (;;) {
        waiter *stuck = NULL;
        bool moved = false;
        for (waiter *w = s->waiters; w < s->waiters + s->node_count; w++) {
            if (!is_pending(w))
                continue;
            LK_TRY(try_to_apply(s, w));
            moved = moved || w->result;
            stuck = !stuck && !w->result && !w->node->wanted ? w : stuck;
        }
        if (!moved && !stuck)
            return LK_OK;
        if (!moved)
            LK_TRY(guess(s, stuck));
    }
}

static bool guesses_hold(settlement *s)
{
    bool hold = true;
    for (waiter *w = s->waiters; w < s->waiters + s->node_count; w++) {
        const lk_type *found = w->guessed ? &result_of(s, w->node->target)->type : NULL;
        if (found && (found->dtype != w->dtype || !lk_shape_equal(&found->shape, &w->guess))) {
            w->dtype = found->dtype;
            w->guess = found->shape;
            hold = false;
        }
    }
    return hold;
}

static void undo(settlement *s)
{
    lk_graph_truncate(s->graph, s->node_count);
    for (size_t n = 0; n < s->node_count; n++)
        s->waiters[n].result = NULL;
}

static lk_status settle_from(settlement *s, lk_shape first_guess)
{
    s->first_guess = first_guess;
    for (size_t n = 0; n < s->node_count; n++)
        s->waiters[n].guessed = false;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        undo(s);
        LK_TRY(apply_all(s));
        if (!guesses_hold(s))
            continue;
        for (const waiter *w = s->waiters; w < s->waiters + s->node_count; w++)
            if (w->guessed)
                LK_TRY(lk_replace_placeholder(w->result, result_of(s, w->node->target)));
        return LK_OK;
    }
    return lk_fail(LK_ERR_SHAPE, "the shape on a cycle never settles");
}

static bool has_guessed(const settlement *s)
{
    for (size_t n = 0; n < s->node_count; n++)
        if (s->waiters[n].guessed)
            return true;
    return false;
}

/* One value suits the ops that broadcast. Others may need their `units`, or an operand's shape. */
static lk_status try_guesses(settlement *s)
{
    lk_error first;
    lk_error_keep(&first, settle_from(s, (lk_shape){1, {1}}));
    if (first.status == LK_OK || !has_guessed(s))
        return lk_error_raise(&first);
    for (const waiter *w = s->waiters; w < s->waiters + s->node_count; w++) {
        if (!w->node || w->blocked)
            continue;
        lk_shape units = lk_get_shape(w->node->attrs, "units");
        if (units.rank && settle_from(s, units) == LK_OK)
            return LK_OK;
        for (size_t i = 0; i < w->node->input_count; i++)
            if (!lk_waits(w->node->inputs[i]) &&
                settle_from(s, w->node->inputs[i]->type.shape) == LK_OK)
                return LK_OK;
    }
    return first.status == LK_ERR_SHAPE
               ? lk_fail_context(lk_error_raise(&first),
                                 "no shape was found for a cycle; give one with lk_placeholder()")
               : lk_error_raise(&first);
}

static void finish(const waiter *w)
{
    w->node->op = &lk_op_placeholder;
    w->node->input_count = 0;
    w->node->wanted = NULL;
    w->node->target = w->result;
    w->node->outputs[0].type = w->result->type;
}

lk_status lk_settle(lk_var placeholder, lk_var value)
{
    settlement s = {placeholder->graph, placeholder->graph->nodes.count};
    LK_TRY(LK_NEW(s.waiters, s.node_count));
    for (size_t n = 0; n < s.node_count; n++)
        if (s.graph->nodes.items[n]->op == &lk_op_waiting)
            s.waiters[n].node = s.graph->nodes.items[n];
    placeholder->node->target = value;
    mark_blocked(&s);
    lk_status status = try_guesses(&s);
    for (size_t n = 0; status == LK_OK && n < s.node_count; n++)
        if (s.waiters[n].result)
            finish(&s.waiters[n]);
    if (status != LK_OK) {
        undo(&s);
        placeholder->node->target = NULL;
    }
    free(s.waiters);
    free(s.inputs.items);
    return status;
}

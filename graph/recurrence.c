/* A loop around a cell of the caller's, built from the public ops. */
#include "graph/op.h"

enum { MAX_STATES = 64 };

static const lk_option options_table[] = {
    {"states", LK_OPTION_ANY, NULL, "the size or the shape of each", .list_limit = MAX_STATES},
    {"reverse", LK_OPTION_BOOL, "false", "from the last step to the first"},
    {"bidirectional", LK_OPTION_BOOL, "false", "both directions side by side, forward first"},
    {0},
};

typedef struct recurrence {
    lk_var x;
    lk_cell_fn *cell;
    void *user;
    const lk_var *initial;
    const lk_attr *states;
} recurrence;

static lk_var open_state(lk_var x, const lk_attr *shape)
{
    lk_attr *attrs = lk_attr_new(LK_ATTR_MAP);
    if (lk_attr_put(attrs, "shape", lk_attr_copy(shape)) != LK_OK) {
        lk_attr_free(attrs);
        attrs = NULL;
    }
    return lk_op_apply(x->graph, &lk_op_placeholder, NULL, attrs, &x, 1);
}

static lk_var one_direction(const recurrence *r, bool reverse)
{
    size_t count = lk_attr_count(r->states);
    lk_var open[MAX_STATES] = {0}, before[MAX_STATES] = {0}, now[MAX_STATES] = {0};
    for (size_t i = 0; i < count; i++) {
        open[i] = open_state(r->x, lk_attr_item(r->states, i));
        const lk_var inputs[] = {open[i], r->initial ? r->initial[i] : NULL};
        before[i] =
            lk_apply(reverse ? "future_value" : "past_value", inputs, inputs[1] ? 2 : 1, NULL);
        if (lk_poisoned(before[i]))
            return before[i];
    }
    lk_var y = r->cell(r->user, r->x, before, now, reverse);
    for (size_t i = 0; !lk_poisoned(y) && i < count; i++) {
        lk_status status = lk_replace_placeholder(open[i], now[i]);
        if (status != LK_OK)
            y = lk_poison(r->x->graph, lk_fail_context(status, "state %zu of the cell", i));
    }
    return y;
}

static lk_var both_directions(const recurrence *r)
{
    lk_var forward = one_direction(r, false);
    return lk_poisoned(forward) ? forward
                                : lk_apply2("concat", forward, one_direction(r, true), NULL);
}

lk_var lk_recurrence(lk_var x, lk_cell_fn *cell, void *user, const lk_var initial[],
                     const char *options)
{
    if (lk_poisoned(x) || !cell)
        return cell || !x ? x
                          : lk_reject(x->graph, LK_ERR_ARGUMENT, "lk_recurrence: the cell is NULL");
    lk_attr *settings;
    lk_status status = lk_options_read(options, options_table, "a recurrence", &settings);
    if (status != LK_OK)
        return lk_poison(x->graph, status);
    recurrence r = {x, cell, user, initial, lk_attr_get(settings, "states")};
    bool reverse = lk_get_int(settings, "reverse"), both = lk_get_int(settings, "bidirectional");
    lk_var y = !both     ? one_direction(&r, reverse)
               : reverse ? lk_reject(x->graph, LK_ERR_ARGUMENT,
                                     "give either 'reverse' or 'bidirectional', not both")
                         : both_directions(&r);
    lk_attr_free(settings);
    return y;
}

#include "job/layers.h"

#include <inttypes.h>

const lk_option lk_layer_options[] = {
    {"op", LK_OPTION_TEXT, NULL, "what it computes"},
    {"name", LK_OPTION_TEXT, "null", "by default OP_INDEX"},
    {"in", LK_OPTION_ANY, "null", "names, or numbers; by default the layer before",
     .list_limit = LK_ANY_LENGTH},
    {"repeat", LK_OPTION_COUNT, "null", "copies NAME.0, NAME.1, ..., each feeding the next"},
    {0},
};

static const lk_option delay_options[] = {
    {"like", LK_OPTION_TEXT, "null", "a layer on the axis of the later one that it names"},
    {0},
};

static const lk_option recurrence_options[] = {
    {"cell", LK_OPTION_MAP, NULL, "the layers of one step, whose last is the output",
     .list_limit = LK_ANY_LENGTH},
    {"states", LK_OPTION_MAP, NULL, "the size or the shape of each layer that the next step sees"},
    {"reverse", LK_OPTION_BOOL, "false", "from the last step to the first"},
    {"bidirectional", LK_OPTION_BOOL, "false", "both directions side by side, forward first"},
    {0},
};

static bool is_delay(const lk_op_def *op)
{
    return op == &lk_op_past_value || op == &lk_op_future_value;
}

bool lk_layer_is_delay(const lk_attr *layer)
{
    return is_delay(lk_op_named(lk_get_text(layer, "op")));
}

/* NULL stands for a recurrence, which is no op. */
static lk_variant variant_of(const lk_op_def *op)
{
    if (!op)
        return (lk_variant){"recurrence", {lk_layer_options, recurrence_options}};
    return (lk_variant){
        op->name, {lk_layer_options, op->attributes, is_delay(op) ? delay_options : NULL}, op->doc};
}

lk_variant lk_layer_variant(size_t index)
{
    return index > lk_op_count() ? (lk_variant){0} : variant_of(index ? lk_op_at(index - 1) : NULL);
}

const lk_attr *lk_layer_named(const lk_attr *layers, const char *name)
{
    for (size_t i = 0; i < lk_attr_count(layers); i++)
        if (lk_text_is(lk_attr_item(layers, i), "name", name))
            return lk_attr_item(layers, i);
    return NULL;
}

static lk_status check_cell(lk_attr *layer)
{
    const lk_attr *states = lk_attr_get(layer, "states");
    LK_TRY(lk_layers_check(lk_attr_get(layer, "cell"), "cell"));
    for (size_t i = 0; i < states->children.count; i++) {
        const lk_attr *state = states->children.items[i];
        if (!lk_layer_named(lk_attr_get(layer, "cell"), state->key))
            return lk_fail_at(LK_ERR_ARGUMENT, state->place,
                              "the state '%s' is no layer of the cell; give that name to the layer "
                              "that computes it",
                              state->key);
    }
    return LK_OK;
}

lk_status lk_layer_check(lk_attr *layer, const char *prefix, int64_t index)
{
    const lk_op_def *op = NULL;
    if (!lk_text_is(layer, "op", "recurrence"))
        LK_TRY(lk_op_select(layer, &op));
    if (op == &lk_op_input)
        return lk_fail_at(LK_ERR_ARGUMENT, layer->place,
                          "an input is not a layer; declare it under 'inputs'");
    if (op == &lk_op_placeholder)
        return lk_fail_at(LK_ERR_ARGUMENT, layer->place,
                          "a job needs no placeholder; let a past_value name the later layer");
    const char *kind = lk_get_text(layer, "op");
    lk_phrase name = lk_phrase_of(index < 0 ? "%s" : "%s_%" PRId64, prefix ? prefix : kind, index);
    if (!lk_attr_get(layer, "name"))
        LK_TRY(lk_attr_put(layer, "name", lk_attr_text(name.text)));
    lk_variant variant = variant_of(op);
    LK_TRY(lk_options_check_all(layer, variant.tables, lk_phrase_of("the %s layer", kind).text));
    return op ? LK_OK : check_cell(layer);
}

lk_status lk_layers_check(lk_attr *layers, const char *key)
{
    if (!lk_attr_count(layers))
        return lk_fail_at(LK_ERR_ARGUMENT, layers->place,
                          "'%s' is empty; add one, such as {op: dense, units: 10}", key);
    for (size_t i = 0; i < lk_attr_count(layers); i++)
        LK_TRY(lk_layer_check(lk_attr_item(layers, i), NULL, (int64_t)i));
    return LK_OK;
}

/* Whether the layer at `index` reads the one at `other` in the same step. */
static bool reads(const lk_attr *layers, size_t index, size_t other)
{
    const lk_attr *layer = lk_attr_item(layers, index), *in = lk_attr_get(layer, "in");
    const char *name = lk_get_text(lk_attr_item(layers, other), "name");
    for (size_t i = lk_layer_is_delay(layer); i < lk_attr_count(in); i++)
        if (lk_attr_item(in, i)->text && strcmp(lk_attr_item(in, i)->text, name) == 0)
            return true;
    const lk_op_def *op = lk_op_named(lk_get_text(layer, "op"));
    return !in && other + 1 == index && !lk_layer_is_delay(layer) && (!op || op->min_inputs);
}

/* The layers on a way from `first` up to `last`, or nothing if there is none. All before `first`
 * have been built, so only the later ones can lie on it. */
static lk_phrase way_between(const lk_attr *layers, size_t first, size_t last, size_t from[])
{
    from[first] = first + 1; /* each is 1 + the index that it was reached from, or 0 */
    for (size_t index = first + 1; index <= last; index++)
        for (size_t other = first; other < index && !from[index]; other++)
            from[index] = from[other] && reads(layers, index, other) ? other + 1 : 0;
    lk_phrase names = {""};
    for (size_t index = last; from[index]; index = from[index] - 1) {
        names = lk_phrase_of("'%s'%s%s", lk_get_text(lk_attr_item(layers, index), "name"),
                             *names.text ? ", " : "", names.text);
        if (index == first)
            break;
    }
    return names;
}

lk_status lk_layer_refuse_later(const lk_attr *layers, const lk_attr *layer, const lk_attr *item)
{
    size_t own = 0, later = 0, *from;
    for (size_t i = 0; i < lk_attr_count(layers); i++) {
        own = lk_attr_item(layers, i) == layer ? i : own;
        later = lk_text_is(lk_attr_item(layers, i), "name", item->text) ? i : later;
    }
    LK_TRY(LK_NEW(from, lk_attr_count(layers)));
    lk_phrase cycle = way_between(layers, own, later, from);
    free(from);
    if (*cycle.text)
        return lk_fail_at(LK_ERR_ARGUMENT, item->place,
                          "'in' names '%s', so a cycle with no delay runs through %s; put a "
                          "past_value or future_value on it",
                          item->text, cycle.text);
    return lk_fail_at(LK_ERR_ARGUMENT, item->place,
                      "'in' names '%s', which does not come before it; move that layer up",
                      item->text);
}

#include "formats/weights.h"

#include "base/file.h"
#include "formats/model_bytes.h"
#include "formats/safetensors.h"
#include "graph/op.h"
#include "graph/parameter.h"
#include "lockstep/model.h"

#include <fnmatch.h>
#include <stdio.h>

typedef struct weight {
    lk_node *node;
    char *name;       /* in the file */
    bool is_constant; /* part of a formula, which a state_dict would not have */
    const lk_tensor *tensor;
} weight;

typedef struct transfer {
    LK_LIST(weight) weights;
    lk_tensor_file file;
    lk_table by_name;
} transfer;

static void transfer_free(transfer *t)
{
    for (size_t i = 0; i < t->weights.count; i++)
        free(t->weights.items[i].name);
    free(t->weights.items);
    lk_tensor_file_free(&t->file);
    lk_table_free(&t->by_name);
}

/* By the longest start that fits. */
static lk_status name_in_file(const lk_attr *renames, const char *name, char **out)
{
    const char *theirs = "", *ours = NULL;
    for (size_t i = 0; i < renames->children.count; i++) {
        const lk_attr *entry = renames->children.items[i];
        if (!entry->text || entry->kind == LK_ATTR_NULL)
            return lk_fail_at(LK_ERR_ARGUMENT, entry->place,
                              "'rename' needs text for '%s', which may be \"\"", entry->key);
        if (strncmp(name, entry->text, strlen(entry->text)) == 0 &&
            (!ours || strlen(entry->text) > strlen(ours))) {
            theirs = entry->key;
            ours = entry->text;
        }
    }
    *out = lk_format("%s%s", theirs, name + (ours ? strlen(ours) : 0));
    return *out ? LK_OK : LK_ERR_NOMEM;
}

static lk_status list_used(transfer *t, const lk_graph *graph, const size_t uses[],
                           bool in_a_layer[], const lk_attr *renames)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        for (size_t i = 1; node->op->layer && i < node->input_count; i++)
            in_a_layer[node->inputs[i]->node->id] = true;
    }
    for (size_t i = 0; i < graph->parameters.count; i++) {
        lk_node *node = graph->parameters.items[i]->node;
        if (!lk_node_is_live(node, uses))
            continue;
        LK_TRY(lk_vars_check(&graph->parameters.items[i], 1));
        bool is_constant = !lk_parameter_is_trainable(node) && !in_a_layer[node->id];
        LK_TRY(LK_PUSH(t->weights, (weight){node, NULL, is_constant}));
        LK_TRY(name_in_file(renames, node->name, &t->weights.items[t->weights.count - 1].name));
    }
    return LK_OK;
}

static lk_status list_weights(transfer *t, const lk_vars *roots, const lk_attr *options)
{
    LK_TRY(lk_vars_check(roots->items, roots->count));
    const lk_graph *graph = roots->items[0]->graph;
    size_t *uses;
    bool *in_a_layer;
    LK_TRY(lk_graph_count_uses(graph, roots->items, roots->count, &uses));
    lk_status status = LK_NEW(in_a_layer, graph->nodes.count);
    if (status == LK_OK)
        status = list_used(t, graph, uses, in_a_layer, lk_attr_get(options, "rename"));
    free(in_a_layer);
    free(uses);
    LK_TRY(status);
    for (size_t i = 0; i < t->weights.count; i++) {
        weight *own = &t->weights.items[i];
        if (lk_table_get(&t->by_name, own->name, strlen(own->name)))
            return lk_fail(LK_ERR_ARGUMENT, "'rename' gives two parameters the name '%s'",
                           own->name);
        LK_TRY(lk_table_put(&t->by_name, own->name, strlen(own->name), own));
    }
    return LK_OK;
}

/* Names, for one message. */
typedef struct roll {
    const char *heading;
    size_t count, shown;
    char text[LK_MESSAGE_SIZE / 4];
} roll;

static void enrol(roll *r, const char *name)
{
    size_t length = strlen(r->text);
    if (r->count++ == r->shown && length + strlen(name) + 3 < sizeof r->text)
        snprintf(r->text + length, sizeof r->text - length, "%s%s", r->shown++ ? ", " : "", name);
}

enum { MISSING, UNEXPECTED, MISSHAPEN, ROLL_COUNT };

static void compare_names(transfer *t, roll rolls[ROLL_COUNT])
{
    for (size_t i = 0; i < t->weights.count; i++) {
        weight *own = &t->weights.items[i];
        const lk_shape *shape = &own->node->outputs[0].type.shape;
        own->tensor = lk_table_get(&t->file.by_name, own->name, strlen(own->name));
        if (!own->tensor && !own->is_constant)
            enrol(&rolls[MISSING], own->name);
        if (own->tensor && !lk_shape_equal(&own->tensor->shape, shape))
            enrol(&rolls[MISSHAPEN],
                  lk_phrase_of("%s is %s, not %s", own->name,
                               lk_shape_text(&own->tensor->shape).text, lk_shape_text(shape).text)
                      .text);
    }
    for (size_t i = 0; i < t->file.tensors.count; i++) {
        const char *name = t->file.tensors.items[i].name;
        if (!lk_table_get(&t->by_name, name, strlen(name)) &&
            fnmatch("*num_batches_tracked", name, 0) != 0)
            enrol(&rolls[UNEXPECTED], name);
    }
}

static lk_status match(transfer *t, bool strict, const lk_log *log)
{
    roll rolls[ROLL_COUNT] = {{"missing"}, {"unexpected"}, {"of another shape"}};
    compare_names(t, rolls);
    char text[LK_MESSAGE_SIZE - 200] = "";
    for (const roll *r = rolls; r < rolls + ROLL_COUNT; r++)
        if (r->count)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s: %.512s%s",
                     *text ? "; " : "", r->heading, r->text,
                     r->shown < r->count ? lk_phrase_of(" and %zu more", r->count - r->shown).text
                                         : "");
    if (*text && (strict || rolls[MISSHAPEN].count))
        return lk_fail(LK_ERR_MISMATCH, "these are not the model's weights. %s%s", text,
                       rolls[MISSHAPEN].count ? "" : "; use 'rename', or turn 'strict' off");
    if (*text)
        lk_say(log, "warning: not all weights have a match. %s", text);
    return LK_OK;
}

static lk_status take(transfer *t, const lk_vars *roots, const lk_attr *options, const lk_log *log)
{
    LK_TRY(list_weights(t, roots, options));
    LK_TRY(lk_safetensors_parse(&t->file));
    LK_TRY(match(t, lk_get_int(options, "strict"), log));
    for (size_t i = 0; i < t->weights.count; i++) /* so that nothing can fail halfway */
        if (t->weights.items[i].tensor)
            LK_TRY(lk_parameter_realize(t->weights.items[i].node));
    for (size_t i = 0; i < t->weights.count; i++) {
        const weight *own = &t->weights.items[i];
        void *values;
        if (own->tensor && lk_parameter_overwrite(own->node, &values) == LK_OK)
            lk_tensor_convert(own->tensor, own->node->outputs[0].type.dtype, values);
    }
    return LK_OK;
}

lk_status lk_weights_take(const lk_vars *roots, const char *bytes, size_t size,
                          const lk_attr *options, const lk_log *log)
{
    transfer t = {.file = lk_tensor_file_on(bytes, size)};
    lk_status status = take(&t, roots, options, log);
    transfer_free(&t);
    return status;
}

lk_status lk_weights_read(const lk_vars *roots, const char *path, const lk_attr *options,
                          const lk_log *log)
{
    lk_model_bytes file = {0};
    lk_status status = lk_model_bytes_open(&file, path);
    if (status == LK_OK &&
        (status = lk_weights_take(roots, file.bytes, file.size, options, log)) != LK_OK)
        lk_error_add_context(NULL, "%s", path);
    lk_model_bytes_close(&file);
    return status;
}

static lk_status encode(transfer *t, const lk_attr *metadata)
{
    for (size_t i = 0; i < t->weights.count; i++) {
        const weight *own = &t->weights.items[i];
        const lk_type *type = &own->node->outputs[0].type;
        if (!own->is_constant)
            LK_TRY(LK_PUSH(t->file.tensors, (lk_tensor){own->name, type->dtype, type->shape}));
    }
    LK_TRY(lk_safetensors_lay_out(&t->file, metadata));
    for (size_t i = 0; i < t->file.tensors.count; i++) {
        const lk_tensor *tensor = &t->file.tensors.items[i];
        const weight *own = lk_table_get(&t->by_name, tensor->name, strlen(tensor->name));
        LK_TRY(lk_parameter_read(own->node->outputs, tensor->data, (size_t)tensor->bytes));
    }
    return LK_OK;
}

lk_status lk_weights_write(const lk_vars *roots, const char *path, const lk_attr *options)
{
    transfer t = {0};
    lk_attr *metadata = NULL;
    lk_status status = list_weights(&t, roots, options);
    if (status == LK_OK) /* Hugging Face's loaders ask for it */
        status = lk_options_parse("format: pt", &metadata);
    if (status == LK_OK)
        status = encode(&t, metadata);
    if (status == LK_OK)
        status = lk_file_replace(path, t.file.bytes.items, t.file.bytes.count);
    lk_attr_free(metadata);
    transfer_free(&t);
    return status;
}

lk_status lk_model_load_weights(const lk_var outputs[], size_t count, const char *path,
                                const char *options, void (*log)(void *user, const char *line),
                                void *user)
{
    static const lk_option table[] = {LK_WEIGHTS_OPTIONS, {0}};
    lk_attr *settings;
    if (!path)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_load_weights: the path is NULL");
    LK_TRY(lk_options_read(options, table, "loading weights", &settings));
    lk_status status =
        lk_weights_read(&(lk_vars){(lk_var *)outputs, count}, path, settings, &(lk_log){log, user});
    lk_attr_free(settings);
    return status;
}

lk_status lk_model_save_weights(const lk_var outputs[], size_t count, const char *path,
                                const char *options)
{
    static const lk_option table[] = {LK_RENAME_OPTION, {0}};
    lk_attr *settings;
    if (!path)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_save_weights: the path is NULL");
    LK_TRY(lk_options_read(options, table, "saving weights", &settings));
    lk_status status = lk_weights_write(&(lk_vars){(lk_var *)outputs, count}, path, settings);
    lk_attr_free(settings);
    return status;
}

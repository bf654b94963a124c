#include "job/model_file.h"

#include "job/layers.h"
#include "job/stored_model.h"

static const lk_attr *model_key(const lk_attr *settings, const char *key)
{
    return lk_attr_get(lk_attr_get(settings, "model"), key);
}

/* A list goes by position. A pair may be either way round, where only one way makes sense. */
static lk_status add_binding(lk_attr *pairs, const lk_attr *inputs, const lk_attr *entry,
                             size_t position)
{
    lk_phrase numbered = lk_phrase_of("%zu", position);
    const char *theirs = entry->key ? entry->key : numbered.text, *ours = entry->text;
    if (ours && entry->key && !lk_attr_get(inputs, ours) && lk_attr_get(inputs, theirs)) {
        ours = entry->key;
        theirs = entry->text;
    }
    lk_hint hint = {.wrong = ours ? ours : ""};
    for (size_t i = 0; i < inputs->children.count; i++)
        lk_hint_offer(&hint, inputs->children.items[i]->key);
    if (!ours || !lk_attr_get(inputs, ours))
        return lk_fail_at(LK_ERR_ARGUMENT, entry->place,
                          "'bind' has %s, which is none of the job's inputs; %s",
                          lk_attr_phrase(entry).text, lk_hint_text(&hint).text);
    return lk_attr_put(pairs, theirs, lk_attr_text(ours));
}

lk_status lk_model_file_check(lk_attr *settings)
{
    const lk_attr *bind = model_key(settings, "bind");
    if (!bind)
        return LK_OK;
    lk_attr *pairs = lk_attr_new(LK_ATTR_MAP);
    lk_status status = pairs ? LK_OK : LK_ERR_NOMEM;
    if (bind->kind < LK_ATTR_LIST)
        status = lk_fail_at(LK_ERR_ARGUMENT, bind->place,
                            "'bind' must map the file's inputs to the job's, as {x: image}");
    for (size_t i = 0; status == LK_OK && i < bind->children.count; i++)
        status = add_binding(pairs, lk_attr_get(settings, "inputs"), bind->children.items[i], i);
    if (status == LK_OK)
        return lk_attr_put(lk_attr_get(settings, "model"), "bind", pairs);
    lk_attr_free(pairs);
    return status;
}

/* A layer's name also covers its copies, its parts and its parameters. */
static bool is_defined_by(const lk_attr *layers, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        const char *own = lk_get_text(lk_attr_item(layers, i), "name");
        size_t length = strlen(own);
        if (strncmp(name, own, length) == 0 && (!name[length] || name[length] == '.'))
            return true;
    }
    return false;
}

static lk_status refer(lk_references *r, const char *name, const char *place)
{
    for (size_t i = 0; i < r->names.count; i++)
        if (strcmp(r->names.items[i], name) == 0)
            return LK_OK;
    LK_TRY(LK_PUSH(r->places, place));
    return LK_PUSH(r->names, name);
}

/* `earlier` counts the model's layers that it can see. `cell` is the list that it is in, if any. */
static lk_status refer_from(lk_references *r, const lk_attr *layer, size_t earlier,
                            const lk_attr *cell)
{
    const lk_attr *in = lk_attr_get(layer, "in"), *inner = lk_attr_get(layer, "cell");
    size_t seen = lk_layer_is_delay(layer) ? lk_attr_count(r->layers) : earlier;
    for (size_t i = 0; i < lk_attr_count(in); i++) {
        const lk_attr *item = lk_attr_item(in, i);
        if (item->kind != LK_ATTR_TEXT ||
            lk_attr_get(lk_attr_get(r->settings, "inputs"), item->text) ||
            is_defined_by(r->layers, seen, item->text))
            continue;
        if (!cell || !(is_defined_by(cell, lk_attr_count(cell), item->text) ||
                       strcmp(item->text, "input") == 0 || strncmp(item->text, "past.", 5) == 0))
            LK_TRY(refer(r, item->text, item->place));
    }
    for (size_t i = 0; lk_text_is(layer, "op", "recurrence") && i < lk_attr_count(inner); i++)
        LK_TRY(refer_from(r, lk_attr_item(inner, i), earlier, inner));
    return LK_OK;
}

lk_status lk_references_list(lk_references *r, const lk_model_file *file, const lk_attr *settings)
{
    const lk_attr *loss = lk_attr_get(settings, "loss"), *metrics = lk_attr_get(settings, "metric");
    *r = (lk_references){settings, file->is_trained ? NULL : model_key(settings, "layers")};
    for (size_t i = 0; file->predicted && i < file->predicted->count; i++)
        LK_TRY(refer(r, file->predicted->items[i], NULL));
    if (file->predicted)
        return LK_OK;
    size_t count = lk_attr_count(r->layers);
    const lk_attr *first = count ? lk_attr_item(r->layers, 0) : loss;
    if (first && !lk_attr_get(first, "in"))
        LK_TRY(refer(r, "output_0", first->place));
    for (size_t i = 0; i < count; i++)
        LK_TRY(refer_from(r, lk_attr_item(r->layers, i), i, NULL));
    for (size_t i = 0; i < lk_attr_count(metrics); i++)
        LK_TRY(refer_from(r, lk_attr_item(metrics, i), count, NULL));
    return loss ? refer_from(r, loss, count, NULL) : LK_OK;
}

void lk_references_free(lk_references *r)
{
    free(r->names.items);
    free(r->places.items);
}

typedef LK_LIST(lk_given_input) given_inputs;

static lk_status describe_input(const char *name, const lk_attr *input, given_inputs *given)
{
    const lk_attr *sequence = lk_attr_get(input, "sequence");
    const char *type = lk_get_text(input, "type");
    lk_shape sample = lk_get_shape(input, lk_attr_get(input, "shape") ? "shape" : "classes");
    lk_shape shape = {sequence->kind == LK_ATTR_TEXT || sequence->integer ? 2 : 1,
                      {LK_FREE, LK_FREE}};
    if (shape.rank + sample.rank > LK_MAX_RANK)
        return LK_OK;
    for (int i = 0; i < sample.rank; i++)
        shape.dims[shape.rank++] = sample.dims[i];
    return LK_PUSH(*given, (lk_given_input){name, type ? lk_dtype_named(type) : LK_FLOAT32, shape});
}

static lk_status describe_inputs(const lk_attr *settings, given_inputs *given)
{
    const lk_attr *inputs = lk_attr_get(settings, "inputs"), *bind = model_key(settings, "bind");
    for (size_t i = 0; bind && i < bind->children.count; i++) {
        const lk_attr *pair = bind->children.items[i];
        LK_TRY(describe_input(pair->key, lk_attr_get(inputs, pair->text), given));
    }
    for (size_t i = 0; i < inputs->children.count; i++)
        LK_TRY(describe_input(inputs->children.items[i]->key, inputs->children.items[i], given));
    return LK_OK;
}

/* What cannot be imported does no harm beyond the cut. */
static lk_status read_named_part(lk_model_file *file, const char *path, const lk_attr *settings,
                                 lk_import import)
{
    lk_references r;
    lk_status status = lk_references_list(&r, file, settings);
    import.wanted = r.names.items;
    import.wanted_count = r.names.count;
    if (status == LK_OK)
        status = lk_stored_model_read(path, import, &file->graph);
    lk_references_free(&r);
    return status;
}

static lk_status read_file(lk_model_file *file, const char *path, const lk_attr *settings,
                           const lk_log *log)
{
    given_inputs given = {0};
    lk_error whole;
    lk_status status = describe_inputs(settings, &given);
    lk_import import = {
        .given = given.items, .given_count = given.count, .for_minibatches = true, .log = *log};
    lk_error_keep(&whole,
                  status == LK_OK ? lk_stored_model_read(path, import, &file->graph) : status);
    bool is_read = whole.status == LK_OK ||
                   (status == LK_OK && read_named_part(file, path, settings, import) == LK_OK);
    free(given.items);
    return is_read ? LK_OK : lk_error_raise(&whole);
}

lk_status lk_model_file_load(lk_model_file *file, lk_comm *comm, const char *path,
                             const lk_attr *settings, const lk_log *log)
{
    return lk_model_broadcast(
        comm, lk_comm_rank(comm) ? LK_OK : read_file(file, path, settings, log), &file->graph);
}

/* A trained model's inputs have been bound before. */
const char *lk_model_file_feeder(const lk_model_file *file, const lk_attr *settings,
                                 const char *name, size_t position)
{
    const lk_attr *bind = model_key(settings, "bind");
    const char *own = lk_attr_get(lk_attr_get(settings, "inputs"), name) ? name : NULL;
    const char *bound = lk_attr_get(bind, name)
                            ? lk_get_text(bind, name)
                            : lk_get_text(bind, lk_phrase_of("%zu", position).text);
    return bound && !(own && file->is_trained) ? bound : own;
}

lk_var lk_model_file_input(const lk_model_file *file, const lk_attr *settings, const char *name)
{
    lk_ports inputs = {0};
    lk_var found = NULL;
    bool listed = file->graph && lk_model_list_inputs(file->graph, &inputs) == LK_OK;
    for (size_t i = 0; listed && !found && i < inputs.count; i++) {
        const char *feeder = lk_model_file_feeder(file, settings, inputs.items[i].name, i);
        found = feeder && strcmp(feeder, name) == 0 ? inputs.items[i].var : NULL;
    }
    free(inputs.items);
    return found;
}

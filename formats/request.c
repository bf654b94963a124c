#include "formats/request.h"

static lk_status add_shape(lk_model_request *r, const lk_attr *shapes, const lk_attr *entry)
{
    bool valid = lk_attr_count(entry) <= LK_MAX_RANK;
    for (size_t i = 0; valid && i < lk_attr_count(entry); i++)
        valid = lk_attr_item(entry, i)->kind == LK_ATTR_INT &&
                lk_attr_item(entry, i)->integer >= LK_FREE;
    if (!valid)
        return lk_fail(LK_ERR_ARGUMENT,
                       "the shape of '%s' is %s, but must be up to %d sizes, with -1 for the batch",
                       entry->key, lk_attr_phrase(entry).text, LK_MAX_RANK);
    lk_shape shape = lk_get_shape(shapes, entry->key);
    r->import.for_minibatches |= shape.rank && shape.dims[0] == LK_FREE;
    return LK_PUSH(r->given, (lk_given_input){entry->key, LK_FLOAT32, shape});
}

lk_status lk_model_request_read(lk_model_request *r, const char *options, const lk_option *table,
                                const char *owner)
{
    LK_TRY(lk_options_read(options, table, owner, &r->options));
    LK_TRY(lk_names_list(lk_attr_get(r->options, "outputs"), &r->wanted));
    const lk_attr *shapes = lk_attr_get(r->options, "shapes");
    for (size_t i = 0; i < shapes->children.count; i++)
        LK_TRY(add_shape(r, shapes, shapes->children.items[i]));
    r->import.given = r->given.items;
    r->import.given_count = r->given.count;
    r->import.wanted = r->wanted.items;
    r->import.wanted_count = r->wanted.count;
    return LK_OK;
}

/* The signature borrows from the notes, which the caller keeps until the end. */
static lk_status replace_outputs(lk_graph *model, const lk_signature *signature)
{
    if (model->notes) {
        if (!(model->notes = lk_attr_copy(model->notes)))
            return LK_ERR_NOMEM;
        lk_attr_remove(model->notes, "outputs");
    }
    model->outputs.count = 0;
    for (size_t i = 0; i < signature->outputs.count; i++)
        LK_TRY(lk_model_add_output(model, signature->outputs.items[i]));
    return LK_OK;
}

lk_status lk_model_request_cut(const lk_model_request *r, lk_graph *model)
{
    lk_signature signature = {0};
    const lk_model_port *port;
    lk_attr *notes = model->notes;
    lk_status status = lk_signature_read(model, &r->wanted, &signature);
    for (size_t i = 0; status == LK_OK && i < r->given.count; i++)
        status = lk_signature_input(&signature, r->given.items[i].name, &port);
    if (status == LK_OK && r->wanted.count) {
        status = replace_outputs(model, &signature);
        lk_attr_free(notes);
    }
    lk_signature_free(&signature);
    return status;
}

void lk_model_request_free(lk_model_request *r)
{
    lk_attr_free(r->options);
    free(r->given.items);
    free(r->wanted.items);
}

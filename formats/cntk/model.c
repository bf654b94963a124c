#include "formats/cntk/model.h"

#include <string.h>

/* Blocks and bindings between an operand and what gives it: two for each level of nesting. */
enum { MAX_HOPS = 256, MAX_HOPS_IN_ALL = 1 << 22 };

enum { MAX_OUTPUTS = 1 << 16 };

enum { STORED_PARAMETER = 2, STORED_CONSTANT = 3, STORED_PLACEHOLDER = 4 };

static const char OUTPUT_MARK[] = "_Output_";

/* Entry `index` of a list of uids, or "", which is none. */
static const char *uid_at(const lk_attr *map, const char *key, size_t index)
{
    const lk_attr *list = lk_attr_get(map, key);
    const char *uid = index < lk_attr_count(list) ? lk_attr_item(list, index)->text : NULL;
    return uid ? uid : "";
}

static lk_cntk_node *node_of(const lk_cntk_model *model, const char *uid)
{
    return uid ? lk_table_get(&model->by_uid, uid, strlen(uid)) : NULL;
}

static lk_status take_array(lk_cntk_file *file, lk_cntk_node *node)
{
    size_t index = (size_t)lk_get_int(node->entry, "value");
    if (!lk_attr_get(node->entry, "value") || index >= file->arrays.count ||
        file->arrays.items[index].is_taken)
        return lk_fail(LK_ERR_DATA, "'%s' has no values", node->uid);
    file->arrays.items[index].is_taken = true;
    node->array = &file->arrays.items[index];
    return LK_OK;
}

static lk_status add_node(lk_cntk_model *model, const lk_attr *entry, bool is_function)
{
    lk_cntk_node *node = &model->nodes[model->count++];
    const char *name = lk_get_text(entry, "name");
    *node = (lk_cntk_node){LK_CNTK_INPUT, entry, lk_get_text(entry, "uid"),
                           name && *name ? name : NULL, .outputs = {{node}, {node}}};
    if (!node->uid || !*node->uid)
        return lk_fail(LK_ERR_DATA, "a variable or a function has no uid");
    if (node_of(model, node->uid))
        return lk_fail(LK_ERR_DATA, "it defines '%s' twice", node->uid);
    LK_TRY(lk_table_put(&model->by_uid, node->uid, strlen(node->uid), node));
    if (is_function) {
        node->kind = lk_attr_get(entry, "op") ? LK_CNTK_FUNCTION : LK_CNTK_USERS_FUNCTION;
        node->code = lk_get_int(entry, "op");
        node->attrs = lk_attr_get(entry, "attributes");
        return LK_OK;
    }
    int64_t kind = lk_get_int(entry, "kind");
    if (kind != STORED_PARAMETER && kind != STORED_CONSTANT)
        return LK_OK;
    node->kind = kind == STORED_PARAMETER ? LK_CNTK_PARAMETER : LK_CNTK_CONSTANT;
    return take_array(&model->file, node);
}

static lk_status add_nodes(lk_cntk_model *model)
{
    const lk_attr *top = model->file.top, *variables = lk_attr_get(top, "inputs"),
                  *functions = lk_attr_get(top, "primitive_functions");
    if (lk_attr_get(top, "Learners"))
        return lk_fail(LK_ERR_DATA,
                       "this is the state of CNTK's learners; the model is the file of "
                       "the same name without .ckp");
    if (!variables || !functions || !lk_get_text(top, "root"))
        return lk_fail(LK_ERR_DATA, "it is truncated, or is a CNTK dictionary that holds no model");
    LK_TRY(LK_NEW(model->nodes, lk_attr_count(variables) + lk_attr_count(functions)));
    for (size_t i = 0; i < lk_attr_count(variables); i++)
        LK_TRY(add_node(model, lk_attr_item(variables, i), false));
    for (size_t i = 0; i < lk_attr_count(functions); i++)
        LK_TRY(add_node(model, lk_attr_item(functions, i), true));
    return LK_OK;
}

static void bind_arguments(const lk_cntk_model *model, const lk_attr *block)
{
    static const char keys[] = "block_function_composite_arguments_map_keys",
                      values[] = "block_function_composite_arguments_map_values";
    for (size_t i = 0; i < lk_attr_count(lk_attr_get(block, keys)); i++) {
        lk_cntk_node *inner = node_of(model, uid_at(block, keys, i));
        if (inner && inner->kind == LK_CNTK_INPUT)
            inner->bound_to = uid_at(block, values, i);
    }
}

/* A function's output comes before the placeholder that has its uid. */
static lk_status find(const lk_cntk_model *model, const char *uid, lk_cntk_node **node,
                      size_t *output)
{
    const char *digits = strrchr(uid, '_');
    size_t mark = sizeof OUTPUT_MARK - 1, before = digits ? (size_t)(++digits - uid) : 0;
    if (before > mark && memcmp(digits - mark, OUTPUT_MARK, mark) == 0) {
        *node = lk_table_get(&model->by_uid, uid, before - mark);
        *output = strtoul(digits, NULL, 10);
        if (*node && (*node)->kind >= LK_CNTK_FUNCTION)
            return LK_OK;
    }
    *node = node_of(model, uid);
    *output = 0;
    if (!*node || (*node)->kind >= LK_CNTK_FUNCTION)
        return lk_fail(LK_ERR_DATA, "it uses the variable '%s', but does not define it", uid);
    return LK_OK;
}

static lk_status find_root(const lk_cntk_model *model, const lk_attr *composite,
                           lk_cntk_node **root)
{
    *root = node_of(model, lk_get_text(composite, "root"));
    if (!*root || (*root)->kind < LK_CNTK_FUNCTION)
        return lk_fail(LK_ERR_DATA, "the root of the model, or of a block, is missing");
    return LK_OK;
}

static lk_status inner_root(const lk_cntk_model *model, lk_cntk_node **block)
{
    return find_root(model, lk_attr_get((*block)->entry, "block_function_composite"), block);
}

static lk_status refuse_hops(const lk_cntk_node *node)
{
    return lk_fail(LK_ERR_DATA, "the blocks around '%s' nest in a circle, or more than %d deep",
                   node->uid, MAX_HOPS / 2);
}

static lk_status follow(lk_cntk_model *model, lk_cntk_node *node, size_t output,
                        lk_cntk_value **value)
{
    for (int hops = 0; hops < MAX_HOPS; hops++) {
        if (hops && ++model->hops > MAX_HOPS_IN_ALL)
            return lk_fail(LK_ERR_DATA, "its operands pass through blocks more than %s times",
                           lk_count_text(MAX_HOPS_IN_ALL).text);
        if (node->bound_to) {
            LK_TRY(find(model, node->bound_to, &node, &output));
        } else if (lk_cntk_is(node, LK_CNTK_COMBINE)) {
            LK_TRY(find(model, uid_at(node->entry, "inputs", output), &node, &output));
        } else if (lk_cntk_is(node, LK_CNTK_BLOCK)) {
            LK_TRY(inner_root(model, &node));
        } else if (output < lk_cntk_output_count(node) || node->kind == LK_CNTK_USERS_FUNCTION) {
            *value = &node->outputs[output % LK_CNTK_MAX_OUTPUTS];
            return LK_OK;
        } else {
            return lk_fail(LK_ERR_DATA, "'%s' has no output %zu", node->uid, output);
        }
    }
    return refuse_hops(node);
}

static lk_status resolve(lk_cntk_model *model, const char *uid, lk_cntk_value **value)
{
    lk_cntk_node *node;
    size_t output;
    LK_TRY(find(model, uid, &node, &output));
    return follow(model, node, output, value);
}

static lk_status declare_shape(lk_cntk_model *model, const lk_cntk_node *placeholder)
{
    lk_cntk_value *value;
    lk_shape shape = lk_cntk_shape(placeholder->entry, "shape");
    LK_TRY(resolve(model, placeholder->uid, &value));
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] < 1)
            return LK_OK;
    value->has_shape = true;
    value->shape = shape;
    return LK_OK;
}

/* Inner blocks come first in the file. */
static lk_status lend_name(lk_cntk_model *model, lk_cntk_node *block)
{
    for (size_t i = 0; i < lk_attr_count(lk_attr_get(block->entry, "inputs")); i++) {
        lk_cntk_node *node = node_of(model, uid_at(block->entry, "inputs", i));
        if (node && node->array && !node->owner)
            node->owner = block->name;
    }
    lk_cntk_value *result;
    LK_TRY(follow(model, block, 0, &result));
    if (result->node->kind == LK_CNTK_FUNCTION)
        result->node->name = block->name;
    return LK_OK;
}

static lk_status find_outputs(lk_cntk_model *model)
{
    lk_cntk_node *root;
    LK_TRY(find_root(model, model->file.top, &root));
    for (int hops = 0; lk_cntk_is(root, LK_CNTK_BLOCK); hops++)
        LK_TRY(hops < MAX_HOPS ? inner_root(model, &root) : refuse_hops(root));
    size_t count = lk_cntk_is(root, LK_CNTK_COMBINE)
                       ? lk_attr_count(lk_attr_get(root->entry, "inputs"))
                       : lk_cntk_output_count(root);
    if (!count || count > MAX_OUTPUTS)
        return lk_fail(LK_ERR_DATA, "it has %zu outputs, and must have 1 to %d", count,
                       MAX_OUTPUTS);
    for (size_t i = 0; i < count; i++) {
        lk_cntk_value *output;
        LK_TRY(follow(model, root, i, &output));
        LK_TRY(LK_PUSH(model->outputs, output));
    }
    return LK_OK;
}

static lk_status use(lk_cntk_value *value, lk_cntk_values *pending)
{
    bool is_new = !value->node->is_live;
    value->is_used = value->node->is_live = true;
    return is_new && value->node->kind >= LK_CNTK_FUNCTION ? LK_PUSH(*pending, value) : LK_OK;
}

static lk_status link_operands(lk_cntk_model *model, lk_cntk_node *node, lk_cntk_values *pending)
{
    enum { RUNNING_MEAN = 3, RUNNING_COUNT = 5 };
    for (size_t i = 0; i < lk_attr_count(lk_attr_get(node->entry, "inputs")); i++) {
        lk_cntk_value *operand;
        LK_TRY(resolve(model, uid_at(node->entry, "inputs", i), &operand));
        LK_TRY(LK_PUSH(node->operands, operand));
        LK_TRY(use(operand, pending));
        if (lk_cntk_is(node, LK_CNTK_ASSIGN) && i == 0)
            operand->node->role = LK_CNTK_ASSIGNED;
        if (lk_cntk_is(node, LK_CNTK_BATCH_NORMALIZATION) && i >= RUNNING_MEAN)
            operand->node->role = i == RUNNING_COUNT ? LK_CNTK_COUNTER : LK_CNTK_STATISTIC;
    }
    return LK_OK;
}

static lk_status link_live_nodes(lk_cntk_model *model)
{
    lk_cntk_values pending = {0};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < model->outputs.count; i++)
        status = use(model->outputs.items[i], &pending);
    while (status == LK_OK && pending.count)
        status = link_operands(model, pending.items[--pending.count]->node, &pending);
    free(pending.items);
    return status;
}

lk_status lk_cntk_model_read(const char *bytes, size_t size, lk_cntk_model *model)
{
    LK_TRY(lk_cntk_file_read(bytes, size, &model->file));
    LK_TRY(add_nodes(model));
    for (size_t n = 0; n < model->count; n++)
        if (lk_cntk_is(&model->nodes[n], LK_CNTK_BLOCK))
            bind_arguments(model, model->nodes[n].entry);
    for (size_t n = 0; n < model->count; n++) {
        lk_cntk_node *node = &model->nodes[n];
        if (node->kind == LK_CNTK_INPUT && lk_get_int(node->entry, "kind") == STORED_PLACEHOLDER)
            LK_TRY(declare_shape(model, node));
        if (lk_cntk_is(node, LK_CNTK_BLOCK) && node->name)
            LK_TRY(lend_name(model, node));
    }
    LK_TRY(find_outputs(model));
    return link_live_nodes(model);
}

void lk_cntk_model_free(lk_cntk_model *model)
{
    for (size_t n = 0; n < model->count; n++) {
        free(model->nodes[n].label);
        free(model->nodes[n].operands.items);
    }
    free(model->nodes);
    free(model->outputs.items);
    lk_table_free(&model->by_uid);
    lk_cntk_file_free(&model->file);
}

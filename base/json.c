#include "base/json.h"

#include <jansson.h>
#include <math.h>

static lk_attr *shallow_attr(const json_t *json)
{
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        return lk_attr_new(LK_ATTR_MAP);
    case JSON_ARRAY:
        return lk_attr_new(LK_ATTR_LIST);
    case JSON_STRING:
        return lk_attr_text(json_string_value(json));
    case JSON_INTEGER:
        return lk_attr_int(json_integer_value(json));
    case JSON_REAL:
        return lk_attr_real(json_real_value(json));
    case JSON_NULL:
        return lk_attr_new(LK_ATTR_NULL);
    default:
        return lk_attr_bool(json_is_true(json));
    }
}

static lk_status fill(lk_attr *attr, json_t *json, int depth);

static lk_status add_child(lk_attr *parent, const char *key, json_t *json, int depth)
{
    LK_TRY(lk_attr_append(parent, shallow_attr(json)));
    lk_attr *child = parent->children.items[parent->children.count - 1];
    if (key && !(child->key = lk_format("%s", key)))
        return LK_ERR_NOMEM;
    return fill(child, json, depth + 1);
}

static lk_status fill(lk_attr *attr, json_t *json, int depth)
{
    if (attr->kind >= LK_ATTR_LIST && depth > LK_ATTR_MAX_DEPTH)
        return lk_fail(LK_ERR_DATA, "JSON nested over %d deep", LK_ATTR_MAX_DEPTH);
    for (size_t i = 0; i < json_array_size(json); i++)
        LK_TRY(add_child(attr, NULL, json_array_get(json, i), depth));
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        LK_TRY(add_child(attr, json_object_iter_key(at), json_object_iter_value(at), depth));
    return LK_OK;
}

lk_status lk_json_parse(const char *text, size_t size, lk_attr **out)
{
    *out = NULL;
    json_error_t error;
    json_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    if (!json)
        return lk_fail(LK_ERR_DATA, "not valid JSON: %s", error.text);
    lk_attr *attr = shallow_attr(json);
    lk_status status = attr ? fill(attr, json, 1) : LK_ERR_NOMEM;
    json_decref(json);
    if (status == LK_OK)
        *out = attr;
    else
        lk_attr_free(attr);
    return status;
}

static json_t *json_of(const lk_attr *attr);

static json_t *collection_of(const lk_attr *attr)
{
    bool is_map = attr->kind == LK_ATTR_MAP;
    json_t *json = is_map ? json_object() : json_array();
    for (size_t i = 0; i < attr->children.count; i++) {
        const lk_attr *child = attr->children.items[i];
        if (is_map ? json_object_set_new(json, child->key, json_of(child))
                   : json_array_append_new(json, json_of(child))) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

static json_t *json_of(const lk_attr *attr)
{
    switch (attr->kind) {
    case LK_ATTR_NULL:
        return json_null();
    case LK_ATTR_BOOL:
        return json_boolean(attr->integer);
    case LK_ATTR_INT:
        return json_integer(attr->integer);
    case LK_ATTR_REAL:
        return isfinite(attr->real) ? json_real(attr->real) : json_null();
    case LK_ATTR_TEXT:
        return json_string(attr->text);
    default:
        return collection_of(attr);
    }
}

static int append_output(const char *data, size_t size, void *text)
{
    return lk_bytes_append(text, data, size) == LK_OK ? 0 : -1;
}

lk_status lk_json_write(const lk_attr *attr, bool indented, lk_bytes *text)
{
    json_t *json = json_of(attr);
    size_t flags = JSON_ENCODE_ANY | (indented ? JSON_INDENT(2) : JSON_COMPACT);
    bool written = json && json_dump_callback(json, append_output, text, flags) == 0;
    json_decref(json);
    return written ? LK_OK
                   : lk_fail(LK_ERR_ARGUMENT, "cannot write JSON: a name or path is not UTF-8");
}

lk_status lk_json_tell(const lk_attr *attr, void (*each)(void *user, const char *json), void *user)
{
    lk_bytes text = {0};
    lk_status status = lk_json_write(attr, false, &text);
    if (status == LK_OK)
        each(user, text.items);
    free(text.items);
    return status;
}

/* The op table as JSON, from which the bindings are generated. */
#include "base/json.h"
#include "base/yaml.h"
#include "graph/op.h"
#include "lockstep/ops.h"

static const char *type_name(lk_option_type type)
{
    static const char *const names[] = {
        [LK_OPTION_BOOL] = "bool",     [LK_OPTION_INT] = "integer",
        [LK_OPTION_WHOLE] = "integer", [LK_OPTION_COUNT] = "integer",
        [LK_OPTION_REAL] = "real",     [LK_OPTION_EXTENDED] = "real",
        [LK_OPTION_POSITIVE] = "real", [LK_OPTION_NON_NEGATIVE] = "real",
        [LK_OPTION_FRACTION] = "real", [LK_OPTION_SHARE] = "real",
        [LK_OPTION_TEXT] = "text",     [LK_OPTION_WORD] = "word",
    };
    return (size_t)type < LK_COUNT(names) && names[type] ? names[type] : "any";
}

/* Appends an empty mapping. */
static lk_status add_entry(lk_attr *list, lk_attr **entry)
{
    LK_TRY(lk_attr_append(list, lk_attr_new(LK_ATTR_MAP)));
    *entry = lk_attr_item(list, lk_attr_count(list) - 1);
    return LK_OK;
}

static lk_status put_words(lk_attr *entry, const char *words)
{
    LK_TRY(lk_attr_put(entry, "words", lk_attr_new(LK_ATTR_LIST)));
    for (const char *at = words; at && *at; at += *at == ' ') {
        int length = (int)strcspn(at, " ");
        LK_TRY(lk_attr_append(lk_attr_get(entry, "words"),
                              lk_attr_text(lk_phrase_of("%.*s", length, at).text)));
        at += length;
    }
    return LK_OK;
}

static lk_status describe_attribute(const lk_option *option, lk_attr *entry)
{
    lk_attr *fallback;
    LK_TRY(lk_attr_put(entry, "name", lk_attr_text(option->name)));
    LK_TRY(lk_attr_put(entry, "doc", lk_attr_text(option->doc)));
    LK_TRY(lk_attr_put(entry, "type", lk_attr_text(type_name(option->type))));
    LK_TRY(put_words(entry, option->words));
    LK_TRY(lk_attr_put(entry, "list", lk_attr_bool(option->list_limit != 0)));
    LK_TRY(lk_attr_put(entry, "required", lk_attr_bool(!option->fallback)));
    LK_TRY(lk_yaml_parse_value(NULL, option->fallback ? option->fallback : "null", &fallback));
    return lk_attr_put(entry, "default", fallback);
}

static lk_status describe_op(const lk_op_def *op, lk_attr *entry)
{
    LK_TRY(lk_attr_put(entry, "name", lk_attr_text(op->name)));
    LK_TRY(lk_attr_put(entry, "doc", lk_attr_text(op->doc)));
    LK_TRY(lk_attr_put(entry, "min_inputs", lk_attr_int((int64_t)op->min_inputs)));
    LK_TRY(lk_attr_put(entry, "max_inputs",
                       op->max_inputs == SIZE_MAX ? lk_attr_new(LK_ATTR_NULL)
                                                  : lk_attr_int((int64_t)op->max_inputs)));
    LK_TRY(lk_attr_put(entry, "attributes", lk_attr_new(LK_ATTR_LIST)));
    for (const lk_option *option = op->attributes; option && option->name; option++) {
        lk_attr *attribute;
        LK_TRY(add_entry(lk_attr_get(entry, "attributes"), &attribute));
        LK_TRY(describe_attribute(option, attribute));
    }
    return LK_OK;
}

lk_status lk_list_ops(void (*each)(void *user, const char *json), void *user)
{
    if (!each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_list_ops: each is NULL");
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < lk_op_count(); i++) {
        lk_attr *entry = lk_attr_new(LK_ATTR_MAP);
        status = entry ? describe_op(lk_op_at(i), entry) : LK_ERR_NOMEM;
        if (status == LK_OK)
            status = lk_json_tell(entry, each, user);
        lk_attr_free(entry);
    }
    return status;
}

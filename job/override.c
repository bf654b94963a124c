/* --set KEY=VALUE. */
#include "base/yaml.h"
#include "job/job.h"

#include <string.h>

/* The place of `name` in a list or mapping. It is made, holding nothing, if it is new. */
static lk_status slot_for(lk_attr *parent, const char *name, const char *place, lk_attr ***slot)
{
    size_t index = 0, count = parent->children.count;
    if (parent->kind == LK_ATTR_NULL)
        parent->kind = strcmp(name, "0") == 0 ? LK_ATTR_LIST : LK_ATTR_MAP;
    if (parent->kind == LK_ATTR_LIST) {
        index = name[strspn(name, "0123456789")] ? SIZE_MAX : strtoull(name, NULL, 10);
        if (index > count)
            return lk_fail_at(
                LK_ERR_ARGUMENT, place,
                "'%s' is no position in a list of %zu; count from 0, and use %zu to append", name,
                count, count);
    } else if (parent->kind == LK_ATTR_MAP) {
        while (index < count && strcmp(parent->children.items[index]->key, name) != 0)
            index++;
    } else {
        return lk_fail_at(LK_ERR_ARGUMENT, place,
                          "%s has no part '%s'; set the whole value instead",
                          lk_attr_phrase(parent).text, name);
    }
    if (index == count) {
        lk_attr *fresh;
        LK_TRY(lk_yaml_parse_value(place, "null", &fresh));
        LK_TRY(parent->kind == LK_ATTR_MAP ? lk_attr_put(parent, name, fresh)
                                           : lk_attr_append(parent, fresh));
    }
    *slot = &parent->children.items[index];
    return LK_OK;
}

static lk_status assign(lk_attr *settings, char *key, const char *place, const char *text)
{
    lk_attr **slot = &settings, *parent = NULL, *value;
    int depth = 0;
    for (char *name; (name = strsep(&key, "."));) {
        if (!*name)
            return lk_fail_at(LK_ERR_ARGUMENT, place,
                              "the key has an empty part; write it like learner.rate");
        if (++depth > LK_ATTR_MAX_DEPTH)
            return lk_fail_at(LK_ERR_ARGUMENT, "--set", "nested too deep: the limit is %d levels",
                              LK_ATTR_MAX_DEPTH);
        parent = *slot;
        LK_TRY(slot_for(parent, name, place, &slot));
    }
    LK_TRY(lk_yaml_parse_value(place, text, &value));
    if (value->kind == LK_ATTR_NULL && (*slot)->kind != LK_ATTR_NULL && (*slot)->key) {
        lk_attr_remove(parent, (*slot)->key);
        lk_attr_free(value);
        return LK_OK;
    }
    free(value->key);
    value->key = (*slot)->key;
    (*slot)->key = NULL;
    lk_attr_free(*slot);
    *slot = value;
    return LK_OK;
}

lk_status lk_job_override(lk_attr *settings, const char *assignment)
{
    int length = (int)strcspn(assignment, "=");
    if (!assignment[length])
        return lk_fail(LK_ERR_ARGUMENT,
                       "--set %s has no value; write KEY=VALUE, such as learner.rate=0.01",
                       assignment);
    char *key = lk_format("%.*s", length, assignment),
         *place = lk_format("--set %.*s", length, assignment);
    lk_status status =
        key && place ? assign(settings, key, place, assignment + length + 1) : LK_ERR_NOMEM;
    free(key);
    free(place);
    return status;
}

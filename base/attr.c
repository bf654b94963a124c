/* Walks of a tree recurse: every reader bounds its depth by LK_ATTR_MAX_DEPTH. */
#include "base/attr.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

lk_attr *lk_attr_new(lk_attr_kind kind)
{
    lk_attr *attr = lk_alloc(1, sizeof *attr);
    if (attr)
        attr->kind = kind;
    return attr;
}

static lk_attr *new_number(lk_attr_kind kind, int64_t integer, double real)
{
    lk_attr *attr = lk_attr_new(kind);
    if (attr) {
        attr->integer = integer;
        attr->real = real;
    }
    return attr;
}

lk_attr *lk_attr_bool(bool value)
{
    return new_number(LK_ATTR_BOOL, value, value);
}

lk_attr *lk_attr_int(int64_t value)
{
    return new_number(LK_ATTR_INT, value, (double)value);
}

lk_attr *lk_attr_real(double value)
{
    return new_number(LK_ATTR_REAL, 0, value);
}

static lk_attr *kept_if(bool complete, lk_attr *attr)
{
    if (complete)
        return attr;
    lk_attr_free(attr);
    return NULL;
}

static bool copy_string(char **copy, const char *string)
{
    return !string || (*copy = lk_format("%s", string));
}

lk_attr *lk_attr_text(const char *value)
{
    lk_attr *attr = lk_attr_new(LK_ATTR_TEXT);
    return kept_if(attr && copy_string(&attr->text, value), attr);
}

lk_attr *lk_attr_shape(const lk_shape *shape)
{
    lk_attr *list = lk_attr_new(LK_ATTR_LIST);
    bool complete = true;
    for (int i = 0; complete && i < shape->rank; i++)
        complete = lk_attr_append(list, lk_attr_int(shape->dims[i])) == LK_OK;
    return kept_if(complete, list);
}

lk_attr *lk_attr_copy(const lk_attr *attr)
{
    lk_attr *copy = new_number(attr->kind, attr->integer, attr->real);
    bool complete = copy && copy_string(&copy->key, attr->key) &&
                    copy_string(&copy->place, attr->place) && copy_string(&copy->text, attr->text);
    if (complete)
        copy->is_default = attr->is_default;
    for (size_t i = 0; complete && i < attr->children.count; i++)
        complete = lk_attr_append(copy, lk_attr_copy(attr->children.items[i])) == LK_OK;
    return kept_if(complete, copy);
}

void lk_attr_free(lk_attr *attr)
{
    if (!attr)
        return;
    for (size_t i = 0; i < attr->children.count; i++)
        lk_attr_free(attr->children.items[i]);
    free(attr->children.items);
    free(attr->key);
    free(attr->place);
    free(attr->text);
    free(attr);
}

lk_status lk_attr_append(lk_attr *list, lk_attr *value)
{
    if (list && value && LK_PUSH(list->children, value) == LK_OK)
        return LK_OK;
    lk_attr_free(value);
    return LK_ERR_NOMEM;
}

static lk_attr **slot_of(const lk_attr *map, const char *key)
{
    for (size_t i = 0; map && map->kind == LK_ATTR_MAP && i < map->children.count; i++)
        if (strcmp(map->children.items[i]->key, key) == 0)
            return &map->children.items[i];
    return NULL;
}

lk_status lk_attr_put(lk_attr *map, const char *key, lk_attr *value)
{
    char *own_key = value ? lk_format("%s", key) : NULL;
    if (!own_key) {
        lk_attr_free(value);
        return LK_ERR_NOMEM;
    }
    free(value->key);
    value->key = own_key;
    lk_attr **slot = slot_of(map, own_key);
    if (!slot)
        return lk_attr_append(map, value);
    lk_attr_free(*slot);
    *slot = value;
    return LK_OK;
}

void lk_attr_remove(lk_attr *map, const char *key)
{
    lk_attr **slot = slot_of(map, key);
    if (!slot)
        return;
    lk_attr_free(*slot);
    for (lk_attr **last = map->children.items + --map->children.count; slot < last; slot++)
        slot[0] = slot[1];
}

lk_attr *lk_attr_get(const lk_attr *map, const char *key)
{
    lk_attr **slot = slot_of(map, key);
    return slot && (*slot)->kind != LK_ATTR_NULL ? *slot : NULL;
}

int64_t lk_get_int(const lk_attr *map, const char *key)
{
    const lk_attr *entry = lk_attr_get(map, key);
    return entry ? entry->integer : 0;
}

double lk_get_real(const lk_attr *map, const char *key)
{
    const lk_attr *entry = lk_attr_get(map, key);
    return entry ? entry->real : 0;
}

const char *lk_get_text(const lk_attr *map, const char *key)
{
    const lk_attr *entry = lk_attr_get(map, key);
    return entry && entry->kind == LK_ATTR_TEXT ? entry->text : NULL;
}

bool lk_text_is(const lk_attr *map, const char *key, const char *text)
{
    const char *found = lk_get_text(map, key);
    return found && strcmp(found, text) == 0;
}

lk_shape lk_get_shape(const lk_attr *map, const char *key)
{
    const lk_attr *entry = lk_attr_get(map, key);
    lk_shape shape = {.rank = (int)lk_min((int64_t)lk_attr_count(entry), LK_MAX_RANK)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = lk_attr_item(entry, (size_t)i)->integer;
    return shape;
}

const char *lk_place_of(const lk_attr *map, const char *key)
{
    lk_attr **slot = slot_of(map, key);
    return slot && (*slot)->place ? (*slot)->place : map ? map->place : NULL;
}

size_t lk_attr_count(const lk_attr *attr)
{
    return !attr ? 0 : attr->kind == LK_ATTR_LIST ? attr->children.count : 1;
}

lk_attr *lk_attr_item(const lk_attr *attr, size_t index)
{
    return attr->kind == LK_ATTR_LIST ? attr->children.items[index] : (lk_attr *)attr;
}

static void describe_scalar(const lk_attr *attr, lk_phrase *phrase)
{
    if (attr->kind == LK_ATTR_NULL) {
        lk_phrase_add(phrase, "nothing");
    } else if (attr->text) {
        lk_phrase_add(phrase, attr->kind == LK_ATTR_TEXT ? "'%s'" : "%s", attr->text);
    } else if (attr->kind == LK_ATTR_BOOL) {
        lk_phrase_add(phrase, attr->integer ? "true" : "false");
    } else if (attr->kind == LK_ATTR_INT) {
        lk_phrase_add(phrase, "%" PRId64, attr->integer);
    } else {
        lk_phrase_add(phrase, "%s", lk_real_text(attr->real).text);
    }
}

static void describe(const lk_attr *attr, lk_phrase *phrase)
{
    bool is_map = attr->kind == LK_ATTR_MAP;
    if (is_map || attr->kind == LK_ATTR_LIST) {
        lk_phrase_add(phrase, is_map ? "{" : "[");
        for (size_t i = 0; i < attr->children.count; i++) {
            const lk_attr *child = attr->children.items[i];
            lk_phrase_add(phrase, "%s%s%s", i ? ", " : "", is_map ? child->key : "",
                          is_map ? ": " : "");
            describe(child, phrase);
        }
        lk_phrase_add(phrase, is_map ? "}" : "]");
    } else {
        describe_scalar(attr, phrase);
    }
}

lk_phrase lk_attr_phrase(const lk_attr *attr)
{
    lk_phrase phrase = {""};
    describe(attr ? attr : &(lk_attr){.kind = LK_ATTR_NULL}, &phrase);
    return phrase;
}

static bool alike_at_top(const lk_attr *a, const lk_attr *b)
{
    if (!a || !b)
        return a == b;
    if (a->kind != b->kind || a->kind == LK_ATTR_REAL)
        return lk_attr_is_number(a) && lk_attr_is_number(b) &&
               (a->real == b->real || (isnan(a->real) && isnan(b->real)));
    if (a->kind == LK_ATTR_TEXT)
        return strcmp(a->text, b->text) == 0;
    return a->kind == LK_ATTR_LIST ? a->children.count == b->children.count
                                   : a->integer == b->integer;
}

static bool differs_under(const char *path, const lk_attr *was, const lk_attr *now,
                          lk_phrase *where)
{
    if (!alike_at_top(was, now)) {
        *where = lk_phrase_of("%s was %s and is now %s", path, lk_attr_phrase(was).text,
                              lk_attr_phrase(now).text);
        return true;
    }
    const char *dot = *path ? "." : "";
    for (size_t i = 0; was && was->kind == LK_ATTR_LIST && i < was->children.count; i++)
        if (differs_under(lk_phrase_of("%s%s%zu", path, dot, i).text, was->children.items[i],
                          now->children.items[i], where))
            return true;
    for (int side = 0; was && was->kind == LK_ATTR_MAP && side < 2; side++) {
        const lk_attr *keys = side ? now : was;
        for (size_t i = 0; i < keys->children.count; i++) {
            const char *key = keys->children.items[i]->key;
            if (side && lk_attr_get(was, key))
                continue;
            if (differs_under(lk_phrase_of("%s%s%s", path, dot, key).text, lk_attr_get(was, key),
                              lk_attr_get(now, key), where))
                return true;
        }
    }
    return false;
}

bool lk_attr_differs(const lk_attr *was, const lk_attr *now, lk_phrase *where)
{
    return differs_under("", was, now, where);
}

#include "base/hash.h"
#include "base/yaml.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

/* Aliases multiply what a file holds, so they have a budget of their own. */
enum { MAX_ALIASED_BYTES = 64 << 20 };

typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *source;
    bool has_lines;
    lk_table anchors;
    LK_LIST(lk_attr *) anchored; /* copies, whose keys are the anchors' names */
    size_t aliased_bytes;
} reader;

static bool is_one_of(const char *text, const char *a, const char *b, const char *c)
{
    return !strcmp(text, a) || !strcmp(text, b) || !strcmp(text, c);
}

static lk_attr *number_or_text(const char *text)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if (is_one_of(digits, ".inf", ".Inf", ".INF"))
        return lk_attr_real(*text == '-' ? -INFINITY : INFINITY);
    if (is_one_of(text, ".nan", ".NaN", ".NAN"))
        return lk_attr_real(NAN);
    if (!isdigit((unsigned char)digits[*digits == '.']))
        return lk_attr_new(LK_ATTR_TEXT);
    char *end;
    errno = 0;
    bool octal = strncmp(text, "0o", 2) == 0 && isdigit((unsigned char)text[2]);
    bool hexadecimal = strncasecmp(digits, "0x", 2) == 0;
    int64_t integer =
        octal ? strtoll(text + 2, &end, 8) : strtoll(text, &end, hexadecimal ? 16 : 10);
    if (!*end && errno != ERANGE)
        return lk_attr_int(integer);
    double real = lk_parse_real(text, &end);
    return *end || hexadecimal ? lk_attr_new(LK_ATTR_TEXT) : lk_attr_real(real);
}

lk_attr *lk_yaml_plain_scalar(const char *text)
{
    lk_attr *attr;
    if (!*text || !strcmp(text, "~") || is_one_of(text, "null", "Null", "NULL"))
        attr = lk_attr_new(LK_ATTR_NULL);
    else if (is_one_of(text, "true", "True", "TRUE") || is_one_of(text, "false", "False", "FALSE"))
        attr = lk_attr_bool(tolower((unsigned char)*text) == 't');
    else
        attr = number_or_text(text);
    if (attr && !(attr->text = lk_format("%s", text))) {
        lk_attr_free(attr);
        return NULL;
    }
    return attr;
}

/* A string for free(); NULL if places are not wanted. */
static char *place_at(const reader *r, size_t line)
{
    if (!r->source)
        return NULL;
    return r->has_lines ? lk_format("%s:%zu", r->source, line + 1) : lk_format("%s", r->source);
}

static lk_status fail_on_line(const reader *r, size_t line, const char *message)
{
    char *place = place_at(r, line);
    lk_error_set(place, "%s", message);
    free(place);
    return LK_ERR_ARGUMENT;
}

static lk_status fail_here(const reader *r, const char *message)
{
    return fail_on_line(r, r->event.start_mark.line, message);
}

static lk_status fail_to_parse(const reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    size_t line = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR)
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += parser->input.string.start[i] == '\n';
    lk_phrase message = lk_phrase_of("not valid YAML: %s", parser->problem);
    if (parser->context)
        lk_phrase_add(&message, " %s", parser->context);
    if (parser->context && r->has_lines && parser->context_mark.line != line)
        lk_phrase_add(&message, " from line %zu", parser->context_mark.line + 1);
    bool at_tab = parser->buffer.pointer && *parser->buffer.pointer == '\t';
    lk_phrase_add(&message, at_tab ? "; indent with spaces, not tabs"
                                   : "; check the brackets, commas, quotes and indentation");
    return fail_on_line(r, line, message.text);
}

static lk_status advance(reader *r)
{
    yaml_event_delete(&r->event);
    if (!yaml_parser_parse(&r->parser, &r->event))
        return fail_to_parse(r);
    if (r->event.type == YAML_SCALAR_EVENT &&
        memchr(r->event.data.scalar.value, 0, r->event.data.scalar.length))
        return fail_here(r, "text cannot hold a NUL; to keep a backslash, use single quotes");
    return LK_OK;
}

static lk_status fail_too_deep(const reader *r)
{
    return fail_here(
        r, lk_phrase_of("nested too deep: the limit is %d levels", LK_ATTR_MAX_DEPTH).text);
}

/* Counts a tree that is about to be copied to `depth` against the limits. */
static lk_status charge_for_copy(reader *r, const lk_attr *attr, int depth)
{
    r->aliased_bytes += sizeof *attr + (attr->text ? strlen(attr->text) : 0) +
                        (attr->key ? strlen(attr->key) : 0) +
                        (attr->place ? strlen(attr->place) : 0);
    if (r->aliased_bytes > MAX_ALIASED_BYTES)
        return fail_here(r, "aliases expand too far: the limit is 64 MiB");
    if (attr->kind >= LK_ATTR_LIST && depth > LK_ATTR_MAX_DEPTH)
        return fail_too_deep(r);
    for (size_t i = 0; i < attr->children.count; i++)
        LK_TRY(charge_for_copy(r, attr->children.items[i], depth + 1));
    return LK_OK;
}

static lk_status read_alias(reader *r, int depth, lk_attr **out)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    const lk_attr *target = lk_table_get(&r->anchors, name, strlen(name));
    if (!target)
        return fail_here(
            r, lk_phrase_of("the alias *%s has no complete anchor &%s before it", name, name).text);
    LK_TRY(charge_for_copy(r, target, depth));
    return (*out = lk_attr_copy(target)) ? LK_OK : LK_ERR_NOMEM;
}

/* Takes `name` over. */
static lk_status remember_anchor(reader *r, char *name, const lk_attr *attr)
{
    lk_status status = charge_for_copy(r, attr, 1);
    lk_attr *copy = status == LK_OK ? lk_attr_copy(attr) : NULL;
    if (!copy || LK_PUSH(r->anchored, copy) != LK_OK) {
        lk_attr_free(copy);
        free(name);
        return status == LK_OK ? LK_ERR_NOMEM : status;
    }
    free(copy->key);
    copy->key = name;
    return lk_table_put(&r->anchors, name, strlen(name), copy);
}

static lk_status read_node(reader *r, int depth, lk_attr **out);

/* Reads the node at the present event into a new last child. */
static lk_status read_child(reader *r, int depth, lk_attr *parent)
{
    LK_TRY(LK_PUSH(parent->children, NULL));
    return read_node(r, depth + 1, &parent->children.items[parent->children.count - 1]);
}

static lk_status read_list(reader *r, int depth, lk_attr *list)
{
    for (;;) {
        LK_TRY(advance(r));
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return LK_OK;
        LK_TRY(read_child(r, depth, list));
    }
}

static lk_status read_entry(reader *r, int depth, lk_attr *map, lk_table *keys)
{
    if (r->event.type != YAML_SCALAR_EVENT)
        return fail_here(r, "a key must be a plain name; check the brackets before it");
    size_t line = r->event.start_mark.line;
    char *key = lk_format("%s", (const char *)r->event.data.scalar.value);
    lk_status status = key ? advance(r) : LK_ERR_NOMEM;
    if (status == LK_OK && lk_table_get(keys, key, strlen(key)))
        status = fail_on_line(r, line, lk_phrase_of("'%s' is given twice; remove one", key).text);
    if (status == LK_OK)
        status = read_child(r, depth, map);
    if (status != LK_OK) {
        free(key);
        return status;
    }
    lk_attr *value = map->children.items[map->children.count - 1];
    free(value->key);
    free(value->place);
    value->key = key;
    value->place = place_at(r, line); /* a block starts on the line after its key */
    return lk_table_put(keys, key, strlen(key), value);
}

/* Replaces the entry "<<" by those entries of its maps that `map` lacks. */
static lk_status merge_entries(lk_attr *map, lk_table *keys)
{
    const lk_attr *merged = lk_table_get(keys, "<<", 2);
    for (size_t i = 0; i < lk_attr_count(merged); i++) {
        const lk_attr *other = lk_attr_item(merged, i);
        if (other->kind != LK_ATTR_MAP)
            return lk_fail_at(LK_ERR_ARGUMENT, merged->place, "'<<' takes a mapping, not %s",
                              lk_attr_phrase(other).text);
        for (size_t k = 0; k < other->children.count; k++) {
            lk_attr *entry = other->children.items[k];
            if (lk_table_get(keys, entry->key, strlen(entry->key)))
                continue;
            LK_TRY(lk_attr_append(map, lk_attr_copy(entry)));
            LK_TRY(lk_table_put(keys, entry->key, strlen(entry->key), entry));
        }
    }
    lk_attr_remove(map, "<<");
    return LK_OK;
}

static lk_status read_map(reader *r, int depth, lk_attr *map)
{
    lk_table keys = {0};
    lk_status status = advance(r);
    while (status == LK_OK && r->event.type != YAML_MAPPING_END_EVENT) {
        status = read_entry(r, depth, map, &keys);
        if (status == LK_OK)
            status = advance(r);
    }
    if (status == LK_OK)
        status = merge_entries(map, &keys);
    lk_table_free(&keys);
    return status;
}

static lk_attr *scalar_of(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    bool plain =
        tag ? strcmp(tag, YAML_STR_TAG) != 0 : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return plain ? lk_yaml_plain_scalar(text) : lk_attr_text(text);
}

/* `*out` is the caller's to free, even after a failure. */
static lk_status read_node(reader *r, int depth, lk_attr **out)
{
    const yaml_event_t *event = &r->event;
    const yaml_char_t *anchor;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(r, depth, out);
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        *out = scalar_of(event);
    } else if (depth > LK_ATTR_MAX_DEPTH) {
        return fail_too_deep(r);
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        *out = lk_attr_new(LK_ATTR_LIST);
    } else {
        anchor = event->data.mapping_start.anchor;
        *out = lk_attr_new(LK_ATTR_MAP);
    }
    char *name = NULL;
    if (!*out || (anchor && !(name = lk_format("%s", (const char *)anchor))))
        return LK_ERR_NOMEM;
    (*out)->place = place_at(r, event->start_mark.line);
    lk_status status = (*out)->kind == LK_ATTR_LIST  ? read_list(r, depth, *out)
                       : (*out)->kind == LK_ATTR_MAP ? read_map(r, depth, *out)
                                                     : LK_OK;
    if (status == LK_OK && name)
        return remember_anchor(r, name, *out);
    free(name);
    return status;
}

static lk_status read_stream(reader *r, lk_attr **out)
{
    LK_TRY(advance(r)); /* the stream's start */
    LK_TRY(advance(r));
    if (r->event.type == YAML_STREAM_END_EVENT)
        return (*out = lk_attr_new(LK_ATTR_NULL)) ? LK_OK : LK_ERR_NOMEM;
    LK_TRY(advance(r));
    LK_TRY(read_node(r, 1, out));
    for (;;) {
        LK_TRY(advance(r));
        bool is_blank = r->event.type == YAML_SCALAR_EVENT && !r->event.data.scalar.length;
        if (r->event.type == YAML_STREAM_END_EVENT)
            return LK_OK;
        if (!is_blank && r->event.type != YAML_DOCUMENT_END_EVENT &&
            r->event.type != YAML_DOCUMENT_START_EVENT)
            return fail_here(r, "a second document starts here; remove the '---' above");
    }
}

static lk_status parse(reader *r, const char *text, size_t size, lk_attr **out)
{
    *out = NULL;
    if (!yaml_parser_initialize(&r->parser))
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    yaml_parser_set_input_string(&r->parser, (const unsigned char *)text, size);
    lk_status status = read_stream(r, out);
    yaml_event_delete(&r->event);
    yaml_parser_delete(&r->parser);
    for (size_t i = 0; i < r->anchored.count; i++)
        lk_attr_free(r->anchored.items[i]);
    free(r->anchored.items);
    lk_table_free(&r->anchors);
    if (status != LK_OK) {
        lk_attr_free(*out);
        *out = NULL;
    }
    return status;
}

lk_status lk_yaml_parse_file(const char *path, const char *text, size_t size, lk_attr **out)
{
    return parse(&(reader){.source = path, .has_lines = true}, text, size, out);
}

lk_status lk_yaml_parse_value(const char *place, const char *text, lk_attr **out)
{
    return parse(&(reader){.source = place}, text, strlen(text), out);
}

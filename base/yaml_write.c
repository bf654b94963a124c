#include "base/yaml.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

static int append_output(void *text, unsigned char *data, size_t size)
{
    return lk_bytes_append(text, data, size) == LK_OK;
}

/* With a point before any exponent, which YAML 1.1 readers need in order to see a number. */
static lk_phrase real_spelling(double value)
{
    if (!isfinite(value))
        return lk_phrase_of("%s", isnan(value) ? ".nan" : value < 0 ? "-.inf" : ".inf");
    lk_phrase shortest = lk_real_text(value);
    if (strchr(shortest.text, '.'))
        return shortest;
    int digits = (int)strcspn(shortest.text, "e");
    return lk_phrase_of("%.*s.0%s", digits, shortest.text, shortest.text + digits);
}

static bool needs_quotes(const char *text)
{
    static const char *const old_booleans[] = {"yes", "no", "on", "off"};
    for (size_t i = 0; i < LK_COUNT(old_booleans); i++)
        if (strcasecmp(text, old_booleans[i]) == 0)
            return true;
    lk_attr *unquoted = lk_yaml_plain_scalar(text);
    bool stays_text = unquoted && unquoted->kind == LK_ATTR_TEXT;
    lk_attr_free(unquoted);
    return !stays_text;
}

static bool emit_scalar(yaml_emitter_t *emitter, const char *text, bool quoted)
{
    yaml_event_t event;
    return yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
                                        quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                               : YAML_ANY_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

/* A collection goes on one line unless it holds a mapping. */
static bool holds_map(const lk_attr *attr)
{
    for (size_t i = 0; i < attr->children.count; i++)
        if (attr->children.items[i]->kind == LK_ATTR_MAP || holds_map(attr->children.items[i]))
            return true;
    return false;
}

static bool emit(yaml_emitter_t *emitter, const lk_attr *attr);

static bool emit_collection(yaml_emitter_t *emitter, const lk_attr *attr)
{
    yaml_event_t event;
    bool is_map = attr->kind == LK_ATTR_MAP, block = holds_map(attr);
    if (is_map)
        yaml_mapping_start_event_initialize(
            &event, NULL, NULL, 1, block ? YAML_BLOCK_MAPPING_STYLE : YAML_FLOW_MAPPING_STYLE);
    else
        yaml_sequence_start_event_initialize(
            &event, NULL, NULL, 1, block ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE);
    bool ok = yaml_emitter_emit(emitter, &event);
    for (size_t i = 0; ok && i < attr->children.count; i++) {
        const lk_attr *child = attr->children.items[i];
        ok = (!is_map || emit_scalar(emitter, child->key, needs_quotes(child->key))) &&
             emit(emitter, child);
    }
    if (is_map)
        yaml_mapping_end_event_initialize(&event);
    else
        yaml_sequence_end_event_initialize(&event);
    return ok && yaml_emitter_emit(emitter, &event);
}

static bool emit(yaml_emitter_t *emitter, const lk_attr *attr)
{
    switch (attr->kind) {
    case LK_ATTR_NULL:
        return emit_scalar(emitter, "null", false);
    case LK_ATTR_BOOL:
        return emit_scalar(emitter, attr->integer ? "true" : "false", false);
    case LK_ATTR_INT:
        return emit_scalar(emitter, lk_phrase_of("%" PRId64, attr->integer).text, false);
    case LK_ATTR_REAL:
        return emit_scalar(emitter, real_spelling(attr->real).text, false);
    case LK_ATTR_TEXT:
        return emit_scalar(emitter, attr->text, needs_quotes(attr->text));
    default:
        return emit_collection(emitter, attr);
    }
}

lk_status lk_yaml_write(const lk_attr *attr, lk_bytes *text)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    yaml_emitter_set_output(&emitter, append_output, text);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    bool ok = yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) &&
              yaml_emitter_emit(&emitter, &event) &&
              yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1) &&
              yaml_emitter_emit(&emitter, &event) && emit(&emitter, attr) &&
              yaml_document_end_event_initialize(&event, 1) &&
              yaml_emitter_emit(&emitter, &event) && yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
    return ok ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "cannot write YAML: a name or path is not UTF-8");
}

#include "readers/images/labels.h"

#include "base/encoding.h"
#include "base/file.h"
#include "base/number.h"

enum { LARGEST_LIST = 64 << 20 };

void lk_labels_free(lk_labels *labels)
{
    lk_file_names_free(&labels->names);
    lk_table_free(&labels->by_name);
    free(labels->text.items);
}

static void forget_names(lk_labels *labels)
{
    lk_labels_free(labels);
    *labels = (lk_labels){labels->source, labels->field, labels->are_names};
}

static bool is_number(const char *text, double *value)
{
    const char *end = lk_scan_double(text, '.', value);
    return end && !*end;
}

/* Leaves it in `text`, as UTF-8. Gives its class, or -1. */
static lk_status look_up(lk_labels *labels, lk_span label, int64_t *index)
{
    labels->text.count = 0;
    LK_TRY(lk_append_as_utf8(&labels->text, label.at, lk_span_size(label)));
    if (strlen(labels->text.items) != labels->text.count)
        return lk_fail(LK_ERR_DATA, "its label is not text");
    const char *name = lk_table_get(&labels->by_name, labels->text.items, labels->text.count);
    *index = -1;
    if (name)
        memcpy(index, name + labels->text.count + 1, sizeof *index);
    return LK_OK;
}

/* Of the name in `text`. Its number follows the NUL of its copy. */
static lk_status add_class(lk_labels *labels)
{
    size_t size = labels->text.count;
    int64_t index = (int64_t)labels->names.count;
    char *name = lk_alloc(size + 1 + sizeof index, 1);
    LK_TRY(lk_file_names_add(&labels->names, name));
    memcpy(name, labels->text.items, size);
    memcpy(name + size + 1, &index, sizeof index);
    labels->has_numeric_name |= is_number(name, &(double){0});
    return lk_table_put(&labels->by_name, name, size, name);
}

static lk_status add_listed(lk_labels *labels, lk_span name, const char *place)
{
    int64_t index;
    LK_TRY(look_up(labels, name, &index));
    if (index >= 0)
        return lk_fail_at(LK_ERR_DATA, place, "the class '%s' is listed twice", labels->text.items);
    return add_class(labels);
}

static lk_status add_list(lk_labels *labels, const lk_attr *list)
{
    for (size_t i = 0; i < lk_attr_count(list); i++) {
        const lk_attr *name = lk_attr_item(list, i);
        LK_TRY(add_listed(labels, lk_span_of(name->text ? name->text : ""), name->place));
    }
    return LK_OK;
}

static lk_status add_file(lk_labels *labels, const char *name)
{
    char *path = lk_path_join(labels->source->root, name);
    lk_bytes text = {0};
    lk_status status = path ? lk_text_file_read(path, LARGEST_LIST, &text) : LK_ERR_NOMEM;
    for (lk_span rest = lk_span_of_bytes(&text); status == LK_OK && rest.at < rest.end;) {
        lk_span line = lk_span_trimmed(lk_take_line(&rest));
        if (lk_span_size(line))
            status = add_listed(labels, line, path);
    }
    if (status == LK_OK && !labels->names.count)
        status = lk_fail(LK_ERR_DATA, "%s: it is empty: it names no class", path);
    free(text.items);
    free(path);
    return status;
}

static lk_status add_given(lk_labels *labels)
{
    const lk_attr *given = lk_attr_get(labels->source->options, "classes");
    return given && given->kind == LK_ATTR_TEXT ? add_file(labels, given->text)
                                                : add_list(labels, given);
}

/* One number among the labels makes them all numbers, and any name a mistake. */
static lk_status collect(lk_walk *walk, lk_status status, const lk_photo *photo)
{
    lk_labels *labels = walk->user;
    int64_t index = 0;
    if (status == LK_OK)
        status = look_up(labels, photo->label, &index);
    if (status == LK_OK && index < 0)
        status = add_class(labels);
    walk->is_done = labels->has_numeric_name && !labels->are_names;
    return status == LK_ERR_DATA ? LK_OK : status;
}

static lk_status find_names(lk_labels *labels, const lk_album_def *def, void *album)
{
    LK_TRY(add_given(labels));
    if (labels->names.count)
        return LK_OK;
    lk_walk walk = {collect, labels, .needs_labels = true};
    LK_TRY(def->walk(album, &walk));
    if (walk.is_done)
        forget_names(labels);
    lk_file_names_sort(&labels->names);
    return LK_OK;
}

lk_status lk_labels_learn(lk_labels *labels, const lk_album_def *def, void *album, lk_attr *legend)
{
    if (!labels->field || !labels->field->classes)
        return LK_OK;
    LK_TRY(find_names(labels, def, album));
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(legend, labels->field->name, entry));
    if (labels->names.count)
        LK_TRY(lk_attr_put(entry, "classes", lk_attr_new(LK_ATTR_LIST)));
    for (size_t i = 0; i < labels->names.count; i++)
        LK_TRY(lk_attr_append(lk_attr_get(entry, "classes"), lk_attr_text(labels->names.items[i])));
    forget_names(labels);
    return LK_OK;
}

lk_status lk_labels_adopt(lk_labels *labels, const lk_attr *legend)
{
    const lk_field *field = labels->field;
    if (!field || !field->classes)
        return LK_OK;
    const lk_attr *known = lk_attr_get(lk_attr_get(legend, field->name), "classes");
    LK_TRY(known ? add_list(labels, known) : add_given(labels));
    int64_t count = (int64_t)labels->names.count;
    if (count <= field->classes)
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "%s: there are %s classes, from '%s' to '%s', but '%s' has %s",
                   labels->source->path, lk_count_text(count).text, labels->names.items[0],
                   labels->names.items[count - 1], field->name, lk_count_text(field->classes).text);
}

static lk_status refuse_name(const lk_labels *labels)
{
    lk_phrase label = lk_span_phrase(lk_span_of_bytes(&labels->text));
    if (!labels->names.count)
        return lk_fail(LK_ERR_DATA, "it has the label '%s', but '%s' takes numbers%s", label.text,
                       labels->field->name,
                       labels->field->classes ? "; correct it, or list the names in 'classes'"
                                              : "");
    lk_hint hint = {.wrong = label.text};
    for (size_t i = 0; i < labels->names.count; i++)
        lk_hint_offer(&hint, labels->names.items[i]);
    return lk_fail(LK_ERR_DATA, "it has the label '%s', which is no class of '%s'; %s", label.text,
                   labels->field->name, lk_hint_text(&hint).text);
}

lk_status lk_labels_encode(lk_labels *labels, lk_span label, int64_t *code)
{
    LK_TRY(look_up(labels, label, code));
    if (*code >= 0)
        return LK_OK;
    double value;
    bool needs_name = labels->names.count && (labels->are_names || labels->has_numeric_name);
    if (needs_name || !is_number(labels->text.items, &value))
        return refuse_name(labels);
    if (!labels->field->classes) {
        memcpy(code, &value, sizeof value);
        return LK_OK;
    }
    LK_TRY(lk_fail_subject(lk_check_label(labels->field, value), NULL, "it"));
    *code = (int64_t)value;
    return LK_OK;
}

lk_status lk_labels_put(const lk_labels *labels, int64_t code, lk_value *out)
{
    if (labels->field->classes)
        return lk_put_label(labels->field, (double)code, out);
    double value;
    memcpy(&value, &code, sizeof value);
    return lk_put_dense(labels->field, LK_FLOAT64, &value, 1, out);
}

/* The table of ops, and reading a node's attributes. */
#include "formats/onnx/import.h"

static const lk_onnx_family *const families[] = {
    &lk_onnx_arithmetic, &lk_onnx_activations, &lk_onnx_constants,  &lk_onnx_shapes,
    &lk_onnx_parts,      &lk_onnx_indexing,    &lk_onnx_reductions, &lk_onnx_products,
    &lk_onnx_windows,    &lk_onnx_norms,       &lk_onnx_losses,     &lk_onnx_resizing,
    &lk_onnx_recurrent,  &lk_onnx_attention,   &lk_onnx_control,
};

const lk_onnx_op *lk_onnx_op_at(size_t index)
{
    for (size_t i = 0; i < LK_COUNT(families); index -= families[i++]->count)
        if (index < families[i]->count)
            return &families[i]->ops[index];
    return NULL;
}

const lk_onnx_op *lk_onnx_op_of(const Onnx__Node *node)
{
    if (!lk_onnx_is_standard(node->domain) || !node->op_type)
        return NULL;
    for (size_t i = 0; i < LK_COUNT(families); i++)
        for (size_t k = 0; k < families[i]->count; k++)
            if (strcmp(families[i]->ops[k].name, node->op_type) == 0)
                return &families[i]->ops[k];
    return NULL;
}

bool lk_onnx_gives(const lk_onnx_node *n, size_t output)
{
    return output < n->out_count && lk_onnx_role_of(n->walk->file, n->proto->output[output]).needed;
}

const Onnx__Attribute *lk_onnx_attribute(lk_onnx_node *n, const char *name)
{
    for (size_t i = 0; i < n->proto->n_attribute; i++) {
        if (strcmp(lk_onnx_text(n->proto->attribute[i]->name), name) != 0)
            continue;
        n->is_read[i] = true;
        return n->proto->attribute[i];
    }
    return NULL;
}

lk_expr lk_onnx_numbers(lk_onnx_node *n, const char *name)
{
    const Onnx__Attribute *a = lk_onnx_attribute(n, name);
    if (!a)
        return NULL;
    if (a->t)
        return lk_onnx_tensor(n->walk, a->t, NULL);
    if (a->has_f || a->type == ONNX__ATTRIBUTE__KIND__FLOAT)
        return lk_expr_number(n->builder, LK_ONNX_TYPE(FLOAT), a->f);
    if (a->has_i || a->type == ONNX__ATTRIBUTE__KIND__INT)
        return lk_expr_int64(n->builder, a->i);
    bool is_real = a->n_floats || a->type == ONNX__ATTRIBUTE__KIND__FLOATS;
    if (!is_real && !a->n_ints && a->type != ONNX__ATTRIBUTE__KIND__INTS)
        return lk_onnx_fail(n, "'%s' must be numeric", name);
    int64_t count = (int64_t)(is_real ? a->n_floats : a->n_ints);
    lk_known *values;
    lk_expr list = lk_expr_known(n->builder, is_real ? LK_ONNX_TYPE(FLOAT) : LK_ONNX_TYPE(INT64),
                                 &(lk_extents){1, {lk_fixed(count)}}, &values);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = is_real ? (lk_known){.real = a->floats[i]} : (lk_known){.integer = a->ints[i]};
    return list;
}

int64_t lk_onnx_int(lk_onnx_node *n, const char *name, int64_t otherwise)
{
    lk_expr given = lk_onnx_numbers(n, name);
    return given ? lk_expr_integer_at(given, 0) : otherwise;
}

double lk_onnx_real(lk_onnx_node *n, const char *name, double otherwise)
{
    lk_expr given = lk_onnx_numbers(n, name);
    return given ? lk_expr_real_at(given, 0) : otherwise;
}

bool lk_onnx_flag(lk_onnx_node *n, const char *name, bool otherwise)
{
    return lk_onnx_int(n, name, otherwise) != 0;
}

int lk_onnx_find_word(lk_onnx_node *n, const char *name, ProtobufCBinaryData value,
                      const char *words)
{
    const char *text = value.len ? (const char *)value.data : "", *word = words;
    for (int position = 0; *word; position++) {
        size_t length = strcspn(word, " ");
        if (length == value.len && strncasecmp(word, text, length) == 0)
            return position;
        word += length + (word[length] == ' ');
    }
    lk_onnx_fail(n, "'%s' is '%.*s', but only these are supported: %s", name,
                 (int)lk_min((int64_t)value.len, 40), text, words);
    return 0;
}

int lk_onnx_word(lk_onnx_node *n, const char *name, const char *words)
{
    const Onnx__Attribute *given = lk_onnx_attribute(n, name);
    return given && given->s.len ? lk_onnx_find_word(n, name, given->s, words) : 0;
}

lk_expr lk_onnx_operand(lk_onnx_node *n, const char *name, size_t input)
{
    return n->in[input] ? n->in[input] : lk_onnx_numbers(n, name);
}

lk_expr lk_onnx_required(lk_onnx_node *n, const char *name, size_t input)
{
    lk_expr given = lk_onnx_operand(n, name, input);
    return given ? given : lk_onnx_fail(n, "it lacks '%s'", name);
}

int64_t lk_onnx_bounded(lk_onnx_node *n, const char *name, int64_t value, int64_t least)
{
    enum { MOST = 1 << 24 };
    if (value >= least && value <= MOST)
        return value;
    lk_onnx_fail(n, "'%s' has %" PRId64 ", but must be from %" PRId64 " to %d", name, value, least,
                 MOST);
    return 1;
}

int lk_onnx_axis_of(lk_onnx_node *n, int64_t axis, int rank)
{
    if (rank > LK_MAX_RANK)
        lk_onnx_fail(n, "a tensor may have at most %d axes", LK_MAX_RANK);
    else if (axis < -rank || axis >= rank)
        lk_onnx_fail(n, "there is no axis %" PRId64 " among %d", axis, rank);
    else
        return (int)(axis < 0 ? axis + rank : axis);
    return 0;
}

int lk_onnx_axis(lk_onnx_node *n, int64_t otherwise)
{
    return lk_onnx_axis_of(n, lk_onnx_int(n, "axis", otherwise), n->in[0]->shape.rank);
}

lk_axes lk_onnx_axes_of(lk_onnx_node *n, lk_expr list, int rank)
{
    lk_axes axes = 0;
    for (int64_t i = 0; i < lk_expr_count(list) && !lk_onnx_failed(n); i++) {
        lk_axes one = 1U << lk_onnx_axis_of(n, lk_expr_integer_at(list, i), rank);
        if (axes & one)
            lk_onnx_fail(n, "it names an axis twice");
        axes |= one;
    }
    return lk_onnx_failed(n) ? 0 : axes;
}

bool lk_onnx_check_rank(lk_onnx_node *n, size_t index, int least, int most)
{
    const lk_extents *shape = &n->in[index]->shape;
    if (shape->rank < least || shape->rank > most)
        lk_onnx_fail(n, "input %zu is %s, but must have %s%d axes", index,
                     lk_extents_text(shape).text,
                     least == most ? "" : lk_phrase_of("%d to ", least).text, most);
    return !lk_onnx_failed(n);
}

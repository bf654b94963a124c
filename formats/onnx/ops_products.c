/* Matrix products, and Einstein's sums. */
#include "formats/onnx/import_op.h"

#include <ctype.h>

static lk_expr matmul(lk_onnx_node *n)
{
    return lk_expr_matmul(n->in[0], n->in[1]);
}

static bool is_weight(lk_expr x, int rank)
{
    return x->shape.rank == rank && !lk_extents_symbols(&x->shape) && x->var && !x->var->type.rows;
}

/* What an exporter makes of a dense layer becomes one again. */
static lk_expr as_dense(lk_expr x, lk_expr weight, lk_expr bias)
{
    lk_extent units = weight->shape.at[0];
    if (x->shape.rank != 2 || !lk_extent_is_rows(x->shape.at[0]) || x->shape.at[1].symbols ||
        !is_weight(weight, 2) || !lk_expr_is_real(x) || !bias || !is_weight(bias, 1) ||
        !lk_extent_equal(bias->shape.at[0], units))
        return NULL;
    lk_var y =
        lk_builder_apply(x->builder, "dense", LK_VARS(lk_expr_var(x), weight->var, bias->var),
                         "{units: %" PRId64 "}", units.size);
    return lk_expr_of(x->builder, x->type, &(lk_extents){2, {x->shape.at[0], units}}, y);
}

static lk_expr gemm(lk_onnx_node *n)
{
    lk_expr a = n->in[0], b = n->in[1], c = n->in[2];
    double alpha = lk_onnx_real(n, "alpha", 1), beta = lk_onnx_real(n, "beta", 1);
    bool transposes_b = lk_onnx_flag(n, "transB", false);
    if (!lk_onnx_check_rank(n, 0, 1, LK_MAX_RANK) || !lk_onnx_check_rank(n, 1, 2, 2))
        return a;
    if (lk_onnx_flag(n, "transA", false) && a->shape.rank > 1)
        a = lk_expr_move_axis(a, a->shape.rank - 2, a->shape.rank - 1);
    lk_expr y = alpha == 1 && beta == 1 && transposes_b ? as_dense(a, b, c) : NULL;
    if (y)
        return y;
    y = lk_expr_times(lk_expr_matmul(a, transposes_b ? lk_expr_move_axis(b, 0, 1) : b), alpha);
    return c && beta != 0 ? LK_EXPR(ADD, y, lk_expr_times(c, beta)) : y;
}

/* A label is a letter; the axes of an ellipsis are 1, 2, ..., counted from the last. */
typedef char labels[LK_MAX_RANK + 1];

typedef struct term {
    lk_expr x;
    labels axes;
} term;

/* Reads up to the next comma or arrow. An ellipsis stands for `*hidden` axes: if that is negative,
 * for as many as `rank` leaves. */
static const char *read_labels(lk_onnx_node *n, const char *text, int rank, int hidden, labels out)
{
    size_t length = strcspn(text, ",-"), count = 0;
    int letters = 0;
    for (size_t i = 0; i < length; i++)
        letters += isalpha((unsigned char)text[i]) != 0;
    hidden = rank < 0 ? hidden : rank - letters;
    memset(out, 0, sizeof(labels));
    for (size_t i = 0; i < length && letters + hidden <= LK_MAX_RANK; i++) {
        if (strncmp(text + i, "...", 3) == 0) {
            for (i += 2; hidden > 0; hidden--)
                out[count++] = (char)hidden;
        } else if (isalpha((unsigned char)text[i]) && !strchr(out, text[i]) && count < LK_MAX_RANK)
            out[count++] = text[i];
        else if (text[i] != ' ')
            lk_onnx_fail(n, "its equation is malformed, or takes a diagonal");
    }
    if (letters + hidden > LK_MAX_RANK || (rank >= 0 && count != (size_t)rank))
        lk_onnx_fail(n, "its equation does not fit the axes of its inputs");
    return text + length;
}

/* Appends to zeroed labels those of `from` that are in `among`, or with `is_in` false, those that
 * are not. */
static void select_labels(char *into, const char *from, const char *among, bool is_in)
{
    for (; *from; from++)
        if (!strchr(into, *from) && (strchr(among, *from) != NULL) == is_in)
            into[strlen(into)] = *from;
}

/* Sums over the axes that `order` lacks, and puts the others in that order. */
static lk_expr arranged(const term *t, const char *order)
{
    int places[LK_MAX_RANK] = {0}, count = 0;
    lk_axes summed = 0;
    for (const char *label = order; *label; label++)
        places[count++] = (int)(strchr(t->axes, *label) - t->axes);
    for (int i = 0; t->axes[i]; i++) {
        if (!strchr(order, t->axes[i])) {
            summed |= 1U << count;
            places[count++] = i;
        }
    }
    lk_expr x = lk_expr_permute(t->x, places);
    return lk_expr_drop_axes(lk_expr_reduce(x, LK_EXPR_SUM, summed), summed);
}

/* As [stack..., rows, columns]. */
static lk_expr as_matrices(const term *t, const char *stack, const char *rows, const char *columns,
                           lk_extents *unmerged)
{
    lk_expr x = arranged(t, lk_phrase_of("%s%s%s", stack, rows, columns).text);
    int first = (int)strlen(stack), second = first + (int)strlen(rows);
    *unmerged = x->shape;
    return lk_expr_merge(lk_expr_merge(x, second, second + (int)strlen(columns)), first, second);
}

/* `later` has the labels that are still needed. */
static term contract(lk_onnx_node *n, const term *a, const term *b, const char *later)
{
    labels both = "", only_a = "", only_b = "", stack = "", inner = "", rows = "", columns = "";
    select_labels(both, a->axes, b->axes, true);
    select_labels(only_a, a->axes, b->axes, false);
    select_labels(only_b, b->axes, a->axes, false);
    select_labels(stack, both, later, true);
    select_labels(inner, both, later, false);
    select_labels(rows, only_a, later, true);
    select_labels(columns, only_b, later, true);
    lk_extents left, right;
    lk_expr y = as_matrices(a, stack, rows, inner, &left);
    y = lk_expr_matmul(y, as_matrices(b, stack, inner, columns, &right));
    int first = (int)strlen(stack);
    y = lk_expr_splice(y, first + 1, 1, right.at + first + strlen(inner), (int)strlen(columns));
    term product = {lk_expr_splice(y, first, 1, left.at + first, (int)strlen(rows))};
    if (!lk_onnx_failed(n))
        memcpy(product.axes, lk_phrase_of("%s%s%s", stack, rows, columns).text, LK_MAX_RANK);
    return product;
}

enum { MOST_TERMS = 8, ALL_LABELS = 128 };

/* Without an arrow: the ellipsis, and then the letters that occur once, in order. */
static void read_result(lk_onnx_node *n, const char *text, const term terms[], labels result)
{
    int uses[ALL_LABELS] = {0}, hidden = 0;
    for (size_t i = 0; i < n->in_count; i++)
        for (const char *label = terms[i].axes; *label; label++)
            uses[*label & (ALL_LABELS - 1)]++;
    while (hidden < LK_MAX_RANK && uses[hidden + 1])
        hidden++;
    lk_phrase implied = {"..."};
    for (int label = 'A'; label < ALL_LABELS; label++)
        if (uses[label] == 1)
            lk_phrase_add(&implied, "%c", label);
    if (*text && strncmp(text, "->", 2) != 0)
        lk_onnx_fail(n, "its equation has more terms than it has inputs");
    else
        read_labels(n, *text ? text + 2 : implied.text, -1, hidden, result);
    for (const char *label = result; *label; label++)
        if (!uses[*label & (ALL_LABELS - 1)])
            lk_onnx_fail(n, "its result has the axis '%c', which no input has", *label);
}

static lk_expr einsum(lk_onnx_node *n)
{
    const Onnx__Attribute *given = lk_onnx_attribute(n, "equation");
    if (!given || !given->s.len || given->s.len >= sizeof(lk_phrase))
        return lk_onnx_fail(n, "it lacks an equation");
    lk_phrase equation = lk_phrase_of("%.*s", (int)given->s.len, (const char *)given->s.data);
    const char *text = equation.text;
    term terms[MOST_TERMS] = {0};
    labels result = "";
    for (size_t i = 0; i < n->in_count; i++) {
        terms[i].x = n->in[i];
        text = read_labels(n, text + (i && *text == ','), n->in[i]->shape.rank, 0, terms[i].axes);
    }
    read_result(n, text, terms, result);
    for (size_t i = 1; i < n->in_count && !lk_onnx_failed(n); i++) {
        lk_phrase later = lk_phrase_of("%s", result);
        for (size_t k = i + 1; k < n->in_count; k++)
            lk_phrase_add(&later, "%s", terms[k].axes);
        terms[0] = contract(n, &terms[0], &terms[i], later.text);
    }
    return lk_onnx_failed(n) ? n->in[0] : arranged(&terms[0], result);
}

static const char THROUGH_REALS[] = "integers pass through float64";

static const lk_onnx_op ops[] = {
    {"MatMul", matmul, 2, 2, .since = 1, .limits = THROUGH_REALS},
    {"Gemm", gemm, 2, 3, .limits = THROUGH_REALS},
    {"Einsum", einsum, 1, MOST_TERMS, .limits = "no diagonals"},
};

const lk_onnx_family lk_onnx_products = {ops, LK_COUNT(ops)};

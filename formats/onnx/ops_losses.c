/* The losses that a model may end in. */
#include "formats/onnx/import_op.h"

static lk_expr total(lk_expr x)
{
    return lk_expr_drop_axes(lk_expr_reduce(x, LK_EXPR_SUM, LK_ALL_AXES), LK_ALL_AXES);
}

static lk_expr likelihood_loss(lk_onnx_node *n)
{
    enum { MEAN, SUM, NONE };
    lk_expr logs = n->in[0], labels = lk_expr_cast(n->in[1], LK_ONNX_TYPE(INT64));
    lk_expr ignored = lk_onnx_numbers(n, "ignore_index"), zero = lk_expr_like(logs, 0);
    int reduction = lk_onnx_word(n, "reduction", "mean sum none");
    if (!lk_onnx_check_rank(n, 0, 2, LK_MAX_RANK))
        return logs;
    if (n->op->variant)
        logs = n->out[1] = lk_onnx_softmax(logs, 1, true);
    lk_expr is_ignored =
        ignored ? LK_EXPR(EQUAL, labels, ignored)
                : lk_expr_expand(lk_expr_number(n->builder, LK_ONNX_TYPE(BOOL), 0), &labels->shape);
    labels = LK_EXPR(WHERE, is_ignored, lk_expr_like(labels, 0), labels);
    lk_expr weights = LK_EXPR(WHERE, is_ignored, zero,
                              n->in[2] ? lk_expr_take(n->in[2], 0, labels) : lk_expr_like(logs, 1));
    lk_expr picked =
        lk_expr_squeeze(lk_onnx_gather_elements(logs, 1, lk_expr_unsqueeze(labels, 1)), 1);
    lk_expr losses =
        LK_EXPR(MULTIPLY, LK_EXPR(WHERE, is_ignored, zero, LK_EXPR(NEGATE, picked)), weights);
    if (reduction == NONE)
        return losses;
    return reduction == SUM ? total(losses) : LK_EXPR(DIVIDE, total(losses), total(weights));
}

static const lk_onnx_op ops[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss, 2, 3, false, .settings = LK_INPUT(2)},
    {"SoftmaxCrossEntropyLoss", likelihood_loss, 2, 3, true, .settings = LK_INPUT(2)},
};

const lk_onnx_family lk_onnx_losses = {ops, LK_COUNT(ops)};

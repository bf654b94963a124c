/* The losses and metrics that are primitives in CNTK. Most give one number for the minibatch, which
 * here is a worker's part. */
#include "formats/cntk/call.h"

static lk_var total(lk_var x)
{
    return lk_apply1("sum_all", x, NULL);
}

static lk_var of_flat_samples(const lk_cntk_call *call, const char *op, const char *options)
{
    return total(
        lk_apply2(op, lk_cntk_flattened(call->in[0]), lk_cntk_flattened(call->in[1]), options));
}

lk_var lk_cntk_cross_entropy(const lk_cntk_call *call)
{
    return of_flat_samples(call, "cross_entropy_with_softmax", NULL);
}

/* An operand that is an attribute here. One that is not a number is refused as that. */
static lk_phrase number_text(lk_var x)
{
    double value;
    return lk_cntk_number(x, &value) ? lk_real_text(value) : lk_phrase_of("computed");
}

lk_var lk_cntk_classification_error(const lk_cntk_call *call)
{
    return of_flat_samples(call, "classification_error",
                           call->count > 2 ? LK_OPTIONS("top_n: %s", number_text(call->in[2]).text)
                                           : NULL);
}

lk_var lk_cntk_negative_samples(const lk_cntk_call *call)
{
    return lk_apply("cosine_similarity_with_negatives", call->in, 2,
                    LK_OPTIONS("shift: %s, negatives: %s", number_text(call->in[2]).text,
                               number_text(call->in[3]).text));
}

/* The value is in per cent, but the gradient is not. */
lk_var lk_cntk_lambda_rank(const lk_cntk_call *call)
{
    lk_var sum = total(lk_apply("lambda_rank", call->in, 3, NULL));
    return lk_apply2("add", sum,
                     lk_cntk_with("multiply", lk_apply1("stop_gradient", sum, NULL), 99), NULL);
}

lk_var lk_cntk_ndcg(const lk_cntk_call *call)
{
    return lk_cntk_with("multiply", total(lk_apply("ndcg_at_1", call->in, 3, NULL)), 100);
}

/* `also_ignored` is a class beyond the real ones. */
static lk_var total_edits(const lk_cntk_call *call, lk_var prediction, int64_t also_ignored)
{
    const lk_attr *ignored = lk_attr_get(call->attrs, "TokensToIgnore");
    lk_phrase options = lk_phrase_of(
        "normalize: false, squash: %s, substitution: %s, deletion: %s, insertion: %s, ignore: [",
        lk_get_int(call->attrs, "SquashInputs") ? "both" : "none",
        lk_cntk_real_text(call, "SubstitutionPenalty").text,
        lk_cntk_real_text(call, "DeletionPenalty").text,
        lk_cntk_real_text(call, "InsertionPenalty").text);
    for (size_t i = 0; i < lk_attr_count(ignored); i++)
        lk_phrase_add(&options, "%" PRId64 ", ", lk_attr_item(ignored, i)->integer);
    lk_phrase_add(&options, "%" PRId64 "]", also_ignored);
    return total(lk_apply2("edit_distance", prediction, call->in[1], options.text));
}

/* Edits times frames over the reference's tokens, which are its edits from an empty prediction. */
lk_var lk_cntk_edit_distance(const lk_cntk_call *call)
{
    const int64_t no_class = 1 << 24;
    lk_var ones =
        lk_apply2("sequence_broadcast_as", lk_constant(call->graph, 1), call->in[0], NULL);
    lk_var tokens = total_edits(call, lk_cntk_with("multiply", ones, (double)no_class), no_class);
    lk_var edits = total_edits(call, call->in[0], no_class);
    return lk_apply2("divide", lk_apply2("multiply", edits, total(ones), NULL),
                     lk_cntk_with("maximum", tokens, 1), NULL);
}

/* SIZE_MAX stands for the last class, and reads as -1. */
lk_var lk_cntk_forward_backward(const lk_cntk_call *call)
{
    int64_t delay = lk_get_int(call->attrs, "DelayConstraint");
    lk_phrase options =
        lk_phrase_of("aligned: true, blank: %" PRId64, lk_get_int(call->attrs, "BlankTokenId"));
    if (delay >= 0)
        lk_phrase_add(&options, ", delay: %" PRId64, delay);
    return total(lk_apply2("ctc_loss", call->in[1], call->in[0], options.text));
}

/* CNTK's primitive functions, by their codes. */
#include "formats/cntk/call.h"

enum { ANY = INT32_MAX };

typedef struct primitive {
    const char *name;
    size_t least, most; /* operands */
    const char *op;     /* that does the same, unless there is a rule */
    lk_cntk_rule *rule;
    bool has_own_axes; /* its operands need not have the same dynamic axes */
} primitive;

static lk_var same_op(const lk_cntk_call *call);

/* CNTK's first criteria give one sum for the minibatch. */
static lk_var summed_op(const lk_cntk_call *call)
{
    return lk_apply1("sum_all", same_op(call), NULL);
}

static lk_var first_operand(const lk_cntk_call *call)
{
    return call->in[0];
}

static const primitive primitives[] = {
    [0] = {"Negate", 1, 1, "negate"},
    {"Sigmoid", 1, 1, "sigmoid"},
    {"Tanh", 1, 1, "tanh"},
    {"ReLU", 1, 1, "relu"},
    {"Exp", 1, 1, "exp"},
    {"Log", 1, 1, .rule = lk_cntk_log},
    {"Sqrt", 1, 1, .rule = lk_cntk_sqrt},
    {"Floor", 1, 1, "floor"},
    {"Abs", 1, 1, "abs"},
    {"Reciprocal", 1, 1, .rule = lk_cntk_reciprocal},
    [10] = {"Softmax", 1, 1, .rule = lk_cntk_softmax},
    {"Hardmax", 1, 1, "hardmax"},
    {"TransposeAxes", 1, 1, .rule = lk_cntk_transpose},
    {"Where", 1, 1, .rule = lk_cntk_steps_where},
    {"Slice", 1, 1, .rule = lk_cntk_slice},
    {"Dropout", 1, 1, .rule = lk_cntk_dropout},
    {"Reshape", 1, 1, .rule = lk_cntk_reshape},
    {"Pooling", 1, 1, .rule = lk_cntk_pooling},
    {"SumAll", 1, 1, "sum_all"},
    {"Plus", 2, 2, "add"},
    [20] = {"Minus", 2, 2, "subtract"},
    {"ElementTimes", 2, 2, "multiply"},
    {"Equal", 2, 2, "equal"},
    {"NotEqual", 2, 2, "not_equal"},
    {"Less", 2, 2, "less"},
    {"LessEqual", 2, 2, "less_equal"},
    {"Greater", 2, 2, "greater"},
    {"GreaterEqual", 2, 2, "greater_equal"},
    {"PackedIndex", 2, 2, .rule = lk_cntk_packed_index, true},
    {"GatherPacked", 2, 2, .rule = lk_cntk_gather_packed, true},
    [30] = {"ScatterPacked", 3, 3, .rule = lk_cntk_scatter_packed, true},
    {"Times", 2, 2, .rule = lk_cntk_times},
    {"TransposeTimes", 2, 2, .rule = lk_cntk_transpose_times},
    {"Convolution", 2, 2, .rule = lk_cntk_convolution},
    {"SquaredError", 2, 2, "squared_error", summed_op},
    {"CrossEntropyWithSoftmax", 2, 2, .rule = lk_cntk_cross_entropy},
    {"ClassificationError", 2, 3, .rule = lk_cntk_classification_error},
    {"PastValue", 2, 2, .rule = lk_cntk_delay, true},
    {"FutureValue", 2, 2, .rule = lk_cntk_delay, true},
    {"ReduceElements", 1, 1, .rule = lk_cntk_reduce},
    [40] = {"BatchNormalization", 5, 6, .rule = lk_cntk_batch_normalization},
    {"Clip", 3, 3, "clip"},
    {"Select", 3, 3, "where"},
    {"Splice", 1, ANY, .rule = lk_cntk_splice},
    {"Combine"},
    {"RandomSample", 1, 1, .rule = lk_cntk_random_sample},
    {"RandomSampleInclusionFrequency", 1, 1, .rule = lk_cntk_inclusion_frequency},
    {"ROIPooling", 2, 2, .rule = lk_cntk_roi_pooling},
    {"Logistic", 2, 3, "logistic_loss", summed_op},
    {"OptimizedRNNStack", 2, 2, .rule = lk_cntk_rnn_stack},
    [50] = {"ReconcileDynamicAxis", 2, 2, "sequence_broadcast_as", NULL, true},
    {"LogSoftmax", 1, 1, .rule = lk_cntk_log_softmax},
    {"LogPlus", 2, 2, "log_add_exp"},
    {"CosDistance", 2, 2, "cosine_similarity"},
    {"Sin", 1, 1, "sin"},
    {"Cos", 1, 1, "cos"},
    {"Pass", 1, 1, .rule = first_operand},
    {"Block"},
    {"Unpooling", 2, 2, .rule = lk_cntk_unpooling},
    {"LambdaRank", 3, 3, .rule = lk_cntk_lambda_rank},
    [60] = {"NDCG", 3, 3, .rule = lk_cntk_ndcg},
    {"EditDistanceError", 2, 2, .rule = lk_cntk_edit_distance, true},
    {"NoOp", 1, 1, .rule = first_operand},
    {"LabelsToGraph", 1, 1, .rule = first_operand},
    {"StopGradient", 1, 1, "stop_gradient"},
    {"ELU", 1, 1, "elu"},
    {"ForwardBackward", 2, 2, .rule = lk_cntk_forward_backward},
    {"CosDistanceWithNegativeSamples", 4, 4, .rule = lk_cntk_negative_samples},
    {"OneHot", 1, 1, .rule = lk_cntk_one_hot},
    {"Pow", 2, 2, .rule = lk_cntk_pow},
    [70] = {"ToSequence", 1, 2, "to_sequence", NULL, true},
    {"ToSequenceLike", 2, 2, "to_sequence_like", NULL, true},
    {"UnpackSequence", 1, 1, .rule = lk_cntk_unpack_sequence},
    {"Assign", 2, 2, "assign"},
    {"Gather", 2, 2, .rule = lk_cntk_gather},
    {"StableSigmoid", 1, 1, "sigmoid"},
    {"RandomDistribution", 0, 1, .rule = lk_cntk_random},
    {"Sinh", 1, 1, "sinh"},
    {"Cosh", 1, 1, "cosh"},
    {"UnpackBatch", 1, 1, "unpack_batch"},
    [80] = {"ToBatch", 1, 1, "to_batch"},
    {"Asin", 1, 1, "asin"},
    {"Acos", 1, 1, "acos"},
    {"Pad", 1, 1, .rule = lk_cntk_pad},
    {"Crop", 2, 4, .rule = lk_cntk_crop},
    {"Atanh", 1, 1, .rule = lk_cntk_atanh},
    {"Asinh", 1, 1, .rule = lk_cntk_asinh},
    {"TopK", 1, 1, .rule = lk_cntk_top_k},
    {"Squeeze", 1, 1, .rule = lk_cntk_squeeze},
    {"ConstantOp", 1, 1, .rule = lk_cntk_fill},
    [90] = {"LatticeSequenceWithSoftmax"},
    {"Cast", 1, 1, .rule = first_operand}, /* the model has one precision */
    {"EyeLikeOp", 1, 1, .rule = lk_cntk_eye},
    {"CustomProxyOp"},
    {"StraightThrough", 1, 1, .rule = lk_cntk_straight_through},
    {"Tan", 1, 1, .rule = lk_cntk_tan},
    {"Atan", 1, 1, .rule = lk_cntk_atan},
    {"ConvolutionSequenceShape"},
};

const char *lk_cntk_op_name(const lk_cntk_node *function)
{
    return primitives[function->code].name;
}

static lk_var same_op(const lk_cntk_call *call)
{
    return lk_apply(primitives[call->node->code].op, call->in, call->count, NULL);
}

/* CNTK repeats an operand that has no steps along the others' sequences. It also takes axes that
 * were derived to equal lengths for the same one. */
static lk_status share_axes(const lk_cntk_call *call)
{
    lk_var like = call->loop;
    for (size_t i = 0; !like && i < call->count; i++)
        like = lk_var_is_sequence(call->in[i]) ? call->in[i] : NULL;
    for (size_t i = 0; like && i < call->count; i++) {
        lk_var x = call->in[i];
        if (!lk_poisoned(x) && x->type.rows && x->type.rows != like->type.rows)
            LK_TRY(lk_var_status(call->in[i] = lk_apply2("sequence_broadcast_as", x, like, NULL)));
    }
    return LK_OK;
}

lk_var lk_cntk_translate(const lk_cntk_call *call)
{
    const primitive *own = &primitives[call->node->code];
    if (call->count < own->least || call->count > own->most)
        return lk_reject(call->graph, LK_ERR_DATA, "it cannot have %zu operands", call->count);
    lk_status status = own->has_own_axes ? LK_OK : share_axes(call);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    return lk_cntk_real(own->rule ? own->rule(call) : same_op(call));
}

static bool shares_weights(const lk_attr *attrs)
{
    const lk_attr *sharing = lk_attr_get(attrs, "sharing");
    for (size_t i = 0; i < lk_attr_count(sharing); i++)
        if (!lk_attr_item(sharing, i)->integer)
            return false;
    return true;
}

/* Empty if the function is supported. */
static lk_phrase what_is_lacking(const lk_cntk_node *node)
{
    if (node->kind == LK_CNTK_USERS_FUNCTION)
        return lk_phrase_of("user-defined functions (whose code is not in the file)");
    if (node->code < 0 || node->code >= (int64_t)LK_COUNT(primitives))
        return lk_phrase_of("op code %" PRId64, node->code);
    const primitive *own = &primitives[node->code];
    if (!own->op && !own->rule)
        return lk_phrase_of("%s", own->name);
    if (lk_cntk_is(node, LK_CNTK_CONVOLUTION) && lk_get_int(node->attrs, "sequential"))
        return lk_phrase_of("sequential Convolution");
    if (lk_cntk_is(node, LK_CNTK_CONVOLUTION) && !shares_weights(node->attrs))
        return lk_phrase_of("Convolution without sharing");
    if (lk_cntk_is(node, LK_CNTK_ROI_POOLING) && lk_get_int(node->attrs, "poolingType"))
        return lk_phrase_of("average ROIPooling");
    return (lk_phrase){""};
}

lk_status lk_cntk_check_support(const lk_cntk_model *model)
{
    lk_phrase list = {", "};
    for (size_t n = 0; n < model->count; n++) {
        const lk_cntk_node *node = &model->nodes[n];
        if (!node->is_live || node->kind < LK_CNTK_FUNCTION)
            continue;
        lk_phrase lacking = what_is_lacking(node);
        if (*lacking.text && !strstr(list.text, lk_phrase_of(", %s, ", lacking.text).text))
            lk_phrase_add(&list, "%s, ", lacking.text);
    }
    int length = (int)strlen(list.text) - 4;
    return length < 0 ? LK_OK
                      : lk_fail(LK_ERR_DATA, "it uses ops that are not supported: %.*s", length,
                                list.text + 2);
}

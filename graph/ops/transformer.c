/* A transformer's block, as a layer made of layers. */
#include "graph/ops/attention.h"
#include "graph/ops/sublayer.h"

#include <inttypes.h>

static const char *flag(const lk_op_call *call, const char *key)
{
    return lk_get_int(call->attrs, key) ? "true" : "false";
}

static lk_var dropped(const lk_op_call *call, lk_var x, const char *suffix)
{
    double rate = lk_get_real(call->attrs, "dropout");
    return rate == 0 ? x
                     : lk_sublayer(call, "dropout", suffix,
                                   lk_phrase_of("rate: %s", lk_real_text(rate).text).text, &x, 1);
}

static lk_var linear(const lk_op_call *call, lk_var x, const char *suffix, int64_t units,
                     const char *activation)
{
    lk_phrase options = lk_phrase_of("units: %" PRId64 ", bias: %s, activation: %s", units,
                                     flag(call, "bias"), activation);
    return lk_sublayer(call, "linear", suffix, options.text, &x, 1);
}

static lk_var normalized(const lk_op_call *call, lk_var x, const char *suffix)
{
    bool rms = lk_text_is(call->attrs, "norm", "rms_norm");
    lk_phrase options =
        lk_phrase_of("eps: %s, bias: %s", lk_real_text(lk_get_real(call->attrs, "eps")).text,
                     rms ? "false" : flag(call, "bias"));
    return lk_sublayer(call, lk_get_text(call->attrs, "norm"), suffix, options.text, &x, 1);
}

static lk_phrase attention_options(const lk_op_call *call)
{
    return lk_phrase_of("heads: %" PRId64 ", bias: %s, dropout: %s",
                        lk_get_int(call->attrs, "heads"), flag(call, "bias"),
                        lk_real_text(lk_get_real(call->attrs, "dropout")).text);
}

static lk_var attend_to_itself(const lk_op_call *call, lk_var x)
{
    lk_phrase options = attention_options(call);
    lk_phrase_add(&options, ", causal: %s, rotary: %s, rotary_base: %s", flag(call, "causal"),
                  flag(call, "rotary"), lk_real_text(lk_get_real(call->attrs, "rotary_base")).text);
    return lk_sublayer(call, "multi_head_attention", ".self_attn", options.text, &x, 1);
}

static lk_var attend_to_memory(const lk_op_call *call, lk_var x)
{
    return lk_sublayer(call, "multi_head_attention", ".multihead_attn",
                       attention_options(call).text, (const lk_var[]){x, call->inputs[1]}, 2);
}

static lk_var feed_forward(const lk_op_call *call, lk_var x)
{
    int64_t width = lk_width(call->inputs[0]), hidden = lk_get_int(call->attrs, "hidden");
    x = linear(call, x, ".linear1", hidden ? hidden : lk_size_mul(4, width),
               lk_get_text(call->attrs, "activation"));
    return linear(call, dropped(call, x, ".dropout"), ".linear2", width, "none");
}

static lk_var add_branch(const lk_op_call *call, lk_var x,
                         lk_var (*branch)(const lk_op_call *, lk_var), int number)
{
    bool norm_first = lk_get_int(call->attrs, "norm_first");
    lk_phrase norm = lk_phrase_of(".norm%d", number);
    lk_var y = branch(call, norm_first ? normalized(call, x, norm.text) : x);
    y = dropped(call, y, lk_phrase_of(".dropout%d", number).text);
    y = lk_sublayer(call, "add", lk_phrase_of(".sum%d", number).text, NULL, (const lk_var[]){x, y},
                    2);
    return norm_first ? y : normalized(call, y, norm.text);
}

static lk_var block_layer(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_status status = lk_check_steps(x, lk_get_int(call->attrs, "heads"));
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    x = add_branch(call, x, attend_to_itself, 1);
    if (call->input_count > 1)
        x = add_branch(call, x, attend_to_memory, 2);
    x = add_branch(call, x, feed_forward, 1 + (int)call->input_count);
    return lk_sublayer(call, "alias", "", NULL, &x, 1);
}

static const lk_op_def ops[] = {
    {"transformer_block",
     "Of (x, [memory]): torch.nn.TransformerEncoderLayer, or with a memory to attend to, "
     "TransformerDecoderLayer. Its layers have their names: `self_attn`, `multihead_attn`, "
     "`linear1`, `linear2`, and `norm1` to `norm3`. The defaults are not theirs.",
     1, 2,
     (const lk_option[]){
         LK_HEADS_OPTION,
         {"hidden", LK_OPTION_COUNT, "null",
          "the units of `linear1`; by default 4 times the width"},
         LK_CAUSAL_OPTION,
         LK_ROTARY_OPTIONS,
         {"activation", LK_OPTION_WORD, "gelu", "after `linear1`", "relu gelu silu"},
         {"norm", LK_OPTION_WORD, "layer_norm", "its kind", "layer_norm rms_norm"},
         {"norm_first", LK_OPTION_BOOL, "true", "before each branch, rather than after each sum"},
         {"eps", LK_OPTION_POSITIVE, "1e-5", "of the norms"},
         {"bias", LK_OPTION_BOOL, "true", "whether the projections and layer norms have one"},
         {"dropout", LK_OPTION_FRACTION, "0",
          "of attention, of the hidden units, and of each branch"},
         {0}},
     .needs_name = true, .layer = block_layer, .layer_inputs = 2},
};

const lk_op_family lk_ops_transformer = {ops, LK_COUNT(ops)};

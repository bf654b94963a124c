/* Adding nodes to the graph within a budget, and keeping the first failure. */
#include "formats/onnx/expr.h"
#include "graph/parameter.h"

#include <stdarg.h>
#include <stdio.h>

enum { NODE_BYTES = 2048, INPUT_BYTES = 256 };

void lk_builder_start(lk_builder *b, lk_graph *graph, size_t file_size)
{
    *b = (lk_builder){graph, lk_messages_for(file_size, 0), lk_memory_available() / 4};
    b->harmless = (struct lk_expr_value){b, LK_ONNX_TYPE(FLOAT)};
    for (int i = 0; i < LK_MAX_RANK; i++)
        b->harmless.shape.at[i] = lk_fixed(1);
}

bool lk_builder_check(lk_builder *b, lk_status status)
{
    if (status != LK_OK && !lk_builder_failed(b))
        lk_error_keep(&b->error, status);
    return !lk_builder_failed(b);
}

static lk_phrase phrase_from(const char *format, va_list args)
{
    lk_phrase phrase;
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    return phrase;
}

lk_expr lk_builder_fail(lk_builder *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!lk_builder_failed(b))
        lk_error_keep(&b->error, lk_fail(LK_ERR_DATA, "%s", phrase_from(format, args).text));
    va_end(args);
    return &b->harmless;
}

bool lk_builder_spend(lk_builder *b, int64_t bytes)
{
    if (bytes > b->memory.budget)
        lk_builder_fail(b, "the model grows far beyond the size of its file");
    else
        b->memory.budget -= bytes;
    return !lk_builder_failed(b);
}

void *lk_builder_alloc(lk_builder *b, int64_t count, size_t size)
{
    void *memory = lk_builder_failed(b) ? NULL : lk_messages_alloc(&b->memory, (size_t)count, size);
    if (!memory)
        lk_builder_check(b, b->memory.budget < 0 ? LK_ERR_DATA : LK_ERR_NOMEM);
    return memory;
}

lk_var lk_builder_add(lk_builder *b, const lk_op_def *op, const char *name, const lk_var inputs[],
                      size_t count, const char *attributes)
{
    lk_attr *attrs = NULL;
    if (!lk_builder_spend(b, NODE_BYTES + (int64_t)count * INPUT_BYTES) ||
        !lk_builder_check(b, lk_options_parse(attributes, &attrs)))
        return NULL;
    lk_phrase numbered = lk_phrase_of("%s#%zu", op->name, b->graph->nodes.count);
    if (!name && op->needs_name)
        name = numbered.text;
    lk_var var = lk_op_apply(b->graph, op, name, attrs, inputs, count);
    return lk_builder_check(b, lk_var_status(var)) ? var : NULL;
}

lk_var lk_builder_apply(lk_builder *b, const char *op, const lk_var inputs[], size_t count,
                        const char *format, ...)
{
    if (lk_builder_failed(b))
        return NULL;
    va_list args;
    va_start(args, format);
    lk_phrase attributes = phrase_from(format, args);
    va_end(args);
    return lk_builder_add(b, lk_op_named(op), NULL, inputs, count, attributes.text);
}

lk_var lk_builder_view(lk_builder *b, lk_var x, const lk_shape *shape)
{
    if (!x || lk_shape_equal(&x->type.shape, shape))
        return x;
    return lk_builder_apply(b, "reshape", &x, 1, "{shape: %s}", lk_shape_text(shape).text);
}

lk_var lk_builder_parameter(lk_builder *b, const char *name, lk_dtype dtype, const lk_shape *shape,
                            bool trainable, void **values)
{
    lk_phrase attributes =
        lk_phrase_of("{shape: %s, type: %s, init: 0, trainable: %s}", lk_shape_text(shape).text,
                     lk_dtype_name(dtype), trainable ? "true" : "false");
    lk_var var = lk_builder_add(b, &lk_op_parameter, name, NULL, 0, attributes.text);
    return var && lk_builder_check(b, lk_parameter_overwrite(var->node, values)) ? var : NULL;
}

void lk_builder_align_rows(lk_builder *b, lk_var vars[], size_t count)
{
    lk_var steps = NULL;
    for (size_t i = 0; i < count; i++)
        if (vars[i] && lk_is_sequence(b->graph, vars[i]->type.rows))
            steps = vars[i];
    for (size_t i = 0; steps && i < count; i++)
        if (vars[i] && vars[i]->type.rows == LK_BATCH)
            vars[i] = lk_builder_apply(b, "sequence_broadcast_as", LK_VARS(vars[i], steps), "{}");
}

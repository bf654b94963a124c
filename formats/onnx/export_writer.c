#include "formats/onnx/export_writer.h"

#include "base/file.h"
#include "formats/onnx/expr.h"

#include <inttypes.h>
#include <string.h>

enum { IR_VERSION = 8, OPSET = 17 };

void lk_export_begin(lk_export_writer *w)
{
    w->memory.budget = LK_TOO_LARGE - 1;
    w->scope = &w->main;
}

static void free_scope(lk_export_scope *scope)
{
    free(scope->nodes.items);
    free(scope->inputs.items);
    free(scope->outputs.items);
    *scope = (lk_export_scope){0};
}

void lk_export_free(lk_export_writer *w)
{
    free_scope(&w->main);
    free(w->initializers.items);
    lk_table_free(&w->names);
    lk_messages_free(&w->memory);
}

static void note(lk_export_writer *w, lk_status status)
{
    w->status = w->status == LK_OK ? status : w->status;
}

void *lk_export_alloc(lk_export_writer *w, size_t count, size_t size)
{
    void *memory = w->status == LK_OK ? lk_messages_alloc(&w->memory, count, size) : NULL;
    note(w, memory ? LK_OK : LK_ERR_NOMEM);
    return memory;
}

static void *new_message(lk_export_writer *w, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = lk_export_alloc(w, 1, descriptor->sizeof_message);
    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

static void *keep(lk_export_writer *w, const void *items, size_t count, size_t size)
{
    void *copy = lk_export_alloc(w, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

static char *keep_text(lk_export_writer *w, const char *text)
{
    static char none[] = "";
    char *copy = keep(w, text, strlen(text) + 1, 1);
    return copy ? copy : none;
}

static bool is_taken(const lk_export_writer *w, const char *name)
{
    return lk_table_get(&w->names, name, strlen(name));
}

const char *lk_export_name(lk_export_writer *w, const char *wanted)
{
    lk_phrase numbered;
    const char *name = wanted;
    while (!name || !*name || is_taken(w, name)) {
        numbered = lk_phrase_of("%.300s_%zu", wanted ? wanted : "", w->numbered++);
        name = numbered.text;
    }
    char *own = keep_text(w, name);
    note(w, lk_table_put(&w->names, own, strlen(own), own));
    return own;
}

static Onnx__Node *latest(const lk_export_writer *w)
{
    size_t count = w->scope->nodes.count;
    return w->status == LK_OK && count ? w->scope->nodes.items[count - 1] : NULL;
}

char **lk_export_outputs(lk_export_writer *w, size_t count)
{
    char **names = lk_export_alloc(w, count, sizeof *names);
    for (size_t i = 0; names && i < count; i++)
        names[i] = (char *)lk_export_name(w, NULL);
    Onnx__Node *node = latest(w);
    if (!node)
        return NULL;
    node->n_output = count;
    node->name = names[0];
    return node->output = names;
}

const char *lk_export_node(lk_export_writer *w, const char *op, const char *const inputs[])
{
    Onnx__Node *node = new_message(w, &onnx__node__descriptor);
    if (!node)
        return "";
    node->op_type = keep_text(w, op);
    while (inputs[node->n_input])
        node->n_input++;
    node->input = keep(w, inputs, node->n_input, sizeof *inputs);
    note(w, LK_PUSH(w->scope->nodes, node));
    char **outputs = lk_export_outputs(w, 1);
    return outputs ? *outputs : "";
}

const char *lk_export_rename(lk_export_writer *w, const char *value, const char *wanted)
{
    Onnx__Node *node = latest(w);
    if (!node || node->n_output != 1 || node->output[0] != value)
        return value;
    return node->name = node->output[0] = (char *)lk_export_name(w, wanted);
}

static void add_attribute(lk_export_writer *w, const char *name, Onnx__Attribute attribute)
{
    enum { MOST_ATTRIBUTES = 8 };
    Onnx__Node *node = latest(w);
    attribute.base.descriptor = &onnx__attribute__descriptor;
    attribute.name = keep_text(w, name);
    attribute.has_type = true;
    if (node && !node->attribute)
        node->attribute = lk_export_alloc(w, MOST_ATTRIBUTES, sizeof(Onnx__Attribute *));
    if (node && node->attribute)
        node->attribute[node->n_attribute++] = keep(w, &attribute, 1, sizeof attribute);
}

#define OF_KIND(KIND, ...)                                 \
    (Onnx__Attribute)                                      \
    {                                                      \
        .type = ONNX__ATTRIBUTE__KIND__##KIND, __VA_ARGS__ \
    }

void lk_export_int(lk_export_writer *w, const char *name, int64_t value)
{
    add_attribute(w, name, OF_KIND(INT, .has_i = true, .i = value));
}

void lk_export_real(lk_export_writer *w, const char *name, double value)
{
    add_attribute(w, name, OF_KIND(FLOAT, .has_f = true, .f = (float)value));
}

void lk_export_ints(lk_export_writer *w, const char *name, const int64_t values[], size_t count)
{
    add_attribute(w, name,
                  OF_KIND(INTS, .n_ints = count, .ints = keep(w, values, count, sizeof *values)));
}

static ProtobufCBinaryData binary(lk_export_writer *w, const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)keep_text(w, text)};
}

void lk_export_word(lk_export_writer *w, const char *name, const char *word)
{
    add_attribute(w, name, OF_KIND(STRING, .has_s = true, .s = binary(w, word)));
}

void lk_export_words(lk_export_writer *w, const char *name, const char *word, size_t count)
{
    ProtobufCBinaryData *words = lk_export_alloc(w, count, sizeof *words);
    for (size_t i = 0; words && i < count; i++)
        words[i] = binary(w, word);
    add_attribute(w, name, OF_KIND(STRINGS, .n_strings = count, .strings = words));
}

static Onnx__Graph graph_of(const lk_export_scope *scope, const char *name)
{
    return (Onnx__Graph){{&onnx__graph__descriptor},       .name = (char *)name,
                         .n_node = scope->nodes.count,     .node = scope->nodes.items,
                         .n_input = scope->inputs.count,   .input = scope->inputs.items,
                         .n_output = scope->outputs.count, .output = scope->outputs.items};
}

void lk_export_body(lk_export_writer *w, const char *name, lk_export_scope *body)
{
    Onnx__Graph graph = graph_of(body, "step");
    size_t size = w->status == LK_OK ? onnx__graph__get_packed_size(&graph) : 0;
    uint8_t *packed = lk_export_alloc(w, size, 1);
    if (packed)
        onnx__graph__pack(&graph, packed);
    add_attribute(w, name, OF_KIND(GRAPH, .has_g = true, .g = {size, packed}));
    free_scope(body);
}

static int32_t code_of(const char *type)
{
    int32_t code = ONNX__TENSOR__TYPE__FLOAT;
    while (code < ONNX__TENSOR__TYPE__BFLOAT16 && strcmp(lk_expr_type_of(code)->name, type) != 0)
        code++;
    return code;
}

const char *lk_export_tensor(lk_export_writer *w, const char *name, lk_dtype dtype,
                             const lk_shape *shape, const void *values)
{
    Onnx__Tensor *tensor = new_message(w, &onnx__tensor__descriptor);
    if (!tensor)
        return "";
    tensor->name = (char *)name;
    tensor->n_dims = (size_t)shape->rank;
    tensor->dims = keep(w, shape->dims, tensor->n_dims, sizeof *shape->dims);
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = code_of(lk_dtype_name(dtype));
    tensor->raw_data = (ProtobufCBinaryData){(size_t)(lk_shape_count(shape) * lk_dtype_size(dtype)),
                                             (uint8_t *)values};
    note(w, LK_PUSH(w->initializers, tensor));
    return name;
}

/* A key starts with a line feed, and so is not taken for a name. */
static const char *constant(lk_export_writer *w, const char *text, lk_dtype dtype,
                            const lk_shape *shape, const void *values)
{
    lk_phrase key = lk_phrase_of("\n%s", text);
    const char *name = lk_table_get(&w->names, key.text, strlen(key.text));
    if (name)
        return name;
    name = lk_export_name(w, text);
    note(w, lk_table_put(&w->names, keep_text(w, key.text), w->status ? 0 : strlen(key.text),
                         (char *)name));
    return lk_export_tensor(
        w, name, dtype, shape,
        keep(w, values, (size_t)lk_shape_count(shape), (size_t)lk_dtype_size(dtype)));
}

const char *lk_export_number(lk_export_writer *w, lk_dtype dtype, double value)
{
    int64_t cell;
    lk_value_set(&cell, dtype, 0, value);
    return constant(w, lk_phrase_of("%s(%s)", lk_dtype_name(dtype), lk_real_text(value).text).text,
                    dtype, &(lk_shape){0}, &cell);
}

const char *lk_export_list(lk_export_writer *w, const int64_t values[], size_t count)
{
    lk_phrase text = {"int64["};
    for (size_t i = 0; i < count; i++)
        lk_phrase_add(&text, "%s%" PRId64, i ? "," : "", values[i]);
    lk_phrase_add(&text, "]");
    return constant(w, text.text, LK_INT64, &(lk_shape){1, {(int64_t)count}}, values);
}

const char *lk_export_cast(lk_export_writer *w, const char *x, const char *type)
{
    const char *y = LK_NODE(w, "Cast", x);
    lk_export_int(w, "to", code_of(type));
    return y;
}

const char *lk_export_widen(lk_export_writer *w, const char *x, int at, int count)
{
    int64_t axes[2 * LK_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = at + i;
    return count > 0 ? LK_NODE(w, "Unsqueeze", x, lk_export_list(w, axes, (size_t)count)) : x;
}

const char *lk_export_slice(lk_export_writer *w, const char *x, int axis, int64_t first,
                            int64_t end)
{
    const char *firsts = LK_INTS(w, first), *ends = LK_INTS(w, end);
    return LK_NODE(w, "Slice", x, firsts, ends, LK_INTS(w, axis));
}

static Onnx__Shape *shape_of(lk_export_writer *w, const lk_export_size sizes[], size_t rank)
{
    Onnx__Dimension **dims = lk_export_alloc(w, rank, sizeof(Onnx__Dimension *));
    for (size_t i = 0; dims && i < rank; i++)
        dims[i] = keep(
            w,
            &(Onnx__Dimension){{&onnx__dimension__descriptor},
                               .has_dim_value = !sizes[i].name && sizes[i].value >= 0,
                               .dim_value = sizes[i].value,
                               .dim_param = sizes[i].name ? keep_text(w, sizes[i].name) : NULL},
            1, sizeof **dims);
    return keep(w, &(Onnx__Shape){{&onnx__shape__descriptor}, rank, dims}, 1, sizeof(Onnx__Shape));
}

void lk_export_port(lk_export_writer *w, bool is_input, const char *name, const char *type,
                    const lk_export_size sizes[], int rank)
{
    Onnx__TensorType *tensor = new_message(w, &onnx__tensor_type__descriptor);
    Onnx__Type *either = new_message(w, &onnx__type__descriptor);
    Onnx__ValueInfo *info = new_message(w, &onnx__value_info__descriptor);
    if (!tensor || !either || !info)
        return;
    tensor->has_elem_type = true;
    tensor->elem_type = code_of(type);
    tensor->shape = shape_of(w, sizes, (size_t)rank);
    either->tensor_type = tensor;
    info->name = (char *)name;
    info->type = either;
    note(w, is_input ? LK_PUSH(w->scope->inputs, info) : LK_PUSH(w->scope->outputs, info));
}

static Onnx__Entry *entry(lk_export_writer *w, const char *key, const char *value)
{
    return keep(w,
                &(Onnx__Entry){{&onnx__entry__descriptor}, keep_text(w, key), keep_text(w, value)},
                1, sizeof(Onnx__Entry));
}

/* A runtime may map them, so each starts on a page. */
static lk_status move_data_out(lk_export_writer *w, const lk_draft *file)
{
    enum { PAGE = 4096, LEAST_BYTES = 1024 };
    static const char zeros[PAGE];
    const char *slash = strrchr(file->path, '/');
    size_t offset = 0;
    for (size_t i = 0; i < w->initializers.count; i++) {
        Onnx__Tensor *tensor = w->initializers.items[i];
        size_t size = tensor->raw_data.len;
        if (size < LEAST_BYTES)
            continue;
        LK_TRY(lk_draft_write(file, tensor->raw_data.data, size));
        LK_TRY(lk_draft_write(file, zeros, -size % PAGE));
        Onnx__Entry *entries[] = {entry(w, "location", slash ? slash + 1 : file->path),
                                  entry(w, "offset", lk_phrase_of("%zu", offset).text),
                                  entry(w, "length", lk_phrase_of("%zu", size).text)};
        tensor->external_data =
            keep(w, entries, tensor->n_external_data = 3, sizeof(Onnx__Entry *));
        tensor->has_raw_data = false;
        tensor->has_data_location = true;
        tensor->data_location = 1;
        offset += size + -size % PAGE;
    }
    return w->status;
}

static lk_status pack(const Onnx__Model *model, const char *path)
{
    uint8_t *packed;
    LK_TRY(LK_NEW(packed, onnx__model__get_packed_size(model)));
    lk_status status = lk_file_replace(path, packed, onnx__model__pack(model, packed));
    free(packed);
    return status;
}

lk_status lk_export_write(lk_export_writer *w, const char *path, bool external)
{
    LK_TRY(w->status);
    Onnx__Graph graph = graph_of(&w->main, "model");
    graph.n_initializer = w->initializers.count;
    graph.initializer = w->initializers.items;
    Onnx__OperatorSet opset = {
        {&onnx__operator_set__descriptor}, keep_text(w, ""), .has_version = true, .version = OPSET};
    Onnx__Model model = {{&onnx__model__descriptor},
                         .has_ir_version = true,
                         .ir_version = IR_VERSION,
                         .producer_name = keep_text(w, "Lockstep"),
                         .producer_version = keep_text(w, lk_version()),
                         .graph = &graph,
                         .n_opset_import = 1,
                         .opset_import = (Onnx__OperatorSet *[]){&opset}};
    if (!external && onnx__model__get_packed_size(&model) < INT32_MAX)
        return pack(&model, path);
    lk_draft data = {0};
    char *beside = lk_format("%s.data", path);
    lk_status status = beside ? lk_draft_open(&data, beside) : LK_ERR_NOMEM;
    free(beside);
    LK_TRY(lk_draft_close(&data, status == LK_OK ? move_data_out(w, &data) : status));
    return pack(&model, path);
}

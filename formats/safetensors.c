#include "formats/safetensors.h"

#include "base/half.h"
#include "base/json.h"

#include <assert.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are stored as they lie");

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000, MAX_JSON_VALUES = 1 << 23 };

static const char METADATA[] = "__metadata__";

static const char *const dtype_codes[LK_DTYPE_COUNT] = {
    [LK_FLOAT32] = "F32", [LK_FLOAT64] = "F64", [LK_BFLOAT16] = "BF16",
    [LK_INT32] = "I32",   [LK_INT64] = "I64",   [LK_BOOL] = "BOOL",
};

typedef struct lk_narrow_type {
    const char *code;
    int64_t size;
    lk_dtype wider;
} lk_narrow_type;

enum { F16, U8, I8, I16, NARROW_COUNT };

static const lk_narrow_type narrow_types[NARROW_COUNT] = {
    {"F16", 2, LK_FLOAT32}, {"U8", 1, LK_INT32}, {"I8", 1, LK_INT32}, {"I16", 2, LK_INT32}};

static int64_t element_size(const lk_tensor *tensor)
{
    return tensor->narrow ? tensor->narrow->size : lk_dtype_size(tensor->dtype);
}

static lk_status describe(lk_attr *header, const lk_tensor *tensor, int64_t offset)
{
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_append(header, entry)); /* the names differ, so none need be looked up */
    if (!(entry->key = lk_format("%s", tensor->name)))
        return LK_ERR_NOMEM;
    LK_TRY(lk_attr_put(entry, "dtype", lk_attr_text(dtype_codes[tensor->dtype])));
    LK_TRY(lk_attr_put(entry, "shape", lk_attr_shape(&tensor->shape)));
    return lk_attr_put(entry, "data_offsets",
                       lk_attr_shape(&(lk_shape){2, {offset, offset + tensor->bytes}}));
}

/* The widest elements go first, so that all are aligned. Without `data`, this fills the header. */
static lk_status place_tensors(lk_tensor_file *file, char *data, int64_t *total)
{
    *total = 0;
    for (int64_t size = 8; size; size /= 2) {
        for (size_t i = 0; i < file->tensors.count; i++) {
            lk_tensor *tensor = &file->tensors.items[i];
            if (lk_dtype_size(tensor->dtype) != size)
                continue;
            tensor->bytes = lk_size_mul(lk_shape_count(&tensor->shape), size);
            if (data)
                tensor->data = data + *total;
            else
                LK_TRY(describe(file->header, tensor, *total));
            *total = lk_size_add(*total, tensor->bytes);
        }
    }
    return LK_OK;
}

lk_status lk_safetensors_lay_out(lk_tensor_file *file, const lk_attr *metadata)
{
    lk_bytes *bytes = &file->bytes;
    int64_t total;
    uint64_t length = 0;
    file->header = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(file->header, METADATA, lk_attr_copy(metadata)));
    LK_TRY(place_tensors(file, NULL, &total));
    LK_TRY(lk_bytes_append(bytes, &length, LENGTH_BYTES));
    LK_TRY(lk_json_write(file->header, false, bytes));
    LK_TRY(lk_bytes_append(bytes, "       ", -bytes->count % 8));
    length = bytes->count - LENGTH_BYTES;
    memcpy(bytes->items, &length, LENGTH_BYTES);
    LK_TRY(LK_RESERVE(*bytes, bytes->count + (size_t)total + 1));
    char *data = memset(bytes->items + bytes->count, 0, (size_t)total + 1);
    bytes->count += (size_t)total;
    return place_tensors(file, data, &total);
}

static bool read_sizes(const lk_attr *entry, const char *key, lk_shape *sizes)
{
    const lk_attr *list = lk_attr_get(entry, key);
    bool valid = list && list->kind == LK_ATTR_LIST && list->children.count <= LK_MAX_RANK;
    for (size_t i = 0; valid && i < list->children.count; i++)
        valid =
            list->children.items[i]->kind == LK_ATTR_INT && list->children.items[i]->integer >= 0;
    *sizes = lk_get_shape(entry, key);
    return valid;
}

static bool read_type(const lk_attr *entry, lk_tensor *tensor)
{
    for (int dtype = 0; dtype < LK_DTYPE_COUNT; dtype++) {
        tensor->dtype = (lk_dtype)dtype;
        if (lk_text_is(entry, "dtype", dtype_codes[dtype]))
            return true;
    }
    for (tensor->narrow = narrow_types; tensor->narrow < narrow_types + NARROW_COUNT;
         tensor->narrow++) {
        tensor->dtype = tensor->narrow->wider;
        if (lk_text_is(entry, "dtype", tensor->narrow->code))
            return true;
    }
    return false;
}

static lk_status read_entry(lk_tensor_file *file, const lk_attr *entry, size_t data_start)
{
    lk_tensor tensor = {.name = entry->key};
    lk_shape offsets;
    if (!read_type(entry, &tensor) || !read_sizes(entry, "shape", &tensor.shape) ||
        !read_sizes(entry, "data_offsets", &offsets) || offsets.rank != 2)
        return lk_fail(LK_ERR_DATA, "the tensor '%s' has a type or shape that cannot be read: %s",
                       entry->key, lk_attr_phrase(entry).text);
    tensor.bytes = lk_size_mul(lk_shape_count(&tensor.shape), element_size(&tensor));
    if (offsets.dims[1] - offsets.dims[0] != tensor.bytes)
        return lk_fail(LK_ERR_DATA, "the tensor '%s' has a size that its shape does not",
                       entry->key);
    if ((size_t)offsets.dims[1] > file->bytes.count - data_start)
        return lk_fail(LK_ERR_DATA, "the file is truncated: it ends before '%s' does", entry->key);
    tensor.data = file->bytes.items + data_start + offsets.dims[0];
    return LK_PUSH(file->tensors, tensor);
}

/* A value takes a hundred times the room in a tree that it may take in JSON. */
static lk_status parse_json(const char *text, size_t size, lk_attr **tree)
{
    enum { BYTES_OF_A_VALUE = 256, SURELY_FITTING = 1 << 16 };
    int64_t values = 0;
    for (size_t i = 0; i < size; i++)
        values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    if (values > MAX_JSON_VALUES ||
        (values > SURELY_FITTING && values * BYTES_OF_A_VALUE > lk_memory_available()))
        return lk_fail(LK_ERR_DATA, "its header has %s values, which are too many",
                       lk_count_text(values).text);
    return lk_json_parse(text, size, tree);
}

lk_status lk_safetensors_parse(lk_tensor_file *file)
{
    const lk_bytes *bytes = &file->bytes;
    uint64_t length;
    if (!bytes->count)
        return lk_fail(LK_ERR_DATA, "the file is empty");
    if (bytes->count <= LENGTH_BYTES || bytes->items[LENGTH_BYTES] != '{')
        return lk_fail(LK_ERR_DATA, "this is not a safetensors file");
    memcpy(&length, bytes->items, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES || length > bytes->count - LENGTH_BYTES)
        return lk_fail(LK_ERR_DATA,
                       "the file is truncated or damaged: its header does not fit in it");
    LK_TRY(parse_json(bytes->items + LENGTH_BYTES, length, &file->header));
    for (size_t i = 0; i < file->header->children.count; i++)
        if (strcmp(file->header->children.items[i]->key, METADATA) != 0)
            LK_TRY(read_entry(file, file->header->children.items[i], LENGTH_BYTES + length));
    size_t room = bytes->count - LENGTH_BYTES - length;
    for (size_t i = 0; i < file->tensors.count; i++) {
        lk_tensor *tensor = &file->tensors.items[i];
        if ((size_t)tensor->bytes > room) /* else a small file could fill any memory */
            return lk_fail(LK_ERR_DATA, "its tensors overlap, and take more bytes than it has");
        room -= (size_t)tensor->bytes;
        LK_TRY(lk_table_put(&file->by_name, tensor->name, strlen(tensor->name), tensor));
    }
    return LK_OK;
}

const char *lk_safetensors_metadata(const lk_tensor_file *file, const char *key)
{
    return lk_get_text(lk_attr_get(file->header, METADATA), key);
}

lk_status lk_safetensors_put_json(lk_attr *metadata, const char *key, const lk_attr *tree)
{
    lk_bytes json = {0};
    lk_status status = lk_json_write(tree, false, &json);
    if (status == LK_OK)
        status = lk_attr_put(metadata, key, lk_attr_text(json.items));
    free(json.items);
    return status;
}

lk_status lk_safetensors_get_json(const lk_tensor_file *file, const char *key, lk_attr **tree)
{
    const char *json = lk_safetensors_metadata(file, key);
    return json ? parse_json(json, strlen(json), tree)
                : lk_fail(LK_ERR_DATA, "its metadata lack '%s'", key);
}

lk_status lk_safetensors_check_version(const lk_tensor_file *file, const char *key,
                                       const char *kind, int newest)
{
    const char *text = lk_safetensors_metadata(file, key);
    long version = text ? strtol(text, NULL, 10) : 0;
    if (version < 1)
        return lk_fail(LK_ERR_DATA, "these are tensors, but not a Lockstep %s", kind);
    if (version > newest)
        return lk_fail(
            LK_ERR_MISMATCH,
            "this %s is of format version %s, and Lockstep %s reads up to %d; upgrade it", kind,
            text, lk_version(), newest);
    return LK_OK;
}

lk_status lk_safetensors_find(const lk_tensor_file *file, const char *name, lk_dtype dtype,
                              const lk_shape *shape, const lk_tensor **out)
{
    const lk_tensor *tensor = *out = lk_table_get(&file->by_name, name, strlen(name));
    if (!tensor)
        return lk_fail(LK_ERR_DATA, "the tensor '%s' is missing", name);
    if (tensor->narrow || tensor->dtype != dtype || !lk_shape_equal(&tensor->shape, shape))
        return lk_fail(LK_ERR_DATA, "the tensor '%s' is %s %s, but must be %s %s", name,
                       tensor->narrow ? tensor->narrow->code : lk_dtype_name(tensor->dtype),
                       lk_shape_text(&tensor->shape).text, lk_dtype_name(dtype),
                       lk_shape_text(shape).text);
    return LK_OK;
}

double lk_tensor_value(const lk_tensor *tensor, int64_t index)
{
    union {
        uint16_t half;
        uint8_t u8;
        int8_t i8;
        int16_t i16;
        int64_t widest;
    } cell = {0};
    memcpy(&cell, tensor->data + index * element_size(tensor), (size_t)element_size(tensor));
    switch (tensor->narrow ? tensor->narrow - narrow_types : NARROW_COUNT) {
    case F16:
        return lk_from_half(cell.half);
    case U8:
        return cell.u8;
    case I8:
        return cell.i8;
    case I16:
        return cell.i16;
    default:
        return tensor->dtype == LK_BOOL ? cell.u8 != 0 : lk_value_get(&cell, tensor->dtype, 0);
    }
}

void lk_tensor_convert(const lk_tensor *tensor, lk_dtype dtype, void *out)
{
    if (!tensor->narrow && tensor->dtype == dtype && dtype != LK_BOOL)
        memcpy(out, tensor->data, (size_t)tensor->bytes);
    else
        for (int64_t i = 0, count = lk_shape_count(&tensor->shape); i < count; i++)
            lk_value_set(out, dtype, i, lk_tensor_value(tensor, i));
}

void lk_tensor_file_free(lk_tensor_file *file)
{
    if (!file->borrows_bytes)
        free(file->bytes.items);
    free(file->tensors.items);
    lk_attr_free(file->header);
    lk_table_free(&file->by_name);
    *file = (lk_tensor_file){0};
}

#include "formats/cntk/dictionary.h"

#include "base/encoding.h"
#include "device/value.h"
#include "formats/cntk/cntk.pb-c.h"
#include "formats/protobuf.h"

#include <inttypes.h>
#include <string.h>

/* A model has five levels, and some 25 values for each function. */
enum { MAX_DEPTH = 8, MAX_VALUES = 1 << 21, MAX_ENTRIES = 64, MAX_TEXT = 4096 };

/* A model of 2 GB or more has this, the size of its dictionary, that, and then the arrays. */
static const char LARGE_MAGIC[4] = "ktnc", V1_MAGIC[8] = "B\0C\0N\0\0";
enum { LARGE_HEADER = 8 };

typedef struct reader {
    lk_cntk_file *file;
    lk_messages *messages; /* of the innermost level */
    int depth, values;
    const char *rest, *end; /* the arrays after the dictionary; NULL if they are in it */
} reader;

static bool starts_with(const char *bytes, size_t size, const char *magic, size_t magic_size)
{
    return size >= magic_size && memcmp(bytes, magic, magic_size) == 0;
}

/* An ONNX file starts with a version too, but goes on with a string, not with an entry's key. */
bool lk_cntk_recognises(const char *bytes, size_t size)
{
    if (starts_with(bytes, size, V1_MAGIC, sizeof V1_MAGIC) ||
        starts_with(bytes, size, LARGE_MAGIC, sizeof LARGE_MAGIC))
        return true;
    if (!starts_with(bytes, size, "\x08\x01\x12", 3) &&
        !starts_with(bytes, size, "\x08\x02\x12", 3))
        return false;
    size_t last = 3; /* of the entry's length */
    while (last < size && bytes[last] & 0x80)
        last++;
    return last + 1 >= size || bytes[last + 1] == '\x0a';
}

lk_shape lk_cntk_reversed(lk_shape shape)
{
    lk_shape result = {shape.rank};
    for (int i = 0; i < shape.rank; i++)
        result.dims[i] = shape.dims[shape.rank - 1 - i];
    return result;
}

lk_shape lk_cntk_shape(const lk_attr *map, const char *key)
{
    return lk_cntk_reversed(lk_get_shape(map, key));
}

static lk_status read_shape(const Cntk__Shape *stored, lk_shape *shape)
{
    *shape = (lk_shape){0};
    if (stored && stored->n_sizes > LK_MAX_RANK)
        return lk_fail(LK_ERR_DATA, "it has a shape of %zu axes, and at most %d are supported",
                       stored->n_sizes, LK_MAX_RANK);
    for (size_t i = 0; stored && i < stored->n_sizes; i++)
        shape->dims[shape->rank++] = stored->sizes[i];
    return LK_OK;
}

static lk_status find_elements(reader *r, const Cntk__Array *stored, const lk_cntk_array *array,
                               const void **elements, size_t *size)
{
    const Cntk__Elements *own = array->dtype == LK_FLOAT64 ? stored->doubles : stored->floats;
    *size = r->rest ? (size_t)(r->end - r->rest) : own ? own->packed.len : 0;
    *elements = r->rest ? r->rest : own ? (const char *)own->packed.data : "";
    size_t needed = (size_t)lk_size_mul(lk_shape_count(&array->shape), lk_dtype_size(array->dtype));
    if (r->rest ? *size < needed : *size != needed)
        return lk_fail(LK_ERR_DATA, "it is truncated or damaged: an array %s has %zu bytes",
                       lk_shape_text(&array->shape).text, *size);
    *size = needed;
    r->rest = r->rest ? r->rest + needed : NULL;
    return LK_OK;
}

static lk_status read_array(reader *r, const Cntk__Array *stored)
{
    bool is_double = stored->type == LK_CNTK_DOUBLE;
    if (stored->storage ||
        (!is_double && stored->type != LK_CNTK_FLOAT && stored->type != LK_CNTK_HALF))
        return lk_fail(LK_ERR_DATA, "it has a sparse or quantized array, which is not supported");
    lk_cntk_array array = {is_double ? LK_FLOAT64 : LK_FLOAT32};
    LK_TRY(read_shape(stored->shape, &array.shape));
    array.shape = lk_cntk_reversed(array.shape);
    for (int i = 0; i < array.shape.rank; i++)
        if (array.shape.dims[i] < 1)
            return lk_fail(LK_ERR_DATA, "it has an array with a size of %" PRId64,
                           array.shape.dims[i]);
    const void *elements;
    size_t size;
    LK_TRY(find_elements(r, stored, &array, &elements, &size));
    LK_TRY(LK_RESERVE(r->file->arrays, r->file->arrays.count + 1));
    if (!(array.values = lk_alloc(size, 1)))
        return LK_ERR_NOMEM;
    memcpy(array.values, elements, size);
    r->file->arrays.items[r->file->arrays.count++] = array;
    return LK_OK;
}

/* Old releases wrote names in the encoding of their host. */
static lk_status append_text(lk_attr *into, const char *text)
{
    if (strlen(text) > MAX_TEXT)
        return lk_fail(LK_ERR_DATA, "it has a name of more than %d bytes", MAX_TEXT);
    lk_bytes utf8 = {0};
    lk_status status = lk_append_as_utf8(&utf8, text, strlen(text));
    if (status == LK_OK)
        status = lk_attr_append(into, lk_attr_text(utf8.items ? utf8.items : ""));
    free(utf8.items);
    return status;
}

static lk_status read_nested(reader *r, ProtobufCBinaryData bytes, lk_attr *into);

static lk_status append_value(reader *r, const Cntk__Value *value, lk_attr *into)
{
    lk_shape shape;
    if (++r->values > MAX_VALUES)
        return lk_fail(LK_ERR_DATA, "its graph is described by more than %s values",
                       lk_count_text(MAX_VALUES).text);
    switch (value ? value->payload_case : CNTK__VALUE__PAYLOAD__NOT_SET) {
    case CNTK__VALUE__PAYLOAD_TRUTH:
        return lk_attr_append(into, lk_attr_bool(value->truth));
    case CNTK__VALUE__PAYLOAD_INTEGER:
        return lk_attr_append(into, lk_attr_int(value->integer));
    case CNTK__VALUE__PAYLOAD_SIZE:
        return lk_attr_append(into, lk_attr_int(value->size));
    case CNTK__VALUE__PAYLOAD_SINGLE:
        return lk_attr_append(into, lk_attr_real(value->single));
    case CNTK__VALUE__PAYLOAD_REAL:
        return lk_attr_append(into, lk_attr_real(value->real));
    case CNTK__VALUE__PAYLOAD_TEXT:
        return append_text(into, value->text);
    case CNTK__VALUE__PAYLOAD_SHAPE:
        LK_TRY(read_shape(value->shape, &shape));
        return lk_attr_append(into, lk_attr_shape(&shape));
    case CNTK__VALUE__PAYLOAD_AXIS:
        if (value->axis->index == LK_CNTK_BATCH_AXIS && value->axis->is_sequence)
            return append_text(into, value->axis->name);
        return lk_attr_append(into, lk_attr_int(value->axis->index));
    case CNTK__VALUE__PAYLOAD_ARRAY:
        LK_TRY(read_array(r, value->array));
        return lk_attr_append(into, lk_attr_int((int64_t)r->file->arrays.count - 1));
    case CNTK__VALUE__PAYLOAD_VECTOR:
        LK_TRY(lk_attr_append(into, lk_attr_new(LK_ATTR_LIST)));
        return read_nested(r, value->vector, into->children.items[into->children.count - 1]);
    case CNTK__VALUE__PAYLOAD_DICTIONARY:
        LK_TRY(lk_attr_append(into, lk_attr_new(LK_ATTR_MAP)));
        return read_nested(r, value->dictionary, into->children.items[into->children.count - 1]);
    default:
        return lk_attr_append(into, lk_attr_new(LK_ATTR_NULL));
    }
}

static lk_status read_vector(reader *r, ProtobufCBinaryData bytes, lk_attr *list)
{
    Cntk__Vector *vector;
    LK_TRY(
        lk_messages_unpack(r->messages, &cntk__vector__descriptor, bytes.data, bytes.len, &vector));
    for (size_t i = 0; i < vector->n_values; i++)
        LK_TRY(append_value(r, vector->values[i], list));
    return LK_OK;
}

static lk_status read_dictionary(reader *r, ProtobufCBinaryData bytes, lk_attr *map)
{
    Cntk__Dictionary *dictionary;
    LK_TRY(lk_messages_unpack(r->messages, &cntk__dictionary__descriptor, bytes.data, bytes.len,
                              &dictionary));
    if (dictionary->n_entries > MAX_ENTRIES) /* each look-up goes through them */
        return lk_fail(LK_ERR_DATA, "it has a dictionary of more than %d entries", MAX_ENTRIES);
    for (size_t i = 0; i < dictionary->n_entries; i++) {
        const Cntk__Entry *entry = dictionary->entries[i];
        /* The state of random ops and of users' functions is of any size, and of no use here. */
        bool is_state =
            strcmp(entry->key, "state") == 0 || strcmp(entry->key, "user_defined_state") == 0;
        LK_TRY(append_value(r, is_state ? NULL : entry->value, map));
        if (!(map->children.items[i]->key = lk_format("%s", entry->key)))
            return LK_ERR_NOMEM;
    }
    return LK_OK;
}

/* Each level copies its bytes, so it frees them as soon as it is read. */
static lk_status read_nested(reader *r, ProtobufCBinaryData bytes, lk_attr *into)
{
    if (r->depth == MAX_DEPTH)
        return lk_fail(LK_ERR_DATA, "its dictionaries nest more than %d deep", MAX_DEPTH);
    lk_messages *outer = r->messages, own = {.budget = outer->budget};
    r->messages = &own;
    r->depth++;
    lk_status status = (into->kind == LK_ATTR_MAP ? read_dictionary : read_vector)(r, bytes, into);
    r->depth--;
    r->messages = outer;
    lk_messages_free(&own);
    return status;
}

lk_status lk_cntk_file_read(const char *bytes, size_t size, lk_cntk_file *file)
{
    lk_messages budget = lk_messages_for(size, 0);
    reader r = {file, &budget, .end = bytes + size};
    if (starts_with(bytes, size, V1_MAGIC, sizeof V1_MAGIC))
        return lk_fail(LK_ERR_DATA,
                       "this is a CNTK v1 model, and only v2 is supported; convert it in CNTK 2 "
                       "with cntk.load_model(OLD).save(NEW)");
    if (starts_with(bytes, size, LARGE_MAGIC, sizeof LARGE_MAGIC)) {
        uint32_t length = UINT32_MAX;
        if (size >= LARGE_HEADER)
            memcpy(&length, bytes + sizeof LARGE_MAGIC, sizeof length);
        if (LARGE_HEADER + (size_t)length > size)
            return lk_fail(LK_ERR_DATA, "it is truncated: its header claims more than it holds");
        bytes += LARGE_HEADER;
        size = length;
        r.rest = bytes + length;
    }
    if (!(file->top = lk_attr_new(LK_ATTR_MAP)))
        return LK_ERR_NOMEM;
    return read_nested(&r, (ProtobufCBinaryData){size, (uint8_t *)bytes}, file->top);
}

void lk_cntk_file_free(lk_cntk_file *file)
{
    for (size_t i = 0; i < file->arrays.count; i++)
        free(file->arrays.items[i].values);
    free(file->arrays.items);
    lk_attr_free(file->top);
}

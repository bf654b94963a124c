/* The safetensors container: a JSON header, then the tensors back to back. */
#ifndef LK_FORMATS_SAFETENSORS_H
#define LK_FORMATS_SAFETENSORS_H

#include "base/attr.h"
#include "base/hash.h"
#include "device/value.h"

typedef struct lk_tensor {
    const char *name;
    lk_dtype dtype;
    lk_shape shape;
    char *data; /* within the file's bytes, and not necessarily aligned */
    int64_t bytes;
    const struct lk_narrow_type
        *narrow; /* if it is stored so, and `dtype` is only the next wider */
} lk_tensor;

/* Starts zeroed. */
typedef struct lk_tensor_file {
    lk_bytes bytes;
    bool borrows_bytes;
    LK_LIST(lk_tensor) tensors;
    lk_attr *header;
    lk_table by_name; /* of a parsed file */
} lk_tensor_file;

/* To be parsed. */
static inline lk_tensor_file lk_tensor_file_on(const char *bytes, size_t size)
{
    return (lk_tensor_file){{(char *)bytes, size}, true};
}

/* From the names, types and shapes in `tensors`, makes the bytes, with zeros for the caller to
 * replace. `metadata` maps names to text. */
lk_status lk_safetensors_lay_out(lk_tensor_file *file, const lk_attr *metadata);

/* From the bytes, finds the rest. Fails with LK_ERR_DATA. */
lk_status lk_safetensors_parse(lk_tensor_file *file);

const char *lk_safetensors_metadata(const lk_tensor_file *file, const char *key);

/* Metadata are text, so a tree goes in as JSON. */
lk_status lk_safetensors_put_json(lk_attr *metadata, const char *key, const lk_attr *tree);
lk_status lk_safetensors_get_json(const lk_tensor_file *file, const char *key, lk_attr **tree);

/* Fails unless the metadata's `key` is a format version from 1 to `newest`. */
lk_status lk_safetensors_check_version(const lk_tensor_file *file, const char *key,
                                       const char *kind, int newest);

/* Fails unless the file has this tensor, of this type and shape. */
lk_status lk_safetensors_find(const lk_tensor_file *file, const char *name, lk_dtype dtype,
                              const lk_shape *shape, const lk_tensor **out);

double lk_tensor_value(const lk_tensor *tensor, int64_t index);

/* Writes all its values out, as `dtype`. */
void lk_tensor_convert(const lk_tensor *tensor, lk_dtype dtype, void *out);

void lk_tensor_file_free(lk_tensor_file *file);

#endif

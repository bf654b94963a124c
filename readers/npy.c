/* NumPy's format: a magic string, a version, and a Python dictionary before the values. */
#include "readers/array.h"

#include <ctype.h>
#include <string.h>

enum { MAX_HEADER = 1 << 16 };

static const char *value_of(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": \t") : "";
}

static lk_status parse_type(const char *descr, lk_array_header *header)
{
    static const struct {
        char code[3];
        lk_stored_type type;
    } types[] = {{"b1", LK_STORED_U8},  {"u1", LK_STORED_U8},  {"i1", LK_STORED_I8},
                 {"u2", LK_STORED_U16}, {"i2", LK_STORED_I16}, {"u4", LK_STORED_U32},
                 {"i4", LK_STORED_I32}, {"u8", LK_STORED_U64}, {"i8", LK_STORED_I64},
                 {"f2", LK_STORED_F16}, {"f4", LK_STORED_F32}, {"f8", LK_STORED_F64}};
    header->big_endian = *descr == '>';
    const char *code = descr + strspn(descr, "<>|=");
    header->is_bool = *code == 'b';
    for (size_t i = 0; i < LK_COUNT(types); i++) {
        header->type = types[i].type;
        if (strncmp(code, types[i].code, 2) == 0 && !isalnum((unsigned char)code[2]))
            return LK_OK;
    }
    return lk_fail(LK_ERR_DATA,
                   "its type '%.*s' is not a plain number; save it with astype('float32')",
                   (int)lk_min(20, (int64_t)strcspn(descr, "'\"\n")), descr);
}

static lk_status parse_shape(const char *text, lk_array_header *header)
{
    if (*text++ != '(')
        return lk_fail(LK_ERR_DATA, "its header has no shape");
    for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
        char *end;
        if (!isdigit((unsigned char)*text) || header->rank > LK_MAX_RANK)
            return lk_fail(LK_ERR_DATA, "its shape must be up to %d sizes", LK_MAX_RANK + 1);
        header->dims[header->rank++] = strtoll(text, &end, 10);
        text = end;
    }
    return LK_OK;
}

lk_status lk_npy_parse_header(const unsigned char *bytes, size_t size, lk_array_header *header)
{
    if (size < 12 || memcmp(bytes, "\x93NUMPY", 6) != 0)
        return lk_fail(LK_ERR_DATA, "this is not an npy file; %s",
                       bytes[0] == 'P' ? "if it is npz, unzip it and name one of its arrays"
                       : bytes[0] == 0 ? "it looks like idx, so set format: idx"
                                       : "check 'format' and 'path'");
    if (bytes[6] < 1 || bytes[6] > 3)
        return lk_fail(LK_ERR_DATA, "it is of npy version %d, and 1 to 3 are known", bytes[6]);
    size_t start = bytes[6] == 1 ? 10 : 12, length = 0;
    for (size_t at = start; at-- > 8;)
        length = length << 8 | bytes[at];
    if (length > MAX_HEADER || start + length > size)
        return lk_fail(LK_ERR_DATA, "it is truncated or damaged within its header");

    char *dictionary = lk_format("%.*s", (int)length, (const char *)bytes + start);
    if (!dictionary)
        return LK_ERR_NOMEM;
    *header = (lk_array_header){.size = start + length,
                                .column_major = *value_of(dictionary, "fortran_order") == 'T'};
    lk_status status = parse_type(value_of(dictionary, "descr"), header);
    if (status == LK_OK)
        status = parse_shape(value_of(dictionary, "shape"), header);
    free(dictionary);
    return status;
}

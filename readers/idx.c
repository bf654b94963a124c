/* MNIST's format: two zero bytes, a type, a rank, then big-endian sizes and values. */
#include "readers/array.h"

lk_status lk_idx_parse_header(const unsigned char *bytes, size_t size, lk_array_header *header)
{
    static const struct {
        unsigned char code;
        lk_stored_type type;
    } types[] = {{0x08, LK_STORED_U8},  {0x09, LK_STORED_I8},  {0x0B, LK_STORED_I16},
                 {0x0C, LK_STORED_I32}, {0x0D, LK_STORED_F32}, {0x0E, LK_STORED_F64}};
    size_t known = size < 4 || bytes[0] || bytes[1] ? LK_COUNT(types) : 0;
    while (known < LK_COUNT(types) && types[known].code != bytes[2])
        known++;
    if (known == LK_COUNT(types))
        return lk_fail(LK_ERR_DATA, "this is not an idx file; %s",
                       bytes[0] == 0x93 ? "it looks like npy, so set format: npy"
                                        : "check 'format' and 'path'");
    *header = (lk_array_header){4 + 4 * (size_t)bytes[3], types[known].type, .big_endian = true,
                                .rank = bytes[3]};
    if (header->rank > LK_MAX_RANK + 1)
        return lk_fail(LK_ERR_DATA, "it has %d axes, and the limit is %d", header->rank,
                       LK_MAX_RANK + 1);
    if (header->size > size)
        return lk_fail(LK_ERR_DATA, "it is truncated within its header");
    for (size_t at = 4; at < header->size; at++)
        header->dims[at / 4 - 1] = header->dims[at / 4 - 1] << 8 | bytes[at];
    return LK_OK;
}

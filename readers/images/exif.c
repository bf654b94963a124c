/* EXIF tags are a TIFF file: a byte order, and the offset of a directory of 12-byte entries. */
#include "readers/images/codec.h"

enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };

int lk_exif_orientation(const uint8_t *tiff, size_t count)
{
    if (count < HEADER_SIZE)
        return 1;
    bool big = tiff[0] == 'M';
    size_t at = lk_unsigned_at(tiff + 4, 4, big);
    if (at > count - 2)
        return 1;
    uint32_t entries = lk_unsigned_at(tiff + at, 2, big);
    for (at += 2; entries-- && count - at >= ENTRY_SIZE; at += ENTRY_SIZE) {
        if (lk_unsigned_at(tiff + at, 2, big) != ORIENTATION_TAG)
            continue;
        int bytes = lk_unsigned_at(tiff + at + 2, 2, big) == TYPE_LONG ? 4 : 2;
        uint32_t value = lk_unsigned_at(tiff + at + 8, bytes, big);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

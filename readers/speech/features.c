#include "readers/speech/features.h"

#include "base/text.h"

#include <string.h>

enum { HEADER_SIZE = 12, CHECKSUM_SIZE = 2, SCALE_FRAMES = 4 };
enum { BASE_KIND = 077, COMPRESSED = 02000, CHECKSUM = 010000, QUANTIZED = 040000 };
enum { WAVEFORM = 0, INTEGER_REFLECTION = 5, DISCRETE = 10, LAST_KIND = 12 };

typedef struct stored_header {
    int64_t frames, period, frame_size, kind;
    bool is_big_endian;
} stored_header;

static uint32_t word_at(const char *bytes, bool is_big_endian)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return is_big_endian ? __builtin_bswap32(word) : word;
}

static uint16_t half_at(const char *bytes, bool is_big_endian)
{
    uint16_t half;
    memcpy(&half, bytes, sizeof half);
    return is_big_endian ? __builtin_bswap16(half) : half;
}

static stored_header header_at(const char *bytes, bool big)
{
    return (stored_header){word_at(bytes, big), word_at(bytes + 4, big), half_at(bytes + 8, big),
                           half_at(bytes + 10, big), big};
}

static int64_t claimed_size(const stored_header *stored)
{
    return HEADER_SIZE + stored->frames * stored->frame_size;
}

/* Writers drop the checksum and keep its flag, and the reverse. */
static bool has_size(const stored_header *stored, int64_t size)
{
    return size == claimed_size(stored) || size == claimed_size(stored) + CHECKSUM_SIZE;
}

/* The byte order is the one in which the sizes add up, or else the one with the shorter period. */
static stored_header likelier_header(const char *bytes, int64_t size)
{
    stored_header big = header_at(bytes, true), little = header_at(bytes, false);
    if (has_size(&big, size) != has_size(&little, size))
        return has_size(&big, size) ? big : little;
    return big.period <= little.period ? big : little;
}

static lk_status parse_header(const char *bytes, int64_t size, lk_feature_header *header)
{
    stored_header stored = likelier_header(bytes, size);
    bool is_compressed = stored.kind & COMPRESSED;
    int64_t base = stored.kind & BASE_KIND, value_size = is_compressed ? 2 : 4;
    bool holds_integers = base == WAVEFORM || base == INTEGER_REFLECTION || base == DISCRETE ||
                          stored.kind & QUANTIZED;
    if (has_size(&stored, size) && holds_integers)
        return lk_fail(LK_ERR_DATA, "it holds a waveform or codes, not features; compute those "
                                    "first, as with HTK's HCopy");
    if (holds_integers || base > LAST_KIND || !stored.frame_size ||
        stored.frame_size % value_size || (is_compressed && stored.frames < SCALE_FRAMES))
        return lk_fail(LK_ERR_DATA, "this is not an HTK feature file: its header makes no sense");
    if (!has_size(&stored, size))
        return lk_fail(LK_ERR_DATA, "it is %s: it has %s bytes, but its header claims %s",
                       size < claimed_size(&stored) ? "truncated" : "damaged",
                       lk_count_text(size).text, lk_count_text(claimed_size(&stored)).text);
    *header = (lk_feature_header){stored.frames - (is_compressed ? SCALE_FRAMES : 0),
                                  stored.frame_size / value_size,
                                  stored.period,
                                  stored.kind & ~(COMPRESSED | CHECKSUM),
                                  stored.is_big_endian,
                                  is_compressed};
    return LK_OK;
}

static void decode_floats(const char *bytes, size_t count, bool is_big_endian, float values[])
{
    for (size_t i = 0; i < count; i++) {
        uint32_t word = word_at(bytes + 4 * i, is_big_endian);
        memcpy(&values[i], &word, sizeof word);
    }
}

static lk_status read_scales(lk_features *f)
{
    const char *bytes;
    size_t count = 2 * (size_t)f->header.width;
    LK_TRY(lk_blob_read(f->blob, HEADER_SIZE, 4 * (int64_t)count, &f->stored, &bytes));
    LK_TRY(LK_RESERVE(f->scales, count));
    decode_floats(bytes, count, f->header.is_big_endian, f->scales.items);
    return LK_OK;
}

static lk_status open_as(lk_features *f, const char *path, lk_blob_kind kind, bool *is_gzip)
{
    const char *bytes;
    lk_blob_close(f->blob);
    LK_TRY(lk_blob_open(path, kind, &f->blob));
    if (lk_blob_size(f->blob) < HEADER_SIZE)
        return lk_fail(LK_ERR_DATA, "%s: it is truncated within its header", path);
    LK_TRY(lk_blob_read(f->blob, 0, HEADER_SIZE, &f->stored, &bytes));
    *is_gzip = memcmp(bytes, "\x1f\x8b\x08", 3) == 0;
    if (parse_header(bytes, lk_blob_size(f->blob), &f->header) != LK_OK)
        return lk_fail_context(LK_ERR_DATA, "%s", path);
    return f->header.is_compressed ? read_scales(f) : LK_OK;
}

/* A count of frames can look like gzip's magic, so the plain reading comes first. */
lk_status lk_features_open(lk_features *f, const char *path)
{
    if (f->path && strcmp(f->path, path) == 0)
        return LK_OK;
    free(f->path);
    f->path = NULL;
    bool is_gzip = false;
    lk_status status = open_as(f, path, LK_BLOB_RAW, &is_gzip);
    if (status == LK_ERR_DATA && is_gzip)
        status = open_as(f, path, LK_BLOB_BINARY, &is_gzip);
    LK_TRY(status);
    return (f->path = lk_format("%s", path)) ? LK_OK : LK_ERR_NOMEM;
}

lk_status lk_features_read(lk_features *f, int64_t first, int64_t count)
{
    const lk_feature_header *header = &f->header;
    int64_t width = header->width, frame_size = width * (header->is_compressed ? 2 : 4);
    int64_t offset =
        HEADER_SIZE + (first + (header->is_compressed ? SCALE_FRAMES : 0)) * frame_size;
    const char *bytes;
    LK_TRY(lk_blob_read(f->blob, offset, count * frame_size, &f->stored, &bytes));
    LK_TRY(LK_RESERVE(f->values, (size_t)(count * width)));
    f->values.count = (size_t)(count * width);
    if (!header->is_compressed) {
        decode_floats(bytes, f->values.count, header->is_big_endian, f->values.items);
        return LK_OK;
    }
    const float *factors = f->scales.items, *offsets = factors + width;
    for (int64_t at = 0; at < count * width; at += width)
        for (int64_t k = 0; k < width; k++) {
            int16_t code = (int16_t)half_at(bytes + 2 * (at + k), header->is_big_endian);
            f->values.items[at + k] = ((float)code + offsets[k]) / factors[k];
        }
    return LK_OK;
}

void lk_features_free(lk_features *f)
{
    lk_blob_close(f->blob);
    free(f->path);
    free(f->stored.items);
    free(f->scales.items);
    free(f->values.items);
}

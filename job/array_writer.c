#include "job/array_writer.h"

#include "base/half.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Room for any shape, so that the values can go first. */
enum { HEADER_SIZE = 320, PREAMBLE_SIZE = 10 };

typedef struct cell_type {
    const char *name;
    char kind;
    int size;
} cell_type;

static const cell_type *cell_type_of(const lk_array_writer *w)
{
    static const cell_type types[] = {
        {"float32", 'f', 4}, {"float64", 'f', 8}, {"bfloat16", 'f', 4}, {"float16", 'f', 2},
        {"int8", 'i', 1},    {"int16", 'i', 2},   {"int32", 'i', 4},    {"int64", 'i', 8},
        {"uint8", 'u', 1},   {"uint16", 'u', 2},  {"uint32", 'u', 4},   {"uint64", 'u', 8},
        {"bool", 'b', 1}};
    size_t i = 0;
    while (i + 1 < LK_COUNT(types) && strcmp(types[i].name, w->type) != 0)
        i++;
    return &types[i];
}

lk_status lk_array_writer_open(lk_array_writer *w, const char *folder, const char *name)
{
    char *path = lk_path_join(folder, name);
    lk_status status = path ? lk_draft_open(&w->draft, path) : LK_ERR_NOMEM;
    free(path);
    return status == LK_OK ? lk_draft_write(&w->draft, (char[HEADER_SIZE]){0}, HEADER_SIZE)
                           : status;
}

/* A narrower integer keeps the low bytes, as a cast does. */
static void convert(const char *from, lk_dtype dtype, const cell_type *type, char *to)
{
    union {
        int64_t whole;
        double real;
        uint16_t half;
    } cell = {0};
    memcpy(&cell, from, (size_t)lk_dtype_size(dtype));
    double value = lk_value_get(&cell, dtype, 0);
    if (type->kind == 'f' && type->size == 2)
        cell.half = lk_to_half(value);
    else if (type->kind == 'f')
        lk_value_set(&cell, type->size == 4 ? LK_FLOAT32 : LK_FLOAT64, 0, value);
    else if (type->kind == 'b')
        cell.whole = value != 0;
    else if (dtype != LK_INT64)
        lk_value_set(&cell, LK_INT64, 0, value);
    memcpy(to, &cell, (size_t)type->size);
}

lk_status lk_array_writer_add(lk_array_writer *w, lk_dtype dtype, const lk_shape *sample,
                              const void *values, int64_t rows)
{
    enum { PIECE = 4096 };
    const cell_type *type = cell_type_of(w);
    int64_t count = rows * lk_shape_count(sample);
    w->sample = *sample;
    w->rows += rows;
    if (dtype != LK_BFLOAT16 && strcmp(type->name, lk_dtype_name(dtype)) == 0)
        return lk_draft_write(&w->draft, values, (size_t)(count * type->size));
    for (int64_t first = 0; first < count; first += PIECE) {
        char piece[PIECE * sizeof(int64_t)];
        int64_t own = lk_min(PIECE, count - first);
        for (int64_t i = 0; i < own; i++)
            convert(lk_element(values, dtype, first + i), dtype, type, piece + i * type->size);
        LK_TRY(lk_draft_write(&w->draft, piece, (size_t)(own * type->size)));
    }
    return LK_OK;
}

static lk_status write_at(lk_array_writer *w, int64_t offset, const void *data, int64_t size)
{
    lseek(w->draft.descriptor, offset, SEEK_SET);
    return lk_draft_write(&w->draft, data, (size_t)size);
}

/* Moves each sequence to its place, from the last, so that none is overwritten before its turn. */
static lk_status spread(lk_array_writer *w, int64_t longest, int64_t row_bytes, char *padded)
{
    int64_t row = w->rows, size = longest * row_bytes;
    for (int64_t i = (int64_t)w->lengths.count; i-- > 0;) {
        int64_t own = w->lengths.items[i] * row_bytes;
        row -= w->lengths.items[i];
        memset(padded + own, 0, (size_t)(size - own));
        if (pread(w->draft.descriptor, padded, (size_t)own, HEADER_SIZE + row * row_bytes) != own)
            return lk_fail(LK_ERR_IO, "cannot read %s back: %s", w->draft.path, strerror(errno));
        LK_TRY(write_at(w, HEADER_SIZE + i * size, padded, size));
    }
    return LK_OK;
}

static lk_status pad(lk_array_writer *w, int64_t longest)
{
    int64_t row_bytes = lk_shape_count(&w->sample) * cell_type_of(w)->size;
    if (longest * (int64_t)w->lengths.count == w->rows)
        return LK_OK;
    char *padded;
    LK_TRY(LK_NEW(padded, lk_size_mul(longest, row_bytes)));
    lk_status status = spread(w, longest, row_bytes, padded);
    free(padded);
    return status;
}

static lk_status complete(lk_array_writer *w)
{
    const cell_type *type = cell_type_of(w);
    lk_phrase text = lk_phrase_of("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                                  type->size == 1 ? '|' : '<', type->kind, type->size);
    int64_t longest = 0;
    for (size_t i = 0; i < w->lengths.count; i++)
        longest = lk_max(longest, w->lengths.items[i]);
    if (w->has_steps) {
        LK_TRY(pad(w, longest));
        lk_phrase_add(&text, "%zu,%" PRId64 ",", w->lengths.count, longest);
    } else if (!w->whole) {
        lk_phrase_add(&text, "%" PRId64 ",", w->rows);
    }
    for (int i = 0; i < w->sample.rank; i++)
        lk_phrase_add(&text, "%" PRId64 ",", w->sample.dims[i]);
    lk_phrase_add(&text, "), }");

    enum { LENGTH = HEADER_SIZE - PREAMBLE_SIZE };
    char header[HEADER_SIZE + 1] = {'\x93', 'N', 'U', 'M',          'P',
                                    'Y',    1,   0,   LENGTH % 256, LENGTH / 256};
    snprintf(header + PREAMBLE_SIZE, LENGTH + 1, "%-*.*s\n", LENGTH - 1, LENGTH - 1, text.text);
    return write_at(w, 0, header, HEADER_SIZE);
}

lk_status lk_array_writer_close(lk_array_writer *w, lk_status status)
{
    status = lk_draft_close(&w->draft, status == LK_OK ? complete(w) : status);
    free(w->lengths.items);
    return status;
}

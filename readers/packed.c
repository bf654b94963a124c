#include "readers/packed.h"

#include <string.h>

enum { BLOCK_ROWS = 1024 };

/* A block's header is these, and then each column's least value and width. One of no rows ends the
 * table. */
enum { ROWS, ROW_BYTES, OFFSET, FIXED_PART };

static size_t header_size(const lk_packed *table)
{
    return FIXED_PART + 2 * table->columns;
}

static void measure_columns(const lk_packed *table, int64_t header[])
{
    for (size_t c = 0; header[ROWS] && c < table->columns; c++) {
        int64_t least = INT64_MAX, most = INT64_MIN, width = 0;
        for (size_t at = c; at < table->pending.count; at += table->columns) {
            least = lk_min(least, table->pending.items[at]);
            most = lk_max(most, table->pending.items[at]);
        }
        for (uint64_t span = (uint64_t)most - (uint64_t)least; span; span >>= 8)
            width++;
        header[FIXED_PART + 2 * c] = least;
        header[ROW_BYTES] += header[FIXED_PART + 2 * c + 1] = width;
    }
}

/* In place: no value grows. Like the files of data, this takes the host to be little-endian. */
static void squeeze_rows(lk_packed *table, const int64_t header[])
{
    char *next = (char *)table->pending.items;
    for (size_t at = 0; at < table->pending.count;) {
        for (size_t c = 0; c < table->columns; c++, at++) {
            const int64_t *column = header + FIXED_PART + 2 * c;
            uint64_t excess = (uint64_t)table->pending.items[at] - (uint64_t)column[0];
            memcpy(next, &excess, sizeof excess);
            next += column[1];
        }
    }
}

static lk_status write_block(lk_packed *table)
{
    size_t size = header_size(table);
    if (!table->store)
        LK_TRY(lk_blob_create(&table->store));
    LK_TRY(LK_RESERVE(table->headers, table->headers.count + size));
    int64_t *header = memset(table->headers.items + table->headers.count, 0, size * 8);
    table->headers.count += size;
    header[ROWS] = (int64_t)(table->pending.count / table->columns);
    header[OFFSET] = lk_blob_size(table->store) + (int64_t)size * 8;
    measure_columns(table, header);
    squeeze_rows(table, header);
    table->pending.count = 0;
    LK_TRY(lk_blob_append(table->store, header, size * 8));
    return lk_blob_append(table->store, table->pending.items,
                          (size_t)(header[ROWS] * header[ROW_BYTES]));
}

lk_status lk_packed_add(lk_packed *table, const int64_t row[])
{
    if (!table->pending.capacity)
        LK_TRY(LK_RESERVE(table->pending, BLOCK_ROWS * table->columns));
    memcpy(table->pending.items + table->pending.count, row, table->columns * sizeof *row);
    table->pending.count += table->columns;
    return ++table->rows % BLOCK_ROWS ? LK_OK : write_block(table);
}

lk_status lk_packed_seal(lk_packed *table)
{
    if (table->pending.count)
        LK_TRY(write_block(table));
    LK_TRY(write_block(table));
    return lk_blob_read_ahead(table->store);
}

lk_status lk_packed_adopt(lk_packed *table, lk_blob *store, int64_t *end)
{
    size_t size = header_size(table);
    lk_bytes scratch = {0};
    lk_status status = LK_OK;
    table->store = store;
    *end = 0;
    for (int64_t rows = 1; rows; table->rows += rows) {
        const char *bytes;
        if ((status = LK_RESERVE(table->headers, table->headers.count + size)) != LK_OK ||
            (status = lk_blob_read(store, *end, (int64_t)size * 8, &scratch, &bytes)) != LK_OK)
            break;
        const int64_t *header =
            memcpy(table->headers.items + table->headers.count, bytes, size * 8);
        table->headers.count += size;
        rows = header[ROWS];
        *end = header[OFFSET] + rows * header[ROW_BYTES];
    }
    free(scratch.items);
    return status == LK_OK ? lk_blob_read_ahead(store) : status;
}

void lk_packed_free(lk_packed *table)
{
    lk_blob_close(table->store);
    free(table->headers.items);
    free(table->pending.items);
    *table = (lk_packed){table->columns};
}

lk_status lk_packed_get(const lk_packed *table, lk_cursor *cursor, int64_t number, int64_t row[])
{
    const int64_t *header =
        table->headers.items + (size_t)(number / BLOCK_ROWS) * header_size(table);
    if (number < cursor->first || number >= cursor->end) {
        int64_t within = number % BLOCK_ROWS;
        int64_t count = number == cursor->end ? header[ROWS] - within : 1;
        cursor->first = cursor->end = number;
        LK_TRY(lk_blob_read(table->store, header[OFFSET] + within * header[ROW_BYTES],
                            count * header[ROW_BYTES], &cursor->scratch, &cursor->bytes));
        cursor->end += count;
    }
    const char *next = cursor->bytes + (number - cursor->first) * header[ROW_BYTES];
    for (size_t c = 0; c < table->columns; c++) {
        const int64_t *column = header + FIXED_PART + 2 * c;
        uint64_t excess;
        memcpy(&excess, next, sizeof excess); /* the padding allows it */
        excess &= column[1] ? UINT64_MAX >> (64 - 8 * column[1]) : 0;
        row[c] = (int64_t)((uint64_t)column[0] + excess);
        next += column[1];
    }
    return LK_OK;
}

/* Host memory: allocation that records its failure, growing lists, and size arithmetic. */
#ifndef LK_BASE_MEMORY_H
#define LK_BASE_MEMORY_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define LK_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed memory for free(), or NULL with LK_ERR_NOMEM's message recorded. */
void *lk_alloc(size_t count, size_t size);

/* Points `pointer` at `count` zeroed objects, and yields a status. */
#define LK_NEW(pointer, count) \
    (((pointer) = lk_alloc((size_t)(count), sizeof(__typeof__(*(pointer))))) ? LK_OK : LK_ERR_NOMEM)

/* A list that grows. It starts zeroed, and ends with free(list.items). */
#define LK_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* `items` is the address of a list's pointer. */
lk_status lk_list_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define LK_RESERVE(list, wanted) \
    lk_list_reserve(&(list).items, &(list).capacity, (wanted), sizeof(__typeof__(*(list).items)))

/* Appends a value, and yields a status. */
#define LK_PUSH(list, ...)                                       \
    (LK_RESERVE(list, (list).count + 1) == LK_OK                 \
         ? ((list).items[(list).count++] = (__VA_ARGS__), LK_OK) \
         : LK_ERR_NOMEM)

typedef LK_LIST(char) lk_bytes;

/* Appends, and keeps a NUL after the end, so that text is a string. */
lk_status lk_bytes_append(lk_bytes *bytes, const void *data, size_t size);

/* The memory that this process can still expect: the host's, within its control group and its
 * resource limits. */
int64_t lk_memory_available(void);

/* The same, if so many processes like this one share the host and the control group. */
int64_t lk_memory_share(int sharers);

static inline int64_t lk_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t lk_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t lk_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

/* Sizes stop at LK_TOO_LARGE instead of overflowing, so an absurd one fails as out of memory. */
#define LK_TOO_LARGE (INT64_C(1) << 61)

static inline int64_t lk_size_mul(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? LK_TOO_LARGE : lk_min(product, LK_TOO_LARGE);
}

static inline int64_t lk_size_add(int64_t a, int64_t b)
{
    return lk_min(lk_min(a, LK_TOO_LARGE) + lk_min(b, LK_TOO_LARGE), LK_TOO_LARGE);
}

static inline int64_t lk_round_up(int64_t size, int64_t multiple)
{
    return lk_size_mul(lk_ceil_div(size, multiple), multiple);
}

/* The index of the first of some rising numbers that is above `value`. The last one must be. */
static inline int64_t lk_first_above(const int64_t numbers[], int64_t count, int64_t value)
{
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (numbers[middle] <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where part `index` starts, when `total` is cut into `parts` and the first ones are the larger. */
static inline int64_t lk_part_start(int64_t total, int64_t parts, int64_t index)
{
    return total / parts * index + lk_min(index, total % parts);
}

#endif

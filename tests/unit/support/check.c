#include "tests/unit/support/check.h"

#include <stdio.h>

static char row[512];

void set_row(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(row, sizeof row, format, arguments);
    va_end(arguments);
}

int clear_row(void **state)
{
    (void)state;
    row[0] = '\0';
    return 0;
}

void fail_row(const char *file, int line, const char *format, ...)
{
    char message[LK_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_error("%s:%d: %s%s%s\n", file, line, row, *row ? ": " : "", message);
    fail();
    abort();
}

void check_failure(const char *file, int line, lk_status got, lk_status want, const char *says)
{
    if (got != want || !strstr(lk_last_error(), says))
        fail_row(file, line, "wanted status %d with \"%s\", but got %d: %s", want, says, got,
                 got == LK_OK ? "" : lk_last_error());
}

void check_text(const char *file, int line, const char *got, const char *want)
{
    if (!got || strcmp(got, want) != 0)
        fail_row(file, line, "wanted \"%s\", but got \"%s\"", want, got ? got : "(NULL)");
}

void *new_array(int64_t count, size_t size)
{
    void *array = calloc((size_t)lk_max(count, 1), size);
    expect(array, "out of memory");
    return array;
}

uint64_t next_bits(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

int64_t next_below(uint64_t *state, int64_t end)
{
    return (int64_t)(next_bits(state) % (uint64_t)end);
}

double next_real(uint64_t *state, double low, double high)
{
    return (float)(low + (high - low) * (double)(next_bits(state) >> 11) * 0x1p-53);
}

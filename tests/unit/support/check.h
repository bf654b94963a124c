/* CMocka, and checks whose failures name the row of a table. */
#ifndef LK_TESTS_CHECK_H
#define LK_TESTS_CHECK_H

#include "base/text.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Names what is being checked, for the failures that follow. */
void set_row(const char *format, ...) LK_PRINTF(1, 2);

_Noreturn void fail_row(const char *file, int line, const char *format, ...) LK_PRINTF(3, 4);

#define expect(condition, ...) ((condition) ? (void)0 : fail_row(__FILE__, __LINE__, __VA_ARGS__))
#define expect_true(condition) expect(condition, "%s is false", #condition)
#define expect_ok(call) expect((call) == LK_OK, "%s: %s", #call, lk_last_error())

/* The call must give this status, and a message with `says` in it. */
#define expect_failure(call, status, says) check_failure(__FILE__, __LINE__, call, status, says)
void check_failure(const char *file, int line, lk_status got, lk_status want, const char *says);

#define expect_text(got, want) check_text(__FILE__, __LINE__, got, want)
void check_text(const char *file, int line, const char *got, const char *want);

/* A test that starts with no row named. */
#define UNIT_TEST(function) cmocka_unit_test_setup(function, clear_row)
int clear_row(void **state);

/* Zeroed memory for free(). */
void *new_array(int64_t count, size_t size);

/* SplitMix64, so that test data owe nothing to the library's generator. */
uint64_t next_bits(uint64_t *state);
int64_t next_below(uint64_t *state, int64_t end);
double next_real(uint64_t *state, double low, double high); /* one that float32 holds exactly */

#endif

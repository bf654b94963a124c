/* A number is its first 19 digits times a power of ten. One 64-bit product gives its leading bits,
 * short of the truth by a few units of the last. That decides the rounding unless the product lies
 * so close to a tie, and then the C library's exact arithmetic does. */
#include "base/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOT static inline __attribute__((always_inline))

__extension__ typedef unsigned __int128 uint128;

enum { LEAST_POWER = -330, GREATEST_POWER = 310, MOST_DIGITS = 19 };

/* 10^k is a little over bits * 2^exponent, with the top bit set. */
static struct power {
    uint64_t bits;
    int exponent;
} powers[GREATEST_POWER - LEAST_POWER + 1];

/* The steps keep 120 bits and more, so their errors stay far below the 64th. */
__attribute__((constructor)) static void make_powers(void)
{
    for (int step = -1; step <= 1; step += 2) {
        uint128 bits = (uint128)1 << 127;
        for (int k = 0, exponent = -63; k >= LEAST_POWER && k <= GREATEST_POWER; k += step) {
            powers[k - LEAST_POWER] = (struct power){(uint64_t)(bits >> 64), exponent};
            bits = step > 0 ? (bits >> 4) * 10 : bits / 10;
            exponent += step > 0 ? 4 : 0;
            for (; !(bits >> 127); exponent--)
                bits <<= 1;
        }
    }
}

typedef struct decimal {
    const char *first, *last;  /* its digits and point lie between these */
    uint64_t digits;           /* the value is digits * 10^power */
    int64_t power, full_power; /* the second is for all of the digits */
    bool negative, is_cut;
} decimal;

HOT bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

HOT const char *scan_digits(const char *at, uint64_t *digits)
{
    for (; is_digit(*at); at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    return at;
}

/* `at` is at an "e", which need not start an exponent. */
HOT const char *scan_exponent(const char *at, int64_t *power)
{
    const char *digit = at + 1 + (at[1] == '-' || at[1] == '+');
    if (!is_digit(*digit))
        return at;
    int64_t exponent = 0;
    for (; is_digit(*digit); digit++)
        exponent = exponent < INT64_MAX / 100 ? exponent * 10 + (*digit - '0') : exponent;
    *power += at[1] == '-' ? -exponent : exponent;
    return digit;
}

HOT void keep_leading_digits(decimal *d)
{
    d->digits = 0;
    int kept = 0;
    for (const char *at = d->first; at < d->last; at++) {
        if (!is_digit(*at))
            continue;
        if (kept == MOST_DIGITS) {
            d->power++;
            d->is_cut = true;
            continue;
        }
        d->digits = d->digits * 10 + (uint64_t)(*at - '0');
        kept += d->digits != 0;
    }
}

HOT const char *scan_decimal(const char *at, char point, decimal *d)
{
    *d = (decimal){.negative = *at == '-', .first = at + ((*at == '-') | (*at == '+'))};
    at = scan_digits(d->first, &d->digits);
    int64_t count = at - d->first;
    if (*at == point) {
        const char *fraction = at + 1;
        at = scan_digits(fraction, &d->digits);
        d->power = fraction - at;
        count -= d->power;
    }
    if (!count)
        return NULL;
    d->last = at;
    if ((*at | 0x20) == 'e')
        at = scan_exponent(at, &d->power);
    d->full_power = d->power;
    if (count > MOST_DIGITS)
        keep_leading_digits(d);
    return at;
}

/* The IEEE bits of its magnitude; false if they are in doubt, or not those of a normal number. */
HOT bool round_to_bits(const decimal *d, int precision, int bias, uint64_t *out)
{
    if (d->power < LEAST_POWER || d->power > GREATEST_POWER)
        return false;
    const struct power *power = &powers[d->power - LEAST_POWER];
    int shift = __builtin_clzll(d->digits | 1);
    uint64_t product = (uint64_t)(((uint128)(d->digits << shift) * power->bits) >> 64);
    int dropped = 63 - precision + (int)(product >> 63);
    int64_t exponent = power->exponent - shift + 64 + dropped + precision - 1 + bias;
    /* Cutting the power and the product loses under 3 units, and cutting digits under 19 more. */
    uint64_t half = UINT64_C(1) << (dropped - 1), rest = product & (2 * half - 1);
    if (half - rest <= (d->is_cut ? 22U : 3U) || exponent < 1 || exponent >= 2 * (int64_t)bias)
        return false;
    uint64_t bits = ((uint64_t)(exponent - 1) << (precision - 1)) + (product >> dropped) +
                    (uint64_t)(rest > half);
    *out = bits & -(uint64_t)(d->digits != 0);
    return true;
}

/* No tie between two doubles has more digits, so of any further ones it only matters whether all
 * are 0. The text has no point, on which alone locales differ. */
enum { DECISIVE_DIGITS = 768 };

typedef struct plain_text {
    char text[DECISIVE_DIGITS + 32];
} plain_text;

static plain_text spell_plainly(decimal d)
{
    plain_text plain = {"+0"};
    plain.text[0] = d.negative ? '-' : '+';
    size_t kept = 0;
    char beyond = '0', *digits = plain.text + 1;
    for (const char *at = d.first; at < d.last; at++) {
        if (!is_digit(*at) || (!kept && *at == '0'))
            continue;
        if (kept < DECISIVE_DIGITS) {
            digits[kept++] = *at;
            continue;
        }
        d.full_power++;
        if (*at != '0')
            beyond = '1';
    }
    snprintf(digits + kept, sizeof plain.text - 1 - kept, "%ce%" PRId64, beyond, d.full_power - 1);
    return plain;
}

/* These two scan again, so that the quick way keeps its number in registers. */
__attribute__((noinline)) static const char *scan_float_exactly(const char *text, char point,
                                                                float *out)
{
    decimal d;
    const char *end = scan_decimal(text, point, &d);
    *out = strtof(spell_plainly(d).text, NULL);
    return isfinite(*out) ? end : NULL;
}

__attribute__((noinline)) static const char *scan_double_exactly(const char *text, char point,
                                                                 double *out)
{
    decimal d;
    const char *end = scan_decimal(text, point, &d);
    *out = strtod(spell_plainly(d).text, NULL);
    return isfinite(*out) ? end : NULL;
}

const char *lk_scan_float(const char *text, char point, float *out)
{
    decimal d;
    uint64_t bits;
    const char *end = scan_decimal(text, point, &d);
    if (!end)
        return NULL;
    if (!round_to_bits(&d, 24, 127, &bits))
        return scan_float_exactly(text, point, out);
    memcpy(out, &(uint32_t){(uint32_t)bits | (uint32_t)d.negative << 31}, sizeof *out);
    return end;
}

const char *lk_scan_double(const char *text, char point, double *out)
{
    decimal d;
    uint64_t bits;
    const char *end = scan_decimal(text, point, &d);
    if (!end)
        return NULL;
    if (!round_to_bits(&d, 53, 1023, &bits))
        return scan_double_exactly(text, point, out);
    memcpy(out, &(uint64_t){bits | (uint64_t)d.negative << 63}, sizeof *out);
    return end;
}

const char *lk_scan_integer(const char *text, int64_t *out)
{
    int64_t sign = *text == '-' ? -1 : 1, value = 0;
    const char *first = text + (*text == '-' || *text == '+'), *at = first;
    for (; is_digit(*at); at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, sign * (*at - '0'), &value))
            return NULL;
    *out = value;
    return at > first ? at : NULL;
}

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

#ifdef __SSE2__
#include <emmintrin.h>
#endif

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

/* Eight at a time, as far as that goes. It reads beyond them. */
HOT const char *scan_eights(const char *at, uint64_t *digits)
{
    const uint64_t each = UINT64_MAX / 0xff;
    for (;; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= '0' * each;
        if ((word | (word + 6 * each)) & 0xf0 * each)
            return at;
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
        *digits = *digits * 100000000 + ((word * 10000 + (word >> 32)) & UINT32_MAX);
    }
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

HOT const char *scan_decimal(const char *at, char point, bool is_padded, decimal *d)
{
    *d = (decimal){.negative = *at == '-', .first = at + ((*at == '-') | (*at == '+'))};
    at = scan_digits(d->first, &d->digits);
    int64_t count = at - d->first;
    if (*at == point) {
        const char *fraction = at + 1;
        at = scan_digits(is_padded ? scan_eights(fraction, &d->digits) : fraction, &d->digits);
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
    const char *end = scan_decimal(text, point, false, &d);
    *out = strtof(spell_plainly(d).text, NULL);
    return isfinite(*out) ? end : NULL;
}

__attribute__((noinline)) static const char *scan_double_exactly(const char *text, char point,
                                                                 double *out)
{
    decimal d;
    const char *end = scan_decimal(text, point, false, &d);
    *out = strtod(spell_plainly(d).text, NULL);
    return isfinite(*out) ? end : NULL;
}

HOT const char *scan_float(const char *text, char point, bool is_padded, float *out)
{
    decimal d;
    uint64_t bits;
    const char *end = scan_decimal(text, point, is_padded, &d);
    if (!end)
        return NULL;
    if (!round_to_bits(&d, 24, 127, &bits))
        return scan_float_exactly(text, point, out);
    memcpy(out, &(uint32_t){(uint32_t)bits | (uint32_t)d.negative << 31}, sizeof *out);
    return end;
}

HOT const char *scan_double(const char *text, char point, bool is_padded, double *out)
{
    decimal d;
    uint64_t bits;
    const char *end = scan_decimal(text, point, is_padded, &d);
    if (!end)
        return NULL;
    if (!round_to_bits(&d, 53, 1023, &bits))
        return scan_double_exactly(text, point, out);
    memcpy(out, &(uint64_t){bits | (uint64_t)d.negative << 63}, sizeof *out);
    return end;
}

const char *lk_scan_float(const char *text, char point, float *out)
{
    return scan_float(text, point, false, out);
}

const char *lk_scan_double(const char *text, char point, double *out)
{
    return scan_double(text, point, false, out);
}

#ifdef __SSE2__
HOT __m128i first_lanes(int count)
{
    static const signed char ones_then_zeros[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                    -1, -1, -1, -1, -1, -1, -1, -1};
    return _mm_loadu_si128((const void *)(ones_then_zeros + 16 - count));
}

/* The number of 16 digits that has one in each lane. */
HOT uint64_t join_digits(__m128i digits)
{
    __m128i pairs = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
    __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
    __m128i eights = _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000));
    uint64_t both;
    memcpy(&both, &eights, sizeof both);
    return (both & UINT32_MAX) * 100000000 + (both >> 32);
}

/* A loop over the digits mispredicts where they end, twice a number, and that costs more than all
 * the arithmetic. This takes up to 15 characters at once. It is NULL for all that it cannot do. */
HOT const char *scan_short(const char *text, char point, bool single, double *out)
{
    static const double signs[] = {1, -1};
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const __m128i zeros = _mm_set1_epi8('0'), bytes = _mm_loadu_si128((const void *)text);
    __m128i values = _mm_sub_epi8(bytes, zeros);
    unsigned negative = (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('-'))) & 1;
    unsigned whole = negative | (unsigned)_mm_movemask_epi8(
                                    _mm_cmpeq_epi8(_mm_min_epu8(values, _mm_set1_epi8(9)), values));
    unsigned mark = (whole + 1) & ~whole &
                    (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(point)));
    int before = __builtin_ctz(~whole), size = __builtin_ctz(~(whole | mark)),
        count = size - (mark != 0);
    if (size == 16 || count == (int)negative)
        return NULL;
    __m128i is_before = first_lanes(before);
    values = _mm_or_si128(_mm_and_si128(is_before, _mm_subs_epu8(bytes, zeros)), /* a '-' gives 0 */
                          _mm_andnot_si128(is_before, _mm_srli_si128(values, 1)));
    int64_t digits = (int64_t)join_digits(_mm_and_si128(values, first_lanes(count))),
            power = before - 16;
    const char *end = text + size;
    if ((*end | 0x20) == 'e' &&
        (end = scan_exponent(end, &power), (uint64_t)-power >= sizeof tens / sizeof *tens))
        return NULL;
    /* The digits end in a 0, so both operands are exact, and the division rounds correctly. */
    double value = (double)digits / (tens[-power] * signs[negative]);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    *out = single ? (float)value : value;
    /* Rounding again does harm only from a tie of float32. */
    return single && (bits & 0x1fffffff) == 0x10000000 ? NULL : end;
}
#else
#define scan_short(text, point, single, out) NULL
#endif

HOT const char *scan_long(const char *text, char point, bool single, double *out)
{
    if (!single)
        return scan_double(text, point, true, out);
    float value = 0;
    const char *end = scan_float(text, point, true, &value);
    *out = value;
    return end;
}

HOT int64_t scan_run(const char **text, char point, char separator, bool single, double out[],
                     int64_t most)
{
    int64_t count = 0;
    const char *at = *text;
    for (bool is_long = false; count < most;) {
        if (at[1] == separator && is_digit(*at)) { /* as in sparse data and flags */
            out[count++] = *at - '0';
            at += 2;
            continue;
        }
        const char *end = is_long ? NULL : scan_short(at, point, single, &out[count]);
        if (!end) {
            if (!(end = scan_long(at, point, single, &out[count])))
                break;
            is_long = end - at >= 16; /* and then the next is likely to be */
        }
        if (*end != separator && *end != '\n' && *end != '\r')
            break;
        count++;
        at = end + 1;
        if (*end != separator)
            break;
    }
    *text = at - (count > 0);
    return count;
}

int64_t lk_scan_run(const char **text, char point, char separator, bool single, double out[],
                    int64_t most)
{
    return single ? scan_run(text, point, separator, true, out, most)
                  : scan_run(text, point, separator, false, out, most);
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

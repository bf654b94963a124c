#include "readers/images/base64.h"

enum { NOT_A_DIGIT = 0xff, SHORTEST_BMP = 40 };

static bool starts(lk_span text, const char *head)
{
    return lk_span_size(text) >= strlen(head) && memcmp(text.at, head, strlen(head)) == 0;
}

bool lk_is_base64_image(lk_span text)
{
    if (starts(text, "data:image/"))
        return true;
    bool is_bmp = starts(text, "Qk") && lk_span_size(text) >= SHORTEST_BMP;
    return (starts(text, "/9j/") || starts(text, "_9j_") || starts(text, "iVBORw0K") || is_bmp) &&
           !memchr(text.at, '.', lk_span_size(text));
}

/* Without branches, so that a loop of it vectorises. */
static uint8_t value_of(uint8_t c)
{
    uint8_t value = NOT_A_DIGIT;
    value = (uint8_t)(c - 'A') < 26 ? (uint8_t)(c - 'A') : value;
    value = (uint8_t)(c - 'a') < 26 ? (uint8_t)(c - 'a' + 26) : value;
    value = (uint8_t)(c - '0') < 10 ? (uint8_t)(c - '0' + 52) : value;
    value = (c == '+') | (c == '-') ? 62 : value;
    return (c == '/') | (c == '_') ? 63 : value;
}

lk_status lk_base64_decode(lk_span text, lk_bytes *bytes)
{
    if (starts(text, "data:"))
        lk_take_part(&text, ',');
    while (text.at < text.end && text.end[-1] == '=')
        text.end--;
    size_t count = lk_span_size(text);
    LK_TRY(LK_RESERVE(*bytes, count + 4));
    uint8_t *digits = (uint8_t *)bytes->items, *to = digits;
    for (size_t i = 0; i < count; i++)
        digits[i] = value_of((uint8_t)text.at[i]);
    const uint8_t *wrong = memchr(digits, NOT_A_DIGIT, count);
    if (wrong) {
        const char *at = text.at + (wrong - digits);
        return lk_fail(LK_ERR_DATA, "its base64 has '%s' as character %td",
                       lk_span_phrase((lk_span){at, at + 1}).text, wrong - digits + 1);
    }
    if (count % 4 == 1)
        return lk_fail(LK_ERR_DATA, "its base64 is truncated");
    memset(digits + count, 0, 4);
    for (const uint8_t *d = digits; d < digits + count; d += 4) {
        int bits = d[0] << 18 | d[1] << 12 | d[2] << 6 | d[3];
        *to++ = (uint8_t)(bits >> 16);
        *to++ = (uint8_t)(bits >> 8);
        *to++ = (uint8_t)bits;
    }
    bytes->count = count * 3 / 4;
    return LK_OK;
}

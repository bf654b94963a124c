#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static locale_t c_locale;

static void create_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static locale_t plain_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return c_locale;
}

LK_PRINTF(2, 0) static void phrase_print(lk_phrase *phrase, const char *format, va_list args)
{
    size_t used = strlen(phrase->text), room = sizeof phrase->text - used;
    locale_t callers = uselocale(plain_locale());
    int length = vsnprintf(phrase->text + used, room, format, args);
    uselocale(callers);
    if (length < (int)room)
        return;
    /* The cut splits no character, so that the phrase stays UTF-8. */
    char *end = phrase->text + sizeof phrase->text - sizeof "...";
    for (int back = 0; back < 3 && ((unsigned char)*end & 0xC0) == 0x80; back++)
        end--;
    while (*end)
        *end++ = '.';
}

lk_phrase lk_phrase_of(const char *format, ...)
{
    lk_phrase phrase = {""};
    va_list args;
    va_start(args, format);
    phrase_print(&phrase, format, args);
    va_end(args);
    return phrase;
}

void lk_phrase_add(lk_phrase *phrase, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    phrase_print(phrase, format, args);
    va_end(args);
}

lk_phrase lk_bytes_text(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return lk_phrase_of("%" PRId64 " bytes", bytes);
    double size = (double)bytes / 1024;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < LK_COUNT(units); unit++)
        size /= 1024;
    return lk_phrase_of("%s%.1f %s", bytes >= LK_TOO_LARGE ? "over " : "", size, units[unit]);
}

lk_phrase lk_count_text(int64_t count)
{
    int64_t group = 1;
    while (count / group >= 1000)
        group *= 1000;
    lk_phrase phrase = lk_phrase_of("%" PRId64, count / group);
    for (group /= 1000; group; group /= 1000)
        lk_phrase_add(&phrase, ",%03" PRId64, count / group % 1000);
    return phrase;
}

lk_phrase lk_shape_text(const lk_shape *shape)
{
    lk_phrase phrase = {"["};
    for (int i = 0; i < shape->rank; i++)
        lk_phrase_add(&phrase, "%s%" PRId64, i ? ", " : "", shape->dims[i]);
    lk_phrase_add(&phrase, "]");
    return phrase;
}

lk_phrase lk_real_text(double value)
{
    for (int digits = 15;; digits++) {
        lk_phrase phrase = lk_phrase_of("%.*g", digits, value);
        if (digits == 17 || lk_parse_real(phrase.text, NULL) == value)
            return phrase;
    }
}

lk_phrase lk_float_text(float value)
{
    for (int digits = 6;; digits++) {
        lk_phrase phrase = lk_phrase_of("%.*g", digits, value);
        if (digits == 9 || strtof_l(phrase.text, NULL, plain_locale()) == value)
            return phrase;
    }
}

char *lk_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length >= 0)
        return text;
    lk_error_set(NULL, "out of memory");
    return NULL;
}

double lk_parse_real(const char *text, char **end)
{
    return strtod_l(text, end, plain_locale());
}

enum { LONGEST_NAME = 63 };

/* Edits from one name to another, where a swap of neighbours is one and letter case is free. */
static int edit_distance(const char *a, const char *b)
{
    int rows = (int)strnlen(a, LONGEST_NAME), columns = (int)strnlen(b, LONGEST_NAME);
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int64_t best = i + j;
            if (i && j) {
                bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best =
                    lk_min(cost[i - 1][j - 1] + differ, lk_min(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = lk_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[rows][columns];
}

void lk_hint_offer(lk_hint *hint, const char *name)
{
    enum { PART_OF_A_NAME = 3 }; /* ranks "learning_rate" for "rate" behind any slip of the hand */
    lk_phrase_add(&hint->choices, "%s%s", hint->count++ ? ", " : "", name);
    int shorter = (int)lk_min((int64_t)strlen(name), (int64_t)strlen(hint->wrong));
    int distance = edit_distance(hint->wrong, name);
    if (distance > lk_max(1, shorter / 3)) {
        if (shorter < 4 || (!strstr(hint->wrong, name) && !strstr(name, hint->wrong)))
            return;
        distance += PART_OF_A_NAME;
    }
    if (!hint->nearest || distance < hint->distance) {
        hint->nearest = name;
        hint->distance = distance;
    }
}

lk_phrase lk_hint_text(const lk_hint *hint)
{
    if (hint->nearest)
        return lk_phrase_of("did you mean '%s'?", hint->nearest);
    if (!hint->count)
        return lk_phrase_of("there are none here");
    return lk_phrase_of("choose from %s", hint->choices.text);
}

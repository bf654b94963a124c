/* Rounded figures for people to read. They are all here, since the program shares them. */
#ifndef LK_BASE_FIGURES_H
#define LK_BASE_FIGURES_H

#include <stdio.h>

typedef struct lk_figure {
    char text[32];
} lk_figure;

/* "9s", "2m05s", "3h20m" or "2d04h", of a time that is finite and not negative. */
static inline lk_figure lk_duration_figure(double seconds)
{
    static const struct {
        long size, part;
        const char *units;
    } scales[] = {{86400, 3600, "dh"}, {3600, 60, "hm"}, {60, 1, "ms"}};
    lk_figure figure;
    long whole = seconds < 2e9 ? (long)(seconds + 0.99) : 2000000000;
    snprintf(figure.text, sizeof figure.text, "%lds", whole);
    for (size_t i = sizeof scales / sizeof *scales; i-- > 0 && whole >= scales[i].size;)
        snprintf(figure.text, sizeof figure.text, "%d%c%02d%c", (int)(whole / scales[i].size),
                 scales[i].units[0], (int)(whole % scales[i].size / scales[i].part),
                 scales[i].units[1]);
    return figure;
}

/* "7.25", "950", "12.3k" or "4.5M". */
static inline lk_figure lk_amount_figure(double amount)
{
    lk_figure figure;
    const char *unit = " kMGT";
    for (; amount >= 999.5 && unit[1]; unit++)
        amount /= 1000;
    snprintf(figure.text, sizeof figure.text, "%.3g%.*s", amount, *unit != ' ', unit);
    return figure;
}

#endif

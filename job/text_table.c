#include "job/text_table.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* A name from a file may hold anything, and must not reach a terminal as control codes. */
lk_status lk_text_table_add(lk_text_table *table, const char *const cells[LK_TEXT_COLUMNS])
{
    LK_TRY(LK_RESERVE(table->cells, table->cells.count + LK_TEXT_COLUMNS));
    for (int i = 0; i < LK_TEXT_COLUMNS; i++) {
        char *cell = lk_format("%.200s", cells[i] ? cells[i] : "");
        if (!cell)
            return LK_ERR_NOMEM;
        table->cells.items[table->cells.count++] = cell;
        for (; *cell; cell++)
            if ((unsigned char)*cell < ' ')
                *cell = ' ';
    }
    return LK_OK;
}

static void print_row(const lk_text_table *table, char *const row[], const int widths[],
                      const lk_log *out)
{
    char line[LK_MESSAGE_SIZE];
    int length = 0;
    for (int i = 0; i < LK_TEXT_COLUMNS; i++)
        length += snprintf(line + length, sizeof line - (size_t)length, "%*s  ",
                           i < table->numbers_from ? -widths[i] : widths[i], row[i]);
    while (length && line[length - 1] == ' ')
        length--;
    lk_say(out, "%.*s", length, line);
}

void lk_text_table_print(lk_text_table *table, const lk_log *out)
{
    int widths[LK_TEXT_COLUMNS] = {0};
    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % LK_TEXT_COLUMNS] =
            (int)lk_max(widths[i % LK_TEXT_COLUMNS], (int64_t)strlen(table->cells.items[i]));
    for (size_t i = 0; i < table->cells.count; i += LK_TEXT_COLUMNS)
        print_row(table, table->cells.items + i, widths, out);
    lk_say(out, "%s", "");
    lk_text_table_free(table);
}

void lk_text_table_free(lk_text_table *table)
{
    for (size_t i = 0; i < table->cells.count; i++)
        free(table->cells.items[i]);
    free(table->cells.items);
    *table = (lk_text_table){table->numbers_from};
}

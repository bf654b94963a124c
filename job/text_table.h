/* A table of text in aligned columns. */
#ifndef LK_JOB_TEXT_TABLE_H
#define LK_JOB_TEXT_TABLE_H

#include "base/log.h"
#include "base/memory.h"

enum { LK_TEXT_COLUMNS = 5 };

/* Starts zeroed, but for `numbers_from`. */
typedef struct lk_text_table {
    int numbers_from; /* the first column that is aligned to the right */
    LK_LIST(char *) cells;
} lk_text_table;

/* A cell may be NULL, for an empty one. */
lk_status lk_text_table_add(lk_text_table *table, const char *const cells[LK_TEXT_COLUMNS]);

/* Prints its rows and an empty line, and frees it, ready for the next. */
void lk_text_table_print(lk_text_table *table, const lk_log *out);
void lk_text_table_free(lk_text_table *table);

#endif

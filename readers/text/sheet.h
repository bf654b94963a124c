/* A csv source, open: which of its columns feed which inputs, and how their cells become values. */
#ifndef LK_READERS_TEXT_SHEET_H
#define LK_READERS_TEXT_SHEET_H

#include "base/hash.h"
#include "readers/text/layout.h"

/* A column as one input takes it. */
typedef struct lk_use {
    int64_t column;
    size_t field;
    struct lk_use *next; /* of the same column */
    const char *name;    /* if the job chose it by name */
    bool is_label;       /* the only column of an input with classes */

    bool is_text;
    bool is_single;    /* its numbers round straight to float32 */
    int64_t plain_run; /* columns from here that are alike, and feed only these neighbouring uses */
    bool has_fill;
    double fill; /* NaN while it is being learnt */
    const char *fill_text;
    double mean, deviation; /* the second is 0 if it is not standardized */
    const lk_attr *categories;
    lk_table numbers; /* of the categories: each name leads to its place in that list */
} lk_use;

/* The uses of one input. */
typedef struct lk_use_run {
    size_t first, count;
    bool has_text, is_scaled;
} lk_use_run;

typedef struct lk_sheet {
    lk_layout layout;
    LK_LIST(lk_use) uses;
    lk_use_run *runs;    /* by field */
    lk_use **first_uses; /* by column */
    int64_t key_column;  /* -1 if there is none */
    bool has_sequences, zeroes_unknown;
    char point;
    bool is_point_stated;
} lk_sheet;

/* readers/text/columns.c */

lk_status lk_columns_check(lk_attr *options);

/* Sets `source->state` to a sheet that has its layout and its uses. */
lk_status lk_sheet_open(lk_source *source);
void lk_sheet_close(lk_source *source);

/* For each use, the last entry of an option that names it or its input, or NULL. The option is a
 * list, a mapping, or NULL. If `is_strict`, an entry that names nothing is an error. */
lk_status lk_sheet_select(const lk_source *source, const lk_attr *option, bool is_strict,
                          const lk_attr *chosen[]);

/* "the column 'age'", or "column 3". */
lk_phrase lk_column_phrase(const lk_sheet *sheet, int64_t column);

/* readers/text/rows.c */

/* A row, by use. Starts zeroed. */
typedef struct lk_row {
    double *values;
    lk_text_cell *cells; /* only of text */
    lk_bytes copy;
} lk_row;

lk_status lk_row_create(const lk_sheet *sheet, lk_row *row);
void lk_row_free(lk_row *row);

/* Reads the row that starts `rest`, up to its line's end. Numbers are filled in, but not scaled. */
lk_status lk_row_scan(const lk_source *source, lk_span *rest, int64_t line, lk_row *row);

/* The rows of data, for lk_sheet_next() and lk_lines_finish(). */
lk_lines lk_sheet_lines(const lk_source *source);
bool lk_sheet_next(const lk_sheet *sheet, lk_lines *lines, lk_line *row);

/* Whether a line is empty, or the header again, as where files were joined. */
bool lk_sheet_skips(const lk_sheet *sheet, lk_span line);

/* Calls `visit` for each cell of the sampled rows, once for each use of its column. */
void lk_sheet_survey(const lk_sheet *sheet,
                     void (*visit)(void *user, const lk_use *use, lk_span text), void *user);

/* Once the uses' kinds are known: sets their `plain_run`, and `point`, from the job or from the
 * numbers in the first rows. */
lk_status lk_sheet_prepare(const lk_source *source);

/* readers/text/learn.c and readers/text/adopt.c: see lk_format_def. */

lk_status lk_sheet_learn(lk_source *source, lk_attr *legend);
lk_status lk_sheet_adopt(lk_source *source);

/* For each use, the job's value for its empty cells, or NULL. It needs `is_text`. */
lk_status lk_sheet_fills(const lk_source *source, bool is_strict, const lk_attr *fills[]);

#endif

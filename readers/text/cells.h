/* The rows and cells of a table, as RFC 4180 has them and as people write them. */
#ifndef LK_READERS_TEXT_CELLS_H
#define LK_READERS_TEXT_CELLS_H

#include "readers/text/lines.h"

enum { LK_MOST_COLUMNS = 1 << 20, LK_LONGEST_QUOTED = 1 << 20 };

typedef struct lk_dialect {
    char delimiter; /* ' ' stands for any run of blanks */
    bool has_quotes;
} lk_dialect;

/* The next row that is more than blanks and delimiters. It takes in further lines while a quote is
 * open; but if that is never closed, it is just its first line. */
bool lk_rows_next(lk_lines *lines, lk_dialect dialect, lk_line *row);

/* Whether a line is nothing but blanks, delimiters and empty quotes. */
bool lk_row_is_empty(lk_span line, lk_dialect dialect);

typedef struct lk_text_cell {
    lk_span text;     /* without its quotes, and without blanks around it */
    bool has_escapes; /* doubled quotes */
    bool is_unclosed; /* its opening quote has no partner at the cell's end */
} lk_text_cell;

/* Takes a cell, and the delimiter after it, off `rest`. If there is none, the row is over: this
 * returns false, and leaves `rest` at the line's end. */
bool lk_take_cell(lk_span *rest, lk_dialect dialect, lk_text_cell *cell);

/* The same, from a cell's end. */
bool lk_take_delimiter(lk_span *rest, lk_dialect dialect);

/* What a cell says, in UTF-8. It may lie in `copy`. */
lk_status lk_cell_text(const lk_text_cell *cell, lk_bytes *copy, lk_span *text);

/* Empty, or one of the usual words for no number, such as NA. */
bool lk_is_missing(lk_span text);

/* Digits, and nothing that would make a word of them: 1e5 and 1,234.50, but also $12 and 3/4. */
bool lk_looks_numeric(lk_span text);

/* Reads all of `text`. Digits may be grouped in threes by spaces or apostrophes; and by the mark
 * that is not `point`, if that comes twice, if the point shows too, or if `is_sure` of it. */
bool lk_cell_number(lk_span text, char point, bool is_sure, bool single, double *value);

#endif

/* How a table is laid out, as far as its first rows and the job show. See docs/tables.md. */
#ifndef LK_READERS_TEXT_LAYOUT_H
#define LK_READERS_TEXT_LAYOUT_H

#include "readers/text/cells.h"

typedef struct lk_sampled_row {
    int64_t offset, number;
    size_t start, size;    /* in the sample's text */
    int64_t cells, filled; /* the second leaves out the empty ones at the end */
} lk_sampled_row;

/* Starts zeroed. */
typedef struct lk_layout {
    lk_dialect dialect;
    int64_t least_cells, most_cells; /* of a row; those in between must be empty */
    LK_LIST(char *) names;           /* of the columns; none without a header */
    lk_span header;                  /* as it is written; empty if there is none */
    int64_t header_line;
    int64_t dropped_title; /* the line of one that has no header below it, or 0 */

    lk_bytes text; /* of the first rows, each followed by LF */
    LK_LIST(lk_sampled_row) rows;
    size_t first_row; /* of those, with data */
} lk_layout;

/* What the job expects of the file. */
typedef struct lk_layout_clues {
    lk_span names[8]; /* the first few columns that it names */
    size_t name_count;
    int64_t least_columns;
} lk_layout_clues;

/* Fails if the table has no data. Free it even then. */
lk_status lk_layout_find(const lk_source *source, const lk_layout_clues *clues, lk_layout *layout);
void lk_layout_free(lk_layout *layout);

lk_span lk_layout_row(const lk_layout *layout, size_t index);

/* The character that the option `delimiter` spells, or 0. */
char lk_delimiter_named(const char *name);

/* Whether two names differ at most in letter case and in blanks. */
bool lk_names_match(lk_span a, lk_span b);

#endif

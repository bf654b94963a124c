/* A row of a table's gradient. Kernels of every back end compile this, so it includes nothing. */
#ifndef LK_DEVICE_ROW_TERM_H
#define LK_DEVICE_ROW_TERM_H

typedef struct lk_row_term {
    long long row;    /* of the table */
    long long source; /* where its values start */
    long long merges; /* once it is on a stack, the top two are added so many times */
} lk_row_term;

#endif

/* A csv file of one output's predictions, in the names and units of the training data. */
#ifndef LK_JOB_TABLE_WRITER_H
#define LK_JOB_TABLE_WRITER_H

#include "base/file.h"
#include "graph/graph.h"

/* Starts zeroed. */
typedef struct lk_table_writer {
    const lk_attr *legend; /* NULL if the output has none: then nothing is written */
    lk_var output;
    lk_draft draft;
    lk_bytes values, text;
    int64_t sequence, step; /* of the next row */
} lk_table_writer;

lk_status lk_table_writer_open(lk_table_writer *writer, lk_var output, const char *folder,
                               const char *name);

/* Appends rows, which need not be aligned, and points `*values` at them in the user's units.
 * `lengths` are those of all sequences so far, if the output has steps. */
lk_status lk_table_writer_add(lk_table_writer *writer, const char **values, int64_t rows,
                              const int64_t lengths[]);

/* Completes the file if `status` is LK_OK, and otherwise drops it. Returns the first failure. */
lk_status lk_table_writer_close(lk_table_writer *writer, lk_status status);

#endif

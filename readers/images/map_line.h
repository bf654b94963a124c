/* The lines of a map file: "IMAGE LABEL", "KEY IMAGE LABEL", "LABEL IMAGE", "KEY LABEL IMAGE" or
 * just "IMAGE", which is a path or base64. The first record settles the form and the separator.
 * Under a header that names the label's column, there may be any columns in any order. */
#ifndef LK_READERS_IMAGES_MAP_LINE_H
#define LK_READERS_IMAGES_MAP_LINE_H

#include "base/span.h"

/* Starts zeroed, but for the first. */
typedef struct lk_map_form {
    bool needs_labels;
    char separator; /* a space stands for a line's last blanks; 0 for none */
    int columns;
    int image_column, label_column, key_column; /* the last two may be -1 */
    bool is_named; /* a header has settled all but the image's column */
    bool is_settled;
    int headings;
    uint64_t header; /* the hash of the last heading, which joined files repeat */
} lk_map_form;

/* The spans lie in the line. They lack their quotes, and still have any doubled ones. */
typedef struct lk_map_line {
    enum { LK_MAP_RECORD, LK_MAP_NOTHING, LK_MAP_HEADING } kind;
    lk_span key, image, label;
    bool is_image_quoted, is_label_quoted;
} lk_map_line;

/* A failure is a bad record. */
lk_status lk_map_line_parse(lk_map_form *form, lk_span text, lk_map_line *line);

/* Appends a cell as UTF-8, with one quote for each two if it was quoted. */
lk_status lk_map_cell_append(lk_span cell, bool is_quoted, lk_bytes *text);

#endif

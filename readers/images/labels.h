/* The labels of images: numbers, or the names of classes, which the legend keeps. */
#ifndef LK_READERS_IMAGES_LABELS_H
#define LK_READERS_IMAGES_LABELS_H

#include "base/hash.h"
#include "readers/images/album.h"
#include "readers/images/names.h"

/* Starts zeroed, but for the first three. */
typedef struct lk_labels {
    const lk_source *source;
    const lk_field *field;
    bool are_names; /* even those that look like numbers */

    lk_file_names names; /* of the classes, in order; none if they are numbered */
    lk_table by_name;
    bool has_numeric_name;
    lk_bytes text;
} lk_labels;

lk_status lk_labels_learn(lk_labels *labels, const lk_album_def *def, void *album, lk_attr *legend);
lk_status lk_labels_adopt(lk_labels *labels, const lk_attr *legend);
void lk_labels_free(lk_labels *labels);

/* What a record keeps of its label. A failure's message is a whole sentence. */
lk_status lk_labels_encode(lk_labels *labels, lk_span label, int64_t *code);
lk_status lk_labels_put(const lk_labels *labels, int64_t code, lk_value *out);

#endif

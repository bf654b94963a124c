/* Numbers and matrices in the XML that OpenCV writes. */
#ifndef LK_READERS_IMAGES_MATRICES_H
#define LK_READERS_IMAGES_MATRICES_H

#include "base/memory.h"

typedef struct lk_xml_matrix {
    const char *name;
    size_t wanted;         /* the count of its values; 0 for any but 0 */
    LK_LIST(float) values; /* row by row */
} lk_xml_matrix;

/* Finds each matrix by its name, in UTF-8. Free them even after a failure. */
lk_status lk_matrices_read(const char *xml, size_t size, lk_xml_matrix matrices[], size_t count);
void lk_matrices_free(lk_xml_matrix matrices[], size_t count);

#endif

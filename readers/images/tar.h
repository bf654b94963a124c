/* The samples of a tar file as WebDataset writes it. Adjacent members whose names agree up to the
 * first dot after their folder are one sample, and the rest of a name says what the member is. */
#ifndef LK_READERS_IMAGES_TAR_H
#define LK_READERS_IMAGES_TAR_H

#include "readers/images/album.h"

typedef struct lk_tar {
    const char *path;
    const lk_blob *blob;
    int64_t start, size;       /* within the blob, from which records' offsets also count */
    int64_t number;            /* for each record's LK_EXTRA_OWN */
    const char *image, *label; /* the members' endings; a NULL image takes any image's */
} lk_tar;

lk_status lk_tar_walk(const lk_tar *tar, lk_walk *walk);

#endif

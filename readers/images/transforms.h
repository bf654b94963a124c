/* A source's list of transforms: from a file's bytes to the values of an input. */
#ifndef LK_READERS_IMAGES_TRANSFORMS_H
#define LK_READERS_IMAGES_TRANSFORMS_H

#include "base/options.h"
#include "readers/images/picture.h"

typedef struct lk_image_layout {
    int channels, size[2];
    bool is_bgr, is_interleaved;
} lk_image_layout;

/* Which of an image's variants is wanted. */
typedef struct lk_image_draw {
    uint64_t key;
    bool augments;
    int view;
} lk_image_draw;

/* Starts zeroed. */
typedef struct lk_transforms {
    lk_image_layout layout;
    LK_LIST(struct lk_transform) steps;
    int views;
    uint64_t hash;     /* of all that they do */
    lk_attr *last_fit; /* the options of the scaling that a list without one gets */
} lk_transforms;

/* Checks the `transforms` of a source, which may be NULL, and fills in their defaults. */
lk_status lk_transforms_check(lk_attr *list);

lk_variant lk_transform_variant(size_t index);

/* Borrows the checked list. Its paths start at `root`. Free `transforms` even after a failure. */
lk_status lk_transforms_make(lk_transforms *transforms, const lk_attr *list, const char *root,
                             lk_image_layout layout);
void lk_transforms_free(lk_transforms *transforms);

/* Several threads may call it at once, each with a picture of its own to work in. */
lk_status lk_transforms_apply(const lk_transforms *transforms, const void *bytes, size_t count,
                              lk_image_draw draw, lk_picture *picture, float *values);

#endif

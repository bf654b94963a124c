/* What one transform implements. geometry.c and colors.c have them. */
#ifndef LK_READERS_IMAGES_TRANSFORM_H
#define LK_READERS_IMAGES_TRANSFORM_H

#include "base/options.h"
#include "base/philox.h"
#include "readers/images/picture.h"
#include "readers/images/transforms.h"

typedef struct lk_transform {
    const struct lk_transform_def *def;
    const lk_attr *options;
    lk_image_layout layout;
    lk_pixel values[3]; /* these two are for prepare() to fill in */
    lk_canvas image;
} lk_transform;

/* One transform's random numbers, for one sample. */
typedef struct lk_dice {
    lk_image_draw draw;
    uint32_t transform, thrown;
} lk_dice;

typedef enum lk_transform_kind {
    LK_MOVES,    /* pixels, and keeps their values */
    LK_RECOLORS, /* and needs values from 0 to 255 */
    LK_CENTERS,  /* values, which then leave that range */
} lk_transform_kind;

/* check() and prepare() may be NULL. `file` is the bytes of the option of that name, or NULL. */
typedef struct lk_transform_def {
    const char *name;
    lk_transform_kind kind;
    const lk_option *options;
    lk_status (*check)(const lk_attr *options);
    lk_status (*prepare)(lk_transform *transform, const lk_bytes *file);
    lk_status (*apply)(const lk_transform *transform, lk_dice *dice, lk_picture *picture);
} lk_transform_def;

extern const lk_transform_def lk_crop_transform, lk_flip_transform, lk_pad_transform,
    lk_scale_transform, lk_color_transform, lk_intensity_transform, lk_mean_transform,
    lk_normalize_transform;

/* Uniform in (0, 1). */
static inline double lk_dice_throw(lk_dice *dice)
{
    return (lk_philox(dice->draw.key, dice->thrown++, dice->transform, 0, 0).word[0] + 0.5) *
           0x1p-32;
}

/* Entry `index` of an option that is a list, or else its one number. */
static inline double lk_real_at(const lk_attr *option, size_t index)
{
    return lk_attr_item(option, lk_attr_count(option) > 1 ? index : 0)->real;
}

#endif

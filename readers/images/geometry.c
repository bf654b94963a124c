/* The transforms that move pixels: crop, flip, pad and scale. */
#include "readers/images/transform.h"

#include <math.h>

enum { CROP_TRIES = 10, MAX_ASPECT = 1000 };

/* An option that is [height, width], or one number for both. */
static int size_at(const lk_transform *t, int axis)
{
    const lk_attr *size = lk_attr_get(t->options, "size");
    return size ? (int)lk_real_at(size, (size_t)axis) : t->layout.size[axis];
}

static lk_status check_at_most(const lk_attr *options, const char *key, double limit)
{
    const lk_attr *option = lk_attr_get(options, key);
    if (!option || fmax(lk_real_at(option, 0), lk_real_at(option, 1)) <= limit)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, option->place, "'%s' of '%s' is %s, but may be at most %s",
                      key, lk_get_text(options, "op"), lk_attr_phrase(option).text,
                      lk_real_text(limit).text);
}

static lk_status check_apart(const lk_attr *options, const char *one, const char *other)
{
    const lk_attr *second = lk_attr_get(options, other);
    if (!lk_attr_get(options, one) || !second)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, second->place, "'%s' takes '%s' or '%s', but not both",
                      lk_get_text(options, "op"), one, other);
}

static lk_status check_range(const lk_attr *options, const char *key, double limit)
{
    const lk_attr *range = lk_attr_get(options, key);
    if (range && lk_real_at(range, 0) > lk_real_at(range, 1))
        return lk_fail_at(LK_ERR_ARGUMENT, range->place,
                          "'%s' of 'crop' is %s, but the smaller number must come first", key,
                          lk_attr_phrase(range).text);
    return check_at_most(options, key, limit);
}

static const lk_attr *share_of(const lk_attr *options)
{
    const lk_attr *side = lk_attr_get(options, "side");
    return side ? side : lk_attr_get(options, "area");
}

static lk_status check_crop(const lk_attr *options)
{
    LK_TRY(check_apart(options, "size", "side"));
    LK_TRY(check_apart(options, "size", "area"));
    LK_TRY(check_apart(options, "side", "area"));
    if (lk_attr_get(options, "aspect") && !share_of(options))
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(options, "aspect"),
                          "'aspect' of 'crop' needs 'side' or 'area'");
    LK_TRY(check_at_most(options, "size", LK_IMAGE_MAX_SIDE));
    LK_TRY(check_range(options, "side", 1));
    LK_TRY(check_range(options, "area", 1));
    return check_range(options, "aspect", MAX_ASPECT);
}

static void shape_crop(const lk_attr *options, const int have[2], double share, double aspect,
                       double size[2])
{
    double side = lk_attr_get(options, "side") ? share * fmin(have[LK_Y], have[LK_X])
                                               : sqrt(share * have[LK_Y] * have[LK_X]);
    size[LK_Y] = side / sqrt(aspect);
    size[LK_X] = side * sqrt(aspect);
}

/* Without augmentation, or when no draw fits, it is the largest that the ranges allow. */
static void draw_crop_size(const lk_attr *options, lk_dice *dice, const int have[2], int size[2])
{
    const lk_attr *shares = share_of(options), *aspects = lk_attr_get(options, "aspect");
    double least = lk_real_at(shares, 0), most = lk_real_at(shares, 1), exact[2];
    double narrow = aspects ? lk_real_at(aspects, 0) : 1,
           wide = aspects ? lk_real_at(aspects, 1) : 1;
    bool fits = false;
    for (int tries = 0; dice->draw.augments && tries < CROP_TRIES && !fits; tries++) {
        double share = least + (most - least) * lk_dice_throw(dice), at = lk_dice_throw(dice);
        shape_crop(options, have, share, pow(narrow, 1 - at) * pow(wide, at), exact);
        fits = round(exact[LK_Y]) <= have[LK_Y] && round(exact[LK_X]) <= have[LK_X];
    }
    double shrink = 1;
    if (!fits) {
        double aspect = dice->draw.augments ? (double)have[LK_X] / have[LK_Y] : 1;
        shape_crop(options, have, most, fmin(fmax(aspect, narrow), wide), exact);
        shrink = fmin(1, fmin(have[LK_Y] / exact[LK_Y], have[LK_X] / exact[LK_X]));
    }
    for (int axis = 0; axis < 2; axis++)
        size[axis] = (int)fmax(1, round(exact[axis] * shrink));
}

static lk_status crop(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    int have[2] = {lk_picture_size(picture, LK_Y), lk_picture_size(picture, LK_X)};
    int size[2] = {size_at(t, LK_Y), size_at(t, LK_X)};
    if (share_of(t->options))
        draw_crop_size(t->options, dice, have, size);
    if (size[LK_Y] > have[LK_Y] || size[LK_X] > have[LK_X])
        return lk_fail(LK_ERR_DATA,
                       "it is %d pixels high and %d wide, too small for a crop of %d by %d; scale "
                       "or pad it first",
                       have[LK_Y], have[LK_X], size[LK_Y], size[LK_X]);
    bool has_views = lk_text_is(t->options, "at", "ten_views");
    int corner = dice->draw.view % 5;
    for (int axis = 0; axis < 2; axis++) {
        int slack = have[axis] - size[axis], start = slack / 2;
        if (has_views && corner < 4)
            start = slack * (axis == LK_Y ? corner / 2 : corner % 2);
        else if (dice->draw.augments && lk_text_is(t->options, "at", "random"))
            start = (int)((slack + 1) * lk_dice_throw(dice));
        lk_picture_crop(picture, axis, start, size[axis]);
    }
    if (has_views && dice->draw.view >= 5)
        lk_picture_flip(picture, LK_X);
    return LK_OK;
}

static const lk_option crop_options[] = {
    {"at", LK_OPTION_WORD, "center", "where it lies", "center random ten_views"},
    {"size", LK_OPTION_COUNT, "null", "its height and width; by default the input's", NULL, 2},
    {"side", LK_OPTION_POSITIVE, "null", "its share of the shorter side, or a range", NULL, 2},
    {"area", LK_OPTION_POSITIVE, "null", "its share of the area, or a range", NULL, 2},
    {"aspect", LK_OPTION_POSITIVE, "null", "its width over its height, or a range", NULL, 2},
    {0}};

const lk_transform_def lk_crop_transform = {"crop", LK_MOVES, crop_options, check_crop, NULL, crop};

static lk_status flip(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    double chance = lk_get_real(t->options, "chance");
    if (chance == 1 || (dice->draw.augments && lk_dice_throw(dice) < chance))
        lk_picture_flip(picture, lk_text_is(t->options, "direction", "vertical") ? LK_Y : LK_X);
    return LK_OK;
}

static const lk_option flip_options[] = {
    {"chance", LK_OPTION_SHARE, "0.5", "how likely it is"},
    {"direction", LK_OPTION_WORD, "horizontal", "which way pixels move", "horizontal vertical"},
    {0}};

const lk_transform_def lk_flip_transform = {"flip", LK_MOVES, flip_options, NULL, NULL, flip};

static lk_border border_of(const lk_attr *options)
{
    if (lk_text_is(options, "fill", "edge"))
        return (lk_border){LK_BORDER_EDGE};
    if (lk_text_is(options, "fill", "reflect"))
        return (lk_border){LK_BORDER_REFLECT};
    return (lk_border){LK_BORDER_CONSTANT, (float)lk_get_real(options, "fill")};
}

static lk_status check_pad(const lk_attr *options)
{
    LK_TRY(check_at_most(options, "fill", 255));
    return check_at_most(options, "size", LK_IMAGE_MAX_SIDE);
}

static lk_status pad(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    (void)dice;
    int size[2] = {size_at(t, LK_Y), size_at(t, LK_X)};
    return lk_picture_pad(picture, size, size, border_of(t->options));
}

static const lk_option pad_options[] = {
    {"size", LK_OPTION_WHOLE, NULL, "the pixels to add above and below, and on each side", NULL, 2},
    {"fill", LK_OPTION_NON_NEGATIVE, "0", "their value", "edge reflect"},
    {0}};

const lk_transform_def lk_pad_transform = {"pad", LK_MOVES, pad_options, check_pad, NULL, pad};

static lk_filter filter_of(const lk_attr *options)
{
    static const char *const methods[] = {[LK_LINEAR] = "linear", "cubic", "lanczos"};
    lk_filter filter = {LK_NEAREST, lk_text_is(options, "style", "opencv"),
                        lk_get_int(options, "draft")};
    for (unsigned method = LK_LINEAR; method < LK_COUNT(methods); method++)
        if (lk_text_is(options, "method", methods[method]))
            filter.method = method;
    return filter;
}

static lk_status check_scale(const lk_attr *options)
{
    LK_TRY(check_apart(options, "size", "shorter"));
    if (lk_attr_get(options, "shorter") && !lk_text_is(options, "mode", "fill"))
        LK_TRY(check_apart(options, "shorter", "mode"));
    LK_TRY(check_at_most(options, "shorter", LK_IMAGE_MAX_SIDE));
    return check_pad(options);
}

/* Scales both axes alike, until the picture covers the size or, if not, just fits into it. */
static lk_status scale_evenly(const lk_transform *t, bool covers, lk_picture *picture)
{
    double ratios[2];
    for (int axis = 0; axis < 2; axis++)
        ratios[axis] = (double)size_at(t, axis) / lk_picture_size(picture, axis);
    double ratio = covers ? fmax(ratios[LK_Y], ratios[LK_X]) : fmin(ratios[LK_Y], ratios[LK_X]);
    int64_t size[2];
    for (int axis = 0; axis < 2; axis++)
        size[axis] = lk_max(1, llround(ratio * lk_picture_size(picture, axis)));
    LK_TRY(lk_picture_scale(picture, size, filter_of(t->options)));
    int before[2], after[2];
    for (int axis = 0; axis < 2; axis++) {
        int slack = abs(size_at(t, axis) - (int)size[axis]);
        before[axis] = slack / 2;
        after[axis] = slack - before[axis];
        if (covers)
            lk_picture_crop(picture, axis, before[axis], size_at(t, axis));
    }
    return covers ? LK_OK : lk_picture_pad(picture, before, after, border_of(t->options));
}

static lk_status scale(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    (void)dice;
    if (!lk_text_is(t->options, "mode", "fill"))
        return scale_evenly(t, lk_text_is(t->options, "mode", "crop"), picture);
    int64_t size[2], shorter = lk_get_int(t->options, "shorter");
    int64_t least = lk_min(lk_picture_size(picture, LK_Y), lk_picture_size(picture, LK_X));
    for (int axis = 0; axis < 2; axis++)
        size[axis] = shorter ? shorter * lk_picture_size(picture, axis) / least : size_at(t, axis);
    return lk_picture_scale(picture, size, filter_of(t->options));
}

static const lk_option scale_options[] = {
    {"size", LK_OPTION_COUNT, "null", "the height and width; by default the input's", NULL, 2},
    {"shorter", LK_OPTION_COUNT, "null", "the size of the shorter side, keeping the shape"},
    {"mode", LK_OPTION_WORD, "fill", "how another shape meets the size", "fill crop pad"},
    {"fill", LK_OPTION_NON_NEGATIVE, "edge", "the value of padding", "edge reflect"},
    {"method", LK_OPTION_WORD, "linear", "the filter", "nearest linear cubic lanczos"},
    {"style", LK_OPTION_WORD, "pillow", "whose filters these are", "pillow opencv"},
    {"draft", LK_OPTION_BOOL, "true", "whether a large JPEG image is decoded at a reduced size"},
    {0}};

const lk_transform_def lk_scale_transform = {"scale",     LK_MOVES, scale_options,
                                             check_scale, NULL,     scale};

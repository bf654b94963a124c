/* The transforms that change values: color, intensity, mean and normalize. */
#include "readers/images/matrices.h"
#include "readers/images/transform.h"

#include <math.h>

static lk_status begin(lk_picture *picture, lk_pixel **pixels, size_t *count)
{
    LK_TRY(lk_picture_draw(picture));
    picture->has_levels = false;
    *pixels = picture->canvas.pixels.items;
    *count = (size_t)picture->canvas.size[LK_Y] * (size_t)picture->canvas.size[LK_X];
    return LK_OK;
}

static void stretch(lk_pixel *pixels, size_t count, lk_pixel factor, lk_pixel shift)
{
    for (size_t i = 0; i < count; i++)
        pixels[i] = pixels[i] * factor + shift;
}

static void stretch_levels(lk_pixel *pixels, size_t count, float factor, lk_pixel shift)
{
    stretch(pixels, count, (lk_pixel){0} + factor, shift);
    float *values = (float *)pixels;
    for (size_t i = 0; i < count * LK_PIXEL_LANES; i++)
        values[i] = lk_clamp_level(values[i]);
}

static double mean_of(const lk_pixel *pixels, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pixels[i][0] + pixels[i][1] + pixels[i][2];
    return sum / (3 * (double)count);
}

/* Scales each channel's distance from the greatest, which keeps the hue and the value of HSV. */
static void saturate(lk_pixel *pixels, size_t count, float factor)
{
    for (lk_pixel *p = pixels; p < pixels + count; p++) {
        float most = (*p)[0], least = (*p)[0];
        for (int c = 1; c < 3; c++) {
            most = (*p)[c] > most ? (*p)[c] : most;
            least = (*p)[c] < least ? (*p)[c] : least;
        }
        float spread = most - least;
        *p = most - (most - *p) * (spread * factor > most ? most / spread : factor);
    }
}

static float jitter(const lk_transform *t, lk_dice *dice, const char *radius)
{
    return (float)(lk_get_real(t->options, radius) * (2 * lk_dice_throw(dice) - 1));
}

static lk_status color(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    if (!dice->draw.augments)
        return LK_OK;
    lk_pixel *pixels;
    size_t count;
    LK_TRY(begin(picture, &pixels, &count));
    float brightness = jitter(t, dice, "brightness"), contrast = jitter(t, dice, "contrast");
    float saturation = jitter(t, dice, "saturation");
    float shift = brightness == 0 ? 0 : (float)(brightness * mean_of(pixels, count));
    stretch_levels(pixels, count, 1 + contrast, (lk_pixel){0} + shift);
    if (saturation != 0)
        saturate(pixels, count, 1 + saturation);
    return LK_OK;
}

static const lk_option color_options[] = {
    {"brightness", LK_OPTION_SHARE, "0", "the most that is added, as a share of the mean"},
    {"contrast", LK_OPTION_SHARE, "0", "how far from 1 the factor of all values may be"},
    {"saturation", LK_OPTION_SHARE, "0", "how far from 1 the factor of the saturation may be"},
    {0}};

const lk_transform_def lk_color_transform = {"color", LK_RECOLORS, color_options, .apply = color};

static void set_components(lk_transform *t, const float values[3], const float vectors[9])
{
    for (int k = 0; k < 3; k++)
        for (int c = 0; c < 3; c++)
            t->values[k][c] = vectors[3 * c + k] * values[k];
}

static lk_status prepare_intensity(lk_transform *t, const lk_bytes *file)
{
    /* The principal components of ImageNet's colours, for values up to 255. */
    static const float values[] = {55.46F, 4.794F, 1.148F};
    static const float vectors[] = {-0.5675F, 0.7192F,  0.4009F,  -0.5808F, -0.0045F,
                                    -0.8140F, -0.5836F, -0.6948F, 0.4203F};
    if (t->layout.channels != 3)
        return lk_fail_at(LK_ERR_ARGUMENT, t->options->place,
                          "'intensity' needs colours, but the input has one channel");
    if (!file) {
        set_components(t, values, vectors);
        return LK_OK;
    }
    lk_xml_matrix found[] = {{"EigVal", 3}, {"EigVec", 9}};
    lk_status status = lk_matrices_read(file->items, file->count, found, LK_COUNT(found));
    if (status == LK_OK)
        set_components(t, found[0].values.items, found[1].values.items);
    lk_matrices_free(found, LK_COUNT(found));
    return status;
}

static lk_status intensity(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    if (!dice->draw.augments)
        return LK_OK;
    lk_pixel *pixels, shift = {0};
    size_t count;
    LK_TRY(begin(picture, &pixels, &count));
    for (int k = 0; k < 3; k++) {
        double radius = sqrt(-2 * log(lk_dice_throw(dice)));
        double normal = radius * cos(2 * M_PI * lk_dice_throw(dice));
        shift += t->values[k] * (float)(normal * lk_get_real(t->options, "std"));
    }
    stretch_levels(pixels, count, 1, shift);
    return LK_OK;
}

static const lk_option intensity_options[] = {
    {"std", LK_OPTION_NON_NEGATIVE, "0.1", "the deviation of each component's weight"},
    {"file", LK_OPTION_TEXT, "null", "OpenCV's XML with EigVal and EigVec; by default ImageNet's"},
    {0}};

const lk_transform_def lk_intensity_transform = {"intensity", LK_RECOLORS,       intensity_options,
                                                 NULL,        prepare_intensity, intensity};

/* An option that has a number for each of the input's channels, or one for all. */
static lk_status per_channel(const lk_transform *t, const char *key, lk_pixel *out)
{
    const lk_attr *option = lk_attr_get(t->options, key);
    size_t count = lk_attr_count(option);
    if (count != 1 && count != (size_t)t->layout.channels)
        return lk_fail_at(LK_ERR_ARGUMENT, option->place,
                          "'%s' of '%s' has %zu numbers, but the input's channels are %d", key,
                          t->def->name, count, t->layout.channels);
    *out = (lk_pixel){0, 0, 0, 1};
    for (size_t c = 0; c < 3; c++)
        (*out)[c] = (float)lk_real_at(option, t->layout.is_bgr ? 2 - c : c);
    return LK_OK;
}

/* The file's pixels are blue, green and red, or grey. */
static lk_status adopt_mean_image(lk_transform *t, const lk_xml_matrix found[4])
{
    double channels = found[0].values.items[0];
    double height = found[1].values.items[0], width = found[2].values.items[0];
    size_t count = found[3].values.count;
    if (channels != t->layout.channels)
        return lk_fail(LK_ERR_DATA, "its Channel is %s, but the input's channels are %d",
                       lk_real_text(channels).text, t->layout.channels);
    if (height < 1 || width < 1 || height != floor(height) || width != floor(width) ||
        channels * height * width != (double)count)
        return lk_fail(LK_ERR_DATA, "its MeanImg has %zu values, which is not Channel * Row * Col",
                       count);
    t->image.size[LK_Y] = (int)height;
    t->image.size[LK_X] = (int)width;
    size_t step = (size_t)channels;
    LK_TRY(LK_RESERVE(t->image.pixels, count / step));
    for (size_t i = 0; i < count / step; i++) {
        const float *blue = found[3].values.items + i * step;
        t->image.pixels.items[i] = (lk_pixel){blue[step - 1], blue[step / 2], blue[0]};
    }
    return LK_OK;
}

static lk_status check_mean(const lk_attr *options)
{
    if (!lk_attr_get(options, "file") != !lk_attr_get(options, "values"))
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, options->place, "'mean' needs either 'file' or 'values'");
}

static lk_status prepare_mean(lk_transform *t, const lk_bytes *file)
{
    if (!file)
        return per_channel(t, "values", &t->values[0]);
    lk_xml_matrix found[] = {{"Channel", 1}, {"Row", 1}, {"Col", 1}, {"MeanImg"}};
    lk_status status = lk_matrices_read(file->items, file->count, found, LK_COUNT(found));
    if (status == LK_OK)
        status = adopt_mean_image(t, found);
    lk_matrices_free(found, LK_COUNT(found));
    return status;
}

static lk_status subtract_mean(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    (void)dice;
    lk_pixel *pixels;
    size_t count;
    LK_TRY(begin(picture, &pixels, &count));
    const lk_pixel *means = t->image.pixels.items;
    const int *have = picture->canvas.size, *size = t->image.size;
    if (means && (have[LK_Y] != size[LK_Y] || have[LK_X] != size[LK_X]))
        return lk_fail(LK_ERR_DATA,
                       "it is %d pixels high and %d wide where the mean is taken off, but the mean "
                       "image is %d by %d",
                       have[LK_Y], have[LK_X], size[LK_Y], size[LK_X]);
    for (size_t i = 0; i < count; i++)
        pixels[i] -= means ? means[i] : t->values[0];
    return LK_OK;
}

static const lk_option mean_options[] = {
    {"file", LK_OPTION_TEXT, "null", "OpenCV's XML with the mean image"},
    {"values", LK_OPTION_REAL, "null", "the mean of each channel", NULL, 3},
    {0}};

const lk_transform_def lk_mean_transform = {"mean",     LK_CENTERS,   mean_options,
                                            check_mean, prepare_mean, subtract_mean};

static lk_status prepare_normalize(lk_transform *t, const lk_bytes *file)
{
    (void)file;
    lk_pixel mean, deviation;
    LK_TRY(per_channel(t, "mean", &mean));
    LK_TRY(per_channel(t, "std", &deviation));
    double divisor = lk_get_real(t->options, "divide");
    for (int c = 0; c < 3; c++) {
        if (fmaxf(mean[c], deviation[c]) > 1 && fmaxf(mean[c], deviation[c]) * divisor > 255)
            return lk_fail_at(LK_ERR_ARGUMENT, t->options->place,
                              "'normalize' first divides by %s, and its 'mean' or 'std' is beyond "
                              "what that leaves; if they are for values up to 255, set divide: 1",
                              lk_real_text(divisor).text);
        t->values[0][c] = (float)(1 / (divisor * deviation[c]));
        t->values[1][c] = -mean[c] / deviation[c];
    }
    return LK_OK;
}

static lk_status normalize(const lk_transform *t, lk_dice *dice, lk_picture *picture)
{
    (void)dice;
    lk_pixel *pixels;
    size_t count;
    LK_TRY(begin(picture, &pixels, &count));
    stretch(pixels, count, t->values[0], t->values[1]);
    return LK_OK;
}

static const lk_option normalize_options[] = {
    {"divide", LK_OPTION_POSITIVE, "255", "what values are divided by first"},
    {"mean", LK_OPTION_REAL, "0", "what is then taken off, by channel", NULL, 3},
    {"std", LK_OPTION_POSITIVE, "1", "what they are divided by last, by channel", NULL, 3},
    {0}};

const lk_transform_def lk_normalize_transform = {"normalize", LK_CENTERS,        normalize_options,
                                                 NULL,        prepare_normalize, normalize};

#include "base/encoding.h"
#include "base/file.h"
#include "base/hash.h"
#include "readers/images/transform.h"

#include <string.h>

enum { MAX_FILE_BYTES = 1 << 28 };

static const lk_transform_def *const defs[] = {
    &lk_crop_transform,  &lk_flip_transform,      &lk_pad_transform,  &lk_scale_transform,
    &lk_color_transform, &lk_intensity_transform, &lk_mean_transform, &lk_normalize_transform};

static const char *name_at(size_t index)
{
    return defs[index]->name;
}

static lk_status find_def(const lk_attr *options, const lk_transform_def **def)
{
    size_t index;
    LK_TRY(lk_options_select(options, "op", "transform", name_at, LK_COUNT(defs), &index));
    *def = defs[index];
    return LK_OK;
}

static lk_variant variant_of(const lk_transform_def *def)
{
    static const lk_option common[] = {{"op", LK_OPTION_TEXT, NULL, "which transform it is"}, {0}};
    return (lk_variant){def->name, {common, def->options}};
}

lk_variant lk_transform_variant(size_t index)
{
    return index < LK_COUNT(defs) ? variant_of(defs[index]) : (lk_variant){0};
}

static lk_status check_one(lk_attr *options, const lk_transform_def *def)
{
    lk_variant variant = variant_of(def);
    LK_TRY(lk_options_check_all(options, variant.tables,
                                lk_phrase_of("the transform '%s'", def->name).text));
    for (size_t i = 0; i < options->children.count; i++) {
        const lk_attr *option = options->children.items[i];
        if (!lk_attr_count(option))
            return lk_fail_at(LK_ERR_ARGUMENT, option->place, "'%s' of '%s' is an empty list",
                              option->key, def->name);
    }
    return def->check ? def->check(options) : LK_OK;
}

static bool has_views(const lk_attr *options)
{
    return lk_text_is(options, "at", "ten_views");
}

lk_status lk_transforms_check(lk_attr *list)
{
    const char *centering = NULL;
    int with_views = 0;
    for (size_t i = 0; i < lk_attr_count(list); i++) {
        lk_attr *options = lk_attr_item(list, i);
        const lk_transform_def *def;
        LK_TRY(find_def(options, &def));
        LK_TRY(check_one(options, def));
        if (def->kind == LK_RECOLORS && centering)
            return lk_fail_at(LK_ERR_ARGUMENT, options->place,
                              "'%s' needs values from 0 to 255, so put it before '%s'", def->name,
                              centering);
        if (def->kind == LK_CENTERS)
            centering = def->name;
        with_views += has_views(options);
        if (with_views > 1)
            return lk_fail_at(LK_ERR_ARGUMENT, options->place, "only one crop may take ten_views");
    }
    return LK_OK;
}

static lk_status prepare(lk_transforms *transforms, lk_transform *step, const char *root)
{
    const char *name = lk_get_text(step->options, "file");
    if (!name)
        return step->def->prepare ? step->def->prepare(step, NULL) : LK_OK;
    char *path = lk_path_join(root, name);
    lk_bytes file = {0};
    lk_status status = path ? lk_text_file_read(path, MAX_FILE_BYTES, &file) : LK_ERR_NOMEM;
    if (status == LK_OK) {
        transforms->hash = lk_hash(transforms->hash, file.items, file.count);
        status = step->def->prepare(step, &file);
        if (status != LK_OK)
            status = lk_fail_context(status, "%s", path);
    }
    free(file.items);
    free(path);
    return status;
}

/* A file counts by its contents, wherever it lies. */
static void hash_options(lk_transforms *transforms, const lk_attr *options)
{
    for (size_t i = 0; i < options->children.count; i++) {
        const lk_attr *option = options->children.items[i];
        for (size_t k = 0; strcmp(option->key, "file") != 0 && k < lk_attr_count(option); k++) {
            const lk_attr *item = lk_attr_item(option, k);
            double number = item->kind == LK_ATTR_BOOL ? (double)item->integer : item->real;
            transforms->hash =
                lk_random_key(transforms->hash, option->key,
                              item->kind == LK_ATTR_TEXT ? item->text : lk_real_text(number).text);
        }
    }
}

/* It follows the last transform that moves pixels. */
static lk_status add_last_fit(lk_transforms *transforms)
{
    LK_TRY(lk_options_parse("op: scale", &transforms->last_fit));
    LK_TRY(check_one(transforms->last_fit, &lk_scale_transform));
    LK_TRY(LK_RESERVE(transforms->steps, transforms->steps.count + 1));
    lk_transform *steps = transforms->steps.items;
    size_t at = transforms->steps.count++;
    for (; at && steps[at - 1].def->kind != LK_MOVES; at--)
        steps[at] = steps[at - 1];
    steps[at] = (lk_transform){&lk_scale_transform, transforms->last_fit, transforms->layout};
    return LK_OK;
}

lk_status lk_transforms_make(lk_transforms *transforms, const lk_attr *list, const char *root,
                             lk_image_layout layout)
{
    *transforms = (lk_transforms){.layout = layout, .views = 1, .hash = layout.is_bgr};
    bool scales = false;
    for (size_t i = 0; i < lk_attr_count(list); i++) {
        lk_transform step = {.options = lk_attr_item(list, i), .layout = layout};
        LK_TRY(find_def(step.options, &step.def));
        LK_TRY(LK_PUSH(transforms->steps, step));
        LK_TRY(prepare(transforms, &transforms->steps.items[i], root));
        hash_options(transforms, step.options);
        scales |= step.def == &lk_scale_transform;
        if (has_views(step.options))
            transforms->views = 10;
    }
    return scales ? LK_OK : add_last_fit(transforms);
}

void lk_transforms_free(lk_transforms *transforms)
{
    for (size_t i = 0; i < transforms->steps.count; i++)
        free(transforms->steps.items[i].image.pixels.items);
    free(transforms->steps.items);
    lk_attr_free(transforms->last_fit);
}

static void split_lanes(const float *restrict from, size_t count, float *restrict red,
                        float *restrict green, float *restrict blue, size_t step)
{
    for (size_t i = 0; i < count; i++) {
        red[i * step] = from[i * LK_PIXEL_LANES];
        green[i * step] = from[i * LK_PIXEL_LANES + 1];
        blue[i * step] = from[i * LK_PIXEL_LANES + 2];
    }
}

static void write_values(const lk_canvas *canvas, const lk_image_layout *layout, float *values)
{
    size_t count = (size_t)layout->size[LK_Y] * (size_t)layout->size[LK_X];
    const float *from = (const float *)canvas->pixels.items;
    if (layout->channels == 1) {
        for (size_t i = 0; i < count; i++)
            values[i] = from[i * LK_PIXEL_LANES];
        return;
    }
    size_t apart = layout->is_interleaved ? 1 : count;
    float *red = values + (layout->is_bgr ? 2 * apart : 0);
    float *blue = values + (layout->is_bgr ? 0 : 2 * apart);
    split_lanes(from, count, red, values + apart, blue, layout->is_interleaved ? 3 : 1);
}

lk_status lk_transforms_apply(const lk_transforms *transforms, const void *bytes, size_t count,
                              lk_image_draw draw, lk_picture *picture, float *values)
{
    const lk_image_layout *layout = &transforms->layout;
    LK_TRY(lk_picture_open(picture, bytes, count, layout->channels == 1));
    for (uint32_t i = 0; i < transforms->steps.count; i++) {
        const lk_transform *step = &transforms->steps.items[i];
        LK_TRY(step->def->apply(step, &(lk_dice){draw, i}, picture));
    }
    int height = lk_picture_size(picture, LK_Y), width = lk_picture_size(picture, LK_X);
    if (height != layout->size[LK_Y] || width != layout->size[LK_X])
        return lk_fail(LK_ERR_DATA,
                       "the transforms leave it %d pixels high and %d wide, but the input takes %d "
                       "by %d; end them with {op: crop} or {op: scale}",
                       height, width, layout->size[LK_Y], layout->size[LK_X]);
    LK_TRY(lk_picture_draw(picture));
    write_values(&picture->canvas, layout, values);
    return LK_OK;
}

/* The `images` format: an album's images through the transforms, and their labels. */
#include "base/file.h"
#include "readers/formats.h"
#include "readers/images/files.h"
#include "readers/images/labels.h"
#include "readers/images/transforms.h"

/* Reading every image would cost an epoch, so later ones add only their size to the set's hash. */
enum { HASHED_BYTES = 256 << 20, HASHED_IMAGES = 1 << 16 };

typedef struct images {
    const lk_album_def *def;
    void *album;
    const lk_field *image; /* this or the label's field may be NULL */
    lk_labels labels;
    lk_transforms transforms;
} images;

typedef struct scratch {
    lk_album_buffers buffers;
    lk_picture picture;
    LK_LIST(float) values;
} scratch;

static lk_status check(lk_attr *options)
{
    return lk_transforms_check(lk_attr_get(options, "transforms"));
}

static lk_status assign_field(const lk_source *source, images *s, const lk_field *field)
{
    const lk_attr *options = source->options;
    bool is_image = !field->classes && field->shape.rank > 0 && lk_shape_count(&field->shape) > 1;
    if (lk_attr_get(options, "input") || lk_attr_get(options, "label"))
        is_image = lk_text_is(options, "input", field->name);
    const lk_field **role = is_image ? &s->image : &s->labels.field;
    if (*role)
        return lk_fail_at(LK_ERR_ARGUMENT, options->place,
                          "the images source could feed '%s' or '%s'; choose with 'input' and "
                          "'label'",
                          (*role)->name, field->name);
    *role = field;
    if (is_image || field->classes || lk_shape_count(&field->shape) == 1)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(options, "label"),
                      "an image's label is a class or one number, but '%s' has the shape %s",
                      field->name, lk_shape_text(&field->shape).text);
}

static lk_status find_layout(const lk_source *source, const lk_field *field,
                             lk_image_layout *layout)
{
    const int64_t *dims = field->shape.dims;
    bool has_channels = field->shape.rank == 3;
    bool is_interleaved = has_channels && dims[0] != 1 && dims[0] != 3;
    int64_t channels = has_channels ? dims[is_interleaved ? 2 : 0] : 1;
    const int64_t *size = dims + (has_channels && !is_interleaved);
    if (field->classes || (field->shape.rank != 2 && !has_channels) ||
        (channels != 1 && channels != 3) || lk_size_mul(size[0], size[1]) > LK_PICTURE_MAX_PIXELS)
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(source->options, "input"),
                          "'%s' has the shape %s, but images need [3, HEIGHT, WIDTH] or "
                          "[1, HEIGHT, WIDTH], of up to %s pixels",
                          field->name, lk_shape_text(&field->shape).text,
                          lk_count_text(LK_PICTURE_MAX_PIXELS).text);
    *layout = (lk_image_layout){(int)channels,
                                {(int)size[0], (int)size[1]},
                                lk_text_is(source->options, "channels", "bgr"),
                                is_interleaved};
    return LK_OK;
}

static const lk_album_def *album_at(const char *path)
{
    if (lk_names_shards(path))
        return &lk_shards_album;
    bool is_tree = lk_is_folder(path) || lk_ends_in(path, ".zip") || lk_zip_member(path, NULL);
    return is_tree ? &lk_tree_album : &lk_map_album;
}

static lk_status check_suits(const lk_source *source, const char *key, bool suits,
                             const char *album)
{
    if (suits || !lk_attr_get(source->options, key))
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(source->options, key),
                      "'%s' is only for %s, which %s is not", key, album, source->path);
}

static lk_status depend_on(lk_source *source, const lk_attr *name)
{
    if (!name || name->kind != LK_ATTR_TEXT)
        return LK_OK;
    char *path = lk_path_join(source->root, name->text);
    if (!path)
        return LK_ERR_NOMEM;
    lk_source_depends(source, path);
    free(path);
    return LK_OK;
}

static lk_status open_images(lk_source *source)
{
    images *s;
    LK_TRY(LK_NEW(s, 1));
    source->state = s;
    source->is_lazy = source->is_costly = true;
    s->def = album_at(source->path);
    s->labels = (lk_labels){source, .are_names = s->def->labels_are_names};
    for (size_t i = 0; i < source->field_count; i++)
        LK_TRY(assign_field(source, s, source->fields[i]));
    const lk_attr *list = lk_attr_get(source->options, "transforms");
    if (s->image) {
        lk_image_layout layout;
        LK_TRY(find_layout(source, s->image, &layout));
        LK_TRY(lk_transforms_make(&s->transforms, list, source->root, layout));
        source->views = s->transforms.views;
    }
    for (size_t i = 0; i < lk_attr_count(list); i++)
        LK_TRY(depend_on(source, lk_attr_get(lk_attr_item(list, i), "file")));
    LK_TRY(depend_on(source, lk_attr_get(source->options, "classes")));
    LK_TRY(s->def->open(source, &s->album));
    LK_TRY(check_suits(source, "folder", s->def == &lk_map_album, "a map file"));
    LK_TRY(check_suits(source, "image_member", s->def == &lk_shards_album, "a tar file"));
    return check_suits(source, "label_member", s->def == &lk_shards_album, "a tar file");
}

static void close_images(lk_source *source)
{
    images *s = source->state;
    if (!s)
        return;
    if (s->album)
        s->def->close(s->album);
    lk_labels_free(&s->labels);
    lk_transforms_free(&s->transforms);
    free(s);
}

static lk_status learn(lk_source *source, lk_attr *legend)
{
    images *s = source->state;
    return lk_labels_learn(&s->labels, s->def, s->album, legend);
}

static lk_status adopt(lk_source *source)
{
    images *s = source->state;
    return lk_labels_adopt(&s->labels, source->legend);
}

static void free_buffers(lk_album_buffers *buffers)
{
    free(buffers->file.items);
    free(buffers->text.items);
    free(buffers->path.items);
}

/* Puts the record's place, the input and the image's name before the latest message. */
static lk_status blame(const images *s, lk_status status, const lk_field *field,
                       const lk_record *record, lk_album_buffers *buffers)
{
    if (status == LK_OK)
        return LK_OK;
    lk_error cause;
    lk_error_keep(&cause, status);
    lk_phrase name = {""}, place = s->def->locate(s->album, record, buffers, &name);
    return lk_fail_at(status, place.text, "'%s': %s%s%s", field->name, name.text,
                      *name.text ? ": " : "", cause.message);
}

typedef struct indexing {
    images *images;
    lk_album_buffers buffers;
    int64_t hashed_bytes, hashed_images;
} indexing;

static lk_status hash_image(indexing *x, lk_indexer *indexer, const lk_record *record)
{
    int64_t size = record->extra[LK_EXTRA_BYTES] ? record->extra[LK_EXTRA_BYTES] : record->size;
    if (x->hashed_bytes >= HASHED_BYTES || x->hashed_images >= HASHED_IMAGES) {
        lk_index_hash(indexer, &size, sizeof size);
        return LK_OK;
    }
    lk_span bytes;
    LK_TRY(x->images->def->fetch(x->images->album, record, &x->buffers, &bytes));
    x->hashed_bytes += (int64_t)lk_span_size(bytes);
    x->hashed_images++;
    lk_index_hash(indexer, bytes.at, lk_span_size(bytes));
    return lk_image_open(bytes.at, lk_span_size(bytes), &(lk_image_file){0});
}

static lk_status add_photo(lk_walk *walk, lk_status status, const lk_photo *photo)
{
    indexing *x = walk->user;
    images *s = x->images;
    lk_found found = {photo->record, .key = lk_span_size(photo->key) ? photo->key.at : NULL,
                      lk_span_size(photo->key), 1};
    int64_t *label = &found.record.extra[LK_EXTRA_LABEL];
    const lk_field *at_fault = s->image ? s->image : s->labels.field;
    if (status == LK_OK && s->image)
        status = hash_image(x, walk->indexer, &found.record);
    if (status == LK_OK && s->labels.field) {
        at_fault = s->labels.field;
        status = lk_labels_encode(&s->labels, photo->label, label);
        lk_index_hash(walk->indexer, label, sizeof *label);
    }
    return lk_index_add(walk->indexer, blame(s, status, at_fault, &found.record, &x->buffers),
                        &found);
}

static lk_status index_images(lk_source *source, lk_indexer *indexer)
{
    images *s = source->state;
    const lk_field *label = s->labels.field;
    size_t named = s->labels.names.count;
    if (named && (int64_t)named < label->classes)
        lk_index_warn(indexer, "%s: '%s' has %s classes, but there are names for only %zu",
                      source->path, label->name, lk_count_text(label->classes).text, named);
    lk_index_hash(indexer, &s->transforms.hash, sizeof s->transforms.hash);
    indexing x = {s};
    lk_status status = s->def->walk(s->album, &(lk_walk){add_photo, &x, indexer, label != NULL});
    free_buffers(&x.buffers);
    return status;
}

/* A crop may miss the damage that another epoch's would meet. */
static lk_status try_all_of(lk_span bytes, lk_pixels *pixels)
{
    lk_image_file file;
    LK_TRY(lk_image_open(bytes.at, lk_span_size(bytes), &file));
    lk_region all = {.reduction = file.max_reduction};
    for (int axis = 0; axis < 2; axis++)
        all.size[axis] = (int)lk_ceil_div(file.size[axis], all.reduction);
    return lk_image_decode(&file, all, pixels);
}

static lk_status read_image(const images *s, const lk_request *request, scratch *own, lk_value *out)
{
    lk_span bytes;
    LK_TRY(s->def->fetch(s->album, &request->record, &own->buffers, &bytes));
    if (request->indexer)
        LK_TRY(try_all_of(bytes, &own->picture.decoded));
    bool is_direct = !out->sparse && out->dtype == LK_FLOAT32;
    void *values;
    if (is_direct) {
        LK_TRY(lk_samples_add_unset(out, 1, &values));
    } else {
        LK_TRY(LK_RESERVE(own->values, (size_t)lk_shape_count(&s->image->shape)));
        values = own->values.items;
    }
    lk_image_draw draw = {request->key, request->augments, (int)request->view};
    LK_TRY(lk_transforms_apply(&s->transforms, bytes.at, lk_span_size(bytes), draw, &own->picture,
                               values));
    return is_direct ? LK_OK : lk_put_dense(s->image, LK_FLOAT32, values, 1, out);
}

static lk_status read_record(const lk_source *source, const lk_request *request, lk_value out[])
{
    const images *s = source->state;
    if (!*request->scratch && !(*request->scratch = lk_alloc(1, sizeof(scratch))))
        return LK_ERR_NOMEM;
    scratch *own = *request->scratch;
    for (size_t i = 0; i < source->field_count; i++) {
        const lk_field *field = source->fields[i];
        lk_status status =
            field == s->image
                ? read_image(s, request, own, &out[i])
                : lk_labels_put(&s->labels, request->record.extra[LK_EXTRA_LABEL], &out[i]);
        LK_TRY(blame(s, status, field, &request->record, &own->buffers));
    }
    return LK_OK;
}

static void free_scratch(void *memory)
{
    scratch *own = memory;
    free_buffers(&own->buffers);
    lk_picture_free(&own->picture);
    free(own->values.items);
    free(own);
}

static const lk_option options[] = {
    {"path", LK_OPTION_TEXT, NULL, "a folder or zip file of classes, a map file, or tar shards"},
    {"input", LK_OPTION_TEXT, "null", "the input that takes the images"},
    {"label", LK_OPTION_TEXT, "null", "the input that takes their labels"},
    {"channels", LK_OPTION_WORD, "rgb", "the order of the colours", "rgb bgr"},
    {"transforms", LK_OPTION_MAP, "null", "what is done to each image", NULL, LK_ANY_LENGTH},
    {"classes", LK_OPTION_TEXT, "null", "the classes' names, or a file of them", NULL,
     LK_ANY_LENGTH},
    {"folder", LK_OPTION_TEXT, "null", "where a map's paths start; by default its own folder"},
    {"image_member", LK_OPTION_TEXT, "null", "how the images' names end in a tar file"},
    {"label_member", LK_OPTION_TEXT, "null", "how the labels' names end; by default cls"},
    {0},
};

const lk_format_def lk_format_images = {
    .name = "images",
    .options = options,
    .feeds = {"input", "label"},
    .version = 1,
    .check = check,
    .open = open_images,
    .close = close_images,
    .learn = learn,
    .adopt = adopt,
    .index = index_images,
    .read = read_record,
    .free_scratch = free_scratch,
};

/* A folder for each class, on disk or in a zip file. A record's offset is its image's number. */
#include "base/file.h"
#include "readers/images/album.h"
#include "readers/images/decode.h"
#include "readers/images/files.h"

enum { MAX_DEPTH = 32 };

#define SLASHES "/\\" /* Windows writes backslashes into zip files */

typedef struct tree {
    char *prefix;        /* before each name, to make its path */
    lk_file_names names; /* of the images */
    size_t skipped;      /* the bytes of each name that come before its class */
    int64_t others;      /* the files that are not images */
    lk_phrase first_other;
    lk_files files;
} tree;

static void close_tree(void *album)
{
    tree *t = album;
    free(t->prefix);
    lk_file_names_free(&t->names);
    lk_files_free(&t->files);
    free(t);
}

static lk_status add_file(tree *t, const char *folder, const char *name)
{
    if (lk_has_image_suffix(name))
        return lk_file_names_add(&t->names, lk_format("%s%s", folder, name));
    lk_phrase other = lk_phrase_of("%s%s", folder, name);
    if (!t->others++ || strcmp(other.text, t->first_other.text) < 0)
        t->first_other = other;
    return LK_OK;
}

/* `folder` is empty, or ends in a slash. */
static lk_status add_folder(tree *t, const char *folder, int depth)
{
    if (depth > MAX_DEPTH)
        return lk_fail(LK_ERR_DATA, "%s has folders over %d deep; does a link lead in a circle?",
                       t->prefix, MAX_DEPTH);
    char *path = lk_format("%s%s", t->prefix, folder);
    lk_file_names inside = {0};
    lk_status status = path ? lk_file_names_in_folder(path, &inside) : LK_ERR_NOMEM;
    for (size_t i = 0; status == LK_OK && i < inside.count; i++) {
        if (lk_ends_in(inside.items[i], "/")) {
            char *inner = lk_format("%s%s", folder, inside.items[i]);
            status = inner ? add_folder(t, inner, depth + 1) : LK_ERR_NOMEM;
            free(inner);
        } else {
            status = add_file(t, folder, inside.items[i]);
        }
    }
    lk_file_names_free(&inside);
    free(path);
    return status;
}

/* Zipping a folder puts its name before all others. */
static void skip_common_folders(tree *t)
{
    for (bool is_common = t->names.count; is_common;) {
        const char *first = t->names.items[0] + t->skipped;
        size_t length = strcspn(first, SLASHES) + 1;
        for (size_t i = 0; is_common && i < t->names.count; i++) {
            const char *name = t->names.items[i] + t->skipped;
            is_common = first[length - 1] && strncmp(name, first, length) == 0 &&
                        strpbrk(name + length, SLASHES);
        }
        t->skipped += is_common ? length : 0;
    }
}

static lk_status add_members(tree *t)
{
    const char *folder = lk_zip_member(t->prefix, NULL);
    size_t length = strlen(folder);
    lk_file_names all = {0};
    lk_status status = lk_files_list_zip(&t->files, t->prefix, &all);
    for (size_t i = 0; status == LK_OK && i < all.count; i++) {
        const char *name = all.items[i];
        if (strncmp(name, folder, length) == 0 && !lk_is_hidden(name + length) &&
            !lk_ends_in(name, "/") && !lk_ends_in(name, "\\"))
            status = add_file(t, "", name + length);
    }
    lk_file_names_free(&all);
    skip_common_folders(t);
    return status;
}

/* Empty for an image that lies in no folder. */
static lk_span class_of(const tree *t, const char *name)
{
    name += t->skipped;
    const char *slash = strpbrk(name, SLASHES);
    return (lk_span){name, slash ? slash : name};
}

static int compare(const void *one, const void *other, void *album)
{
    const char *a = *(char *const *)one, *b = *(char *const *)other;
    lk_span class_a = class_of(album, a), class_b = class_of(album, b);
    int64_t size_a = class_a.end - class_a.at, size_b = class_b.end - class_b.at;
    int order = memcmp(class_a.at, class_b.at, (size_t)lk_min(size_a, size_b));
    return order ? order : size_a != size_b ? (int)(size_a - size_b) : strcmp(a, b);
}

static lk_status path_of(const tree *t, int64_t number, lk_bytes *path)
{
    path->count = 0;
    LK_TRY(lk_bytes_append(path, t->prefix, strlen(t->prefix)));
    return lk_bytes_append(path, t->names.items[number], strlen(t->names.items[number]));
}

static lk_status depend_on_files(const tree *t, lk_source *source)
{
    lk_bytes path = {0};
    lk_status status = LK_OK;
    size_t archive_length;
    if (lk_zip_member(t->prefix, &archive_length)) {
        if ((status = lk_bytes_append(&path, t->prefix, archive_length)) == LK_OK)
            lk_source_depends(source, path.items);
    } else {
        for (size_t i = 0; i < t->names.count && status == LK_OK; i++)
            if ((status = path_of(t, (int64_t)i, &path)) == LK_OK)
                lk_source_depends(source, path.items);
    }
    free(path.items);
    return status;
}

static lk_status open_tree(lk_source *source, void **album)
{
    tree *t;
    LK_TRY(LK_NEW(t, 1));
    *album = t;
    t->files = LK_FILES_INIT;
    const char *path = source->path;
    bool is_archive = !lk_is_folder(path) && !lk_zip_member(path, NULL);
    t->prefix = lk_format("%s%s", path, is_archive ? "@/" : lk_ends_in(path, "/") ? "" : "/");
    if (!t->prefix)
        return LK_ERR_NOMEM;
    LK_TRY(lk_zip_member(t->prefix, NULL) ? add_members(t) : add_folder(t, "", 0));
    if (!t->names.count)
        return lk_fail(LK_ERR_DATA, "%s: it is empty: it holds no JPEG, PNG or BMP files%s%s", path,
                       t->others ? ", but only such as " : "", t->first_other.text);
    qsort_r((void *)t->names.items, t->names.count, sizeof(char *), compare, t);
    for (size_t i = 1; i < t->names.count; i++)
        if (strcmp(t->names.items[i - 1], t->names.items[i]) == 0)
            return lk_fail(LK_ERR_DATA, "%s has two members named %s", path, t->names.items[i]);
    return depend_on_files(t, source);
}

static lk_status examine(tree *t, const lk_walk *walk, lk_bytes *path, lk_photo *photo)
{
    const char *name = t->names.items[photo->record.offset];
    photo->key = lk_span_of(name + t->skipped);
    photo->label = class_of(t, name);
    if (walk->needs_labels && !lk_span_size(photo->label))
        return lk_fail(LK_ERR_DATA, "it has no class; move it into the folder of one");
    if (!walk->indexer)
        return LK_OK;
    LK_TRY(path_of(t, photo->record.offset, path));
    return lk_files_measure(&t->files, path->items, &photo->record.extra[LK_EXTRA_BYTES]);
}

static lk_status walk_tree(void *album, lk_walk *walk)
{
    tree *t = album;
    if (t->others)
        lk_index_warn(walk->indexer,
                      "%s: files not named as JPEG, PNG or BMP are left out: %s, such as %s",
                      t->prefix, lk_count_text(t->others).text, t->first_other.text);
    lk_bytes path = {0};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && !walk->is_done && i < t->names.count; i++) {
        lk_photo photo = {{.offset = (int64_t)i}};
        status = walk->visit(walk, examine(t, walk, &path, &photo), &photo);
    }
    free(path.items);
    return status;
}

static lk_status fetch(void *album, const lk_record *record, lk_album_buffers *buffers,
                       lk_span *bytes)
{
    tree *t = album;
    LK_TRY(path_of(t, record->offset, &buffers->path));
    LK_TRY(lk_files_read(&t->files, buffers->path.items, record->extra[LK_EXTRA_BYTES],
                         &buffers->file));
    *bytes = lk_span_of_bytes(&buffers->file);
    return LK_OK;
}

static lk_phrase locate(void *album, const lk_record *record, lk_album_buffers *buffers,
                        lk_phrase *name)
{
    (void)buffers, (void)name;
    const tree *t = album;
    return lk_phrase_of("%s%s", t->prefix, t->names.items[record->offset]);
}

const lk_album_def lk_tree_album = {true, open_tree, close_tree, walk_tree, fetch, locate};

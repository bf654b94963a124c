/* A map file. A record is the span of its image's cell, and says whether that was quoted. */
#include "base/file.h"
#include "readers/images/album.h"
#include "readers/images/base64.h"
#include "readers/images/decode.h"
#include "readers/images/files.h"
#include "readers/images/map_line.h"
#include "readers/listed_path.h"
#include "readers/text/lines.h"

typedef struct map {
    lk_source *source;
    lk_blob *blob;
    char *own_folder, *image_folder;
    lk_files files;
    lk_bytes path, label, last_file; /* for walks */
} map;

static void close_map(void *album)
{
    map *m = album;
    lk_blob_close(m->blob);
    free(m->own_folder);
    free(m->image_folder);
    lk_files_free(&m->files);
    free(m->path.items);
    free(m->label.items);
    free(m->last_file.items);
    free(m);
}

static lk_status path_of(const map *m, lk_span cell, bool is_quoted, lk_bytes *path)
{
    lk_bytes plain = {0};
    lk_status status = lk_map_cell_append(cell, is_quoted, &plain);
    if (status == LK_OK)
        status = lk_listed_path(lk_span_of_bytes(&plain), m->own_folder, m->image_folder, path);
    free(plain.items);
    return status;
}

static lk_status examine(map *m, const lk_walk *walk, const lk_map_line *line, lk_photo *photo)
{
    m->label.count = m->path.count = 0;
    LK_TRY(lk_map_cell_append(line->label, line->is_label_quoted, &m->label));
    photo->label = lk_span_of_bytes(&m->label);
    if (lk_is_base64_image(line->image))
        return LK_OK;
    LK_TRY(path_of(m, line->image, line->is_image_quoted, &m->path));
    if (!walk->indexer)
        return LK_OK;
    return lk_files_measure(&m->files, m->path.items, &photo->record.extra[LK_EXTRA_BYTES]);
}

static void warn_of_heading(const map *m, const lk_walk *walk, const lk_line *line)
{
    static const char *const usual[] = {"label", "class", "path", "file", "sep="};
    lk_phrase text = lk_span_phrase(line->text);
    for (size_t i = 0; i < LK_COUNT(usual); i++)
        if (strcasestr(text.text, usual[i]) && !strpbrk(text.text, "./\\"))
            return;
    lk_index_warn(walk->indexer,
                  "%s: '%s' names no JPEG, PNG or BMP image, and is taken for a title",
                  lk_source_place(m->source, line->number).text, text.text);
}

static lk_status visit_line(map *m, lk_walk *walk, lk_map_form *form, const lk_line *text)
{
    lk_map_line line;
    lk_status status = lk_map_line_parse(form, text->text, &line);
    if (line.kind == LK_MAP_HEADING)
        warn_of_heading(m, walk, text);
    if (line.kind != LK_MAP_RECORD)
        return LK_OK;
    lk_photo photo = {{.line = text->number}, line.key, line.label};
    if (status == LK_OK) {
        photo.record.offset = text->offset + (line.image.at - text->text.at);
        photo.record.size = line.image.end - line.image.at;
        photo.record.extra[LK_EXTRA_OWN] = line.is_image_quoted;
        status = examine(m, walk, &line, &photo);
    }
    return walk->visit(walk, status, &photo);
}

static lk_status walk_map(void *album, lk_walk *walk)
{
    map *m = album;
    lk_lines lines = {m->blob, m->source->path};
    lk_map_form form = {walk->needs_labels};
    lk_status status = LK_OK;
    for (lk_line line; status == LK_OK && !walk->is_done && lk_lines_next(&lines, &line);)
        status = visit_line(m, walk, &form, &line);
    return lk_lines_finish(&lines, status);
}

/* A map that starts with base64 may be huge, and is not searched for paths at every start. */
static lk_status depend_on_image(lk_walk *walk, lk_status status, const lk_photo *photo)
{
    (void)photo;
    map *m = walk->user;
    if (status != LK_OK)
        return status == LK_ERR_DATA ? LK_OK : status;
    if (!m->path.count) {
        walk->is_done = !m->last_file.items;
        return LK_OK;
    }
    size_t length = m->path.count;
    lk_zip_member(m->path.items, &length);
    if (lk_span_equal((lk_span){m->path.items, m->path.items + length},
                      lk_span_of_bytes(&m->last_file)))
        return LK_OK;
    m->last_file.count = 0;
    LK_TRY(lk_bytes_append(&m->last_file, m->path.items, length));
    lk_source_depends(m->source, m->last_file.items);
    return LK_OK;
}

static lk_status open_map(lk_source *source, void **album)
{
    map *m;
    LK_TRY(LK_NEW(m, 1));
    *album = m;
    *m = (map){source, .files = LK_FILES_INIT};
    const char *folder = lk_get_text(source->options, "folder");
    m->own_folder = lk_path_folder(source->path);
    m->image_folder = folder ? lk_path_join(source->root, folder) : lk_path_folder(source->path);
    if (!m->own_folder || !m->image_folder)
        return LK_ERR_NOMEM;
    if (lk_has_image_suffix(source->path))
        return lk_fail(LK_ERR_DATA, "%s is one image; name its folder, or a map file",
                       source->path);
    lk_source_depends(source, source->path);
    LK_TRY(lk_blob_open(source->path, LK_BLOB_TEXT, &m->blob));
    return walk_map(m, &(lk_walk){depend_on_image, m});
}

static lk_status read_cell(const map *m, const lk_record *record, lk_album_buffers *buffers,
                           lk_span *cell)
{
    LK_TRY(lk_blob_read(m->blob, record->offset, record->size, &buffers->text, &cell->at));
    cell->end = cell->at + record->size;
    buffers->path.count = 0;
    return lk_is_base64_image(*cell)
               ? LK_OK
               : path_of(m, *cell, record->extra[LK_EXTRA_OWN], &buffers->path);
}

static lk_status fetch(void *album, const lk_record *record, lk_album_buffers *buffers,
                       lk_span *bytes)
{
    map *m = album;
    lk_span cell;
    LK_TRY(read_cell(m, record, buffers, &cell));
    LK_TRY(buffers->path.count ? lk_files_read(&m->files, buffers->path.items,
                                               record->extra[LK_EXTRA_BYTES], &buffers->file)
                               : lk_base64_decode(cell, &buffers->file));
    *bytes = lk_span_of_bytes(&buffers->file);
    return LK_OK;
}

static lk_phrase locate(void *album, const lk_record *record, lk_album_buffers *buffers,
                        lk_phrase *name)
{
    const map *m = album;
    lk_span cell;
    if (record->size && read_cell(m, record, buffers, &cell) == LK_OK && buffers->path.count)
        *name = lk_phrase_of("%s", buffers->path.items);
    return lk_source_place(m->source, record->line);
}

const lk_album_def lk_map_album = {false, open_map, close_map, walk_map, fetch, locate};

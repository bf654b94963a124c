#include "readers/images/tar.h"

#include "readers/images/decode.h"
#include "readers/images/files.h"

#include <archive.h>
#include <archive_entry.h>
#include <strings.h>

enum { BLOCK = 512, READ_SIZE = 8 * BLOCK, LONGEST_LABEL = 4096 };

typedef struct reader {
    const lk_tar *tar;
    lk_walk *walk;
    struct archive *archive;
    int64_t at;        /* where libarchive reads next */
    lk_status of_blob; /* the failure behind one of libarchive's */
    lk_bytes block, text;

    /* The sample so far. */
    lk_bytes key, label;
    lk_record image;
    int members, images;
    lk_error fault;
} reader;

static la_ssize_t on_read(struct archive *archive, void *user, const void **bytes)
{
    (void)archive;
    reader *r = user;
    int64_t size = lk_min(READ_SIZE, r->tar->size - r->at);
    const char *found = NULL;
    r->of_blob = lk_blob_read(r->tar->blob, r->tar->start + r->at, size, &r->block, &found);
    *bytes = found;
    r->at += size;
    return r->of_blob == LK_OK ? size : ARCHIVE_FATAL;
}

static la_int64_t on_skip(struct archive *archive, void *user, la_int64_t wanted)
{
    (void)archive;
    reader *r = user;
    int64_t size = lk_min(wanted, r->tar->size - r->at);
    r->at += size;
    return size;
}

static lk_status check_sample(const reader *r)
{
    const char *image = r->tar->image;
    if (r->fault.status != LK_OK)
        return lk_error_raise(&r->fault);
    if (r->images != 1 && image)
        return lk_fail(LK_ERR_DATA, "it has %d members that end in .%s", r->images, image);
    if (r->images != 1)
        return lk_fail(LK_ERR_DATA, "it has %d images%s", r->images,
                       r->images ? "; choose one with 'image_member'" : "");
    if (r->walk->needs_labels && !r->label.count)
        return lk_fail(LK_ERR_DATA, "it has no label in a member that ends in .%s", r->tar->label);
    return LK_OK;
}

static lk_status end_sample(reader *r)
{
    if (!r->members)
        return LK_OK;
    lk_photo photo = {r->image, lk_span_of_bytes(&r->key), lk_span_of_bytes(&r->label)};
    photo.record.extra[LK_EXTRA_OWN] = r->tar->number;
    lk_status status = check_sample(r);
    if (status != LK_OK) {
        status = lk_fail_context(status, "the sample %s", lk_span_phrase(photo.key).text);
        photo.record.offset = 0; /* so that no member is named as well */
    }
    status = r->walk->visit(r->walk, status, &photo);
    r->members = r->images = 0;
    r->key.count = r->label.count = 0;
    r->image = (lk_record){0};
    r->fault.status = LK_OK;
    return status;
}

static lk_status take_label(reader *r, int64_t offset, int64_t size)
{
    if (size > LONGEST_LABEL || r->label.count)
        return lk_fail(LK_ERR_DATA, "its .%s must be one label, of up to %d bytes", r->tar->label,
                       LONGEST_LABEL);
    const char *text;
    LK_TRY(lk_blob_read(r->tar->blob, offset, size, &r->text, &text));
    lk_span label = lk_span_trimmed((lk_span){text, text + size});
    return lk_bytes_append(&r->label, label.at, lk_span_size(label));
}

/* `dot` starts the ending. */
static lk_status take_member(reader *r, struct archive_entry *entry, const char *dot)
{
    bool is_image = r->tar->image ? !strcasecmp(dot + 1, r->tar->image) : lk_has_image_suffix(dot);
    bool is_label = r->walk->needs_labels && strcasecmp(dot + 1, r->tar->label) == 0;
    if (!is_image && !is_label)
        return LK_OK;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) ||
        archive_entry_sparse_count(entry))
        return lk_fail(LK_ERR_DATA,
                       "its %s is a link or sparse; have tar --dereference --hard-dereference",
                       lk_span_phrase(lk_span_of(dot)).text);
    int64_t offset = r->tar->start + archive_filter_bytes(r->archive, 0);
    int64_t size = archive_entry_size(entry);
    if (is_label)
        return take_label(r, offset, size);
    r->images++;
    r->image = (lk_record){offset, size};
    return lk_check_image_bytes((uint64_t)size);
}

static lk_status add_member(reader *r, struct archive_entry *entry)
{
    const char *name = archive_entry_pathname(entry);
    if (archive_entry_size(entry) > r->tar->size - archive_filter_bytes(r->archive, 0))
        return lk_fail_at(LK_ERR_DATA, r->tar->path, "it is truncated within its member %s",
                          lk_span_phrase(lk_span_of(name ? name : "")).text);
    if (!name || archive_entry_filetype(entry) == AE_IFDIR || lk_is_hidden(name))
        return LK_OK;
    const char *slash = strrchr(name, '/'), *dot = strchr(slash ? slash : name, '.');
    if (!dot || strncmp(name, "__", 2) == 0) /* WebDataset keeps such names for notes */
        return LK_OK;
    lk_span key = {strncmp(name, "./", 2) == 0 ? name + 2 : name, dot};
    if (!lk_span_equal(key, lk_span_of_bytes(&r->key))) {
        LK_TRY(end_sample(r));
        LK_TRY(lk_bytes_append(&r->key, key.at, lk_span_size(key)));
    }
    r->members++;
    lk_status status = take_member(r, entry, dot);
    if (status == LK_ERR_DATA)
        lk_error_keep(&r->fault, status);
    return status == LK_ERR_DATA ? LK_OK : status;
}

static lk_status refuse(const reader *r)
{
    const char *cause = archive_error_string(r->archive);
    LK_TRY(r->of_blob);
    return lk_fail_at(LK_ERR_DATA, r->tar->path, "it is truncated, damaged or no tar file: %s",
                      cause ? cause : "");
}

static lk_status read_members(reader *r)
{
    archive_read_support_format_tar(r->archive);
    if (archive_read_open2(r->archive, r, NULL, on_read, on_skip, NULL) != ARCHIVE_OK)
        return refuse(r);
    while (!r->walk->is_done) {
        struct archive_entry *entry;
        int result = archive_read_next_header(r->archive, &entry);
        if (result == ARCHIVE_EOF && archive_read_header_position(r->archive) >= r->tar->size)
            return lk_fail_at(LK_ERR_DATA, r->tar->path,
                              "it is truncated: the mark that ends a tar file is missing");
        if (result == ARCHIVE_EOF)
            return end_sample(r);
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN) /* which a name's encoding earns */
            return refuse(r);
        LK_TRY(add_member(r, entry));
    }
    return LK_OK;
}

lk_status lk_tar_walk(const lk_tar *tar, lk_walk *walk)
{
    reader r = {tar, walk, archive_read_new()};
    if (!r.archive)
        return lk_fail(LK_ERR_NOMEM, "there is no memory to read a tar file");
    lk_status status = read_members(&r);
    archive_read_free(r.archive);
    free(r.block.items);
    free(r.text.items);
    free(r.key.items);
    free(r.label.items);
    return status;
}

/* Opening a blob: in place, as a copy, or unpacked. */
#include "base/encoding.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "readers/cache.h"

#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { PIECE = 1 << 18 };

typedef struct unpacker {
    gzFile stream; /* zlib passes what is not gzip through, so this also serves a pipe */
    lk_transcoder *transcoder;
    lk_bytes piece, utf8;
} unpacker;

static lk_status check_stream(gzFile stream)
{
    int error;
    const char *cause = gzerror(stream, &error);
    if (error == Z_OK)
        return LK_OK;
    if (error == Z_ERRNO)
        return lk_fail(LK_ERR_IO, "cannot read it: %s", cause);
    return lk_fail(LK_ERR_DATA, "its gzip data are %s; fetch or write the file again",
                   error == Z_BUF_ERROR ? "truncated" : "damaged");
}

static lk_status pass_on(unpacker *u, size_t size, lk_blob *out)
{
    if (!u->transcoder)
        return lk_blob_append(out, u->piece.items, size);
    u->utf8.count = 0;
    LK_TRY(lk_transcode(u->transcoder, u->piece.items, size, &u->utf8));
    return lk_blob_append(out, u->utf8.items, u->utf8.count);
}

static lk_status unpack_all(unpacker *u, lk_blob_kind kind, lk_blob *out)
{
    LK_TRY(LK_RESERVE(u->piece, PIECE));
    for (int got = 1, pieces = 0; got > 0; pieces = 1) {
        got = gzread(u->stream, u->piece.items, PIECE);
        LK_TRY(check_stream(u->stream));
        const char *encoding =
            pieces || kind != LK_BLOB_TEXT ? NULL : lk_wide_encoding(u->piece.items, (size_t)got);
        if (encoding)
            LK_TRY(lk_transcoder_open(encoding, &u->transcoder));
        LK_TRY(pass_on(u, (size_t)got, out));
    }
    return LK_OK;
}

/* Closes `descriptor`. */
static lk_status unpack(int descriptor, lk_blob_kind kind, lk_blob **out)
{
    unpacker u = {gzdopen(descriptor, "rb")};
    if (!u.stream) {
        close(descriptor);
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    }
    lk_status status = lk_blob_create(out);
    if (status == LK_OK)
        status = unpack_all(&u, kind, *out);
    gzclose(u.stream);
    lk_transcoder_close(u.transcoder);
    free(u.piece.items);
    free(u.utf8.items);
    return status;
}

static bool is_packed(int descriptor, lk_blob_kind kind)
{
    unsigned char head[4];
    if (kind == LK_BLOB_RAW || pread(descriptor, head, sizeof head, 0) != sizeof head)
        return false;
    return (head[0] == 0x1f && head[1] == 0x8b) ||
           (kind == LK_BLOB_TEXT && lk_wide_encoding(head, sizeof head));
}

static lk_status unpack_or_recall(int descriptor, const char *path, const struct stat *about,
                                  lk_blob_kind kind, lk_blob **out)
{
    char *real = realpath(path, NULL);
    lk_cache_key key = {lk_random_key(kind, "unpacked", real ? real : path),
                        lk_stamp_file(0, about)};
    free(real);
    /* Deflate shrinks nothing to less than a thousandth. */
    if (about->st_size > LK_LARGEST_IN_MEMORY / 1032 && (*out = lk_cache_recall(key))) {
        close(descriptor);
        return LK_OK;
    }
    LK_TRY(unpack(descriptor, kind, out));
    if (!lk_blob_is_in_memory(*out))
        lk_cache_keep(key, *out);
    return LK_OK;
}

static lk_status open_descriptor(int descriptor, const char *path, lk_blob_kind kind, lk_blob **out)
{
    struct stat about;
    bool is_file = fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode);
    if (is_file && is_packed(descriptor, kind))
        LK_TRY(unpack_or_recall(descriptor, path, &about, kind, out));
    else if (is_file && (kind == LK_BLOB_RAW || about.st_size > LK_LARGEST_IN_MEMORY))
        LK_TRY(lk_blob_adopt(descriptor, path, about.st_size, out));
    else
        LK_TRY(unpack(descriptor, kind, out));
    if (!lk_blob_size(*out))
        return lk_fail(LK_ERR_DATA, "the file is empty");
    return kind == LK_BLOB_RAW ? LK_OK : lk_blob_read_ahead(*out);
}

lk_status lk_blob_open(const char *path, lk_blob_kind kind, lk_blob **out)
{
    int descriptor;
    *out = NULL;
    LK_TRY(lk_file_open(path, &descriptor));
    lk_status status = open_descriptor(descriptor, path, kind, out);
    if (status == LK_OK)
        return LK_OK;
    lk_blob_close(*out);
    *out = NULL;
    return lk_fail_context(status, "%s", path);
}

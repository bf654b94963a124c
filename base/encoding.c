#include "base/encoding.h"

#include "base/file.h"
#include "base/span.h"
#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

struct lk_transcoder {
    iconv_t converter;
    lk_bytes pending; /* the start of a character that the last piece cut */
};

static lk_status refuse_encoding(void)
{
    return lk_fail(LK_ERR_DATA, "this is not text in a known encoding; save it as UTF-8");
}

static bool starts_with(const void *head, size_t size, const char *magic, size_t length)
{
    return size >= length && memcmp(head, magic, length) == 0;
}

const char *lk_wide_encoding(const void *head, size_t size)
{
    const char *bytes = head;
    if (starts_with(head, size, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (starts_with(head, size, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    /* With no mark, the first character tells: it is nearly always ASCII. */
    if (starts_with(head, size, "\xff\xfe", 2) || (size >= 2 && bytes[0] && !bytes[1]))
        return "UTF-16LE";
    if (starts_with(head, size, "\xfe\xff", 2) || (size >= 2 && !bytes[0] && bytes[1]))
        return "UTF-16BE";
    return NULL;
}

lk_status lk_transcoder_open(const char *encoding, lk_transcoder **out)
{
    *out = NULL;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return lk_fail(LK_ERR_DATA, "this system cannot read %s; save it as UTF-8", encoding);
    if (LK_NEW(*out, 1) != LK_OK) {
        iconv_close(converter);
        return LK_ERR_NOMEM;
    }
    (*out)->converter = converter;
    return LK_OK;
}

void lk_transcoder_close(lk_transcoder *transcoder)
{
    if (!transcoder)
        return;
    iconv_close(transcoder->converter);
    free(transcoder->pending.items);
    free(transcoder);
}

lk_status lk_transcode(lk_transcoder *transcoder, const void *piece, size_t size, lk_bytes *utf8)
{
    lk_bytes *pending = &transcoder->pending;
    if (!size)
        return pending->count ? refuse_encoding() : LK_OK;
    LK_TRY(lk_bytes_append(pending, piece, size));
    size_t room = 2 * pending->count;
    LK_TRY(LK_RESERVE(*utf8, utf8->count + room + 1));
    char *in = pending->items, *out = utf8->items + utf8->count;
    if (iconv(transcoder->converter, &in, &pending->count, &out, &room) == (size_t)-1 &&
        errno != EINVAL)
        return refuse_encoding();
    memmove(pending->items, in, pending->count);
    *out = '\0';
    utf8->count = (size_t)(out - utf8->items);
    return LK_OK;
}

size_t lk_mark_size(const void *head, size_t size)
{
    return starts_with(head, size, "\xef\xbb\xbf", 3) ? 3 : 0;
}

/* The bytes of the character at `at`, which is not ASCII; 0 if UTF-8 forbids them. */
static size_t character_size(const unsigned char *at, size_t left)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t size = 2 + (size_t)(*at >= 0xe0) + (size_t)(*at >= 0xf0);
    if (*at < 0xc0 || *at > 0xf4 || size > left)
        return 0;
    uint32_t code = *at & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    return code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

bool lk_is_utf8(const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0, step; i < size; i += step) {
        step = bytes[i] < 0x80 ? 1 : character_size(bytes + i, size - i);
        if (!step)
            return false;
    }
    return true;
}

/* Not by iconv: threads convert millions of cells, and opening a converter takes a lock. */
static lk_status append_windows_1252(lk_bytes *utf8, unsigned char byte)
{
    static const char *const unlike_latin_1[32] = {
        "€",  NULL, "‚", "ƒ", "„", "…", "†", "‡", "ˆ", "‰", "Š", "‹", "Œ", NULL, "Ž", NULL,
        NULL, "‘",  "’", "“", "”", "•", "–", "—", "˜", "™", "š", "›", "œ", NULL, "ž", "Ÿ"};
    if (byte < 0x80)
        return lk_bytes_append(utf8, &byte, 1);
    if (byte >= 0xa0)
        return lk_bytes_append(utf8, (char[]){(char)(0xc0 | byte >> 6), (char)(byte & 0xbf)}, 2);
    const char *character = unlike_latin_1[byte - 0x80];
    return character ? lk_bytes_append(utf8, character, strlen(character)) : refuse_encoding();
}

lk_status lk_append_as_utf8(lk_bytes *utf8, const char *text, size_t size)
{
    if (lk_is_utf8(text, size))
        return lk_bytes_append(utf8, text, size);
    for (size_t i = 0; i < size; i++)
        LK_TRY(append_windows_1252(utf8, (unsigned char)text[i]));
    return LK_OK;
}

static lk_status refuse_size(size_t limit)
{
    return lk_fail(LK_ERR_DATA, "the file is too large: the limit is %s",
                   lk_bytes_text((int64_t)limit).text);
}

static lk_status inflate_members(z_stream *stream, size_t limit, lk_bytes *out)
{
    for (;;) {
        unsigned char piece[1 << 14];
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        int result = inflate(stream, Z_NO_FLUSH);
        stream->next_out = NULL;
        if (result != Z_OK && result != Z_STREAM_END)
            return lk_fail(LK_ERR_DATA, "its gzip data are %s; fetch or write the file again",
                           result == Z_BUF_ERROR ? "truncated" : "damaged");
        LK_TRY(lk_bytes_append(out, piece, sizeof piece - stream->avail_out));
        if (out->count > limit)
            return refuse_size(limit);
        if (result == Z_STREAM_END && !stream->avail_in)
            return LK_OK;
        if (result == Z_STREAM_END)
            inflateReset(stream);
    }
}

static lk_status unpack(const lk_bytes *text, size_t limit, lk_bytes *out)
{
    enum { GZIP_WINDOW = 16 + MAX_WBITS };
    if (text->count > UINT_MAX)
        return refuse_size(UINT_MAX);
    z_stream stream = {(const unsigned char *)text->items, (unsigned)text->count};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    lk_status status = inflate_members(&stream, limit, out);
    inflateEnd(&stream);
    return status;
}

static lk_status narrow(const lk_bytes *text, lk_bytes *out)
{
    lk_transcoder *transcoder;
    LK_TRY(lk_transcoder_open(lk_wide_encoding(text->items, text->count), &transcoder));
    lk_status status = lk_transcode(transcoder, text->items, text->count, out);
    if (status == LK_OK)
        status = lk_transcode(transcoder, NULL, 0, out);
    lk_transcoder_close(transcoder);
    return status;
}

/* Line by line, since files that were joined or edited elsewhere mix the two encodings. */
static lk_status mend_lines(const lk_bytes *text, lk_bytes *out)
{
    lk_span rest = lk_span_of_bytes(text);
    rest.at += lk_mark_size(text->items, text->count);
    do {
        lk_span line = lk_take_line(&rest);
        LK_TRY(lk_append_as_utf8(out, line.at, (size_t)(rest.at - line.at)));
    } while (rest.at < rest.end);
    return LK_OK;
}

/* Puts `made` in the place of `text`, if making it went well. */
static lk_status replace(lk_bytes *text, lk_bytes *made, lk_status status)
{
    free(status == LK_OK ? text->items : made->items);
    if (status == LK_OK)
        *text = *made;
    *made = (lk_bytes){0};
    return status;
}

lk_status lk_text_to_utf8(lk_bytes *text, size_t limit)
{
    lk_bytes made = {0};
    LK_TRY(lk_bytes_append(text, "", 0));
    if (starts_with(text->items, text->count, "\x1f\x8b", 2))
        LK_TRY(replace(text, &made, unpack(text, limit, &made)));
    if (lk_wide_encoding(text->items, text->count))
        LK_TRY(replace(text, &made, narrow(text, &made)));
    return replace(text, &made, mend_lines(text, &made));
}

lk_status lk_text_file_read(const char *path, size_t limit, lk_bytes *text)
{
    LK_TRY(lk_file_read(path, limit + (limit < SIZE_MAX), text));
    lk_status status = text->count > limit ? refuse_size(limit) : lk_text_to_utf8(text, limit);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", path);
}

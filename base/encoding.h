/* Text as people save it: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark; or else
 * Windows-1252, which holds Latin-1. */
#ifndef LK_BASE_ENCODING_H
#define LK_BASE_ENCODING_H

#include "base/memory.h"

#include <stdbool.h>

/* The name of the UTF-16 or UTF-32 that a text's first four bytes show, or NULL. */
const char *lk_wide_encoding(const void *head, size_t size);

/* Turns such a text into UTF-8, piece by piece. A byte-order mark stays one. */
typedef struct lk_transcoder lk_transcoder;

lk_status lk_transcoder_open(const char *encoding, lk_transcoder **out);
void lk_transcoder_close(lk_transcoder *transcoder);

/* Appends to `utf8`. A piece may end inside a character; an empty one ends the text. */
lk_status lk_transcode(lk_transcoder *transcoder, const void *piece, size_t size, lk_bytes *utf8);

/* The size of the UTF-8 byte-order mark that starts a text: 3 or 0. */
size_t lk_mark_size(const void *head, size_t size);

bool lk_is_utf8(const char *text, size_t size);

/* Appends a line or a name as UTF-8. If it is not that already, it is Windows-1252. */
lk_status lk_append_as_utf8(lk_bytes *utf8, const char *text, size_t size);

/* Rewrites all of a file's bytes, which may be gzip, as UTF-8 with no byte-order mark. It refuses
 * to unpack more than `limit` bytes. */
lk_status lk_text_to_utf8(lk_bytes *text, size_t limit);

/* Reads a file of up to `limit` bytes that way. The caller frees `text`, even after a failure. */
lk_status lk_text_file_read(const char *path, size_t limit, lk_bytes *text);

#endif

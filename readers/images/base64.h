/* Image files that are written out in base64. */
#ifndef LK_READERS_IMAGES_BASE64_H
#define LK_READERS_IMAGES_BASE64_H

#include "base/span.h"

/* Whether a text starts as the base64 of a JPEG, PNG or BMP file does, or as a data: URL. */
bool lk_is_base64_image(lk_span text);

/* Replaces `bytes`. It takes the alphabet for URLs too, and needs no padding. */
lk_status lk_base64_decode(lk_span text, lk_bytes *bytes);

#endif

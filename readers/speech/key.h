/* The key by which an utterance's features meet its labels. */
#ifndef LK_READERS_SPEECH_KEY_H
#define LK_READERS_SPEECH_KEY_H

#include "base/span.h"

/* Replaces `key` with a file's name in UTF-8, without its extension, and without a leading pattern
 * for any folder. */
lk_status lk_utterance_key(lk_span name, bool keeps_folders, lk_bytes *key);

#endif

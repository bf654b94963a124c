/* Paths as lists of files have them: in any encoding, and perhaps written on Windows. */
#ifndef LK_READERS_LISTED_PATH_H
#define LK_READERS_LISTED_PATH_H

#include "base/span.h"

/* Appends it as UTF-8, with slashes for its backslashes. */
lk_status lk_append_path(lk_bytes *to, lk_span path);

/* Replaces `path` with where the file is. A relative one starts at `folder`, and a leading "..."
 * stands for `list_folder`. */
lk_status lk_listed_path(lk_span listed, const char *list_folder, const char *folder,
                         lk_bytes *path);

#endif

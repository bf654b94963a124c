/* Files: whole reads, and writes that happen wholly or not at all. */
#ifndef LK_BASE_FILE_H
#define LK_BASE_FILE_H

#include "base/memory.h"

#include <stdbool.h>

/* Appends up to `limit` bytes of a file. A missing one gets a hint from its neighbours' names. */
lk_status lk_file_read(const char *path, size_t limit, lk_bytes *contents);

/* Opens a file to read, with lk_file_read()'s messages. */
lk_status lk_file_open(const char *path, int *descriptor);

lk_status lk_file_write_all(int descriptor, const char *path, const void *data, size_t size);

/* Writes beside `path`, syncs, and renames into place. */
lk_status lk_file_replace(const char *path, const void *data, size_t size);

/* Creates a folder, and those above it. */
lk_status lk_folder_create(const char *path);

bool lk_is_folder(const char *path);

/* These return a string for free(), or NULL with the failure recorded. */
char *lk_path_folder(const char *path);
char *lk_path_join(const char *folder, const char *path); /* `path` itself if it is absolute */

#endif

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

/* A file that is written beside its path, and takes its place only when it is complete. Starts
 * zeroed. */
typedef struct lk_draft {
    char *path, *own_path;
    int descriptor; /* which can read too */
} lk_draft;

lk_status lk_draft_open(lk_draft *draft, const char *path);
lk_status lk_draft_write(const lk_draft *draft, const void *data, size_t size);

/* Syncs and renames it if `status` is LK_OK, and otherwise removes it. It need not have opened.
 * Returns the first failure. */
lk_status lk_draft_close(lk_draft *draft, lk_status status);

/* Writes beside `path`, syncs, and renames into place. */
lk_status lk_file_replace(const char *path, const void *data, size_t size);

/* Creates a folder, and those above it. */
lk_status lk_folder_create(const char *path);

bool lk_is_folder(const char *path);

/* In any letter case. */
bool lk_ends_in(const char *name, const char *suffix);

/* These return a string for free(), or NULL with the failure recorded. */
char *lk_path_folder(const char *path);
char *lk_path_join(const char *folder, const char *path); /* `path` itself if it is absolute */

/* A path within the user's cache for Lockstep, for free(). NULL if there is no place for one. */
char *lk_cache_path(const char *below);

#endif

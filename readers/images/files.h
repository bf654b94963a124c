/* The files of images, by path. "ARCHIVE.zip@/NAME" is a member of a zip file. */
#ifndef LK_READERS_IMAGES_FILES_H
#define LK_READERS_IMAGES_FILES_H

#include "readers/images/names.h"

#include <pthread.h>

/* Zip files that are open and idle. A handle serves one thread at a time, so threads that meet in
 * one archive open it again. */
typedef struct lk_files {
    pthread_mutex_t lock;
    LK_LIST(struct lk_open_zip) idle; /* the least recently used first */
} lk_files;

#define LK_FILES_INIT ((lk_files){PTHREAD_MUTEX_INITIALIZER})

void lk_files_free(lk_files *files);

/* The member's name within a path, or NULL if it has none. `*archive_length` may be NULL. */
const char *lk_zip_member(const char *path, size_t *archive_length);

/* Adds the names of all members of the archive that a member's path names. */
lk_status lk_files_list_zip(lk_files *files, const char *path, lk_file_names *names);

/* Any thread may call these. A failure's message does not name the image. */
lk_status lk_files_measure(lk_files *files, const char *path, int64_t *size);
/* Replaces `contents`. It fails if the file no longer has that size. */
lk_status lk_files_read(lk_files *files, const char *path, int64_t size, lk_bytes *contents);

/* Refuses an image's file that passes the limit. */
lk_status lk_check_image_bytes(uint64_t size);

#endif

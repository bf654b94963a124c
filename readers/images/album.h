/* An album is where a source's images lie: a map file, a tree of folders, or tar shards. */
#ifndef LK_READERS_IMAGES_ALBUM_H
#define LK_READERS_IMAGES_ALBUM_H

#include "base/span.h"
#include "readers/source.h"

/* What a record's `extra` holds. */
enum {
    LK_EXTRA_LABEL, /* the source's to fill in */
    LK_EXTRA_BYTES, /* of the image's file, if the walk has an indexer */
    LK_EXTRA_OWN,   /* the album's to use */
};

/* Its text lasts only for the visit. */
typedef struct lk_photo {
    lk_record record;
    lk_span key, label; /* either may be empty */
} lk_photo;

typedef struct lk_walk lk_walk;
struct lk_walk {
    /* With LK_ERR_DATA, the record is bad, as the latest message says; that has no place yet. */
    lk_status (*visit)(lk_walk *walk, lk_status status, const lk_photo *photo);
    void *user;
    lk_indexer *indexer; /* NULL if only the labels matter */
    bool needs_labels;
    bool is_done; /* a visit may set it */
};

/* One thread's. Starts zeroed. */
typedef struct lk_album_buffers {
    lk_bytes file, text, path;
} lk_album_buffers;

typedef struct lk_album_def {
    bool labels_are_names; /* even those that look like numbers */

    /* close() follows, even after a failure, unless `*album` stays NULL. */
    lk_status (*open)(lk_source *source, void **album);
    void (*close)(void *album);
    lk_status (*walk)(void *album, lk_walk *walk);

    /* These two serve any thread. `*bytes` lasts until the buffers' next use. */
    lk_status (*fetch)(void *album, const lk_record *record, lk_album_buffers *buffers,
                       lk_span *bytes);
    /* Gives the record's place, and any name of its image that the place does not say. */
    lk_phrase (*locate)(void *album, const lk_record *record, lk_album_buffers *buffers,
                        lk_phrase *name);
} lk_album_def;

extern const lk_album_def lk_map_album, lk_tree_album, lk_shards_album;

/* Whether a path names tar shards: one, a pattern, or a folder that has them and no folders. */
bool lk_names_shards(const char *path);

#endif

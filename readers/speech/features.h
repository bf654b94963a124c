/* HTK's files of features: a header of 12 bytes, and then frames, in either byte order. */
#ifndef LK_READERS_SPEECH_FEATURES_H
#define LK_READERS_SPEECH_FEATURES_H

#include "readers/blob.h"

typedef struct lk_feature_header {
    int64_t frames, width;
    int64_t period; /* in units of 100 ns */
    int64_t kind;   /* without the flags that only say how it is stored */
    bool is_big_endian, is_compressed;
} lk_feature_header;

/* One file at a time. Starts zeroed. */
typedef struct lk_features {
    char *path;
    lk_blob *blob;
    lk_feature_header header;
    lk_bytes stored;
    LK_LIST(float) scales; /* of a compressed file: a factor for each value, and then an offset */
    LK_LIST(float) values;
} lk_features;

/* Does nothing if that file is the one that is open. Messages name the path. */
lk_status lk_features_open(lk_features *features, const char *path);

/* Leaves frames, which the file must have, in `values`. */
lk_status lk_features_read(lk_features *features, int64_t first, int64_t count);

void lk_features_free(lk_features *features);

#endif

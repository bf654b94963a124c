#include "readers/source.h"

#include "base/hash.h"
#include "readers/cache.h"

#include <inttypes.h>

lk_status lk_source_open_blob(lk_source *source, lk_blob_kind kind)
{
    lk_source_depends(source, source->path);
    LK_TRY(lk_blob_open(source->path, kind, &source->blob));
    source->bytes = lk_max(source->bytes, lk_blob_size(source->blob));
    return LK_OK;
}

void lk_source_depends(lk_source *source, const char *path)
{
    enum { LEAST_COST = 32 << 10 }; /* opening a file takes as long as reading so much */
    struct stat about = {0};
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode))
        source->is_fleeting = true;
    source->stamp = lk_stamp_file(lk_random_key(source->stamp, "file", path), &about);
    source->bytes = lk_size_add(source->bytes, lk_max(about.st_size, LEAST_COST));
}

lk_phrase lk_source_place(const lk_source *source, int64_t line)
{
    if (!source->path)
        return lk_phrase_of("the %s source", source->format->name);
    return line ? lk_phrase_of("%s:%" PRId64, source->path, line)
                : lk_phrase_of("%s", source->path);
}

#include "readers/listed_path.h"

#include "base/encoding.h"
#include "base/file.h"

lk_status lk_append_path(lk_bytes *to, lk_span path)
{
    size_t start = to->count;
    LK_TRY(lk_append_as_utf8(to, path.at, lk_span_size(path)));
    for (size_t i = start; i < to->count; i++)
        if (to->items[i] == '\\')
            to->items[i] = '/';
    return LK_OK;
}

lk_status lk_listed_path(lk_span listed, const char *list_folder, const char *folder,
                         lk_bytes *path)
{
    if (lk_span_size(listed) > 3 && memcmp(listed.at, "...", 3) == 0 &&
        strchr("/\\", listed.at[3])) {
        folder = list_folder;
        listed.at += 4;
    } else if (lk_span_size(listed) && *listed.at == '/') {
        folder = ".";
    }
    path->count = 0;
    if (strcmp(folder, ".") != 0) {
        LK_TRY(lk_bytes_append(path, folder, strlen(folder)));
        LK_TRY(lk_bytes_append(path, "/", !lk_ends_in(folder, "/")));
    }
    return lk_append_path(path, listed);
}

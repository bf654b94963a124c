#include "readers/speech/key.h"

#include "readers/listed_path.h"

static bool is_separator(char c)
{
    return c == '/' || c == '\\';
}

lk_status lk_utterance_key(lk_span name, bool keeps_folders, lk_bytes *key)
{
    const char *base = name.end;
    while (base > name.at && !is_separator(base[-1]))
        base--;
    const char *dot = memrchr(base, '.', (size_t)(name.end - base));
    if (!keeps_folders)
        name.at = base;
    else if (lk_span_size(name) > 1 && name.at[0] == '*' && is_separator(name.at[1]))
        name.at += 2;
    key->count = 0;
    return lk_append_path(key, (lk_span){name.at, dot && dot > base ? dot : name.end});
}

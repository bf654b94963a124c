#include "readers/speech/states.h"

#include "base/encoding.h"

#include <inttypes.h>

enum { LARGEST_LIST = 64 << 20 };

int64_t lk_states_find(const lk_states *states, lk_span name)
{
    const lk_span *found = lk_table_get(&states->by_name, name.at, lk_span_size(name));
    return found ? found - states->names.items : -1;
}

static lk_status add_state(lk_states *states, lk_span line, int64_t most)
{
    lk_span name = lk_take_word(&line);
    if (!lk_span_size(name))
        return LK_OK;
    if (lk_span_size(lk_take_word(&line)))
        return lk_fail(LK_ERR_DATA, "a line must hold one name, and nothing else");
    if (lk_states_find(states, name) >= 0)
        return lk_fail(LK_ERR_DATA, "the state '%s' is listed twice", lk_span_phrase(name).text);
    if ((int64_t)states->names.count == most)
        return lk_fail(LK_ERR_DATA, "it has more states than the input's %" PRId64 " classes",
                       most);
    lk_span *own = &states->names.items[states->names.count++];
    *own = name;
    return lk_table_put(&states->by_name, name.at, lk_span_size(name), own);
}

lk_status lk_states_read(const char *path, int64_t most, lk_states *states)
{
    LK_TRY(lk_text_file_read(path, LARGEST_LIST, &states->text));
    /* The table points into the names, so they must not move. */
    LK_TRY(LK_RESERVE(states->names, (size_t)lk_min(most, (int64_t)states->text.count / 2 + 1)));
    lk_span rest = lk_span_of_bytes(&states->text);
    for (int64_t line = 1; lk_span_size(rest); line++) {
        lk_status status = add_state(states, lk_take_line(&rest), most);
        if (status != LK_OK)
            return lk_fail_context_at(status, lk_phrase_of("%s:%" PRId64, path, line).text,
                                      "the state list");
    }
    return states->names.count ? LK_OK : lk_fail(LK_ERR_DATA, "%s: it lists no states", path);
}

void lk_states_free(lk_states *states)
{
    free(states->text.items);
    free(states->names.items);
    lk_table_free(&states->by_name);
}

#include "readers/speech/segment.h"

#include "base/number.h"

#include <inttypes.h>

static bool read_time(lk_span word, int64_t *time)
{
    return lk_scan_integer(word.at, time) == word.end && *time >= 0 && *time < LK_TOO_LARGE;
}

lk_status lk_segment_parse(lk_span line, bool is_numbered, lk_segment *segment)
{
    lk_span rest = line, first = lk_take_word(&rest), second = lk_take_word(&rest);
    *segment = (lk_segment){lk_span_size(second) > 0, .label = first};
    if (!segment->is_timed)
        return LK_OK;
    segment->label = lk_take_word(&rest);
    if (!read_time(first, &segment->start) || !read_time(second, &segment->end) ||
        !lk_span_size(segment->label))
        return lk_fail(LK_ERR_DATA,
                       "'%s' is no segment; write START END LABEL, with whole numbers of frames or "
                       "of 100 ns",
                       lk_span_phrase(line).text);
    if (segment->end < segment->start)
        return lk_fail(LK_ERR_DATA, "this segment ends at %" PRId64 ", before it starts",
                       segment->end);
    if (!is_numbered)
        return LK_OK;
    lk_span fourth = lk_take_word(&rest);
    segment->label = lk_span_size(fourth) ? fourth : segment->label;
    if (lk_span_size(lk_take_word(&rest)))
        return lk_fail(LK_ERR_DATA, "this segment has more than START END [STATE] CLASS; to read "
                                    "its third column as a name, give the list of 'states'");
    return LK_OK;
}

#include "readers/streams.h"

lk_status lk_streams_check(lk_attr *options)
{
    const lk_attr *fields = lk_attr_get(options, "fields");
    for (size_t i = 0; fields && i < fields->children.count; i++) {
        const lk_attr *stream = fields->children.items[i];
        if (!stream->text || stream->kind == LK_ATTR_NULL)
            return lk_fail_at(LK_ERR_ARGUMENT, stream->place,
                              "'%s' is %s, but must be the name of a stream in the file",
                              stream->key, lk_attr_phrase(stream).text);
    }
    return LK_OK;
}

const char *lk_stream_of(const lk_source *source, size_t field)
{
    const char *name = source->fields[field]->name;
    const lk_attr *stream = lk_attr_get(lk_attr_get(source->options, "fields"), name);
    return stream ? stream->text : name;
}

/* The option `fields` of CNTK's formats: which of a file's streams feeds each input. */
#ifndef LK_READERS_STREAMS_H
#define LK_READERS_STREAMS_H

#include "readers/source.h"

lk_status lk_streams_check(lk_attr *options);

const char *lk_stream_of(const lk_source *source, size_t field);

#endif

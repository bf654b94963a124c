/* Native model files (docs/formats.md). */
#ifndef LK_FORMATS_MODEL_H
#define LK_FORMATS_MODEL_H

#include "base/memory.h"
#include "lockstep/model.h"

/* Saves the graph under all `count` roots. The last `output_count` of them are its outputs. */
lk_status lk_model_write(const lk_var roots[], size_t count, size_t output_count, const char *path);

/* Takes `bytes` over. `path` is for messages. */
lk_status lk_model_parse(const char *path, lk_bytes *bytes, lk_graph **out);

#endif

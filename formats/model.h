/* Model files (docs/models.md), and the native format (docs/formats.md). */
#ifndef LK_FORMATS_MODEL_H
#define LK_FORMATS_MODEL_H

#include "formats/importer.h"
#include "lockstep/model.h"

/* Saves the graph under all `count` roots. The last `output_count` of them are its outputs. */
lk_status lk_model_write(const lk_var roots[], size_t count, size_t output_count, const char *path);

/* All of a loaded model's graph, as the bytes of a native file, for free(). */
lk_status lk_model_encode(const lk_graph *model, lk_bytes *bytes);

/* Builds a model of any format. `name` is for messages. */
lk_status lk_model_import(const char *name, const lk_import *import, lk_graph **out);

/* Likewise from a file, which gives the import its bytes and its folder. */
lk_status lk_model_read(const char *path, lk_import import, lk_graph **out);

#endif

/* Weights by name, as a PyTorch state_dict has them. */
#ifndef LK_FORMATS_WEIGHTS_H
#define LK_FORMATS_WEIGHTS_H

#include "base/log.h"
#include "base/options.h"
#include "graph/graph.h"

#define LK_RENAME_OPTION                                                                  \
    {                                                                                     \
        "rename", LK_OPTION_MAP, "{}", "for a start of the file's names, the model's own" \
    }
#define LK_WEIGHTS_OPTIONS \
    {"strict", LK_OPTION_BOOL, "true", "whether the names must be the same"}, LK_RENAME_OPTION

/* Both work on the parameters under `roots`, and take checked options. */

/* From the bytes of a safetensors file. Nothing changes after a failure. */
lk_status lk_weights_take(const lk_vars *roots, const char *bytes, size_t size,
                          const lk_attr *options, const lk_log *log);
lk_status lk_weights_read(const lk_vars *roots, const char *path, const lk_attr *options,
                          const lk_log *log);
lk_status lk_weights_write(const lk_vars *roots, const char *path, const lk_attr *options);

#endif

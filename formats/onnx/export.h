/* ONNX export (docs/models.md#onnx-export). */
#ifndef LK_FORMATS_ONNX_EXPORT_H
#define LK_FORMATS_ONNX_EXPORT_H

#include "base/options.h"
#include "formats/signature.h"

#define LK_EXPORT_OPTIONS                                                                    \
    {"lengths", LK_OPTION_BOOL, "false", "each sequence axis gets an input of its lengths"}, \
        {"indices", LK_OPTION_BOOL, "false", "an input with classes takes their indices"},   \
    {                                                                                        \
        "external_data", LK_OPTION_BOOL, "false", "the weights go into a file of their own"  \
    }

/* `options` are checked. */
lk_status lk_export_onnx(const lk_signature *signature, const lk_attr *options, const char *path);

#endif

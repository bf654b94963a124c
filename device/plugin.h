/* Private plug-ins: the code that needs a vendor's libraries, loaded only when it is wanted.
 *
 * A plug-in lies beside the library, and exports one function. It carries its own copy of the pure
 * helpers of base/ and device/, and records its failures through the library. */
#ifndef LK_DEVICE_PLUGIN_H
#define LK_DEVICE_PLUGIN_H

#include "base/error.h"

typedef struct lk_plugin_host {
    void (*error_set)(const char *place, const char *format, ...);
    void (*error_add_context)(const char *place, const char *format, ...);
} lk_plugin_host;

/* Returns the plug-in's table, or NULL if `build_id` is not its own. */
typedef const void *lk_plugin_entry_fn(const char *build_id, const lk_plugin_host *host);

/* Loads lockstep-NAME.so, which then stays: CUDA's libraries do not survive unloading.
 * LK_ERR_DEVICE says which is missing, the plug-in or a library that it needs. */
lk_status lk_plugin_load(const char *name, const void **table);

/* Each plug-in defines this. */
const void *lk_plugin_table(void);

#endif

/* The plug-in's side of device/plugin.h. It stands in for base/error.c, so that a thread has one
 * latest failure, whichever side records it. */
#include "device/plugin.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const lk_plugin_host *library;

LK_API lk_plugin_entry_fn lk_plugin_entry;

const void *lk_plugin_entry(const char *build_id, const lk_plugin_host *host)
{
    if (strcmp(build_id, LK_BUILD_ID) != 0)
        return NULL;
    library = host;
    return lk_plugin_table();
}

void lk_error_set(const char *place, const char *format, ...)
{
    char text[LK_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    library->error_set(place, "%s", text);
}

void lk_error_add_context(const char *place, const char *format, ...)
{
    char text[LK_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    library->error_add_context(place, "%s", text);
}

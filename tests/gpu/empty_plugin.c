/* For plug-ins that are to be refused. */
#include "device/plugin.h"

const void *lk_plugin_table(void)
{
    return "no table";
}

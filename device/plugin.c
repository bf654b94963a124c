#include "device/plugin.h"

#include "base/file.h"
#include "base/text.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static const lk_plugin_host host = {lk_error_set, lk_error_add_context};

/* The folder of the file that holds this code: the library, or a program that links it in. */
static char *own_folder(void)
{
    Dl_info info;
    struct link_map *object = NULL;
    dladdr1(&host, &info, (void **)&object, RTLD_DL_LINKMAP);
    const char *file = object && object->l_name[0] ? object->l_name : "/proc/self/exe";
    char *real = realpath(file, NULL);
    char *folder = lk_path_folder(real ? real : file);
    free(real);
    return folder;
}

static lk_status load(const char *path, const void **table)
{
    if (access(path, F_OK) != 0)
        return lk_fail(LK_ERR_DEVICE,
                       "the plug-in %s is missing; build Lockstep where the CUDA toolkit, cuDNN "
                       "and NCCL are installed",
                       path);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!module)
        return lk_fail(LK_ERR_DEVICE,
                       "a library that %s needs is missing or unfit (%s); install it, or add its "
                       "folder to LD_LIBRARY_PATH",
                       path, dlerror());
    void *symbol = dlsym(module, "lk_plugin_entry");
    lk_plugin_entry_fn *entry;
    memcpy(&entry, &symbol, sizeof entry);
    *table = entry ? entry(LK_BUILD_ID, &host) : NULL;
    if (!*table)
        return lk_fail(LK_ERR_DEVICE,
                       "the plug-in %s is from another build of Lockstep; build and install them "
                       "together",
                       path);
    return LK_OK;
}

lk_status lk_plugin_load(const char *name, const void **table)
{
    *table = NULL;
    char *folder = own_folder();
    char *path = folder ? lk_format("%s/lockstep-%s.so", folder, name) : NULL;
    lk_status status = path ? load(path, table) : LK_ERR_NOMEM;
    free(path);
    free(folder);
    return status;
}

/* Users' plug-ins. They use only the public API, and stay loaded, since ops point into them. */
#include "lockstep/function.h"

#include "base/file.h"
#include "graph/user_ops.h"

#include <dlfcn.h>
#include <unistd.h>

typedef struct plugin {
    lk_status (*register_functions)(void);
    lk_var (*build_model)(lk_graph *graph, const char *options);
} plugin;

static lk_status load(const char *path, plugin *found)
{
    int descriptor;
    LK_TRY(lk_file_open(path, &descriptor));
    close(descriptor);
    char *exact = lk_path_join(".", path); /* a bare name would be searched for elsewhere */
    if (!exact)
        return LK_ERR_NOMEM;
    void *library = dlopen(exact, RTLD_NOW | RTLD_LOCAL);
    free(exact);
    if (!library)
        return lk_fail(LK_ERR_DATA, "cannot load the plug-in: %s", dlerror());
    void *symbols[] = {dlsym(library, "lockstep_register"), dlsym(library, "lockstep_model")};
    memcpy(&found->register_functions, &symbols[0], sizeof symbols[0]);
    memcpy(&found->build_model, &symbols[1], sizeof symbols[1]);
    if (!symbols[0] && !symbols[1])
        return lk_fail(LK_ERR_DATA, "%s defines neither lockstep_register() nor lockstep_model()",
                       path);
    lk_error_set(NULL, "lockstep_register() failed");
    lk_status status = found->register_functions ? found->register_functions() : LK_OK;
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", path);
}

lk_status lk_load_plugin(const char *path)
{
    return path ? load(path, &(plugin){0})
                : lk_fail(LK_ERR_ARGUMENT, "lk_load_plugin: the path is NULL");
}

lk_var lk_plugin_model(const char *path, lk_graph *graph, const char *options)
{
    plugin found = {0};
    lk_status status = load(path, &found);
    if (status != LK_OK)
        return lk_poison(graph, status);
    if (!found.build_model)
        return lk_reject(graph, LK_ERR_DATA,
                         "%s defines no lockstep_model(); list it under 'plugins' instead", path);
    lk_var output = found.build_model(graph, options);
    status = lk_vars_check(&output, 1);
    if (status == LK_OK && output->graph != graph)
        status = lk_fail(LK_ERR_ARGUMENT, "it must build in the graph that it is given");
    return status == LK_OK ? output : lk_poison(graph, lk_fail_context(status, "%s", path));
}

#include "device/cuda/modules.h"

#include "device/cuda/compile.h"
#include "device/cuda/map_source.h"

typedef struct lk_cuda_module {
    lk_bytes source;
    cudaLibrary_t library;
    cudaKernel_t function;
} module;

/* The runtime loads a function at its first use, and may stall the whole GPU to do so. Asking for
 * its attributes is such a use, and keeps the stall out of a step. */
static lk_status find(const lk_cuda *cuda, cudaLibrary_t library, const char *name,
                      cudaKernel_t *out)
{
    struct cudaFuncAttributes attributes;
    cudaError_t result = cudaLibraryGetKernel(out, library, name);
    if (result == cudaSuccess)
        result = cudaFuncGetAttributes(&attributes, *out);
    return lk_cuda_check(cuda, result, lk_phrase_of("loading the kernel %s", name).text);
}

lk_status lk_cuda_fixed_function(lk_cuda *cuda, const char *name, lk_dtype dtype, cudaKernel_t *out)
{
    return find(cuda, cuda->fixed_kernels,
                lk_phrase_of("lk_%s_%s", name, lk_dtype_name(dtype)).text, out);
}

static lk_status load(const lk_cuda *cuda, module *map)
{
    lk_bytes image = {0};
    lk_status status = lk_cuda_compile(map->source.items, cuda->gpu.architecture, &image);
    if (status == LK_OK)
        status = lk_cuda_check(
            cuda, cudaLibraryLoadData(&map->library, image.items, NULL, NULL, 0, NULL, NULL, 0),
            "loading a fused map");
    free(image.items);
    return status == LK_OK ? find(cuda, map->library, LK_CUDA_MAP_KERNEL, &map->function) : status;
}

static void free_module(const lk_cuda *cuda, module *map)
{
    if (map->library && !cuda->stuck)
        cudaLibraryUnload(map->library);
    free(map->source.items);
}

static cudaKernel_t already_loaded(const lk_cuda *cuda, const lk_bytes *source)
{
    for (size_t i = 0; i < cuda->modules.count; i++) {
        const module *map = &cuda->modules.items[i];
        if (map->source.count == source->count && strcmp(map->source.items, source->items) == 0)
            return map->function;
    }
    return NULL;
}

lk_status lk_cuda_map_function(lk_cuda *cuda, const lk_map *map, lk_cuda_map_args *args,
                               cudaKernel_t *out)
{
    module fresh = {0};
    lk_status status = lk_cuda_map_source(map, &fresh.source, args);
    *out = status == LK_OK ? already_loaded(cuda, &fresh.source) : NULL;
    if (status == LK_OK && !*out) {
        status = load(cuda, &fresh);
        if (status == LK_OK)
            status = LK_PUSH(cuda->modules, fresh);
        if (status == LK_OK) {
            *out = fresh.function;
            return LK_OK;
        }
    }
    free_module(cuda, &fresh);
    return status;
}

void lk_cuda_free_modules(lk_cuda *cuda)
{
    for (size_t i = 0; i < cuda->modules.count; i++)
        free_module(cuda, &cuda->modules.items[i]);
    free(cuda->modules.items);
}

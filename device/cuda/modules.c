#include "device/cuda/modules.h"

#include "device/cuda/compile.h"

typedef struct lk_cuda_module {
    char *source;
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

static lk_status load(const lk_cuda *cuda, module *m)
{
    lk_bytes image = {0};
    lk_status status = lk_cuda_compile(m->source, cuda->gpu.architecture, &image);
    if (status == LK_OK)
        status = lk_cuda_check(
            cuda, cudaLibraryLoadData(&m->library, image.items, NULL, NULL, 0, NULL, NULL, 0),
            "loading a generated kernel");
    free(image.items);
    return status == LK_OK ? find(cuda, m->library, LK_CUDA_GENERATED, &m->function) : status;
}

static void free_module(const lk_cuda *cuda, module *m)
{
    if (m->library && !cuda->stuck)
        cudaLibraryUnload(m->library);
    free(m->source);
}

lk_status lk_cuda_generated_function(lk_cuda *cuda, const char *source, cudaKernel_t *out)
{
    for (size_t i = 0; i < cuda->modules.count; i++) {
        if (strcmp(cuda->modules.items[i].source, source) == 0) {
            *out = cuda->modules.items[i].function;
            return LK_OK;
        }
    }
    module fresh = {lk_format("%s", source)};
    lk_status status = fresh.source ? load(cuda, &fresh) : LK_ERR_NOMEM;
    if (status == LK_OK)
        status = LK_PUSH(cuda->modules, fresh);
    if (status == LK_OK)
        *out = fresh.function;
    else
        free_module(cuda, &fresh);
    return status;
}

void lk_cuda_free_modules(lk_cuda *cuda)
{
    for (size_t i = 0; i < cuda->modules.count; i++)
        free_module(cuda, &cuda->modules.items[i]);
    free(cuda->modules.items);
}

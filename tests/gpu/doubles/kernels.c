/* Loading and launching kernels: what runs is their source, compiled for the host. */
#include "tests/gpu/doubles/grid.h"
#include "tests/gpu/doubles/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
} fatbin_header;

typedef struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t bytes;
    uint32_t unused[3], architecture;
} fatbin_entry;

/* A cubin serves later minor versions, and PTX all later versions. */
static bool serves_card(const char *fatbin)
{
    enum { PTX = 1 };
    fatbin_header header;
    fatbin_entry entry;
    memcpy(&header, fatbin, sizeof header);
    uint32_t card = (uint32_t)double_architecture(double_current_card());
    for (uint64_t at = 0; header.magic == 0xBA55ED50 && at < header.bytes;
         at += entry.header_bytes + entry.bytes) {
        memcpy(&entry, fatbin + header.header_bytes + at, sizeof entry);
        if (entry.architecture <= card &&
            (entry.kind == PTX ? !double_fault("no-jit") : entry.architecture / 10 == card / 10))
            return true;
    }
    return false;
}

static void *open_image(const double_image *image)
{
    char path[] = DOUBLE_FOLDER "/kernel-XXXXXX";
    int file = mkstemp(path);
    if (file < 0)
        return NULL;
    bool whole = write(file, image + 1, image->bytes) == (ssize_t)image->bytes;
    close(file);
    void *library = whole ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    return library;
}

/* NOLINTBEGIN(readability-non-const-parameter): the signature is the runtime's */
cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                enum cudaJitOption *jitOptions, void **jitOptionsValues,
                                unsigned numJitOptions, enum cudaLibraryOption *libraryOptions,
                                void **libraryOptionValues, unsigned numLibraryOptions)
{
    double_require(!jitOptions && !jitOptionsValues && !numJitOptions && !libraryOptions &&
                       !libraryOptionValues && !numLibraryOptions,
                   "code is loaded with no options");
    double_require_no_capture();
    if (strcmp(code, DOUBLE_IMAGE_MAGIC) == 0)
        *library = open_image(code);
    else if (serves_card(code))
        *library = dlopen(DOUBLE_FOLDER "/fixed_on_host.so", RTLD_NOW);
    else
        return cudaErrorNoKernelImageForDevice;
    if (!*library)
        fprintf(stderr, "%s\n", dlerror());
    return *library ? cudaSuccess : cudaErrorInvalidKernelImage;
}
/* NOLINTEND(readability-non-const-parameter) */

cudaError_t cudaLibraryUnload(cudaLibrary_t library)
{
    double_finish_all_work();
    dlclose(library);
    return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library, const char *name)
{
    *pKernel = dlsym(library, name);
    return *pKernel ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    *attr = (struct cudaFuncAttributes){.maxThreadsPerBlock = LK_CUDA_THREADS};
    return func ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

typedef struct launch {
    double_kernel *kernel;
    unsigned blocks;
    bool backwards;
    lk_cuda_args args;
} launch;

static cudaError_t run_launch(void *payload)
{
    const launch *l = payload;
    if (double_fault("kernel-stall"))
        return cudaErrorNotReady;
    if (double_fault("kernel-crash"))
        return cudaErrorIllegalAddress;
    for (int i = 0; i < LK_CUDA_BUFFERS && l->args.buffers[i]; i++)
        double_require(double_on_device(l->args.buffers[i], 1), "a kernel gets device memory");
    double_require(!l->args.workspace || double_on_device(l->args.workspace, 1),
                   "a kernel's workspace has not been freed");
    double_run_grid(l->kernel, &l->args, l->blocks, l->backwards);
    return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args)
{
    dim3 grid = config->gridDim, block = config->blockDim;
    double_require(grid.x > 0 && grid.x <= INT32_MAX && grid.y * grid.z == 1 &&
                       block.x == LK_CUDA_THREADS && block.y * block.z == 1 &&
                       !config->dynamicSmemBytes,
                   "a grid is one row of whole blocks");
    double_require(!config->numAttrs || double_architecture(double_current_card()) >= 90,
                   "only sm_90 and later start a kernel early");
    launch l = {.blocks = grid.x, .backwards = double_is_capturing()};
    memcpy(&l.kernel, &func, sizeof func);
    memcpy(&l.args, args[0], sizeof l.args);
    double_counted.kernel_launches += !double_is_capturing();
    return double_enqueue(config->stream, run_launch, &l, sizeof l);
}

/* The few calls of NVIDIA's driver that list GPUs. They are declared here, since a build without
 * the CUDA toolkit must still be able to say what a host has. */
#include "device/gpu.h"

#include <dlfcn.h>
#include <string.h>

enum { NO_DEVICE = 100, STUB_LIBRARY = 34 };           /* CUresult */
enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76 }; /* CUdevice_attribute */

typedef struct driver {
    int (*init)(unsigned flags);
    int (*error_text)(int result, const char **text);
    int (*version)(int *version);
    int (*count)(int *count);
    int (*device)(int *device, int number);
    int (*name)(char *name, int size, int device);
    int (*bus_address)(char *address, int size, int device);
    int (*memory)(size_t *bytes, int device);
    int (*attribute)(int *value, int attribute, int device);
} driver;

static lk_status load_driver(driver *calls)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return lk_fail(LK_ERR_DEVICE, "the NVIDIA driver is not installed (%s)", dlerror());
    const struct {
        const char *name;
        void *pointer;
    } wanted[] = {
        {"cuInit", &calls->init},
        {"cuGetErrorString", &calls->error_text},
        {"cuDriverGetVersion", &calls->version},
        {"cuDeviceGetCount", &calls->count},
        {"cuDeviceGet", &calls->device},
        {"cuDeviceGetName", &calls->name},
        {"cuDeviceGetPCIBusId", &calls->bus_address},
        {"cuDeviceTotalMem_v2", &calls->memory},
        {"cuDeviceGetAttribute", &calls->attribute},
    };
    for (size_t i = 0; i < LK_COUNT(wanted); i++) {
        void *symbol = dlsym(library, wanted[i].name);
        if (!symbol)
            return lk_fail(LK_ERR_DEVICE, "the NVIDIA driver lacks %s; update it", wanted[i].name);
        memcpy(wanted[i].pointer, &symbol, sizeof symbol);
    }
    return LK_OK;
}

static lk_status check(const driver *calls, int result)
{
    if (!result)
        return LK_OK;
    if (result == STUB_LIBRARY)
        return lk_fail(LK_ERR_DEVICE, "the NVIDIA driver is not installed, or the CUDA toolkit's "
                                      "stub of it comes first in LD_LIBRARY_PATH");
    if (result == NO_DEVICE)
        return lk_fail(LK_ERR_DEVICE, "the NVIDIA driver finds no card%s",
                       getenv("CUDA_VISIBLE_DEVICES") ? " within CUDA_VISIBLE_DEVICES" : "");
    const char *text = NULL;
    calls->error_text(result, &text);
    return lk_fail(LK_ERR_DEVICE, "the NVIDIA driver failed with error %d: %s", result,
                   text ? text : "it has no name");
}

static lk_status describe(const driver *calls, lk_gpu *gpu)
{
    int device = 0, major = 0, minor = 0;
    size_t memory = 0;
    LK_TRY(check(calls, calls->version(&gpu->driver)));
    LK_TRY(check(calls, calls->device(&device, gpu->number)));
    LK_TRY(check(calls, calls->name(gpu->name, sizeof gpu->name, device)));
    LK_TRY(check(calls, calls->bus_address(gpu->bus_address, sizeof gpu->bus_address, device)));
    LK_TRY(check(calls, calls->memory(&memory, device)));
    LK_TRY(check(calls, calls->attribute(&gpu->multiprocessors, MULTIPROCESSORS, device)));
    LK_TRY(check(calls, calls->attribute(&major, MAJOR, device)));
    LK_TRY(check(calls, calls->attribute(&minor, MINOR, device)));
    gpu->memory = (int64_t)memory;
    gpu->architecture = 10 * major + minor;
    return LK_OK;
}

lk_status lk_gpu_list_all(lk_gpu_list *list)
{
    driver calls = {0};
    int count = 0;
    *list = (lk_gpu_list){0};
    LK_TRY(load_driver(&calls));
    int started = calls.init(0);
    list->driver_fails = started != NO_DEVICE && started != STUB_LIBRARY;
    LK_TRY(check(&calls, started));
    LK_TRY(check(&calls, calls.count(&count)));
    for (; list->count < lk_min(count, LK_MAX_GPUS); list->count++) {
        list->gpus[list->count] = (lk_gpu){.number = list->count};
        LK_TRY(describe(&calls, &list->gpus[list->count]));
    }
    list->driver_fails = false;
    return check(&calls, count ? 0 : NO_DEVICE);
}

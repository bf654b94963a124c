#include "tests/gpu/doubles/runtime.h"

#include <dlfcn.h>
#include <stdio.h>

double_counts double_counted;

static _Thread_local int current_card;

int double_current_card(void)
{
    return current_card;
}

void double_refuse(const char *rule)
{
    fprintf(stderr, "the GPU's test double: a rule was broken: %s\n", rule);
    abort();
}

void *double_alloc(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

void double_find_real(const char *library, const char *name, void *pointer)
{
    void *loaded = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    void *symbol = loaded ? dlsym(loaded, name) : NULL;
    if (!symbol)
        abort();
    memcpy(pointer, &symbol, sizeof symbol);
}

cudaError_t cudaSetDevice(int device)
{
    current_card = device;
    return double_architecture(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorIllegalAddress           ? "an illegal memory access was encountered"
           : error == cudaErrorNoKernelImageForDevice ? "no kernel image is available"
                                                      : "an error of the test double";
}

__attribute__((destructor)) static void write_counts(void)
{
    const char *path = getenv("LK_DOUBLE_COUNTS");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    fprintf(file, "{\"card\": %d", current_card);
#define WRITE(name) fprintf(file, ", \"" #name "\": %ld", double_counted.name);
    DOUBLE_COUNTS(WRITE)
    fprintf(file, "}\n");
    fclose(file);
}

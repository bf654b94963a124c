/* Each source goes through the real NVRTC, for the card asked for and for sm_80 and sm_90. Then the
 * host's compiler builds it, and that is what comes back in place of the cubin. */
#include "tests/gpu/doubles/runtime.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(name) DOUBLE_REAL("libnvrtc.so.13", name)

enum { MAX_OPTIONS = 16 };

/* One program is in the making at a time. */
static struct {
    char *source;
    int header_count;
    const char *const *headers, *const *names;
    double_image *image;
} latest;

/* No real NVRTC has this version, so a real GPU never finds our images in a cache. */
nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = 0;
    *minor = DOUBLE_STAMP;
    return NVRTC_SUCCESS;
}

static nvrtcResult create_real(nvrtcProgram *program)
{
    REAL(nvrtcCreateProgram);
    return real_nvrtcCreateProgram(program, latest.source, "map.cu", latest.header_count,
                                   latest.headers, latest.names);
}

/* The real library finds them by itself only on a host whose loader knows CUDA's folder. */
static void require_builtins(void)
{
    REAL(nvrtcVersion);
    int major = 0, minor = 0;
    real_nvrtcVersion(&major, &minor);
    char name[64];
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
    double_require(dlopen(name, RTLD_LAZY | RTLD_NOLOAD), "NVRTC's builtins are loaded for it");
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames)
{
    (void)name;
    require_builtins();
    free(latest.source);
    latest.source = strdup(src);
    latest.header_count = numHeaders;
    latest.headers = headers;
    latest.names = includeNames;
    return create_real(prog);
}

/* A warning fails it too. */
static nvrtcResult compile_real(nvrtcProgram program, int count, const char *const *options)
{
    REAL(nvrtcCompileProgram);
    REAL(nvrtcGetProgramLogSize);
    size_t log_size = 0;
    nvrtcResult result = real_nvrtcCompileProgram(program, count, options);
    real_nvrtcGetProgramLogSize(program, &log_size);
    return result == NVRTC_SUCCESS && log_size > 1 ? NVRTC_ERROR_COMPILATION : result;
}

static void require_compiles_for(const char *target, int count, const char *const *options)
{
    REAL(nvrtcDestroyProgram);
    const char *changed[MAX_OPTIONS];
    for (int i = 0; i < count; i++) {
        if (strcmp(options[i], target) == 0)
            return;
        changed[i] = strstr(options[i], "--gpu-architecture=") ? target : options[i];
    }
    nvrtcProgram program;
    double_require(create_real(&program) == NVRTC_SUCCESS &&
                       compile_real(program, count, changed) == NVRTC_SUCCESS,
                   "a generated kernel compiles for sm_80 and sm_90");
    real_nvrtcDestroyProgram(&program);
}

static void read_image(const char *path)
{
    FILE *file = fopen(path, "rb");
    double_require(file && fseek(file, 0, SEEK_END) == 0, "the host's compiler leaves a library");
    size_t bytes = (size_t)ftell(file);
    free(latest.image);
    latest.image = double_alloc(sizeof *latest.image + bytes);
    *latest.image = (double_image){DOUBLE_IMAGE_MAGIC, bytes};
    double_require(fseek(file, 0, SEEK_SET) == 0 &&
                       fread(latest.image + 1, 1, bytes, file) == bytes,
                   "that library can be read");
    fclose(file);
}

static void compile_for_host(void)
{
    char source[] = DOUBLE_FOLDER "/map-XXXXXX", library[sizeof source + 3];
    int file = mkstemp(source), status = -1;
    double_require(file >= 0 && dprintf(file, "%s", latest.source) > 0 && close(file) == 0,
                   "the doubles' folder can be written");
    snprintf(library, sizeof library, "%s.so", source);
    char *command[] = {DOUBLE_COMPILER, "-o", library, "-x", "c++", source, NULL};
    pid_t child;
    if (posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0)
        waitpid(child, &status, 0);
    double_require(status == 0, "a generated kernel compiles for the host");
    read_image(library);
    unlink(library);
    unlink(source);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    bool contracts = true;
    for (int i = 0; i < numOptions; i++)
        contracts &= strcmp(options[i], "--fmad=false") != 0;
    double_require(numOptions <= MAX_OPTIONS && !contracts, "contraction is off");
    double_counted.compilations++;
    nvrtcResult result = compile_real(prog, numOptions, options);
    if (result != NVRTC_SUCCESS)
        return result;
    require_compiles_for("--gpu-architecture=sm_80", numOptions, options);
    require_compiles_for("--gpu-architecture=sm_90", numOptions, options);
    compile_for_host();
    return NVRTC_SUCCESS;
}

static nvrtcResult give_size(nvrtcResult real_result, size_t *size)
{
    double_require(real_result == NVRTC_SUCCESS && *size > 1, "NVRTC made what is asked for");
    *size = sizeof *latest.image + latest.image->bytes;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet)
{
    REAL(nvrtcGetCUBINSize);
    return give_size(real_nvrtcGetCUBINSize(prog, cubinSizeRet), cubinSizeRet);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet)
{
    REAL(nvrtcGetPTXSize);
    return give_size(real_nvrtcGetPTXSize(prog, ptxSizeRet), ptxSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin)
{
    (void)prog;
    memcpy(cubin, latest.image, sizeof *latest.image + latest.image->bytes);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx)
{
    return nvrtcGetCUBIN(prog, ptx);
}

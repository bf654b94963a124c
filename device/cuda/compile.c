#include "device/cuda/compile.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "device/cuda/embedded.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_COUNT = 7 };

typedef struct compilation {
    const char *source;
    bool native; /* a cubin, not PTX */
    lk_phrase target;
    const char *options[OPTION_COUNT];
    uint64_t key[2]; /* a hash of all that the image depends on */
} compilation;

static lk_status check(nvrtcResult result)
{
    if (result == NVRTC_SUCCESS)
        return LK_OK;
    return lk_fail(LK_ERR_DEVICE, "NVRTC failed: %s", nvrtcGetErrorString(result));
}

static lk_status choose_target(compilation *job, int architecture)
{
    int count = 0, *known, nearest = 0;
    LK_TRY(check(nvrtcGetNumSupportedArchs(&count)));
    LK_TRY(LK_NEW(known, count));
    lk_status status = check(nvrtcGetSupportedArchs(known));
    for (int i = 0; i < count; i++)
        if (known[i] <= architecture && known[i] > nearest)
            nearest = known[i];
    free(known);
    job->native = nearest == architecture;
    job->target = lk_phrase_of("--gpu-architecture=%s_%d", job->native ? "sm" : "compute", nearest);
    return status;
}

static void hash_text(compilation *job, const char *text)
{
    for (size_t i = 0; i < LK_COUNT(job->key); i++)
        job->key[i] = lk_hash(job->key[i] + i, text, strlen(text));
}

static lk_status make_key(compilation *job)
{
    int major = 0, minor = 0;
    LK_TRY(check(nvrtcVersion(&major, &minor)));
    hash_text(job, lk_phrase_of("NVRTC %d.%d", major, minor).text);
    for (int i = 0; i < OPTION_COUNT; i++)
        hash_text(job, job->options[i]);
    for (int i = 0; i < LK_CUDA_HEADER_COUNT; i++)
        hash_text(job, lk_cuda_headers[i]);
    hash_text(job, job->source);
    return LK_OK;
}

static lk_status fail_with_log(nvrtcProgram program, nvrtcResult result)
{
    size_t size = 0;
    char *log;
    nvrtcGetProgramLogSize(program, &size);
    LK_TRY(LK_NEW(log, size + 1));
    nvrtcGetProgramLog(program, log);
    lk_error_set(NULL, "NVRTC cannot compile a kernel: %s: %s", nvrtcGetErrorString(result), log);
    free(log);
    return LK_ERR_DEVICE;
}

static lk_status build(const compilation *job, nvrtcProgram program, lk_bytes *image)
{
    nvrtcResult result = nvrtcCompileProgram(program, OPTION_COUNT, job->options);
    if (result != NVRTC_SUCCESS)
        return fail_with_log(program, result);
    size_t size = 0;
    LK_TRY(check((job->native ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &size)));
    LK_TRY(LK_RESERVE(*image, size));
    image->count = size;
    return check((job->native ? nvrtcGetCUBIN : nvrtcGetPTX)(program, image->items));
}

/* NVRTC opens its builtins by bare name, a search that the plug-in's RUNPATH does not reach. Once
 * they are loaded from beside it, that name finds them. If this fails, its own search may not. */
static void load_builtins(void)
{
    Dl_info nvrtc;
    if (!dladdr(__extension__(void *) nvrtcGetErrorString, &nvrtc))
        return;
    void *library = dlopen(nvrtc.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    /* The name holds the version of this very file, whatever else offers the symbol. */
    __typeof__(nvrtcVersion) *version;
    void *symbol = dlsym(library, "nvrtcVersion");
    memcpy(&version, &symbol, sizeof version);
    int major = 0, minor = 0;
    char *folder = lk_path_folder(nvrtc.dli_fname), *path = NULL;
    if (folder && version && version(&major, &minor) == NVRTC_SUCCESS)
        path = lk_format("%s/libnvrtc-builtins.so.%d.%d", folder, major, minor);
    if (path)
        (void)dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    free(path);
    free(folder);
    dlclose(library);
}

static lk_status run_nvrtc(const compilation *job, lk_bytes *image)
{
    static pthread_once_t builtins = PTHREAD_ONCE_INIT;
    pthread_once(&builtins, load_builtins);
    nvrtcProgram program;
    LK_TRY(check(nvrtcCreateProgram(&program, job->source, "map.cu", LK_CUDA_HEADER_COUNT,
                                    lk_cuda_headers, lk_cuda_header_names)));
    lk_status status = build(job, program, image);
    nvrtcDestroyProgram(&program);
    return status;
}

/* NULL if there is no place for a cache. */
static char *cache_path(const compilation *job)
{
    return lk_cache_path(
        lk_phrase_of("kernels/%016" PRIx64 "%016" PRIx64, job->key[0], job->key[1]).text);
}

/* An entry is an image, then its hash: the driver is given no length, and trusts what it reads. */
static bool read_entry(const compilation *job, const char *path, lk_bytes *image)
{
    uint64_t stored;
    if (access(path, R_OK) != 0 || lk_file_read(path, SIZE_MAX, image) != LK_OK ||
        image->count <= sizeof stored)
        return false;
    image->count -= sizeof stored;
    memcpy(&stored, image->items + image->count, sizeof stored);
    return stored == lk_hash(job->key[0], image->items, image->count);
}

/* Ranks, on many hosts, may write one entry at once. Each has a draft of its own. */
static void write_entry(const compilation *job, const char *path, const lk_bytes *image)
{
    char *folder = lk_path_folder(path), *draft = lk_format("%s.XXXXXX", path);
    int file = folder && draft && lk_folder_create(folder) == LK_OK ? mkstemp(draft) : -1;
    if (file >= 0) {
        uint64_t hash = lk_hash(job->key[0], image->items, image->count);
        bool whole = lk_file_write_all(file, path, image->items, image->count) == LK_OK &&
                     lk_file_write_all(file, path, &hash, sizeof hash) == LK_OK;
        if (close(file) != 0 || !whole || rename(draft, path) != 0)
            unlink(draft);
    }
    free(draft);
    free(folder);
}

lk_status lk_cuda_compile(const char *source, int architecture, lk_bytes *image)
{
    /* IEEE arithmetic with no contraction, as device/formulas.h needs. Our cache stands
     * in for NVRTC's own. */
    compilation job = {.source = source,
                       .options = {job.target.text, "--std=c++17", "--fmad=false", "--ftz=false",
                                   "--prec-div=true", "--prec-sqrt=true", "--no-cache"}};
    LK_TRY(choose_target(&job, architecture));
    LK_TRY(make_key(&job));
    char *path = cache_path(&job);
    lk_status status = LK_OK;
    if (!path || !read_entry(&job, path, image)) {
        status = run_nvrtc(&job, image);
        if (status == LK_OK && path)
            write_entry(&job, path, image);
    }
    free(path);
    return status;
}

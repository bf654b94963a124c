#include "device/cuda/embedded.h"

/* The assembler reads the file, and ends it with a NUL. */
#define EMBED(symbol, path)                                                                       \
    __asm__(".pushsection .rodata\n.balign 16\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol \
            ":\n.incbin \"" path "\"\n.byte 0\n.popsection");

#define HEADERS(X)                                              \
    X(lk_cuda_philox_h, "base/philox.h")                        \
    X(lk_cuda_formulas_h, "device/formulas.h")                  \
    X(lk_cuda_args_h, "device/cuda/kernels/args.h")             \
    X(lk_cuda_kernel_cuh, "device/cuda/kernels/kernel.cuh")     \
    X(lk_cuda_values_cuh, "device/cuda/kernels/values.cuh")     \
    X(lk_cuda_map_cuh, "device/cuda/kernels/map.cuh")           \
    X(lk_cuda_fold_cuh, "device/cuda/kernels/fold.cuh")         \
    X(lk_cuda_epilogue_cuh, "device/cuda/kernels/epilogue.cuh") \
    X(lk_cuda_window_cuh, "device/cuda/kernels/window.cuh")     \
    X(lk_cuda_pool_cuh, "device/cuda/kernels/pool.cuh")         \
    X(lk_cuda_tiles_cuh, "device/cuda/kernels/tiles.cuh")

#define EMBED_HEADER(symbol, name) \
    extern const char(symbol)[];   \
    EMBED(symbol, LK_SOURCE_FOLDER "/" name)
#define NAME(symbol, name) name,
#define TEXT(symbol, name) symbol,

EMBED(lk_cuda_fatbin, LK_FATBIN)
HEADERS(EMBED_HEADER)

const char *const lk_cuda_header_names[LK_CUDA_HEADER_COUNT] = {HEADERS(NAME)};
const char *const lk_cuda_headers[LK_CUDA_HEADER_COUNT] = {HEADERS(TEXT)};

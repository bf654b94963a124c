#include "device/cpu/libraries.h"

#include <cblas.h>
#include <limits.h>

#ifdef LK_WITH_ONEDNN
#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#endif

#if defined(__x86_64__)
#include <xmmintrin.h>

static const uint64_t FLUSHING_MODE = 0x9FC0; /* MXCSR: FTZ and DAZ, all exceptions masked */

static uint64_t swap_floating_point_mode(uint64_t mode)
{
    uint64_t before = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return before;
}
#elif defined(__aarch64__)
static const uint64_t FLUSHING_MODE = 1 << 24; /* FPCR: FZ */

static uint64_t swap_floating_point_mode(uint64_t mode)
{
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
    return before;
}
#else
#error "the CPU back end knows the floating-point modes of x86-64 and AArch64 only"
#endif

lk_phrase lk_libraries_start(void)
{
    openblas_set_num_threads(1);
    lk_phrase names = {""};
#ifdef LK_WITH_ONEDNN
    const dnnl_version_t *version = dnnl_version();
    lk_phrase_add(&names, "oneDNN %d.%d.%d (%s), ", version->major, version->minor, version->patch,
                  dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()));
#endif
    const char *config = openblas_get_config(); /* "OpenBLAS VERSION FLAG..." */
    size_t length = strcspn(config, " ");
    length += config[length] ? 1 + strcspn(config + length + 1, " ") : 0;
    lk_phrase_add(&names, "%.*s (%s)", (int)length, config, openblas_get_corename());
    return names;
}

void lk_libraries_limit(bool allow_avx2)
{
#ifdef LK_WITH_ONEDNN
    dnnl_set_max_cpu_isa(allow_avx2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
#else
    (void)allow_avx2;
#endif
}

lk_thread_mode lk_thread_mode_enter(void)
{
    lk_thread_mode before = {.floating_point = swap_floating_point_mode(FLUSHING_MODE)};
#ifdef LK_WITH_ONEDNN
    /* oneDNN cuts its work by this thread's OpenMP setting, both to create and to run. */
    before.openmp_threads = omp_get_max_threads();
    omp_set_num_threads(1);
#endif
    return before;
}

void lk_thread_mode_restore(lk_thread_mode mode)
{
    swap_floating_point_mode(mode.floating_point);
#ifdef LK_WITH_ONEDNN
    omp_set_num_threads(mode.openmp_threads);
#endif
}

lk_status lk_gemm(lk_dtype dtype, const lk_matmul *sizes, lk_matrix a, lk_matrix b, lk_matrix c,
                  bool accumulate)
{
#ifdef LK_WITH_ONEDNN
    if (dtype == LK_FLOAT32) {
        dnnl_status_t status =
            dnnl_sgemm(sizes->transpose_a ? 'T' : 'N', sizes->transpose_b ? 'T' : 'N', sizes->m,
                       sizes->n, sizes->k, 1, a.values, a.stride, b.values, b.stride,
                       accumulate ? 1 : 0, c.values, c.stride);
        return status == dnnl_success
                   ? LK_OK
                   : lk_fail(LK_ERR_DEVICE, "oneDNN's product failed: %s", dnnl_status2str(status));
    }
#endif
    if (lk_max(lk_max(a.stride, b.stride), lk_max(c.stride, sizes->k)) > INT_MAX)
        return lk_fail(LK_ERR_SHAPE, "OpenBLAS takes no matrix with a side over %d", INT_MAX);
    CBLAS_TRANSPOSE op_a = sizes->transpose_a ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE op_b = sizes->transpose_b ? CblasTrans : CblasNoTrans;
    int m = (int)sizes->m, n = (int)sizes->n, k = (int)sizes->k;
    if (dtype == LK_FLOAT32)
        cblas_sgemm(CblasRowMajor, op_a, op_b, m, n, k, 1, a.values, (int)a.stride, b.values,
                    (int)b.stride, accumulate ? 1 : 0, c.values, (int)c.stride);
    else
        cblas_dgemm(CblasRowMajor, op_a, op_b, m, n, k, 1, a.values, (int)a.stride, b.values,
                    (int)b.stride, accumulate ? 1 : 0, c.values, (int)c.stride);
    return LK_OK;
}

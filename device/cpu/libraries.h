/* BLAS and oneDNN, and the modes that a thread must be in for them to give the same bits. */
#ifndef LK_DEVICE_CPU_LIBRARIES_H
#define LK_DEVICE_CPU_LIBRARIES_H

#include "base/text.h"
#include "device/kernel.h"

/* Prepares the libraries, and names them with their versions and the code that they chose. */
lk_phrase lk_libraries_start(void);

/* Keeps oneDNN to AVX2, or else to SSE 4.1, if this comes before its first use. OpenBLAS chooses
 * when it is loaded, and only OPENBLAS_CORETYPE can limit it. */
void lk_libraries_limit(bool allow_avx2);

typedef struct lk_thread_mode {
    uint64_t floating_point;
    int openmp_threads;
} lk_thread_mode;

/* Makes this thread flush subnormals to zero, round to nearest, and keep the libraries to itself.
 * Returns the mode that it had. */
lk_thread_mode lk_thread_mode_enter(void);
void lk_thread_mode_restore(lk_thread_mode mode);

/* A row-major matrix, or a part of one. */
typedef struct lk_matrix {
    void *values;
    int64_t stride; /* between the rows as they are stored */
} lk_matrix;

/* c = a b, or c += a b, on this thread. */
lk_status lk_gemm(lk_dtype dtype, const lk_matmul *sizes, lk_matrix a, lk_matrix b, lk_matrix c,
                  bool accumulate);

#endif

/* Sums of a table's rows, as device/kernel.h describes them. */
#ifndef LK_DEVICE_CUDA_KERNELS_ADD_ROWS_CUH
#define LK_DEVICE_CUDA_KERNELS_ADD_ROWS_CUH

#include "device/codec.h"
#include "device/cuda/kernels/kernel.cuh"
#include "device/row_term.h"

/* A thread takes one column of a term, if that is the first of its row. Threads that raise the same
 * flag write the same value. */
template <class T> LK_DEVICE void add_rows(const lk_cuda_args &args)
{
    const lk_row_term *head = lk_buffer<lk_row_term>(args, 0), *terms = head + 1;
    long long width = args.fixed.row_width, count = head->row;
    long long i = lk_thread_index() / width, column = lk_thread_index() % width;
    if (i >= count || (i && terms[i - 1].row == terms[i].row))
        return;
    long long row = terms[i].row, at = row * width + column;
    T stack[LK_CODEC_DEPTH];
    for (int held = 0; i < count && terms[i].row == row; i++) {
        stack[held++] = lk_buffer<T>(args, 1)[terms[i].source + column];
        for (long long n = terms[i].merges; n > 0; n--, held--)
            stack[held - 2] += stack[held - 1];
    }
    lk_buffer<T>(args, 2)[at] = stack[0];
    lk_buffer<double>(args, 3)[at / LK_CODEC_SPAN] = 1;
    if (stack[0] * 0 != 0)
        *lk_buffer<double>(args, 4) = 1;
}

#endif

/* Encoding and decoding, as device/kernel.h describes them. */
#ifndef LK_DEVICE_CUDA_KERNELS_CODEC_CUH
#define LK_DEVICE_CUDA_KERNELS_CODEC_CUH

#include "device/codec.h"
#include "device/cuda/kernels/kernel.cuh"

template <class T> struct Codec {
#define TYPED(name) name
#include "device/codec_formulas.h"
#undef TYPED

    /* Joins the lanes of each of a block's spans. All threads come here. */
    LK_DEVICE survey join_lanes(bool one_bit, survey own)
    {
        __shared__ survey lanes[LK_CUDA_THREADS];
        int thread = (int)threadIdx.x, lane = thread % LK_CODEC_LANES;
        lanes[thread] = own;
        for (int half = LK_CODEC_LANES / 2; half > 0; half /= 2) {
            __syncthreads();
            if (lane < half)
                lanes[thread] = join(one_bit, lanes[thread], lanes[thread + half]);
        }
        __syncthreads();
        return lanes[thread - lane];
    }

    /* Codes a lane's `values`, and writes its new residuals. */
    LK_DEVICE void pack(lk_span_code span, levels found, T weight, const T values[], int lane,
                        T *residual, T *code)
    {
        bool one_bit = span.bits == 1;
        T inverse = inverse_step(found), inverse_weight = 1 / weight;
        T top = (T)((1 << span.bits) - 1);
        lk_u32 word = 0, *words = reinterpret_cast<lk_u32 *>(code + 2) + lane;
#pragma unroll
        for (int row = 0; row < LK_CODEC_ROWS; row++) {
            int at = row * LK_CODEC_LANES + lane, shift = lk_code_shift(row, span.bits);
            int level = code_of(one_bit, values[row], found.low, inverse, top);
            T decoded = value_of(one_bit, level, found.low, found.other);
            residual[at] = at < span.count ? residual_of(values[row], decoded, inverse_weight) : 0;
            word = (shift ? word : 0) | (lk_u32)level << shift;
            if (shift + span.bits == 32)
                words[lk_code_word(row, span.bits)] = word;
        }
        if (lane == 0) {
            code[0] = found.low;
            code[1] = found.other;
        }
    }

    LK_DEVICE void miss_nothing(lk_span_code span, const T values[], int lane, T *residual)
    {
#pragma unroll
        for (int row = 0; row < LK_CODEC_ROWS; row++) {
            int at = row * LK_CODEC_LANES + lane;
            residual[at] = at < span.count ? residual_of(values[row], values[row], 1) : 0;
        }
    }

    /* A thread takes one lane of a span, and keeps its values in registers. */
    LK_DEVICE void encode(const lk_cuda_args &args)
    {
        long long index = lk_thread_index() / LK_CODEC_LANES;
        int lane = (int)threadIdx.x % LK_CODEC_LANES;
        bool live = index < args.fixed.codec.spans;
        const lk_span_code *table = lk_buffer<lk_span_code>(args, 0);
        lk_span_code span = table[live ? index : 0];
        bool one_bit = span.bits == 1;
        T weight = (T)*lk_buffer<double>(args, 1), values[LK_CODEC_ROWS];
        T *residual = lk_buffer<T>(args, 2) + (live ? index : 0) * LK_CODEC_SPAN;
        T *x = lk_buffer<T>(args, 3) + (live ? index : 0) * LK_CODEC_SPAN;

        survey own = empty_survey(one_bit, live ? with_residual(x[0], residual[0], weight) : 0);
#pragma unroll
        for (int row = 0; row < LK_CODEC_ROWS; row++) {
            int at = row * LK_CODEC_LANES + lane;
            values[row] = live ? with_residual(x[at], residual[at], weight) : 0;
            if (at < span.count)
                own = join(one_bit, own, survey_of(one_bit, values[row]));
        }
        survey all = join_lanes(one_bit, own);
        if (!live)
            return;
        T *code = reinterpret_cast<T *>(lk_buffer<char>(args, 4) + (span.offset - table->offset));
        for (int at = lane; at < LK_CODEC_SPAN; at += LK_CODEC_LANES) {
            if (!span.bits && at < span.count)
                code[at] = x[at];
            x[at] = residual[at];
        }
        if (span.bits)
            pack(span, levels_of(span, all), weight, values, lane, residual, code);
        else
            miss_nothing(span, values, lane, residual);
    }

    LK_DEVICE T unpack(lk_span_code span, const T *code, int at)
    {
        if (!span.bits)
            return code[at];
        int row = at / LK_CODEC_LANES;
        const lk_u32 *words = reinterpret_cast<const lk_u32 *>(code + 2) + at % LK_CODEC_LANES;
        lk_u32 level = words[lk_code_word(row, span.bits)] >> lk_code_shift(row, span.bits);
        return value_of(span.bits == 1, (int)(level & ((1U << span.bits) - 1)), code[0], code[1]);
    }

    /* A thread takes one value of all sources. */
    LK_DEVICE void decode(const lk_cuda_args &args)
    {
        const lk_cuda_codec_args &codec = args.fixed.codec;
        long long index = lk_thread_index();
        const lk_span_code *table = lk_buffer<lk_span_code>(args, 0);
        lk_span_code span = table[index / LK_CODEC_SPAN];
        const char *code = lk_buffer<char>(args, 1) + (span.offset - table->offset);
        int at = (int)(index % LK_CODEC_SPAN), held = 0;
        T stack[LK_CODEC_DEPTH];
        stack[0] = 0;
        for (long long done = 1; at < span.count && done <= codec.sources; done++) {
            stack[held++] = unpack(span, reinterpret_cast<const T *>(code), at);
            for (int n = lk_tree_merges(done, codec.sources, held); n > 0; n--, held--)
                stack[held - 2] += stack[held - 1];
            code += codec.bytes;
        }
        lk_buffer<T>(args, 2)[index] = stack[0];
    }
};

static_assert(LK_CODEC_SPAN % LK_CUDA_THREADS == 0, "decode() has no thread beyond the last span");

#endif

/* The kernels of device/rowwise.h. Some neighbouring threads of a block share a row, and add up
 * along a tree that its width fixes. */
#ifndef LK_DEVICE_CUDA_KERNELS_ROWWISE_CUH
#define LK_DEVICE_CUDA_KERNELS_ROWWISE_CUH

#include "device/cuda/kernels/kernel.cuh"
#include "device/link.h"
#include "device/rowwise.h"

namespace rowwise
{

struct Pair {
    float a, b;
};

/* A thread's share of its row. One after the last row has none, but meets every barrier. */
struct Share {
    lk_rowwise r;
    long long row, end;
    int lane, lanes;
    Pair *room;

    __device__ float *of(void *buffer) const
    {
        return static_cast<float *>(buffer) + (end ? row * r.width : 0);
    }

    __device__ bool leads() const
    {
        return end && !lane;
    }

    template <class Body> __device__ __forceinline__ void each(Body body) const
    {
#pragma unroll 4
        for (long long i = lane; i < end; i += lanes)
            body(i);
    }

    /* All threads of the row get the result. */
    template <class Merge> __device__ __forceinline__ Pair fold(Pair own, Merge merge) const
    {
        Pair *mine = room + threadIdx.x;
        __syncthreads();
        *mine = own;
        for (int half = lanes / 2; half > 0; half /= 2) {
            __syncthreads();
            if (lane < half)
                *mine = own = merge(own, mine[half]);
        }
        __syncthreads();
        return mine[-lane];
    }

    __device__ Pair sums(Pair own) const
    {
        return fold(own, [](Pair x, Pair y) { return Pair{x.a + y.a, x.b + y.b}; });
    }

    /* It passes over a NaN, which the powers then carry. */
    __device__ float greatest(const float *x) const
    {
        float top = -lk_float_of_bits(0x7F800000U);
        each([&](long long i) { top = x[i] > top ? x[i] : top; });
        return fold({top, 0}, [](Pair p, Pair q) { return q.a > p.a ? q : p; }).a;
    }
};

LK_DEVICE void softmax(const Share &s, void *const buffers[])
{
    const float *__restrict__ x = s.of(buffers[0]);
    float *__restrict__ y = s.of(buffers[1]);
    float top = s.greatest(x), total = 0;
    s.each([&](long long i) { total += lk_exp_f32(x[i] - top); });
    total = s.sums({total, 0}).a;
    float spread = lk_log_f32(total);
    if (s.r.op == LK_ROWS_SOFTMAX)
        s.each([&](long long i) { y[i] = lk_exp_f32(x[i] - top) / total; });
    else
        s.each([&](long long i) { y[i] = x[i] - top - spread; });
}

LK_DEVICE void softmax_grad(const Share &s, void *const buffers[])
{
    const float *__restrict__ dy = s.of(buffers[0]), *__restrict__ y = s.of(buffers[1]);
    float *__restrict__ dx = s.of(buffers[2]);
    bool plain = s.r.op == LK_ROWS_SOFTMAX_GRAD;
    float total = 0;
    s.each([&](long long i) { total += plain ? dy[i] * y[i] : dy[i]; });
    total = s.sums({total, 0}).a;
    s.each([&](long long i) {
        dx[i] = plain ? y[i] * (dy[i] - total) : dy[i] - lk_exp_f32(y[i]) * total;
    });
}

LK_DEVICE void softmax_loss(const Share &s, void *const buffers[])
{
    void *const *outputs = buffers + 2 + s.r.has_table;
    const float *__restrict__ x = s.of(buffers[0]);
    const float *__restrict__ labels = s.r.has_table ? nullptr : s.of(buffers[1]);
    const long long *starts = static_cast<const long long *>(buffers[1]);
    const lk_link *links = static_cast<const lk_link *>(buffers[2]);
    long long first = 0, end = 0;
    if (s.r.has_table && s.end) {
        first = starts[s.row];
        end = starts[s.row + 1];
    }
    float top = s.greatest(x), total = 0, right = 0, all = 0;
    float even = s.r.smoothing / (float)s.r.width, share = 1 - s.r.smoothing;
    for (long long k = first + s.lane; k < end; k += s.lanes)
        right += (float)links[k].weight * x[links[k].index];
    s.each([&](long long i) {
        total += lk_exp_f32(x[i] - top);
        all += x[i];
        if (labels)
            right += labels[i] * x[i];
    });
    Pair sums = s.sums({total, s.r.smoothing > 0 ? share * right + even * all : right});
    /* The two large terms meet first, so that a small loss keeps its digits. */
    if (s.leads())
        static_cast<float *>(outputs[0])[s.row] = lk_log_f32(sums.a) + (top - sums.b);
    if (!s.r.for_gradient)
        return;
    float *__restrict__ slopes = s.of(outputs[1]);
    float inverse = 1 / sums.a;
    s.each([&](long long i) {
        slopes[i] = lk_exp_f32(x[i] - top) * inverse - even - (labels ? share * labels[i] : 0);
    });
    for (long long k = first; k < end; k++) /* each goes to the thread that wrote its place */
        if ((links[k].index & (s.lanes - 1)) == s.lane)
            slopes[links[k].index] -= share * (float)links[k].weight;
}

LK_DEVICE void norm(const Share &s, void *const buffers[])
{
    const lk_rowwise &r = s.r;
    void *const *outputs = buffers + 1 + r.has_weight + r.has_bias;
    const float *__restrict__ x = s.of(buffers[0]);
    const float *__restrict__ weight = static_cast<const float *>(buffers[1]);
    const float *__restrict__ bias = static_cast<const float *>(buffers[2]);
    float *__restrict__ y = s.of(outputs[0]);
    float *__restrict__ kept = r.for_gradient && r.has_weight ? s.of(outputs[2]) : nullptr;
    float mean = 0, squares = 0, width = (float)r.width;
    if (r.centers) {
        s.each([&](long long i) { mean += x[i]; });
        mean = s.sums({mean, 0}).a / width;
    }
    s.each([&](long long i) { squares += (x[i] - mean) * (x[i] - mean); });
    float scale = 1 / sqrtf(s.sums({squares, 0}).a / width + r.epsilon);
    if (r.for_gradient && s.leads())
        static_cast<float *>(outputs[1])[s.row] = scale;
    s.each([&](long long i) {
        float value = (x[i] - mean) * scale;
        if (kept)
            kept[i] = value;
        value = r.has_weight ? value * weight[i] : value;
        y[i] = r.has_bias ? value + bias[i] : value;
    });
}

LK_DEVICE void norm_grad(const Share &s, void *const buffers[])
{
    const float *__restrict__ dy = s.of(buffers[0]), *__restrict__ standard = s.of(buffers[1]);
    const float *__restrict__ weight = static_cast<const float *>(buffers[3]);
    float *__restrict__ dx = s.of(buffers[3 + s.r.has_weight]);
    auto weighted = [&](long long i) { return s.r.has_weight ? dy[i] * weight[i] : dy[i]; };
    Pair sums = {0, 0};
    s.each([&](long long i) { sums = {sums.a + weighted(i), sums.b + weighted(i) * standard[i]}; });
    sums = s.sums(sums);
    float scale = s.end ? static_cast<const float *>(buffers[2])[s.row] : 0;
    float mean = s.r.centers ? sums.a / (float)s.r.width : 0, along = sums.b / (float)s.r.width;
    s.each([&](long long i) { dx[i] = scale * (weighted(i) - mean - standard[i] * along); });
}

template <void (*run)(const Share &, void *const[])> LK_DEVICE void launch(const lk_cuda_args &args)
{
    __shared__ Pair room[LK_CUDA_THREADS];
    Share s;
    memcpy(&s.r, args.described.words, sizeof s.r);
    s.lanes = args.described.lanes;
    s.lane = (int)threadIdx.x % s.lanes;
    s.row = (long long)blockIdx.x * (LK_CUDA_THREADS / s.lanes) + (int)threadIdx.x / s.lanes;
    s.end = s.row < s.r.rows ? s.r.width : 0;
    s.room = room;
    run(s, args.buffers);
}

} // namespace rowwise

#define LK_ROWWISE_KERNEL(name)               \
    LK_KERNEL(lk_row_##name##_float32)        \
    {                                         \
        rowwise::launch<rowwise::name>(args); \
    }

LK_ROWWISE_KERNEL(softmax)
LK_ROWWISE_KERNEL(softmax_grad)
LK_ROWWISE_KERNEL(softmax_loss)
LK_ROWWISE_KERNEL(norm)
LK_ROWWISE_KERNEL(norm_grad)

#endif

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

struct Winner {
    float value;
    long long place; /* -1 if there is none yet */
};

/* A thread's share of its row. One after the last row has none, but meets every barrier. */
struct Share {
    lk_rowwise r;
    long long row, end;
    int lane, lanes;
    void *room; /* for a state of each thread */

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
    template <class State, class Merge>
    __device__ __forceinline__ State fold(State own, Merge merge) const
    {
        State *mine = static_cast<State *>(room) + threadIdx.x;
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
        return fold(top, [](float p, float q) { return q > p ? q : p; });
    }

    template <class Value> __device__ __forceinline__ long long argmax(Value value_at) const
    {
        Winner best = {0, -1};
        each([&](long long i) {
            float value = value_at(i);
            best = best.place < 0 || LK_BEATS(value, best.value) ? Winner{value, i} : best;
        });
        auto merge = [](Winner p, Winner q) {
            Winner first = p.place < q.place ? p : q, second = p.place < q.place ? q : p;
            return first.place < 0 || LK_BEATS(second.value, first.value) ? second : first;
        };
        return fold(best, merge).place;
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

/* A row's labels: dense, or else the links from `first` up to `end`. */
struct Labels {
    const float *dense;
    const lk_link *links;
    long long first, end;
};

LK_DEVICE Labels labels_of(const Share &s, void *const buffers[])
{
    if (!s.r.has_table || !s.end)
        return {s.of(buffers[1])};
    const long long *starts = static_cast<const long long *>(buffers[1]) + s.row;
    return {nullptr, static_cast<const lk_link *>(buffers[2]), starts[0], starts[1]};
}

LK_DEVICE void wrong_class(const Share &s, void *const buffers[])
{
    const float *__restrict__ x = s.of(buffers[0]);
    Labels labels = labels_of(s, buffers);
    long long guess = s.argmax([&](long long i) { return x[i]; });
    long long truth = s.argmax([&](long long i) {
        float label = labels.dense ? labels.dense[i] : 0;
        for (long long k = labels.first; k < labels.end; k++)
            if (labels.links[k].index == i)
                label = (float)(label + labels.links[k].weight);
        return label;
    });
    if (s.leads())
        static_cast<float *>(buffers[2 + s.r.has_table])[s.row] = guess == truth ? 0 : 1;
}

LK_DEVICE void softmax_loss(const Share &s, void *const buffers[])
{
    void *const *outputs = buffers + 2 + s.r.has_table;
    const float *__restrict__ x = s.of(buffers[0]);
    Labels own = labels_of(s, buffers);
    const float *__restrict__ labels = own.dense;
    const lk_link *links = own.links;
    float top = s.greatest(x), total = 0, right = 0, all = 0;
    float even = s.r.smoothing / (float)s.r.width, share = 1 - s.r.smoothing;
    for (long long k = own.first + s.lane; k < own.end; k += s.lanes)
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
    for (long long k = own.first; k < own.end;
         k++) /* each goes to the thread that wrote its place */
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
    __shared__ Winner room[LK_CUDA_THREADS];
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
LK_ROWWISE_KERNEL(wrong_class)
LK_ROWWISE_KERNEL(norm)
LK_ROWWISE_KERNEL(norm_grad)

#endif

#include "device/cuda/sliding.h"

#include "device/cuda/modules.h"

/* From so many values, pooling is worth a kernel that is compiled for its window. */
enum { LARGE = 1 << 16 };

lk_sliding_counts lk_cuda_set_sliding(lk_cuda_builder *b)
{
    const lk_sliding *s = &b->desc->sliding;
    lk_cuda_sliding_args *args = &b->args.fixed.sliding;
    *args = (lk_cuda_sliding_args){s->batch, s->channels, s->filters, s->channels / s->groups,
                                   s->filters / s->groups};
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        args->in[axis] = s->in[axis];
        args->out[axis] = s->out[axis];
        args->size[axis] = s->window.size[axis];
        args->stride[axis] = s->window.stride[axis];
        args->dilation[axis] = s->window.dilation[axis];
        args->pad[axis] = s->window.pad_before[axis];
    }
    return lk_sliding_count(s);
}

bool lk_cuda_has_geometry(const lk_sliding *s)
{
    const lk_window *w = &s->window;
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++)
        if (lk_max(lk_max(w->size[axis], w->stride[axis]),
                   lk_max(w->dilation[axis], llabs(w->pad_before[axis]))) > 1 << 10 ||
            lk_max(s->in[axis], s->out[axis]) > 1 << 19)
            return false;
    lk_sliding_counts count = lk_sliding_count(s);
    return lk_max(lk_max(count.x, count.y), count.weight) < 1 << 30;
}

lk_phrase lk_cuda_geometry_text(const lk_cuda_builder *b)
{
    const lk_cuda_sliding_args *s = &b->args.fixed.sliding;
    const long long *const by_axis[] = {s->in, s->out, s->size, s->stride, s->dilation, s->pad};
    lk_phrase text = lk_phrase_of("Geometry{%lld, %lld, %lld, %lld", s->channels, s->filters,
                                  s->group_channels, s->group_filters);
    for (size_t i = 0; i < LK_COUNT(by_axis); i++)
        lk_phrase_add(&text, ", {%lld, %lld, %lld}", by_axis[i][0], by_axis[i][1], by_axis[i][2]);
    lk_phrase_add(&text, "}");
    return text;
}

lk_status lk_cuda_add_pooling(lk_cuda_builder *b)
{
    static const char *const names[LK_KERNEL_KIND_COUNT] = {
        [LK_KERNEL_MAX_POOL] = "max_pool", [LK_KERNEL_MAX_POOL_GRAD] = "max_pool_grad",
        [LK_KERNEL_SUM_POOL] = "sum_pool", [LK_KERNEL_SUM_POOL_GRAD] = "sum_pool_grad",
        [LK_KERNEL_UNPOOL] = "unpool",     [LK_KERNEL_UNPOOL_GRAD] = "unpool_grad"};
    const lk_sliding *s = &b->desc->sliding;
    const char *name = names[b->desc->kind];
    lk_sliding_counts count = lk_cuda_set_sliding(b);
    lk_pool_buffers at = lk_pool_buffers_of(b->desc->kind);
    int64_t outputs = at.x > at.y ? count.x : count.y;
    if (count.x < LARGE || !lk_cuda_has_geometry(s))
        return lk_cuda_add_fixed(b, name, outputs);

    int64_t cells = lk_min(count.x, count.y) / s->channels;
    int run = !b->desc->alignment && lk_cuda_has_runs(b, cells, s->channels) ? LK_CUDA_RUN : 1;
    char *source = lk_format("#include \"device/cuda/kernels/pool.cuh\"\n\n"
                             "LK_KERNEL(" LK_CUDA_GENERATED ")\n{\n"
                             "    Pool<lk_%s, %d, Geometry>{args, %s}.%s();\n}\n",
                             lk_dtype_name(b->dtype), run, lk_cuda_geometry_text(b).text, name);
    if (!source)
        return LK_ERR_NOMEM;
    lk_status status =
        lk_cuda_add_generated(b, source, lk_ceil_div(outputs / run, LK_CUDA_THREADS));
    free(source);
    return status;
}

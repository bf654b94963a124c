#include "device/cuda/capture.h"

#include "device/cuda/builder.h"
#include "device/cuda/kernel.h"

typedef struct captured_call {
    int64_t workspace;           /* where its share begins */
    size_t first_end, end_count; /* its last nodes, among `ends` */
} captured_call;

typedef struct capture {
    lk_cuda *cuda;
    const lk_call *calls;
    captured_call *done;
    size_t words;
    uint64_t *ancestors; /* for each call, so many words with a bit for all that it comes after */
    LK_LIST(cudaGraphNode_t) ends, awaited;
    int64_t workspace_top;
} capture;

/* Calls take the workspace in turns, so that neighbours seldom share any. */
static int64_t take_workspace(capture *c, int64_t bytes)
{
    int64_t first = c->workspace_top + bytes > c->cuda->workspace_bytes ? 0 : c->workspace_top;
    c->workspace_top = bytes ? lk_round_up(first + bytes, LK_ALIGNMENT) : c->workspace_top;
    return first;
}

static bool must_follow(const capture *c, size_t later, size_t earlier)
{
    const lk_call *a = &c->calls[later], *b = &c->calls[earlier];
    int64_t a_bytes = a->kernel->workspace_bytes, b_bytes = b->kernel->workspace_bytes;
    int64_t apart = c->done[earlier].workspace - c->done[later].workspace;
    /* cuDNN does not promise that the work of one handle can overlap. */
    return (a->kernel->convolution && b->kernel->convolution) ||
           (a_bytes && b_bytes && apart < a_bytes && -apart < b_bytes) ||
           lk_cuda_footprints_clash(&a->kernel->footprint, a->buffers, &b->kernel->footprint,
                                    b->buffers);
}

/* It leaves out what the call follows anyway, by way of another. */
static lk_status find_awaited(capture *c, size_t index)
{
    uint64_t *own = c->ancestors + index * c->words;
    c->awaited.count = 0;
    for (size_t earlier = index; earlier-- > 0;) {
        if (own[earlier / 64] >> earlier % 64 & 1 ||
            !(c->cuda->graphs == LK_GRAPHS_SERIAL || must_follow(c, index, earlier)))
            continue;
        for (size_t word = 0; word < c->words; word++)
            own[word] |= c->ancestors[earlier * c->words + word];
        for (size_t i = 0; i < c->done[earlier].end_count; i++)
            LK_TRY(LK_PUSH(c->awaited, c->ends.items[c->done[earlier].first_end + i]));
    }
    own[index / 64] |= UINT64_C(1) << index % 64;
    return LK_OK;
}

static lk_status add_call(capture *c, size_t index)
{
    cudaStream_t stream = c->cuda->capture_stream;
    captured_call *call = &c->done[index];
    call->workspace = take_workspace(c, c->calls[index].kernel->workspace_bytes);
    LK_TRY(find_awaited(c, index));
    LK_TRY(lk_cuda_check(c->cuda,
                         cudaStreamUpdateCaptureDependencies(stream, c->awaited.items, NULL,
                                                             c->awaited.count,
                                                             cudaStreamSetCaptureDependencies),
                         "ordering a graph"));
    LK_TRY(lk_cuda_enqueue(c->cuda, &c->calls[index], call->workspace, stream));

    enum cudaStreamCaptureStatus state;
    const cudaGraphNode_t *ends;
    const cudaGraphEdgeData *edges;
    LK_TRY(lk_cuda_check(
        c->cuda,
        cudaStreamGetCaptureInfo(stream, &state, NULL, NULL, &ends, &edges, &call->end_count),
        "reading a graph"));
    call->first_end = c->ends.count;
    for (size_t i = 0; i < call->end_count; i++)
        LK_TRY(LK_PUSH(c->ends, ends[i]));
    return LK_OK;
}

static lk_status add_calls(capture *c, size_t count)
{
    LK_TRY(LK_NEW(c->done, count));
    LK_TRY(LK_NEW(c->ancestors, count * c->words));
    for (size_t i = 0; i < count; i++)
        LK_TRY(add_call(c, i));
    return LK_OK;
}

/* Thread-local mode leaves the communication thread free to copy and to query meanwhile. */
lk_status lk_cuda_capture(lk_cuda *cuda, const lk_call calls[], size_t count, cudaGraphExec_t *out)
{
    cudaStream_t stream = cuda->capture_stream;
    LK_TRY(lk_cuda_check(cuda, cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
                         "starting a capture"));
    capture c = {cuda, calls, .words = (count + 63) / 64};
    lk_status status = add_calls(&c, count);
    cudaGraph_t graph = NULL;
    cudaError_t ended = cudaStreamEndCapture(stream, &graph);
    if (status == LK_OK)
        status = lk_cuda_check(cuda, ended, "ending a capture");
    if (status == LK_OK)
        status = lk_cuda_check(cuda, cudaGraphInstantiate(out, graph, 0), "building a graph");
    if (graph)
        cudaGraphDestroy(graph);
    free(c.done);
    free(c.ancestors);
    free(c.ends.items);
    free(c.awaited.items);
    return status;
}

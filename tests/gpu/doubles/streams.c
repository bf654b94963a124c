/* Streams, events and graphs. Work runs as late as it may: only when the host asks about something
 * that lies behind it, and then what a stream will wait for runs first. So a missing order between
 * two streams shows as a wrong result. */
#include "base/clock.h"
#include "tests/gpu/doubles/runtime.h"

#include <pthread.h>
#include <stdalign.h>
#include <stddef.h>

typedef struct item {
    struct item *next;
    double_work *run;
    size_t size;
    alignas(max_align_t) char payload[];
} item;

typedef struct queue {
    item *first, *last;
    long added;
} queue;

struct CUstream_st {
    struct CUstream_st *next; /* a stream is never freed, since events may refer to it */
    int card;
    queue work;
    long done;
    cudaGraph_t capture;
};

/* It is never freed, since queued work may outlive its event. */
typedef struct reading {
    struct reading *next;
    double time;
} reading;

struct CUevent_st {
    cudaStream_t stream;
    long position;
    bool fresh;              /* the first query always says no, so that one look is never enough */
    struct reading *reading; /* of the clock; NULL if the event keeps no time */
};

struct CUgraphNode_st {
    cudaGraphNode_t earlier;
    queue work;
    cudaGraphNode_t *awaited;
    size_t awaited_count;
    bool placed;
};

struct CUgraph_st {
    cudaGraphNode_t latest;
    cudaGraphNode_t *ends; /* what the next node will wait for */
    size_t end_count;
};

struct CUgraphExec_st {
    queue work;
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static cudaStream_t streams;
static reading *readings;
static cudaError_t failure;
static _Thread_local bool capturing;

static void push(queue *q, double_work *run, const void *payload, size_t size)
{
    item *added = double_alloc(sizeof *added + size);
    added->run = run;
    added->size = size;
    memcpy(added->payload, payload, size);
    *(q->first ? &q->last->next : &q->first) = added;
    q->last = added;
    q->added++;
}

static void pop(queue *q)
{
    item *first = q->first;
    q->first = first->next;
    free(first);
}

static void push_all(queue *to, const queue *from)
{
    for (const item *each = from->first; each; each = each->next)
        push(to, each->run, each->payload, each->size);
}

static void clear(queue *q)
{
    while (q->first)
        pop(q);
}

static cudaError_t wait_for(void *payload);

/* Runs what the stream's next wait is for, before its own work. Returns that wait's place. */
static long run_ahead(cudaStream_t stream, long position)
{
    long place = stream->done;
    const item *next = stream->work.first;
    for (; place < position && next->run != wait_for; place++)
        next = next->next;
    if (place < position) {
        struct CUevent_st point;
        memcpy(&point, next->payload, sizeof point);
        wait_for(&point);
    }
    return place;
}

static cudaError_t run_until(cudaStream_t stream, long position)
{
    pthread_mutex_lock(&lock);
    cudaError_t result = failure;
    for (long next_wait = -1; result == cudaSuccess && stream && stream->done < position;) {
        if (stream->done > next_wait) {
            next_wait = run_ahead(stream, position);
            result = failure;
            continue;
        }
        result = stream->work.first->run(stream->work.first->payload);
        if (result == cudaSuccess) {
            pop(&stream->work);
            stream->done++;
        } else if (result != cudaErrorNotReady) {
            failure = result;
        }
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static void require_usable(cudaStream_t stream)
{
    double_require(stream, "the default stream is not used");
    double_require(stream->card == double_current_card(), "a stream's card is the current one");
}

static void set_ends(cudaGraph_t graph, const cudaGraphNode_t ends[], size_t count)
{
    graph->ends = double_alloc((count + 1) * sizeof(cudaGraphNode_t));
    graph->end_count = count;
    for (size_t i = 0; i < count; i++)
        graph->ends[i] = ends[i];
}

static queue *add_node(cudaGraph_t graph)
{
    cudaGraphNode_t node = double_alloc(sizeof *node);
    *node = (struct CUgraphNode_st){graph->latest, {0}, graph->ends, graph->end_count};
    graph->latest = node;
    set_ends(graph, &node, 1);
    return &node->work;
}

cudaError_t double_enqueue(cudaStream_t stream, double_work *run, const void *payload, size_t size)
{
    require_usable(stream);
    pthread_mutex_lock(&lock);
    cudaError_t result = failure;
    push(stream->capture ? add_node(stream->capture) : &stream->work, run, payload, size);
    pthread_mutex_unlock(&lock);
    return result;
}

void double_require_no_capture(void)
{
    double_require(!capturing, "a thread that captures neither waits, allocates nor loads");
}

void double_finish_all_work(void)
{
    double_require_no_capture();
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        double_require(run_until(stream, stream->work.added) != cudaErrorNotReady,
                       "a call with no deadline does not wait for a peer, or for a stalled GPU");
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority)
{
    double_require(flags == cudaStreamNonBlocking && priority <= 0, "streams do not block");
    *pStream = double_alloc(sizeof **pStream);
    **pStream = (struct CUstream_st){streams, double_current_card()};
    streams = *pStream;
    return cudaSuccess;
}

/* A failure lasts while any stream does, as a real one lasts as long as its context. */
cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    clear(&stream->work);
    stream->done = stream->work.added;
    stream->card = -1;
    bool last = true;
    for (cudaStream_t other = streams; other; other = other->next)
        last &= other->card < 0;
    failure = last ? cudaSuccess : failure;
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    double_require_no_capture();
    double_counted.stream_queries++;
    return run_until(stream, stream->work.added);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    *event = double_alloc(sizeof **event);
    if (!(flags & cudaEventDisableTiming)) {
        (*event)->reading = double_alloc(sizeof(reading));
        (*event)->reading->next = readings;
        readings = (*event)->reading;
    }
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}

static cudaError_t read_clock(void *payload)
{
    ((const struct CUevent_st *)payload)->reading->time = lk_now();
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    require_usable(stream);
    pthread_mutex_lock(&lock);
    if (event->reading)
        push(&stream->work, read_clock, event, sizeof *event);
    *event = (struct CUevent_st){stream, stream->work.added, true, event->reading};
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    double_require_no_capture();
    pthread_mutex_lock(&lock);
    cudaError_t result =
        event->fresh ? cudaErrorNotReady : run_until(event->stream, event->position);
    event->fresh = false;
    pthread_mutex_unlock(&lock);
    return result;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    double_require(start->reading && end->reading && start->stream && end->stream,
                   "a time is taken between recorded events that keep time");
    if (start->stream->done < start->position || end->stream->done < end->position)
        return cudaErrorNotReady;
    *ms = (float)(1e3 * (end->reading->time - start->reading->time));
    return cudaSuccess;
}

static cudaError_t wait_for(void *payload)
{
    const struct CUevent_st *point = payload;
    return run_until(point->stream, point->position);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    (void)flags;
    pthread_mutex_lock(&lock);
    cudaError_t result = double_enqueue(stream, wait_for, event, sizeof *event);
    pthread_mutex_unlock(&lock);
    return result;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    require_usable(stream);
    double_require(mode == cudaStreamCaptureModeThreadLocal, "a capture leaves other threads free");
    double_require_no_capture();
    stream->capture = double_alloc(sizeof *stream->capture);
    capturing = true;
    double_counted.captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t *dependencies,
                                                const cudaGraphEdgeData *dependencyData,
                                                size_t numDependencies, unsigned flags)
{
    double_require(stream->capture && !dependencyData && flags == cudaStreamSetCaptureDependencies,
                   "a capture's plain dependencies are replaced");
    free(stream->capture->ends);
    set_ends(stream->capture, dependencies, numDependencies);
    return cudaSuccess;
}

/* NOLINTBEGIN(readability-non-const-parameter): the signature is the runtime's */
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     enum cudaStreamCaptureStatus *captureStatus_out,
                                     unsigned long long *id_out, cudaGraph_t *graph_out,
                                     const cudaGraphNode_t **dependencies_out,
                                     const cudaGraphEdgeData **edgeData_out,
                                     size_t *numDependencies_out)
{
    double_require(stream->capture && !id_out && !graph_out, "a capture is asked for its ends");
    *captureStatus_out = cudaStreamCaptureStatusActive;
    *dependencies_out = stream->capture->ends;
    *edgeData_out = NULL;
    *numDependencies_out = stream->capture->end_count;
    return cudaSuccess;
}
/* NOLINTEND(readability-non-const-parameter) */

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    *pGraph = stream->capture;
    stream->capture = NULL;
    capturing = false;
    if (!double_fault("capture"))
        return cudaSuccess;
    cudaGraphDestroy(*pGraph);
    *pGraph = NULL;
    return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    while (graph->latest) {
        cudaGraphNode_t node = graph->latest;
        graph->latest = node->earlier;
        clear(&node->work);
        free(node->awaited);
        free(node);
    }
    free(graph->ends);
    free(graph);
    return cudaSuccess;
}

/* The latest that may run, so that a missing dependency shows as a wrong result. */
static cudaGraphNode_t next_node(cudaGraph_t graph)
{
    for (cudaGraphNode_t node = graph->latest; node; node = node->earlier) {
        bool ready = !node->placed;
        for (size_t i = 0; ready && i < node->awaited_count; i++)
            ready = node->awaited[i]->placed;
        if (!ready)
            continue;
        double_counted.overtaking_nodes += node->earlier && !node->earlier->placed;
        return node;
    }
    return NULL;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags)
{
    (void)flags;
    *pGraphExec = double_alloc(sizeof **pGraphExec);
    for (cudaGraphNode_t node; (node = next_node(graph)); node->placed = true)
        push_all(&(*pGraphExec)->work, &node->work);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    clear(&graphExec->work);
    free(graphExec);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    require_usable(stream);
    pthread_mutex_lock(&lock);
    push_all(&stream->work, &graphExec->work);
    pthread_mutex_unlock(&lock);
    double_counted.graph_launches++;
    return cudaSuccess;
}

bool double_is_capturing(void)
{
    return capturing;
}

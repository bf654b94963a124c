/* Device and pinned memory are blocks of the heap, of their exact sizes, so that AddressSanitizer
 * sees a kernel leave them. They start as NaNs. */
#include "tests/gpu/doubles/runtime.h"

#include <pthread.h>

typedef struct block {
    struct block *next;
    void *start;
    size_t bytes;
    bool pinned;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static block *blocks;
static size_t used;

static bool within(const void *start, size_t bytes, bool pinned)
{
    pthread_mutex_lock(&lock);
    const block *b = blocks;
    while (b && (uintptr_t)start - (uintptr_t)b->start >= b->bytes)
        b = b->next;
    bool inside =
        b && b->pinned == pinned && (uintptr_t)start - (uintptr_t)b->start + bytes <= b->bytes;
    pthread_mutex_unlock(&lock);
    return inside;
}

bool double_on_device(const void *start, size_t bytes)
{
    return within(start, bytes, false);
}

void double_scribble(void *workspace, size_t bytes)
{
    double_require(!bytes || double_on_device(workspace, bytes), "a workspace is large enough");
    if (bytes)
        memset(workspace, 0xFF, bytes);
}

static cudaError_t allocate(void **out, size_t bytes, bool pinned)
{
    double_require_no_capture();
    if (bytes > double_memory() - (pinned ? 0 : used) || posix_memalign(out, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    memset(*out, 0xFF, bytes);
    block *added = double_alloc(sizeof *added);
    pthread_mutex_lock(&lock);
    *added = (block){blocks, *out, bytes, pinned};
    blocks = added;
    used += pinned ? 0 : bytes;
    pthread_mutex_unlock(&lock);
    double_counted.allocations++;
    double_counted.live_allocations++;
    return cudaSuccess;
}

static cudaError_t release(void *start, bool pinned)
{
    if (!start)
        return cudaSuccess;
    double_finish_all_work();
    pthread_mutex_lock(&lock);
    block **link = &blocks;
    while (*link && (*link)->start != start)
        link = &(*link)->next;
    block *found = *link;
    double_require(found && found->pinned == pinned, "memory is freed as it was allocated");
    *link = found->next;
    used -= pinned ? 0 : found->bytes;
    pthread_mutex_unlock(&lock);
    free(start);
    free(found);
    double_counted.live_allocations--;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    return allocate(devPtr, size, false);
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return allocate(ptr, size, true);
}

cudaError_t cudaFree(void *devPtr)
{
    return release(devPtr, false);
}

cudaError_t cudaFreeHost(void *ptr)
{
    return release(ptr, true);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    *total = double_memory();
    *free = *total - used;
    return cudaSuccess;
}

typedef struct transfer {
    void *to;
    const void *from; /* NULL: fill with `value` */
    size_t bytes;
    int value;
} transfer;

static cudaError_t run_transfer(void *payload)
{
    const transfer *t = payload;
    if (t->from)
        memcpy(t->to, t->from, t->bytes);
    else
        memset(t->to, t->value, t->bytes);
    return cudaSuccess;
}

/* The real runtime takes pageable memory too, but then it blocks the host. */
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    double_require(!count || (within(dst, count, kind == cudaMemcpyDeviceToHost) &&
                              within(src, count, kind == cudaMemcpyHostToDevice)),
                   "a copy stays within device and pinned memory, as its direction says");
    return double_enqueue(stream, run_transfer, &(transfer){dst, src, count}, sizeof(transfer));
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    double_require(!count || double_on_device(devPtr, count), "a fill stays in device memory");
    return double_enqueue(stream, run_transfer, &(transfer){devPtr, NULL, count, value},
                          sizeof(transfer));
}

#include "device/cpu/open.h"
#include "device/strict/open.h"

#include <pthread.h>
#include <sys/mman.h>

/* Device memory is an address range that nothing can touch, which stands for real memory. */
typedef struct region {
    char *address, *real;
    int64_t bytes;
    lk_memory_kind kind;
} region;

/* A point in a stream: done once that many of its jobs are. */
struct lk_event {
    lk_stream stream;
    size_t position;
    bool asked; /* the first query always says no, so that one look is never enough */
};

typedef struct job {
    enum { COPY, ZERO, CALL, WAIT } kind;
    void *to;
    const void *from;
    int64_t bytes;
    lk_call call;
    lk_event awaited;
} job;

typedef struct queue {
    LK_LIST(job) jobs;
    size_t retired; /* jobs that were before those listed */
    size_t done;    /* of those listed */
} queue;

typedef struct strict {
    lk_device device;
    lk_device *cpu;
    pthread_mutex_t lock;
    LK_LIST(region) regions;
    queue queues[LK_STREAM_COUNT];
    lk_error failure; /* of work that has run; like a GPU's, it stays */
} strict;

static strict *enter(lk_device *device)
{
    strict *self = (strict *)device;
    pthread_mutex_lock(&self->lock);
    return self;
}

static lk_status leave(strict *self, lk_status status)
{
    pthread_mutex_unlock(&self->lock);
    return status;
}

/* Runs a stream up to a point, and of the others only what it waits for. A wait is for an earlier
 * job, so this recurses at most once for each stream. */
static void run_until(strict *self, lk_event point)
{
    queue *q = &self->queues[point.stream];
    while (q->retired + q->done < point.position) {
        const job *next = &q->jobs.items[q->done];
        lk_status status = LK_OK;
        if (next->kind == COPY)
            memcpy(next->to, next->from, (size_t)next->bytes);
        else if (next->kind == ZERO)
            memset(next->to, 0, (size_t)next->bytes);
        else if (next->kind == WAIT)
            run_until(self, next->awaited);
        else
            status = self->cpu->backend->launch(self->cpu, &next->call, 1);
        if (status != LK_OK)
            lk_error_keep(&self->failure, status);
        q->done++;
    }
    if (q->done && q->done >= q->jobs.count / 2) {
        q->jobs.count -= q->done;
        memmove(q->jobs.items, q->jobs.items + q->done, q->jobs.count * sizeof(job));
        q->retired += q->done;
        q->done = 0;
    }
}

static lk_event end_of(const strict *self, lk_stream stream)
{
    return (lk_event){stream, self->queues[stream].retired + self->queues[stream].jobs.count};
}

static void run_all(strict *self)
{
    for (int stream = 0; stream < LK_STREAM_COUNT; stream++)
        run_until(self, end_of(self, (lk_stream)stream));
}

static region *region_of(const strict *self, const void *address)
{
    for (size_t i = 0; i < self->regions.count; i++) {
        region *r = &self->regions.items[i];
        if ((uintptr_t)address - (uintptr_t)r->address < (uintptr_t)r->bytes)
            return r;
    }
    return NULL;
}

static lk_status translate(const strict *self, lk_memory_kind kind, const void *address,
                           int64_t bytes, void **real)
{
    const region *r = region_of(self, address);
    int64_t offset = r ? (const char *)address - r->address : 0;
    if (!r || r->kind != kind || offset + bytes > r->bytes)
        return lk_fail(LK_ERR_DEVICE,
                       "the strict device was given %p, which is not within %s memory", address,
                       kind == LK_MEMORY_DEVICE ? "device" : "pinned");
    *real = r->real + offset;
    return LK_OK;
}

static int64_t memory_available(lk_device *device)
{
    lk_device *cpu = ((strict *)device)->cpu;
    return cpu->backend->memory_available(cpu);
}

static lk_status add_region(strict *self, lk_memory_kind kind, int64_t bytes, void **out)
{
    void *real;
    LK_TRY(LK_RESERVE(self->regions, self->regions.count + 1));
    LK_TRY(self->cpu->backend->allocate(self->cpu, kind, bytes, &real));
    void *address = kind == LK_MEMORY_PINNED
                        ? real
                        : mmap(NULL, (size_t)bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) {
        self->cpu->backend->release(self->cpu, kind, real);
        return lk_fail(LK_ERR_NOMEM, "out of memory: no address space is left");
    }
    memset(real, 0xFF, (size_t)bytes);
    self->regions.items[self->regions.count++] = (region){address, real, bytes, kind};
    *out = address;
    return LK_OK;
}

static lk_status allocate(lk_device *device, lk_memory_kind kind, int64_t bytes, void **out)
{
    strict *self = enter(device);
    return leave(self, add_region(self, kind, bytes, out));
}

static void release(lk_device *device, lk_memory_kind kind, void *memory)
{
    strict *self = enter(device);
    run_all(self);
    region *r = region_of(self, memory);
    if (r) {
        if (r->kind == LK_MEMORY_DEVICE)
            munmap(r->address, (size_t)r->bytes);
        self->cpu->backend->release(self->cpu, kind, r->real);
        *r = self->regions.items[--self->regions.count];
    }
    leave(self, LK_OK);
}

static lk_status queue_copy(strict *self, lk_stream stream, lk_direction direction, void *to,
                            const void *from, int64_t bytes)
{
    void *real_to, *real_from;
    LK_TRY(translate(self, direction == LK_TO_HOST ? LK_MEMORY_PINNED : LK_MEMORY_DEVICE, to, bytes,
                     &real_to));
    LK_TRY(translate(self, direction == LK_TO_DEVICE ? LK_MEMORY_PINNED : LK_MEMORY_DEVICE, from,
                     bytes, &real_from));
    return LK_PUSH(self->queues[stream].jobs, (job){COPY, real_to, real_from, bytes});
}

static lk_status copy(lk_device *device, lk_stream stream, lk_direction direction, void *to,
                      const void *from, int64_t bytes)
{
    strict *self = enter(device);
    return leave(self, queue_copy(self, stream, direction, to, from, bytes));
}

static lk_status zero(lk_device *device, lk_stream stream, void *memory, int64_t bytes)
{
    strict *self = enter(device);
    void *real;
    lk_status status = translate(self, LK_MEMORY_DEVICE, memory, bytes, &real);
    if (status == LK_OK)
        status = LK_PUSH(self->queues[stream].jobs, (job){ZERO, real, NULL, bytes});
    return leave(self, status);
}

static lk_status kernel_create(lk_device *device, const lk_kernel_desc *desc, lk_kernel **out)
{
    strict *self = enter(device);
    return leave(self, self->cpu->backend->kernel_create(self->cpu, desc, out));
}

static void kernel_destroy(lk_device *device, lk_kernel *kernel)
{
    strict *self = enter(device);
    run_all(self);
    self->cpu->backend->kernel_destroy(self->cpu, kernel);
    leave(self, LK_OK);
}

static lk_status queue_calls(strict *self, const lk_call calls[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        job next = {CALL, .call.kernel = calls[i].kernel};
        for (int b = 0; b < LK_MAX_BUFFERS && calls[i].buffers[b]; b++)
            LK_TRY(
                translate(self, LK_MEMORY_DEVICE, calls[i].buffers[b], 1, &next.call.buffers[b]));
        LK_TRY(LK_PUSH(self->queues[LK_STREAM_COMPUTE].jobs, next));
    }
    return LK_OK;
}

static lk_status launch(lk_device *device, const lk_call calls[], size_t count)
{
    strict *self = enter(device);
    return leave(self, queue_calls(self, calls, count));
}

static lk_status event_create(lk_device *device, lk_event **out)
{
    (void)device;
    LK_TRY(LK_NEW(*out, 1));
    (*out)->asked = true;
    return LK_OK;
}

static void event_destroy(lk_device *device, lk_event *event)
{
    (void)device;
    free(event);
}

static lk_status event_record(lk_device *device, lk_event *event, lk_stream stream)
{
    strict *self = enter(device);
    *event = end_of(self, stream);
    return leave(self, LK_OK);
}

static lk_status event_query(lk_device *device, lk_event *event, bool *done)
{
    strict *self = enter(device);
    *done = event->asked;
    if (event->asked)
        run_until(self, *event);
    event->asked = true;
    return leave(self, lk_error_raise(&self->failure));
}

static lk_status stream_wait(lk_device *device, lk_stream stream, lk_event *event)
{
    strict *self = enter(device);
    if (event->stream == stream)
        return leave(self, LK_OK);
    return leave(self, LK_PUSH(self->queues[stream].jobs, (job){WAIT, .awaited = *event}));
}

static void close_device(lk_device *device)
{
    strict *self = (strict *)device;
    for (int stream = 0; stream < LK_STREAM_COUNT; stream++)
        free(self->queues[stream].jobs.items);
    free(self->regions.items);
    pthread_mutex_destroy(&self->lock);
    lk_device_close(self->cpu);
    free(self);
}

static const lk_backend backend = {
    .name = "strict",
    .close = close_device,
    .memory_available = memory_available,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .zero = zero,
    .kernel_create = kernel_create,
    .kernel_destroy = kernel_destroy,
    .launch = launch,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .stream_wait = stream_wait,
};

lk_status lk_strict_open(int threads, lk_device **out)
{
    lk_device *cpu;
    LK_TRY(lk_cpu_open(threads, &cpu));
    strict *self;
    if (LK_NEW(self, 1) != LK_OK) {
        lk_device_close(cpu);
        return LK_ERR_NOMEM;
    }
    self->device = *cpu;
    self->device.backend = &backend;
    self->cpu = cpu;
    pthread_mutex_init(&self->lock, NULL);
    *out = &self->device;
    return LK_OK;
}

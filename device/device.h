/* A device: memory, ordered streams of work, and the kernel set.
 *
 * Work is asynchronous. The host may touch only pinned memory, and only when an event shows that
 * the copies which use it are done. Streams are ordered against each other by events alone. */
#ifndef LK_DEVICE_DEVICE_H
#define LK_DEVICE_DEVICE_H

#include "base/text.h"
#include "device/kernel.h"

typedef struct lk_device lk_device;
typedef struct lk_kernel lk_kernel;
typedef struct lk_event lk_event;

typedef enum lk_stream {
    LK_STREAM_COMPUTE, /* all kernels */
    LK_STREAM_FEED,    /* minibatches on their way in */
    LK_STREAM_NETWORK, /* a transport's copies and collectives */
    LK_STREAM_COUNT
} lk_stream;

typedef enum lk_memory_kind { LK_MEMORY_DEVICE, LK_MEMORY_PINNED } lk_memory_kind;

/* The host's side of a copy is pinned memory. */
typedef enum lk_direction { LK_TO_DEVICE, LK_TO_HOST, LK_ON_DEVICE } lk_direction;

enum { LK_MAX_ADDENDS = 8 };

typedef struct lk_call {
    lk_kernel *kernel;
    void *buffers[LK_MAX_BUFFERS]; /* inputs, then outputs; NULL after the last */
} lk_call;

/* event_query() and the calls on LK_STREAM_NETWORK may also come from the communication thread. */
typedef struct lk_backend {
    const char *name;
    /* Device memory is host memory, and all work is complete when its call returns. */
    bool is_host;
    void (*close)(lk_device *device);

    int64_t (*memory_available)(lk_device *device);
    /* Aligned to 256 bytes. The contents are undefined. */
    lk_status (*allocate)(lk_device *device, lk_memory_kind kind, int64_t bytes, void **out);
    /* This, kernel_destroy() and event_destroy() wait for any work that uses what they free. */
    void (*release)(lk_device *device, lk_memory_kind kind, void *memory);
    lk_status (*copy)(lk_device *device, lk_stream stream, lk_direction direction, void *to,
                      const void *from, int64_t bytes);
    lk_status (*zero)(lk_device *device, lk_stream stream, void *memory, int64_t bytes);

    /* Does all that a launch should not: compiling, choosing algorithms, growing the workspace. */
    lk_status (*kernel_create)(lk_device *device, const lk_kernel_desc *desc, lk_kernel **out);
    void (*kernel_destroy)(lk_device *device, lk_kernel *kernel);
    /* Queues calls on the compute stream. A steady step passes the same lists again and again. */
    lk_status (*launch)(lk_device *device, const lk_call calls[], size_t count);
    /* Whether the kernel's calls may have up to LK_MAX_ADDENDS more buffers, shaped like its last
     * result. They are added to the complete result one by one, and it may be stored in any of
     * them. NULL if no kernel's may. */
    bool (*takes_addends)(const lk_kernel *kernel);

    /* An event that was never recorded counts as done. */
    lk_status (*event_create)(lk_device *device, lk_event **out);
    void (*event_destroy)(lk_device *device, lk_event *event);
    lk_status (*event_record)(lk_device *device, lk_event *event, lk_stream stream);
    lk_status (*event_query)(lk_device *device, lk_event *event, bool *done);
    /* The stream's later work waits for the event's latest record. The host does not. */
    lk_status (*stream_wait)(lk_device *device, lk_stream stream, lk_event *event);

    /* Events that also note when they happen, and the time between two that are done. Both are NULL
     * where the host's clock serves. */
    lk_status (*timer_create)(lk_device *device, lk_event **out);
    lk_status (*time_between)(lk_device *device, lk_event *first, lk_event *second,
                              double *seconds);

    /* Only a GPU has this: the stream as NCCL takes it. It also makes the GPU current. */
    void *(*native_stream)(lk_device *device, lk_stream stream);
} lk_backend;

/* A back end's own state starts with this. */
struct lk_device {
    const lk_backend *backend;
    lk_phrase hardware;     /* the kind of processor, and the instructions in use */
    lk_phrase libraries;    /* those that the bits depend on, with their versions */
    double timeout;         /* of lk_device_wait(), in seconds */
    lk_phrase bus_address;  /* a GPU's, within its host */
    lk_phrase why_no_gpu;   /* if `auto` passed over one */
    bool emulates_bfloat16; /* by widening, so that it gains nothing */
    bool own_products;      /* it has, and gains by, all that an lk_matmul can describe */
    bool own_convolutions;  /* likewise, with batch normalisation: see lk_kernel_desc */

    /* While this stays, and is not 0, a kernel may keep what it has made of a steady weight. */
    int64_t parameter_revision;

    /* A call that never returned may still use it, so nothing of it is drained or freed. */
    bool abandoned;

    /* Of lk_device_write() and lk_device_read(), from their first use. */
    char *stage;
    lk_event *staged;
};

typedef struct lk_device_request {
    const char *kind; /* one of LK_DEVICE_WORDS */
    int threads;
    int local_rank;         /* among the ranks of this host */
    uint64_t excluded_gpus; /* a bit for each, by its number */
    bool allow_tf32;        /* in a GPU's float32 products and convolutions */
} lk_device_request;

#define LK_DEVICE_WORDS "auto cpu gpu strict"

enum { LK_MAX_THREADS = 1024 };

lk_status lk_device_open(const lk_device_request *request, lk_device **out);
void lk_device_close(lk_device *device);

/* Whether `auto` would take a GPU. `obstacle` is empty unless a card cannot be used. */
bool lk_device_finds_gpu(const lk_device_request *request, lk_phrase *obstacle);

/* `pointer` is the address of the pointer to set. Device memory starts as zeros, in the order of
 * the compute stream. */
lk_status lk_device_alloc(lk_device *device, lk_memory_kind kind, int64_t bytes, void *pointer);
void lk_device_free(lk_device *device, lk_memory_kind kind, void *memory);
void lk_event_destroy(lk_device *device, lk_event *event);

/* Makes room in memory whose contents may be lost, with some to spare if it had to grow before. */
lk_status lk_device_reserve(lk_device *device, lk_memory_kind kind, int64_t bytes, char **memory,
                            int64_t *capacity);

/* Makes the later work of `waiter` follow the work so far of `stream`, by way of `event`. */
lk_status lk_stream_follow(lk_device *device, lk_stream waiter, lk_stream stream, lk_event *event);

/* Blocks the host until the event is done. `what` names the work, should it pass the deadline. */
lk_status lk_device_wait(lk_device *device, lk_event *event, const char *what);

/* Copies between any host memory and the device, after the compute stream's work so far, and waits.
 * These are for set-up and checkpoints, not for a steady step, and for one thread at a time. */
lk_status lk_device_write(lk_device *device, void *to, const void *from, int64_t bytes);
lk_status lk_device_read(lk_device *device, void *to, const void *from, int64_t bytes);

/* Calls on fixed buffers, with the kernels that they own. Starts as {.device = device}. */
typedef struct lk_program {
    lk_device *device;
    LK_LIST(lk_call) calls;
} lk_program;

lk_status lk_program_add(lk_program *program, const lk_kernel_desc *desc, void *const buffers[],
                         size_t buffer_count);
lk_status lk_program_add_map(lk_program *program, const lk_map *map, void *const buffers[]);
lk_status lk_program_run(const lk_program *program);
void lk_program_free(lk_program *program);

#endif

/* Moving device memory between ranks, in the order of the compute stream. */
#ifndef LK_COMM_TRANSPORT_H
#define LK_COMM_TRANSPORT_H

#include "comm/comm.h"
#include "device/stopwatch.h"

typedef struct lk_transport lk_transport;

/* A fixed set of transfers, made once and run at every step. */
typedef struct lk_exchange lk_exchange;

typedef struct lk_transfer {
    int peer; /* another rank */
    bool incoming;
    void *data;
    int64_t bytes;
    /* Both ends see the same memory, so only a notice that it is ready travels. The bytes count as
     * sent. The sender may not change them before it hears from the receiver again. */
    bool in_place;
} lk_transfer;

/* Either transfers, or the library's own all-reduce in place. The transfers between two ranks match
 * in the order listed. A rank may have none. */
typedef struct lk_exchange_desc {
    const char *what; /* for messages; a literal */
    const lk_transfer *transfers;
    size_t transfer_count;
    void *sum; /* if not NULL, `sum_count` values to add over all ranks */
    int64_t sum_count;
    lk_dtype sum_dtype;
} lk_exchange_desc;

/* All ranks create their exchanges in one order, and start them in one order. */
typedef struct lk_transport_ops {
    const char *name;
    void (*close)(lk_transport *transport);
    lk_status (*create)(lk_transport *transport, const lk_exchange_desc *desc, lk_exchange **out);
    void (*destroy)(lk_exchange *exchange);
    void (*resize)(lk_exchange *exchange, const int64_t bytes[]);
    /* Begins once the compute stream's work so far is complete, and goes on beside its later work.
     */
    lk_status (*start)(lk_exchange *exchange);
    /* The compute stream's later work sees what came in, and may overwrite what went out. */
    lk_status (*finish)(lk_exchange *exchange);
    /* Blocks the host for an event that may lie behind exchanges, until the deadline. */
    lk_status (*await)(lk_transport *transport, lk_event *event, const char *what);
} lk_transport_ops;

/* A transport's own state, and an exchange's, start with these. */
struct lk_transport {
    const lk_transport_ops *ops;
    lk_comm *comm;
    lk_device *device;
    int64_t bytes_sent;  /* by this rank; for a native all-reduce, what a ring would send */
    lk_stopwatch *watch; /* borrowed, for the exchanges' starts and finishes; may be NULL */
    bool shares_memory;  /* once any of comm/commons.h has been opened */
};

struct lk_exchange {
    lk_transport *transport;
    const char *what;
    int64_t bytes_out;
};

/* Collective. Borrows both. Destroy its exchanges before closing it. */
lk_status lk_transport_open(lk_comm *comm, lk_device *device, lk_transport **out);
void lk_transport_close(lk_transport *transport);
lk_status lk_transport_await(lk_transport *transport, lk_event *event, const char *what);

/* Waits for all that the compute stream has been given, by way of `event`. */
lk_status lk_transport_settle(lk_transport *transport, lk_event *event, const char *what);

lk_status lk_exchange_create(lk_transport *transport, const lk_exchange_desc *desc,
                             lk_exchange **out);
void lk_exchange_destroy(lk_exchange *exchange);

/* From its next start on, each transfer moves only its first `bytes[i]`: at most its whole size, or
 * 0. The two ends must agree. Not for an all-reduce or transfers in place, nor between a start and
 * its finish. */
void lk_exchange_resize(lk_exchange *exchange, const int64_t bytes[]);

/* A failure of these, or of lk_transport_await(), breaks the communicator: peers cannot be told. */
lk_status lk_exchange_start(lk_exchange *exchange);
lk_status lk_exchange_finish(lk_exchange *exchange);

#endif

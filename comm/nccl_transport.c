/* Exchanges over NCCL. They are queued on the network stream, and events order them against the
 * compute stream, so the host waits for no transfer. Whatever it does wait for, it watches NCCL's
 * state meanwhile, and aborts at a failure: NCCL's kernels would otherwise spin for ever. */
#include "comm/nccl_transport.h"

#include "base/thread.h"
#include "base/wait.h"

#include <stdatomic.h>

enum { ABORT_SECONDS = 5 };

typedef struct nccl_transport {
    lk_transport transport;
    const lk_nccl_table *calls;
    lk_nccl *nccl; /* NULL once aborted */
} nccl_transport;

typedef struct nccl_exchange {
    lk_exchange exchange;
    lk_exchange_desc desc;
    LK_LIST(lk_transfer) whole; /* as they were created */
    lk_transfer *transfers;     /* those of `desc`: resized, and without the empty ones */
    lk_event *ready, *done;
} nccl_exchange;

/* Also makes the GPU current, as every call of NCCL needs. */
static void *network_stream(const nccl_transport *self)
{
    lk_device *device = self->transport.device;
    return device->backend->native_stream(device, LK_STREAM_NETWORK);
}

typedef struct abort_job {
    nccl_transport transport; /* a copy, since the thread may outlive the transport */
    atomic_bool done;
} abort_job;

static void *run_abort(void *argument)
{
    abort_job *job = argument;
    network_stream(&job->transport);
    job->transport.calls->abort(job->transport.nccl);
    job->done = true;
    return NULL;
}

static lk_status poll_abort(void *context, bool *done)
{
    abort_job *job = context;
    *done = job->done;
    return LK_OK;
}

/* An abort may never return, so it gets a thread that can be left behind, with its job. */
static lk_status abort_in_time(const nccl_transport *self)
{
    abort_job *job;
    LK_TRY(LK_NEW(job, 1));
    job->transport = *self;
    pthread_t thread;
    lk_status status = lk_thread_start(&thread, run_abort, job);
    if (status == LK_OK) {
        if (lk_wait(ABORT_SECONDS, "NCCL to abort", poll_abort, job) != LK_OK) {
            pthread_detach(thread);
            return LK_ERR_TIMEOUT;
        }
        pthread_join(thread, NULL);
    }
    free(job);
    return status;
}

/* Leaves the message of the failure that led here. */
static void abort_nccl(nccl_transport *self)
{
    if (!self->nccl)
        return;
    lk_error cause;
    lk_error_keep(&cause, LK_ERR_COMM);
    if (abort_in_time(self) != LK_OK)
        self->transport.device->abandoned = true;
    self->nccl = NULL;
    lk_error_raise(&cause);
}

static lk_status abort_if_failed(nccl_transport *self, lk_status status)
{
    if (status != LK_OK)
        abort_nccl(self);
    return status;
}

static lk_status check_not_aborted(const nccl_transport *self)
{
    return self->nccl ? LK_OK : lk_fail(LK_ERR_COMM, "NCCL was aborted after a failure");
}

typedef struct awaited {
    nccl_transport *self;
    lk_event *event; /* NULL: NCCL's latest call */
} awaited;

static lk_status poll_awaited(void *context, bool *done)
{
    const awaited *a = context;
    lk_device *device = a->self->transport.device;
    bool happened = true, settled = false;
    /* In this order: a failed kernel may end and let the event happen, with nothing received. */
    if (a->event)
        LK_TRY(device->backend->event_query(device, a->event, &happened));
    LK_TRY(a->self->calls->poll(a->self->nccl, &settled));
    *done = happened && settled;
    return LK_OK;
}

static lk_status await(lk_transport *transport, lk_event *event, const char *what)
{
    nccl_transport *self = (nccl_transport *)transport;
    LK_TRY(check_not_aborted(self));
    lk_status status = lk_comm_wait(transport->comm, what, poll_awaited, &(awaited){self, event});
    if (status == LK_ERR_TIMEOUT)
        lk_error_set(NULL, "%s, over NCCL", lk_last_error());
    return abort_if_failed(self, status);
}

static bool is_empty(const nccl_exchange *x)
{
    return !x->desc.transfer_count && !x->desc.sum;
}

static lk_status queue(nccl_transport *self, const nccl_exchange *x)
{
    lk_device *device = self->transport.device;
    LK_TRY(check_not_aborted(self));
    LK_TRY(lk_stream_follow(device, LK_STREAM_NETWORK, LK_STREAM_COMPUTE, x->ready));
    LK_TRY(self->calls->post(self->nccl, &x->desc, network_stream(self)));
    /* Until the call settles, its kernel may not be queued, and the event would pass it. */
    LK_TRY(await(&self->transport, NULL, x->desc.what));
    return device->backend->event_record(device, x->done, LK_STREAM_NETWORK);
}

static lk_status start(lk_exchange *exchange)
{
    nccl_transport *self = (nccl_transport *)exchange->transport;
    const nccl_exchange *x = (nccl_exchange *)exchange;
    return is_empty(x) ? LK_OK : abort_if_failed(self, queue(self, x));
}

static lk_status finish(lk_exchange *exchange)
{
    nccl_transport *self = (nccl_transport *)exchange->transport;
    lk_device *device = self->transport.device;
    const nccl_exchange *x = (nccl_exchange *)exchange;
    if (is_empty(x))
        return LK_OK;
    return abort_if_failed(self, device->backend->stream_wait(device, LK_STREAM_COMPUTE, x->done));
}

/* On the way out. A failure here breaks the communicator, and leaves the caller's message alone. */
static void wind_down(nccl_transport *self, lk_status (*step)(nccl_transport *, lk_event *),
                      lk_event *event)
{
    lk_comm *comm = self->transport.comm;
    lk_error earlier;
    lk_error_keep(&earlier, LK_ERR_COMM);
    if (lk_comm_is_broken(comm) || (self->nccl && lk_comm_break(comm, step(self, event)) != LK_OK))
        abort_nccl(self);
    lk_error_raise(&earlier);
}

static lk_status await_last_run(nccl_transport *self, lk_event *done)
{
    return await(&self->transport, done, "the last exchange to end");
}

static void destroy(lk_exchange *exchange)
{
    nccl_exchange *x = (nccl_exchange *)exchange;
    lk_device *device = exchange->transport->device;
    wind_down((nccl_transport *)exchange->transport, await_last_run, x->done);
    lk_event_destroy(device, x->ready);
    lk_event_destroy(device, x->done);
    free(x->whole.items);
    free(x->transfers);
    free(x);
}

/* With no `bytes`, all are whole. */
static void resize(lk_exchange *exchange, const int64_t bytes[])
{
    nccl_exchange *x = (nccl_exchange *)exchange;
    x->desc.transfer_count = 0;
    exchange->bytes_out = 0;
    for (size_t i = 0; i < x->whole.count; i++) {
        lk_transfer transfer = x->whole.items[i];
        transfer.bytes = bytes ? lk_min(transfer.bytes, bytes[i]) : transfer.bytes;
        if (transfer.bytes)
            x->transfers[x->desc.transfer_count++] = transfer;
        exchange->bytes_out += transfer.incoming ? 0 : transfer.bytes;
    }
}

static lk_status set_up(nccl_exchange *x, const lk_exchange_desc *desc)
{
    for (size_t i = 0; i < desc->transfer_count; i++)
        LK_TRY(LK_PUSH(x->whole, desc->transfers[i]));
    LK_TRY(LK_NEW(x->transfers, desc->transfer_count));
    x->desc = *desc;
    x->desc.transfers = x->transfers;
    resize(&x->exchange, NULL);
    if (!desc->sum_count)
        x->desc.sum = NULL;
    lk_device *device = x->exchange.transport->device;
    LK_TRY(device->backend->event_create(device, &x->ready));
    return device->backend->event_create(device, &x->done);
}

static lk_status create(lk_transport *transport, const lk_exchange_desc *desc, lk_exchange **out)
{
    nccl_exchange *x;
    LK_TRY(LK_NEW(x, 1));
    x->exchange.transport = transport;
    lk_status status = set_up(x, desc);
    if (status == LK_OK)
        *out = &x->exchange;
    else
        destroy(&x->exchange);
    return status;
}

static lk_status leave(nccl_transport *self, lk_event *none)
{
    network_stream(self);
    LK_TRY(self->calls->leave(self->nccl));
    return await(&self->transport, none, "the other ranks to leave");
}

static void close_transport(lk_transport *transport)
{
    nccl_transport *self = (nccl_transport *)transport;
    wind_down(self, leave, NULL);
    if (self->nccl)
        self->calls->destroy(self->nccl);
    free(self);
}

static const lk_transport_ops ops = {
    .name = "nccl",
    .close = close_transport,
    .create = create,
    .destroy = destroy,
    .resize = resize,
    .start = start,
    .finish = finish,
    .await = await,
};

static lk_status join(nccl_transport *self)
{
    lk_comm *comm = self->transport.comm;
    lk_nccl_id id = {{0}};
    network_stream(self);
    LK_TRY(lk_comm_agree(comm, lk_comm_rank(comm) ? LK_OK : self->calls->make_id(&id)));
    LK_TRY(lk_comm_broadcast_value(comm, &id, sizeof id));

    /* From here on the others may be inside NCCL, where they cannot be told. */
    lk_status status = self->calls->join(&id, lk_comm_rank(comm), lk_comm_size(comm), &self->nccl);
    if (status == LK_OK)
        status = await(&self->transport, NULL, "all ranks to join");
    if (status != LK_OK)
        lk_error_add_context(NULL, "starting NCCL (distributed.transport: mpi does without it)");
    return lk_comm_break(comm, abort_if_failed(self, status));
}

lk_status lk_nccl_transport_open(lk_comm *comm, lk_device *device, const lk_nccl_table *calls,
                                 lk_transport **out)
{
    nccl_transport *self;
    lk_status status = lk_comm_agree(comm, LK_NEW(self, 1));
    if (status == LK_OK && self) {
        *self = (nccl_transport){{.ops = &ops, .comm = comm, .device = device}, calls};
        status = join(self);
    }
    if (status == LK_OK)
        *out = (lk_transport *)self;
    else
        free(self);
    return status;
}

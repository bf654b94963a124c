/* Exchanges over MPI. MPI moves nothing while nobody calls it, so a thread keeps the started ones
 * going while the rank computes. It sleeps between polls: it may share the rank's only core. */
#include "comm/mpi_transport.h"

#include "base/clock.h"
#include "base/pulse.h"
#include "base/thread.h"
#include "comm/heartbeat.h"

static const double POLL_SECONDS = 500e-6;

enum { TAGS = 32000 }; /* MPI promises 32,767 */

/* A long transfer between hosts goes in pieces below Open MPI's eager limit for TCP, with a window
 * of them on the way to each peer. Larger ones wait for a reply that queues behind the data coming
 * the other way, which leaves the link idle half the time. And the window bounds what a heartbeat
 * can queue behind. */
enum { PACED_PIECE = 60 << 10, WINDOW = 16 };

/* Within a host, MPI delivers a message of this size without being called again. */
enum { PROMPT_BYTES = 1 << 10 };

typedef struct message {
    lk_transfer transfer; /* its peer is -1 for an all-reduce */
    char *host;           /* what MPI sees: the data, or their stage */
    size_t whole;         /* the index of the transfer that it is a piece of */
    int64_t offset, most; /* its place in that, and its size before any resizing */
    bool is_paced, is_posted;
    int64_t stage_offset;
    const struct message *twin; /* an earlier one that sends the same data, from the same stage */
} message;

typedef struct mpi_exchange mpi_exchange;
struct mpi_exchange {
    lk_exchange exchange;
    int tag;
    lk_dtype sum_dtype;
    LK_LIST(message) messages;
    MPI_Request *requests;
    int *finished; /* room for MPI to list requests */
    char *stage;
    lk_event *staged;
    enum { IDLE, STAGING, POSTED } phase;
    size_t unposted;
    bool needs_moving;  /* by the thread */
    mpi_exchange *next; /* among those under way */
};

typedef struct mpi_transport {
    lk_transport transport;
    int exchanges_created;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; /* of all below, and of the exchanges under way */
    pthread_cond_t wake;
    mpi_exchange *under_way; /* in the order of their start */
    int *on_the_way;         /* paced pieces, by peer */
    bool closing;
    lk_error failure;
} mpi_transport;

static bool goes_out(const message *m)
{
    return !m->transfer.incoming || m->transfer.peer < 0;
}

static int post_one(const mpi_exchange *x, const message *m, MPI_Request *request)
{
    MPI_Comm mpi = x->exchange.transport->comm->mpi;
    int bytes = (int)m->transfer.bytes, peer = m->transfer.peer;
    if (peer < 0)
        return MPI_Iallreduce(MPI_IN_PLACE, m->host, bytes / (int)lk_dtype_size(x->sum_dtype),
                              x->sum_dtype == LK_FLOAT64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, mpi,
                              request);
    if (m->transfer.incoming)
        return MPI_Irecv(m->host, bytes, MPI_BYTE, peer, x->tag, mpi, request);
    return (m->is_paced ? MPI_Issend : MPI_Isend)(m->host, bytes, MPI_BYTE, peer, x->tag, mpi,
                                                  request);
}

/* A full window holds back all later sends to that peer, since they match by their order. */
static lk_status post(mpi_transport *self, mpi_exchange *x)
{
    for (size_t i = 0; x->unposted && i < x->messages.count; i++) {
        message *m = &x->messages.items[i];
        int peer = m->transfer.peer;
        if (m->is_posted || (!m->transfer.incoming && self->on_the_way[peer] >= WINDOW))
            continue;
        m->is_posted = true;
        x->unposted--;
        if (m->transfer.bytes || m->transfer.in_place)
            LK_TRY(lk_mpi_status(post_one(x, m, &x->requests[i])));
        if (m->transfer.bytes && m->is_paced)
            self->on_the_way[peer]++;
    }
    return LK_OK;
}

/* In the order of their start: collectives match by it, and a peer may finish one exchange before
 * it starts the next, which therefore must not take the window first. */
static lk_status post_all(mpi_transport *self)
{
    lk_device *device = self->transport.device;
    for (mpi_exchange *x = self->under_way; x; x = x->next) {
        bool staged = x->phase == POSTED || !x->staged;
        if (!staged)
            LK_TRY(device->backend->event_query(device, x->staged, &staged));
        if (!staged)
            break;
        x->phase = POSTED;
        LK_TRY(post(self, x));
    }
    return LK_OK;
}

/* Every piece is progress, so a slow link is not taken for a stall. */
static lk_status test(mpi_transport *self, mpi_exchange *x, bool *done)
{
    int count;
    do {
        LK_TRY(lk_mpi_status(MPI_Testsome((int)x->messages.count, x->requests, &count, x->finished,
                                          MPI_STATUSES_IGNORE)));
        for (int i = 0; i < count; i++) {
            const message *m = &x->messages.items[x->finished[i]];
            if (m->is_paced)
                self->on_the_way[m->transfer.peer]--;
            if (m->is_paced || m->transfer.incoming)
                lk_heartbeat_note(self->transport.comm, m->transfer.peer);
            lk_pulse();
        }
    } while (count > 0);
    *done = count == MPI_UNDEFINED && !x->unposted;
    return LK_OK;
}

static lk_status advance_all(mpi_transport *self)
{
    LK_TRY(post_all(self));
    for (mpi_exchange **link = &self->under_way, *x; (x = *link) && x->phase == POSTED;) {
        bool done;
        LK_TRY(test(self, x, &done));
        if (done) {
            x->phase = IDLE;
            *link = x->next;
        } else {
            link = &x->next;
        }
    }
    return post_all(self);
}

/* Call with the lock held. */
static lk_status advance(mpi_transport *self)
{
    if (self->failure.status == LK_OK)
        lk_error_keep(&self->failure, advance_all(self));
    return lk_error_raise(&self->failure);
}

static void *keep_moving(void *transport)
{
    mpi_transport *self = transport;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        if (!self->under_way || self->failure.status != LK_OK) {
            pthread_cond_wait(&self->wake, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        lk_sleep(POLL_SECONDS);
        pthread_mutex_lock(&self->lock);
        advance(self);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static lk_status stage_out(mpi_exchange *x)
{
    lk_device *device = x->exchange.transport->device;
    LK_TRY(lk_stream_follow(device, LK_STREAM_NETWORK, LK_STREAM_COMPUTE, x->staged));
    for (const message *m = x->messages.items; m < x->messages.items + x->messages.count; m++)
        if (goes_out(m) && m->transfer.bytes > (m->twin ? m->twin->transfer.bytes : 0))
            LK_TRY(device->backend->copy(device, LK_STREAM_NETWORK, LK_TO_HOST, m->host,
                                         m->transfer.data, m->transfer.bytes));
    return device->backend->event_record(device, x->staged, LK_STREAM_NETWORK);
}

static lk_status start(lk_exchange *exchange)
{
    mpi_exchange *x = (mpi_exchange *)exchange;
    mpi_transport *self = (mpi_transport *)exchange->transport;
    if (!x->messages.count)
        return LK_OK;
    if (x->stage)
        LK_TRY(stage_out(x));
    pthread_mutex_lock(&self->lock);
    mpi_exchange **link = &self->under_way;
    while (*link)
        link = &(*link)->next;
    *link = x;
    x->next = NULL;
    x->phase = STAGING;
    x->unposted = x->messages.count;
    for (size_t i = 0; i < x->messages.count; i++) {
        x->messages.items[i].is_posted = false;
        x->requests[i] = MPI_REQUEST_NULL;
    }
    lk_status status = advance(self);
    pthread_mutex_unlock(&self->lock);
    if (x->needs_moving)
        pthread_cond_signal(&self->wake);
    return status;
}

static lk_status poll_exchange(void *exchange, bool *done)
{
    mpi_exchange *x = exchange;
    mpi_transport *self = (mpi_transport *)x->exchange.transport;
    pthread_mutex_lock(&self->lock);
    lk_status status = advance(self);
    *done = x->phase == IDLE;
    pthread_mutex_unlock(&self->lock);
    return status;
}

static lk_status finish(lk_exchange *exchange)
{
    mpi_exchange *x = (mpi_exchange *)exchange;
    lk_transport *transport = exchange->transport;
    if (!x->messages.count)
        return LK_OK;
    LK_TRY(lk_comm_wait(transport->comm, exchange->what, poll_exchange, x));
    /* The next start follows these copies, so nothing lands on the stage before they are done. */
    for (size_t i = 0; x->stage && i < x->messages.count; i++) {
        const message *m = &x->messages.items[i];
        if (m->transfer.incoming && m->transfer.bytes)
            LK_TRY(transport->device->backend->copy(transport->device, LK_STREAM_COMPUTE,
                                                    LK_TO_DEVICE, m->transfer.data, m->host,
                                                    m->transfer.bytes));
    }
    return LK_OK;
}

static lk_status await(lk_transport *transport, lk_event *event, const char *what)
{
    return lk_device_wait(transport->device, event, what);
}

static void destroy(lk_exchange *exchange)
{
    mpi_exchange *x = (mpi_exchange *)exchange;
    mpi_transport *self = (mpi_transport *)exchange->transport;
    pthread_mutex_lock(&self->lock);
    if (x->phase != IDLE) { /* MPI still holds its buffers, and must not be called again */
        self->under_way = NULL;
        lk_error_keep(&self->failure, LK_ERR_COMM);
    }
    pthread_mutex_unlock(&self->lock);
    lk_event_destroy(self->transport.device, x->staged);
    lk_device_free(self->transport.device, LK_MEMORY_PINNED, x->stage);
    free(x->requests);
    free(x->finished);
    free(x->messages.items);
    free(x);
}

static void resize(lk_exchange *exchange, const int64_t bytes[])
{
    mpi_exchange *x = (mpi_exchange *)exchange;
    exchange->bytes_out = 0;
    for (message *m = x->messages.items; m < x->messages.items + x->messages.count; m++) {
        m->transfer.bytes = lk_max(0, lk_min(m->most, bytes[m->whole] - m->offset));
        exchange->bytes_out += m->transfer.incoming ? 0 : m->transfer.bytes;
    }
}

static lk_status add_messages(mpi_exchange *x, lk_transfer whole, size_t index)
{
    const lk_comm *comm = x->exchange.transport->comm;
    bool is_remote = whole.peer >= 0 && !lk_share_a_host(comm, comm->rank, whole.peer);
    if (whole.in_place) {
        whole.bytes = 0;
        return LK_PUSH(x->messages, (message){whole, whole.data, index});
    }
    x->needs_moving |= is_remote || whole.peer < 0 || whole.bytes > PROMPT_BYTES;
    int64_t most = is_remote ? PACED_PIECE : LK_MPI_PIECE;
    bool is_paced = is_remote && !whole.incoming && whole.bytes > most;
    for (int64_t done = 0; done < whole.bytes; done += most) {
        lk_transfer piece = {whole.peer, whole.incoming, (char *)whole.data + done,
                             lk_min(most, whole.bytes - done)};
        LK_TRY(
            LK_PUSH(x->messages, (message){piece, piece.data, index, done, piece.bytes, is_paced}));
    }
    return LK_OK;
}

static lk_status add_stage(mpi_exchange *x)
{
    message *first = x->messages.items, *end = first + x->messages.count;
    int64_t bytes = 0;
    for (message *m = first; m < end; m++) {
        const message *twin = first;
        while (twin < m && (twin->transfer.incoming || twin->transfer.data != m->transfer.data ||
                            twin->transfer.bytes != m->transfer.bytes))
            twin++;
        m->twin = twin < m && !m->transfer.incoming ? twin : NULL;
        m->stage_offset = m->twin ? twin->stage_offset : bytes;
        bytes += m->twin ? 0 : m->transfer.bytes;
    }
    lk_device *device = x->exchange.transport->device;
    x->needs_moving = true;
    LK_TRY(lk_device_alloc(device, LK_MEMORY_PINNED, bytes, &x->stage));
    for (message *m = first; m < end; m++)
        m->host = x->stage + m->stage_offset;
    return device->backend->event_create(device, &x->staged);
}

static lk_status set_up(mpi_exchange *x, const lk_exchange_desc *desc)
{
    const lk_transport *transport = x->exchange.transport;
    for (size_t i = 0; i < desc->transfer_count; i++)
        LK_TRY(add_messages(x, desc->transfers[i], i));
    if (desc->sum && transport->comm->size > 1)
        LK_TRY(add_messages(
            x, (lk_transfer){-1, true, desc->sum, desc->sum_count * lk_dtype_size(desc->sum_dtype)},
            0));
    LK_TRY(LK_NEW(x->requests, x->messages.count));
    LK_TRY(LK_NEW(x->finished, x->messages.count));
    return x->messages.count && !transport->device->backend->is_host ? add_stage(x) : LK_OK;
}

static lk_status create(lk_transport *transport, const lk_exchange_desc *desc, lk_exchange **out)
{
    mpi_exchange *x;
    LK_TRY(LK_NEW(x, 1));
    x->exchange.transport = transport;
    x->tag = LK_TAG_FIRST_EXCHANGE + ((mpi_transport *)transport)->exchanges_created++ % TAGS;
    x->sum_dtype = desc->sum_dtype;
    lk_status status = set_up(x, desc);
    if (status == LK_OK)
        *out = &x->exchange;
    else
        destroy(&x->exchange);
    return status;
}

static void close_transport(lk_transport *transport)
{
    mpi_transport *self = (mpi_transport *)transport;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->wake);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->wake);
    pthread_mutex_destroy(&self->lock);
    free(self->on_the_way);
    free(self);
}

static const lk_transport_ops ops = {
    .name = "mpi",
    .close = close_transport,
    .create = create,
    .destroy = destroy,
    .resize = resize,
    .start = start,
    .finish = finish,
    .await = await,
};

lk_status lk_mpi_transport_open(lk_comm *comm, lk_device *device, lk_transport **out)
{
    mpi_transport *self;
    *out = NULL;
    LK_TRY(LK_NEW(self, 1));
    self->transport = (lk_transport){.ops = &ops, .comm = comm, .device = device};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->wake, NULL);
    lk_status status = LK_NEW(self->on_the_way, comm->size);
    if (status == LK_OK && comm->size > 1)
        status = lk_thread_start(&self->thread, keep_moving, self);
    self->has_thread = comm->size > 1 && status == LK_OK;
    if (status == LK_OK)
        *out = &self->transport;
    else
        close_transport(&self->transport);
    return status;
}

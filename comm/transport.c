#include "comm/transport.h"

void lk_transport_close(lk_transport *transport)
{
    if (transport)
        transport->ops->close(transport);
}

lk_status lk_transport_await(lk_transport *transport, lk_event *event, const char *what)
{
    return lk_comm_break(transport->comm, transport->ops->await(transport, event, what));
}

lk_status lk_transport_settle(lk_transport *transport, lk_event *event, const char *what)
{
    lk_device *device = transport->device;
    LK_TRY(lk_comm_break(transport->comm,
                         device->backend->event_record(device, event, LK_STREAM_COMPUTE)));
    return lk_transport_await(transport, event, what);
}

lk_status lk_exchange_create(lk_transport *transport, const lk_exchange_desc *desc,
                             lk_exchange **out)
{
    *out = NULL;
    LK_TRY(transport->ops->create(transport, desc, out));
    int ranks = lk_comm_size(transport->comm);
    int64_t bytes = desc->sum_count * lk_dtype_size(desc->sum_dtype) * 2 / ranks * (ranks - 1);
    for (size_t i = 0; i < desc->transfer_count; i++)
        bytes += desc->transfers[i].incoming ? 0 : desc->transfers[i].bytes;
    (*out)->what = desc->what;
    (*out)->bytes_out = bytes;
    return LK_OK;
}

void lk_exchange_destroy(lk_exchange *exchange)
{
    if (exchange)
        exchange->transport->ops->destroy(exchange);
}

void lk_exchange_resize(lk_exchange *exchange, const int64_t bytes[])
{
    exchange->transport->ops->resize(exchange, bytes);
}

static lk_status communicate(lk_exchange *exchange, lk_status (*call)(lk_exchange *))
{
    lk_transport *transport = exchange->transport;
    lk_stopwatch *watch = lk_comm_size(transport->comm) > 1 ? transport->watch : NULL;
    lk_task outer = lk_stopwatch_switch(watch, (lk_task){LK_TIME_COMMUNICATION, exchange->what});
    LK_TRY(lk_comm_break(transport->comm, call(exchange)));
    lk_stopwatch_switch(watch, outer);
    return LK_OK;
}

lk_status lk_exchange_start(lk_exchange *exchange)
{
    lk_transport *transport = exchange->transport;
    transport->bytes_sent += exchange->bytes_out;
    return communicate(exchange, transport->ops->start);
}

lk_status lk_exchange_finish(lk_exchange *exchange)
{
    return communicate(exchange, exchange->transport->ops->finish);
}

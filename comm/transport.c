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

lk_status lk_exchange_create(lk_transport *transport, const lk_exchange_desc *desc,
                             lk_exchange **out)
{
    *out = NULL;
    LK_TRY(transport->ops->create(transport, desc, out));
    int ranks = lk_comm_size(transport->comm);
    int64_t bytes = desc->sum_count * lk_dtype_size(desc->sum_dtype) * 2 / ranks * (ranks - 1);
    for (size_t i = 0; i < desc->transfer_count; i++)
        bytes += desc->transfers[i].incoming ? 0 : desc->transfers[i].bytes;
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

lk_status lk_exchange_start(lk_exchange *exchange)
{
    lk_transport *transport = exchange->transport;
    transport->bytes_sent += exchange->bytes_out;
    return lk_comm_break(transport->comm, transport->ops->start(exchange));
}

lk_status lk_exchange_finish(lk_exchange *exchange)
{
    lk_transport *transport = exchange->transport;
    return lk_comm_break(transport->comm, transport->ops->finish(exchange));
}

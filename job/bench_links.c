/* Timing the links and the collectives alone, over the job's device and transport. */
#include "distributed/sum.h"
#include "job/bench.h"

#include <math.h>

enum { TINY = 8, MESSAGES = 16, LEAST_BYTES = 4 << 10, MOST_BYTES = 16 << 20 };

typedef struct links {
    lk_bench *bench;
    int shift;                 /* from a rank to the one that it sends to */
    char *outgoing, *incoming; /* on the device */
} links;

static lk_status exchange_once(void *exchange)
{
    LK_TRY(lk_exchange_start(exchange));
    return lk_exchange_finish(exchange);
}

static lk_status time_ring(const links *l, int messages, int64_t bytes, double *seconds)
{
    lk_comm *comm = l->bench->comm;
    int rank = lk_comm_rank(comm), ranks = lk_comm_size(comm);
    lk_transfer transfers[2 * MESSAGES];
    size_t count = 0;
    for (int i = 0; i < messages; i++) {
        transfers[count++] =
            (lk_transfer){(rank + ranks - l->shift) % ranks, true, l->incoming + i * bytes, bytes};
        transfers[count++] =
            (lk_transfer){(rank + l->shift) % ranks, false, l->outgoing + i * bytes, bytes};
    }
    lk_exchange *exchange;
    lk_spread found = {0};
    lk_status status = lk_comm_agree(
        comm, lk_exchange_create(l->bench->rig.transport,
                                 &(lk_exchange_desc){"a link's measurement", transfers, count},
                                 &exchange));
    if (status == LK_OK)
        status = lk_bench_time(l->bench, exchange_once, exchange, &found);
    lk_exchange_destroy(exchange);
    *seconds = found.middle;
    return status;
}

/* The bandwidth is that of the largest size: a short burst can pass a link faster. */
static lk_status measure_link(const links *l, lk_link_costs *link)
{
    double many, seconds = 0;
    LK_TRY(time_ring(l, 1, TINY, &link->latency));
    LK_TRY(time_ring(l, MESSAGES, TINY, &many));
    link->message = fmax(0, many - link->latency) / (MESSAGES - 1);
    for (int64_t bytes = 64 << 10;
         bytes <= MOST_BYTES && !lk_bench_is_long_enough(l->bench, seconds); bytes *= 4) {
        LK_TRY(time_ring(l, 1, bytes, &seconds));
        link->bandwidth = (double)bytes / fmax(seconds - link->latency, seconds / 2);
    }
    return LK_OK;
}

static lk_status all_reduce_once(void *sum)
{
    LK_TRY(lk_sum_ready(sum, 0, 0));
    LK_TRY(lk_sum_finish(sum));
    return lk_sum_share(sum);
}

static lk_status time_all_reduce(const links *l, int64_t bytes, bool native, double *seconds)
{
    const lk_bench *b = l->bench;
    lk_sum_desc desc = {
        b->rig.transport,
        "a timed all-reduce",
        lk_comm_size(b->comm),
        (int)lk_get_int(lk_attr_get(b->rig.settings, "distributed"), "fan_in"),
        native,
        LK_FLOAT32,
        &(lk_range){0, bytes / lk_dtype_size(LK_FLOAT32)},
        1,
        l->incoming,
    };
    lk_commons *commons = NULL;
    if (b->load.gradients_are_common && !native)
        LK_TRY(lk_commons_open(desc.transport, lk_sum_common_bytes(b->comm, desc.workers, bytes),
                               &commons));
    desc.commons = commons;
    lk_sum *sum = NULL;
    lk_spread found = {0};
    lk_status status = lk_comm_agree(b->comm, lk_sum_create(&desc, &sum));
    if (status == LK_OK)
        status = lk_bench_time(b, all_reduce_once, sum, &found);
    lk_sum_destroy(sum);
    lk_commons_close(commons);
    *seconds = found.middle;
    return status;
}

static lk_status measure_all_reduces(const links *l)
{
    const lk_bench *b = l->bench;
    lk_attr *list = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_comm_agree(b->comm, lk_attr_put(b->report, "all_reduce", list)));
    double ordered = 0, native = 0, ranks = lk_comm_size(b->comm);
    for (int64_t bytes = LEAST_BYTES; bytes <= MOST_BYTES && !lk_bench_is_long_enough(b, ordered);
         bytes *= 4) {
        LK_TRY(time_all_reduce(l, bytes, false, &ordered));
        LK_TRY(time_all_reduce(l, bytes, true, &native));
        const lk_finding figures[] = {
            {"bytes", (double)bytes, true},
            {"ordered_seconds", ordered},
            {"native_seconds", native},
            {"bus_bandwidth", 2 * (1 - 1 / ranks) * (double)bytes / ordered},
            {0}};
        LK_TRY(lk_comm_agree(b->comm, lk_attr_append(list, lk_findings(figures))));
    }
    return LK_OK;
}

/* The least shift by which rank 0 reaches another host, or else 1. */
static int shift_of(const lk_comm *comm, bool *crosses_hosts)
{
    int shift = 1, ranks = lk_comm_size(comm);
    while (shift < ranks && strcmp(lk_comm_host(comm, shift), lk_comm_host(comm, 0)) == 0)
        shift++;
    *crosses_hosts = shift < ranks;
    return shift < ranks ? shift : 1;
}

static lk_status allocate(links *l)
{
    LK_TRY(lk_device_alloc(l->bench->rig.device, LK_MEMORY_DEVICE, MOST_BYTES, &l->outgoing));
    return lk_device_alloc(l->bench->rig.device, LK_MEMORY_DEVICE, MOST_BYTES, &l->incoming);
}

static lk_status report_link(const lk_bench *b, bool crosses_hosts)
{
    lk_attr *link = lk_findings((const lk_finding[]){{"latency", b->link.latency},
                                                     {"message", b->link.message},
                                                     {"bandwidth", b->link.bandwidth},
                                                     {0}});
    LK_TRY(lk_attr_put(b->report, "link", link));
    return lk_attr_put(link, "between_hosts", lk_attr_bool(crosses_hosts));
}

lk_status lk_bench_links(lk_bench *b)
{
    if (lk_comm_size(b->comm) == 1)
        return LK_OK;
    bool crosses_hosts;
    links l = {b, shift_of(b->comm, &crosses_hosts)};
    lk_status status = lk_comm_agree(b->comm, allocate(&l));
    if (status == LK_OK)
        status = measure_link(&l, &b->link);
    if (status == LK_OK)
        status = lk_comm_agree(b->comm, report_link(b, crosses_hosts));
    if (status == LK_OK)
        status = measure_all_reduces(&l);
    lk_device_free(b->rig.device, LK_MEMORY_DEVICE, l.outgoing);
    lk_device_free(b->rig.device, LK_MEMORY_DEVICE, l.incoming);
    return status;
}

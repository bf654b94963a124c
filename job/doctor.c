/* Examining the ranks and their links, over the device and the transport that a job would use. */
#include "base/build.h"
#include "base/clock.h"
#include "base/pulse.h"
#include "base/yaml.h"
#include "distributed/sum.h"
#include "job/rig.h"

enum { FIRST_BYTES = 64 << 10, MOST_BYTES = 16 << 20, LATENCY_ROUNDS = 20, MILLION = 1000000 };

/* A transfer grows until it takes so long. */
static const double LONG_ENOUGH = 0.2;

/* Bytes a second of the slowest link. Latency decides nothing: every strategy votes at every step.
 */
static const double FAST_LINK = 1e9, USABLE_LINK = 50e6;

typedef struct link_speed {
    double latency, bandwidth;
} link_speed;

typedef struct doctor {
    lk_rig rig;
    lk_comm *comm;
    lk_log out;
    lk_event *event;
    char *outgoing, *incoming; /* on the device */
    float *values;             /* on the host */
    double slowest;            /* bandwidth between hosts */
} doctor;

static lk_status describe_ranks(const doctor *d)
{
    const lk_device *device = d->rig.device;
    const char *mpi = lk_comm_library(d->comm), *gpu = device->bus_address.text;
    int rank = lk_comm_rank(d->comm), cores = lk_comm_placement(d->comm).cores;
    char *line =
        lk_format("rank %d: host %s, %d core%s; %s: %s%s%s; Lockstep %s, %s, %s\n", rank,
                  lk_comm_host(d->comm, rank), cores, cores == 1 ? "" : "s", device->backend->name,
                  device->hardware.text, *gpu ? " at " : ", no GPU", gpu, lk_build_text().text,
                  device->libraries.text, mpi ? mpi : "no MPI launcher");
    lk_bytes all = {0};
    lk_status status = lk_comm_agree(d->comm, line ? LK_OK : LK_ERR_NOMEM);
    if (status == LK_OK && line)
        status = lk_comm_gather(d->comm, &(lk_bytes){line, strlen(line)}, &all);
    for (size_t at = 0, length; status == LK_OK && at < all.count; at += length + 1) {
        length = (size_t)((char *)memchr(all.items + at, '\n', all.count - at) - (all.items + at));
        lk_say(&d->out, "%.*s", (int)length, all.items + at);
    }
    free(all.items);
    free(line);
    return status;
}

/* A round at its best, as rank 0 saw it. Bytes go both ways at once, as in training. */
static lk_status time_exchange(const doctor *d, lk_exchange *exchange, int64_t bytes, int rounds,
                               double *seconds)
{
    lk_exchange_resize(exchange, (const int64_t[]){bytes, bytes});
    double times[LATENCY_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        double start = lk_now();
        LK_TRY(lk_exchange_start(exchange));
        LK_TRY(lk_exchange_finish(exchange));
        LK_TRY(lk_transport_settle(d->rig.transport, d->event, "a measurement"));
        times[round] = lk_now() - start;
    }
    /* One end may run a round ahead, so only two in a row give a round trip. */
    *seconds = INFINITY;
    for (int round = 1; round < rounds; round++)
        *seconds = fmin(*seconds, (times[round - 1] + times[round]) / 2);
    return lk_comm_broadcast_value(d->comm, seconds, sizeof *seconds);
}

static lk_status time_link(const doctor *d, lk_exchange *exchange, link_speed *found)
{
    LK_TRY(time_exchange(d, exchange, 8, LATENCY_ROUNDS, &found->latency));
    double seconds = 0;
    for (int64_t bytes = FIRST_BYTES; bytes <= MOST_BYTES && seconds < LONG_ENOUGH; bytes *= 4) {
        LK_TRY(time_exchange(d, exchange, bytes, 3, &seconds));
        found->bandwidth = (double)bytes / seconds;
    }
    return LK_OK;
}

static lk_status measure_link(doctor *d, int far_end, bool is_remote)
{
    int rank = lk_comm_rank(d->comm), peer = rank ? 0 : far_end;
    const lk_transfer both_ways[] = {{peer, true, d->incoming, MOST_BYTES},
                                     {peer, false, d->outgoing, MOST_BYTES}};
    lk_exchange_desc desc = {"a link's measurement", both_ways,
                             rank == 0 || rank == far_end ? 2 : 0};
    lk_exchange *exchange;
    link_speed found = {0};
    lk_status status =
        lk_comm_agree(d->comm, lk_exchange_create(d->rig.transport, &desc, &exchange));
    if (status == LK_OK)
        status = time_link(d, exchange, &found);
    lk_exchange_destroy(exchange);
    LK_TRY(status);
    lk_say(&d->out, "link from rank 0 to rank %d (%s, by %s): latency %.1f us, bandwidth %.1f MB/s",
           far_end, is_remote ? lk_comm_host(d->comm, far_end) : "same host",
           d->rig.transport->ops->name, 1e6 * found.latency, found.bandwidth / 1e6);
    if (is_remote)
        d->slowest = fmin(d->slowest, found.bandwidth);
    return LK_OK;
}

/* To the first other rank of every host. */
static lk_status measure_links(doctor *d)
{
    for (int rank = 1; rank < lk_comm_size(d->comm); rank++) {
        const char *host = lk_comm_host(d->comm, rank);
        int first = 1;
        while (strcmp(lk_comm_host(d->comm, first), host) != 0)
            first++;
        if (first == rank)
            LK_TRY(measure_link(d, rank, strcmp(lk_comm_host(d->comm, 0), host) != 0));
    }
    return LK_OK;
}

/* Small whole numbers, so that the sum is exact in any order. */
static int64_t term(int rank, int64_t index)
{
    return (rank % 13 + 1) * (index % 61 + 1) + rank % 7;
}

static lk_status check_values(const doctor *d)
{
    float expected[61] = {0};
    for (int rank = 0; rank < lk_comm_size(d->comm); rank++)
        for (size_t i = 0; i < LK_COUNT(expected); i++)
            expected[i] += (float)term(rank, (int64_t)i);
    LK_TRY(lk_device_read(d->rig.device, d->values, d->incoming, MILLION * sizeof(float)));
    for (size_t i = 0; i < MILLION; i++)
        if (d->values[i] != expected[i % LK_COUNT(expected)])
            return lk_fail(LK_ERR_DEVICE,
                           "an all-reduce gave %g for value %zu on host %s, and not %g",
                           d->values[i], i, lk_comm_host(d->comm, lk_comm_rank(d->comm)),
                           expected[i % LK_COUNT(expected)]);
    return LK_OK;
}

static lk_status reduce_once(const doctor *d, lk_sum *sum, double *seconds)
{
    lk_device *device = d->rig.device;
    for (int64_t i = 0; i < MILLION; i++)
        d->values[i] = (float)term(lk_comm_rank(d->comm), i);
    LK_TRY(lk_comm_agree(
        d->comm, lk_device_write(device, lk_sum_slot(sum, 0), d->values, MILLION * sizeof(float))));
    double start = lk_now();
    LK_TRY(lk_sum_ready(sum, 0, 0));
    LK_TRY(lk_sum_finish(sum));
    lk_stripe stripe = lk_sum_result(sum, 0);
    if (lk_range_size(stripe.range))
        LK_TRY(lk_comm_break(
            d->comm, device->backend->copy(device, LK_STREAM_COMPUTE, LK_ON_DEVICE,
                                           lk_element(d->incoming, LK_FLOAT32, stripe.range.first),
                                           stripe.sums, lk_range_size(stripe.range) * 4)));
    LK_TRY(lk_sum_share(sum));
    LK_TRY(lk_transport_settle(d->rig.transport, d->event, "a measurement"));
    *seconds = lk_now() - start;
    return lk_comm_agree(d->comm, check_values(d));
}

static lk_status check_all_reduce(const doctor *d, double *seconds)
{
    lk_sum_desc desc = {
        .transport = d->rig.transport,
        .what = "a checked all-reduce",
        .workers = lk_comm_size(d->comm),
        .fan_in = (int)lk_get_int(lk_attr_get(d->rig.settings, "distributed"), "fan_in"),
        .dtype = LK_FLOAT32,
        .buckets = &(lk_range){0, MILLION},
        .bucket_count = 1,
        .replica = d->incoming,
    };
    lk_sum *sum = NULL;
    lk_status status = lk_comm_agree(d->comm, lk_sum_create(&desc, &sum));
    for (int round = 0; status == LK_OK && round < 2; round++) /* the first makes connections */
        status = reduce_once(d, sum, seconds);
    lk_sum_destroy(sum);
    if (status == LK_OK)
        lk_say(&d->out, "all-reduce: correct on all ranks; %.1f ms for a million float32 values",
               1e3 * *seconds);
    return status;
}

static void advise(const doctor *d, double seconds)
{
    if (lk_comm_size(d->comm) == 1)
        lk_say(&d->out, "advice: this is one rank; start doctor by mpirun or srun to examine more");
    else if (d->slowest >= FAST_LINK)
        lk_say(&d->out, "advice: use the strategy all_reduce, which is exact: %s",
               isinf(d->slowest) ? "the ranks share a host" : "the links are fast");
    else
        lk_say(&d->out,
               "advice: use the strategy %s, unless a step computes for well over %.0f ms for each "
               "million parameters; then all_reduce serves",
               d->slowest >= USABLE_LINK ? "quantized" : "block_momentum with bits: 4",
               1e3 * seconds);
}

static lk_status allocate(doctor *d)
{
    lk_device *device = d->rig.device;
    LK_TRY(device->backend->event_create(device, &d->event));
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, MOST_BYTES, &d->outgoing));
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, MOST_BYTES, &d->incoming));
    return LK_NEW(d->values, MILLION);
}

/* The overrides are those of a job that has nothing else. */
static lk_status read_settings(lk_job *job, const char *const overrides[], size_t count)
{
    LK_TRY(
        lk_yaml_parse_value("doctor", "{inputs: {none: {shape: [1]}}, data: {}}", &job->settings));
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_job_override(job->settings, overrides[i] ? overrides[i] : ""));
    return lk_job_check(job->settings, ".");
}

static lk_status examine(doctor *d, const char *const overrides[], size_t count)
{
    double seconds = 0;
    LK_TRY(lk_comm_agree(d->comm, read_settings(d->rig.job, overrides, count)));
    LK_TRY(lk_rig_connect(&d->rig));
    LK_TRY(describe_ranks(d));
    LK_TRY(lk_comm_agree(d->comm, allocate(d)));
    LK_TRY(measure_links(d));
    LK_TRY(check_all_reduce(d, &seconds));
    advise(d, seconds);
    return LK_OK;
}

lk_status lk_doctor(lk_comm *comm, const char *const overrides[], size_t count, lk_log_fn *each,
                    void *user)
{
    if (!comm || !each || (count && !overrides))
        return lk_fail(LK_ERR_ARGUMENT, "lk_doctor: an argument is NULL");
    lk_job job = {.comm = comm};
    lk_job_set_log(&job, each, user);
    doctor d = {{&job}, comm, job.log, .slowest = INFINITY};
    lk_phase outer = lk_phase_begin("examining the ranks");
    lk_error outcome;
    lk_error_keep(&outcome, examine(&d, overrides, count));
    free(d.values);
    lk_device_free(d.rig.device, LK_MEMORY_DEVICE, d.outgoing);
    lk_device_free(d.rig.device, LK_MEMORY_DEVICE, d.incoming);
    lk_event_destroy(d.rig.device, d.event);
    lk_rig_close(&d.rig);
    lk_comm_set_log(comm, (lk_log){0});
    lk_attr_free(job.settings);
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}

/* The vector holds the loss, the averages, and then the metrics, which may be anything: only what
 * comes before them must be finite. */
#include "train/totals.h"

#include "device/bound_map.h"

enum { TALLY = 2, ALIGNED_VALUES = LK_ALIGNMENT / sizeof(double) };

static double *summed(const lk_totals *totals)
{
    return lk_sum_result(totals->sum, 0).sums;
}

double *lk_totals_at(const lk_totals *totals, size_t port)
{
    return summed(totals) + totals->offsets[port];
}

static int64_t metrics_offset(const lk_totals *totals)
{
    return totals->size - TALLY * (int64_t)totals->metric_count;
}

static void place(lk_totals *totals, size_t first_port, size_t end_port)
{
    for (size_t port = first_port; port < end_port; port++) {
        int64_t count = lk_shape_count(&totals->plan->ports.items[port].type->shape);
        totals->offsets[port] =
            count < ALIGNED_VALUES ? totals->size : lk_round_up(totals->size, ALIGNED_VALUES);
        totals->size = totals->offsets[port] + count;
    }
}

lk_status lk_totals_allocate(lk_totals *totals, lk_transport *transport, int64_t workers,
                             int fan_in)
{
    size_t metrics = totals->first_port + TALLY, averages = metrics + TALLY * totals->metric_count;
    totals->device = totals->check.device = totals->follow.device = transport->device;
    LK_TRY(LK_NEW(totals->offsets, totals->plan->output_count));
    place(totals, totals->first_port, metrics);
    place(totals, averages, totals->plan->output_count);
    place(totals, metrics, averages);
    lk_sum_desc sum = {
        .transport = transport,
        .what = "the loss",
        .workers = workers,
        .fan_in = fan_in,
        .dtype = LK_FLOAT64,
        .buckets = &(lk_range){0, totals->size},
        .bucket_count = 1,
    };
    LK_TRY(lk_sum_create(&sum, &totals->sum));
    LK_TRY(lk_device_alloc(totals->device, LK_MEMORY_PINNED, LK_LANES * sizeof(lk_scores),
                           &totals->arrived));
    memset(totals->arrived, 0, LK_LANES * sizeof(lk_scores));
    return LK_OK;
}

void lk_totals_free(lk_totals *totals)
{
    lk_program_free(&totals->check);
    lk_program_free(&totals->follow);
    lk_sum_destroy(totals->sum);
    lk_device_free(totals->device, LK_MEMORY_PINNED, totals->arrived);
    free(totals->offsets);
}

static int rate_of(lk_bound_map *bound, const lk_replica *replica, lk_following how, int samples)
{
    lk_map *map = &bound->map;
    if (how.kind == LK_AT_RATE)
        return lk_map_constant(map, how.rate);
    int count = lk_bound_scalar(bound, lk_replica_values(replica, how.count));
    if (how.rate < 0)
        return LK_MAP(map, DIVIDE, samples, LK_MAP(map, ADD, samples, count));
    int one = lk_map_constant(map, 1),
        periods = LK_MAP(map, DIVIDE, samples, lk_map_constant(map, how.rate));
    int kept = LK_MAP(map, EXP, LK_MAP(map, NEGATE, periods));
    return LK_MAP(map, WHERE, count, LK_MAP(map, SUBTRACT, one, kept), one);
}

static lk_status add_follower(lk_totals *totals, const lk_plan_average *average,
                              const lk_replica *replica, double *accepted)
{
    const lk_type *type = &average->state->outputs[0].type;
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, lk_shape_count(&type->shape));
    lk_map *map = &bound.map;
    int operand = lk_bound_dense(&bound, type->dtype, lk_replica_values(replica, average->state));
    int state = lk_map_load(map, operand);
    int moved = lk_bound_load(&bound, LK_FLOAT64, lk_totals_at(totals, average->weighted));
    int weight = lk_bound_scalar(&bound, lk_totals_at(totals, average->weight));
    if (average->how.kind == LK_BY_ADDING) {
        moved = LK_MAP(map, ADD, state, moved);
    } else if (average->how.kind != LK_BY_REPLACING) {
        int gap = LK_MAP(map, SUBTRACT, LK_MAP(map, DIVIDE, moved, weight), state);
        moved =
            LK_MAP(map, MULTIPLY_ADD, gap, rate_of(&bound, replica, average->how, weight), state);
    }
    lk_map_store(map, operand, LK_MAP(map, WHERE, weight, moved, state));
    return lk_program_add_bound(&totals->follow, &bound, accepted);
}

lk_status lk_totals_plan_training(lk_totals *totals, const lk_replica *replica, double *flag,
                                  double *accepted)
{
    for (size_t i = 0; i < totals->plan->averages.count; i++) {
        const lk_plan_average *average = &totals->plan->averages.items[i];
        if (lk_replica_trains(replica, average->state))
            return lk_fail(LK_ERR_ARGUMENT,
                           "both a learner and an op would change '%s'; give it trainable: false",
                           average->state->name);
        LK_TRY(add_follower(totals, average, replica, accepted));
    }
    return lk_program_add_reduce(&totals->check, LK_REDUCE_NON_FINITE, LK_FLOAT64,
                                 metrics_offset(totals), summed(totals), flag);
}

double *lk_totals_attach(const lk_totals *totals, int64_t turn, void *ports[])
{
    double *slot = lk_sum_slot(totals->sum, turn);
    for (size_t port = totals->first_port; port < totals->plan->output_count; port++)
        ports[port] = slot + totals->offsets[port];
    return slot;
}

double *lk_totals_samples_in(double *slot)
{
    return slot + 1;
}

double *lk_totals_samples(const lk_totals *totals)
{
    return lk_totals_samples_in(summed(totals));
}

lk_status lk_totals_finish(lk_totals *totals)
{
    LK_TRY(lk_sum_finish(totals->sum));
    return lk_program_run(&totals->check);
}

static lk_status send_tallies(const lk_totals *totals, void *to, int64_t offset, size_t count)
{
    lk_device *device = totals->device;
    return count
               ? device->backend->copy(device, LK_STREAM_COMPUTE, LK_TO_HOST, to,
                                       summed(totals) + offset, (int64_t)(count * sizeof(lk_tally)))
               : LK_OK;
}

lk_status lk_totals_send(const lk_totals *totals, int lane)
{
    lk_scores *scores = &totals->arrived[lane];
    if (metrics_offset(totals) == TALLY) /* no averages lie between them */
        return send_tallies(totals, scores, 0, 1 + totals->metric_count);
    LK_TRY(send_tallies(totals, scores->metrics, metrics_offset(totals), totals->metric_count));
    return send_tallies(totals, &scores->loss, 0, 1);
}

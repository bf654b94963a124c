/* How the benchmark takes its times, and notes them. */
#include "base/clock.h"
#include "job/bench.h"

#include <math.h>

enum { MOST_ROUNDS = 50, SAMPLES = 5, SLOW_SAMPLES = 3 };

static int rising(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

lk_spread lk_spread_of(double values[], size_t count)
{
    qsort(values, count, sizeof *values, rising);
    return (lk_spread){(values[(count - 1) / 2] + values[count / 2]) / 2, values[0],
                       values[count - 1]};
}

/* Its end is also the barrier before the next. */
static lk_status sample(const lk_bench *b, lk_round_fn *round, void *context, int rounds,
                        double *seconds)
{
    double start = lk_now();
    for (int i = 0; i < rounds; i++)
        LK_TRY(lk_comm_break(b->comm, round(context)));
    LK_TRY(lk_transport_settle(b->rig.transport, b->event, "a measurement"));
    int64_t negated = llround(-1e9 * (lk_now() - start)) - 1;
    LK_TRY(lk_comm_least(b->comm, &negated, 1));
    *seconds = -1e-9 * (double)negated / rounds;
    return LK_OK;
}

lk_status lk_bench_time(const lk_bench *b, lk_round_fn *round, void *context, lk_spread *seconds)
{
    double first, times[SAMPLES];
    LK_TRY(sample(b, round, context, 1, &first)); /* which makes connections and touches pages */
    LK_TRY(sample(b, round, context, 1, &first));
    int rounds = (int)fmin(MOST_ROUNDS, ceil(b->options.seconds / 100 / first));
    size_t count = lk_bench_is_long_enough(b, first) ? SLOW_SAMPLES : SAMPLES;
    for (size_t i = 0; i < count; i++)
        LK_TRY(sample(b, round, context, rounds, &times[i]));
    *seconds = lk_spread_of(times, count);
    return LK_OK;
}

lk_status lk_findings_put(lk_attr *map, const lk_finding figures[])
{
    for (const lk_finding *f = figures; f->key; f++)
        LK_TRY(lk_attr_put(map, f->key,
                           f->is_count ? lk_attr_int(llround(f->value)) : lk_attr_real(f->value)));
    return LK_OK;
}

lk_attr *lk_findings(const lk_finding figures[])
{
    lk_attr *map = lk_attr_new(LK_ATTR_MAP);
    if (lk_findings_put(map, figures) == LK_OK)
        return map;
    lk_attr_free(map);
    return NULL;
}

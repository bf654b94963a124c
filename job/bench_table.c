/* The benchmark's report, for a reader. */
#include "job/bench.h"

#include <inttypes.h>
#include <math.h>

static lk_phrase whole(double value)
{
    return value < 100 ? lk_phrase_of("%.3g", value) : lk_count_text(llround(value));
}

static void print_heading(const lk_attr *report, const lk_log *out)
{
    const lk_attr *options = lk_attr_get(report, "options");
    lk_say(out, "%s: ranks %" PRId64 ", workers %" PRId64 ", threads a rank %" PRId64 "; %s: %s",
           lk_get_text(report, "name"), lk_get_int(report, "ranks"), lk_get_int(report, "workers"),
           lk_get_int(report, "threads"), lk_get_text(report, "device"),
           lk_get_text(report, "hardware"));
    lk_say(out, "steps: %" PRId64 " to warm up, then %" PRId64 " x %" PRId64,
           lk_get_int(options, "warm_up"), lk_get_int(options, "repeats"),
           lk_get_int(options, "steps"));
}

static void print_speed(const lk_attr *report, const lk_log *out)
{
    const lk_attr *rate = lk_attr_get(report, "samples_per_second"),
                  *step = lk_attr_get(report, "step_seconds"),
                  *flops = lk_attr_get(report, "flops");
    lk_say(out, "%-18s %12s %12s %12s %8s", "", "median", "least", "most", "spread");
    lk_say(out, "%-18s %12s %12s %12s %7.1f%%", "samples a second",
           whole(lk_get_real(rate, "median")).text, whole(lk_get_real(rate, "least")).text,
           whole(lk_get_real(rate, "most")).text, 100 * lk_get_real(rate, "spread"));
    lk_say(out, "%-18s %12.3f %12.3f %12.3f %7.1f%%", "ms a step",
           1e3 * lk_get_real(step, "median"), 1e3 * lk_get_real(step, "least"),
           1e3 * lk_get_real(step, "most"), 100 * lk_get_real(step, "spread"));
    lk_say(out, "%s GFLOP/s in products and convolutions: %.1f%% of the measured peak, %s",
           whole(lk_get_real(flops, "per_second") / 1e9).text,
           100 * lk_get_real(flops, "share_of_peak"), whole(lk_get_real(flops, "peak") / 1e9).text);
}

/* The mean, the least and the most over the ranks, of a key in each or in its `section`. */
static lk_spread over_ranks(const lk_attr *ranks, const char *section, const char *key)
{
    lk_spread s = {0, INFINITY, 0};
    for (size_t i = 0; i < lk_attr_count(ranks); i++) {
        const lk_attr *rank = lk_attr_item(ranks, i);
        double value = lk_get_real(section ? lk_attr_get(rank, section) : rank, key);
        s = (lk_spread){s.middle + value / (double)lk_attr_count(ranks), fmin(s.least, value),
                        fmax(s.most, value)};
    }
    return s;
}

static void print_bytes(const char *label, lk_spread bytes, const lk_log *out)
{
    lk_say(out, "%-18s %12s %12s %12s", label, lk_bytes_text(llround(bytes.middle)).text,
           lk_bytes_text(llround(bytes.least)).text, lk_bytes_text(llround(bytes.most)).text);
}

static void print_ranks(const lk_attr *report, const lk_log *out)
{
    const lk_attr *ranks = lk_attr_get(report, "by_rank");
    lk_spread phases[LK_TIME_KINDS_OF_STEPS];
    double total = 0;
    for (int i = 0; i < LK_TIME_KINDS_OF_STEPS; i++) {
        phases[i] = over_ranks(ranks, "seconds", lk_time_name((lk_time_kind)i));
        total += phases[i].middle;
    }
    lk_say(out, "%-18s %12s %12s %12s %8s", "over the ranks", "mean", "least", "most", "share");
    for (int i = 0; i < LK_TIME_KINDS_OF_STEPS; i++)
        lk_say(out, "%-14s  ms %12.3f %12.3f %12.3f %7.1f%%", lk_time_name((lk_time_kind)i),
               1e3 * phases[i].middle, 1e3 * phases[i].least, 1e3 * phases[i].most,
               100 * phases[i].middle / total);
    print_bytes("sent a step", over_ranks(ranks, NULL, "bytes_sent"), out);
    print_bytes("peak host memory", over_ranks(ranks, NULL, "peak_memory"), out);
    if (lk_attr_get(report, "device_memory"))
        lk_say(out, "%-18s %12s", "rank 0's device",
               lk_bytes_text(lk_get_int(report, "device_memory")).text);
}

static lk_phrase link_text(const lk_attr *link)
{
    return lk_phrase_of("latency %.1f us, %.1f us a further message, %.1f MB/s",
                        1e6 * lk_get_real(link, "latency"), 1e6 * lk_get_real(link, "message"),
                        lk_get_real(link, "bandwidth") / 1e6);
}

static void print_collectives(const lk_attr *report, const lk_log *out)
{
    const lk_attr *link = lk_attr_get(report, "link"), *sums = lk_attr_get(report, "all_reduce");
    if (!link) {
        lk_say(out, "one rank has no collectives to time");
        return;
    }
    lk_say(out, "links %s, by %s: %s",
           lk_get_int(link, "between_hosts") ? "between hosts" : "within one host",
           lk_get_text(report, "transport"), link_text(link).text);
    lk_say(out, "%-18s %12s %12s %12s", "all-reduce alone", "ordered ms", "native ms", "bus MB/s");
    for (size_t i = 0; i < lk_attr_count(sums); i++) {
        const lk_attr *row = lk_attr_item(sums, i);
        lk_say(out, "%-18s %12.3f %12.3f %12.1f", lk_bytes_text(lk_get_int(row, "bytes")).text,
               1e3 * lk_get_real(row, "ordered_seconds"), 1e3 * lk_get_real(row, "native_seconds"),
               lk_get_real(row, "bus_bandwidth") / 1e6);
    }
}

static void print_prediction(const lk_attr *report, const lk_log *out)
{
    const lk_attr *prediction = lk_attr_get(report, "prediction"),
                  *rows = lk_attr_get(prediction, "by_ranks");
    if (!prediction) {
        lk_say(out, "no prediction of scaling: %s", lk_get_text(report, "no_prediction"));
        return;
    }
    lk_say(out, "PREDICTION, for links with %s", link_text(prediction).text);
    lk_say(out, "%-18s %12s %12s %12s %14s", "ranks", "ms a step", "samples/s", "efficiency",
           "with overlap");
    for (size_t i = 0; i < lk_attr_count(rows); i++) {
        const lk_attr *row = lk_attr_item(rows, i);
        lk_say(out, "%-18s %12.3f %12s %11.1f%% %13.1f%%",
               lk_count_text(lk_get_int(row, "ranks")).text, 1e3 * lk_get_real(row, "step_seconds"),
               whole(lk_get_real(row, "samples_per_second")).text,
               100 * lk_get_real(row, "efficiency"),
               100 * lk_get_real(row, "efficiency_with_overlap"));
    }
    lk_say(out, "%s", lk_get_text(prediction, "note"));
}

void lk_bench_print(const lk_attr *report, const lk_log *out)
{
    static void (*const parts[])(const lk_attr *, const lk_log *) = {
        print_heading, print_speed, print_ranks, print_collectives, print_prediction};
    for (size_t i = 0; i < LK_COUNT(parts); i++) {
        if (i)
            lk_say(out, "%s", "");
        parts[i](report, out);
    }
}

/* Predicting a step's time on other numbers of ranks, each with the measured load. docs/tools.md
 * states the model. */
#include "distributed/tree.h"
#include "job/bench.h"

#include <math.h>

enum { MOST_RANKS = 1024 };

static const double BACKWARD_SHARE = 2.0 / 3; /* of the compute */

typedef struct traffic {
    double rounds, messages;
} traffic;

/* One way along the tree, as distributed/climb.c takes it. */
static traffic climb(int64_t ranks, int64_t fan_in)
{
    traffic way = {0};
    for (int64_t groups = ranks; groups > 1; groups = lk_ceil_div(groups, fan_in)) {
        way.rounds++;
        way.messages += (double)lk_min(groups, fan_in) - 1;
    }
    return way;
}

/* The gradients go up and come down, straight to their owners if they are coded. The totals go up
 * beside them, and the vote after them. */
static traffic traffic_of(const lk_bench *b, int64_t ranks)
{
    const lk_attr *distributed = lk_attr_get(b->rig.settings, "distributed");
    traffic tree = climb(ranks, lk_get_int(distributed, "fan_in"));
    bool is_coded = lk_get_int(distributed, "bits") && ranks > 1;
    traffic way = is_coded ? (traffic){1, (double)ranks - 1} : tree;
    double ways = 2 / (double)lk_max(1, lk_get_int(distributed, "block"));
    return (traffic){tree.rounds + ways * way.rounds,
                     2 * tree.messages + ways * way.messages * (double)b->load.buckets};
}

static double share_that_leaves(int64_t ranks)
{
    return 1 - 1 / (double)ranks;
}

/* Of a rank's bytes, those that are read where they lie, if every host is like this one: gradients
 * in the first stage, and the parameters while one host has all ranks. Their reading is in the
 * work. */
static double share_in_place(const lk_bench *b, int64_t ranks)
{
    int64_t neighbours = lk_min(ranks, lk_comm_placement(b->comm).local_size);
    if (ranks == 1 || !b->load.gradients_are_common || b->options.bandwidth > 0)
        return 0;
    int64_t group =
        lk_min(ranks, lk_get_int(lk_attr_get(b->rig.settings, "distributed"), "fan_in"));
    double up = (double)(lk_min(neighbours, group) - 1) / (double)group / share_that_leaves(ranks);
    return (up + (b->load.parameters_are_common && neighbours == ranks)) / 2;
}

static lk_attr *predict(const lk_bench *b, const lk_link_costs *link, int64_t ranks)
{
    const lk_step_load *load = &b->load;
    const lk_attr *distributed = lk_attr_get(b->rig.settings, "distributed");
    int measured = lk_comm_size(b->comm);
    double whole =
        measured > 1 ? load->bytes / share_that_leaves(measured) : 2 * load->parameter_bytes;
    double bytes = whole * share_that_leaves(ranks);
    double transfer = bytes * (1 - share_in_place(b, ranks)) / link->bandwidth;
    traffic t = traffic_of(b, ranks);
    double seconds =
        load->work + t.rounds * link->latency + (t.messages - t.rounds) * link->message + transfer;

    /* All buckets but the last can go up during the last worker's backward pass. */
    double turns = (double)lk_turns(b->comm, lk_get_int(distributed, "workers"));
    double hidden = lk_attr_get(distributed, "block")
                        ? 0
                        : share_that_leaves((int64_t)load->buckets) *
                              fmin(transfer / 2, BACKWARD_SHARE * load->compute / turns);
    return lk_findings((const lk_finding[]){
        {"ranks", (double)ranks, true},
        {"bytes_sent", bytes, true},
        {"step_seconds", seconds},
        {"samples_per_second", load->samples * (double)ranks / seconds},
        {"efficiency", load->work / seconds},
        {"efficiency_with_overlap", load->work / (seconds - hidden)},
        {0},
    });
}

static const char *obstacle(const lk_bench *b)
{
    const lk_attr *distributed = lk_attr_get(b->rig.settings, "distributed");
    if (lk_get_int(distributed, "workers") < lk_comm_size(b->comm))
        return "some ranks have no worker";
    if (lk_comm_size(b->comm) > 1)
        return NULL;
    if (!lk_text_is(distributed, "strategy", "all_reduce"))
        return "this strategy's bytes must be measured, on two ranks or more";
    return b->options.latency > 0 && b->options.bandwidth > 0
               ? NULL
               : "one rank has no link; start more, or give a latency and a bandwidth";
}

lk_status lk_bench_predict(const lk_bench *b)
{
    if (obstacle(b))
        return lk_attr_put(b->report, "no_prediction", lk_attr_text(obstacle(b)));
    lk_link_costs link = b->link;
    link.latency = b->options.latency > 0 ? b->options.latency : link.latency;
    link.message = fmin(link.message, link.latency);
    link.bandwidth = b->options.bandwidth > 0 ? b->options.bandwidth : link.bandwidth;
    lk_attr *rows, *prediction = lk_findings((const lk_finding[]){{"work_seconds", b->load.work},
                                                                  {"latency", link.latency},
                                                                  {"message", link.message},
                                                                  {"bandwidth", link.bandwidth},
                                                                  {0}});
    LK_TRY(lk_attr_put(b->report, "prediction", prediction));
    LK_TRY(lk_attr_put(prediction, "note",
                       lk_attr_text("predicted, not measured: each rank keeps its samples, and its "
                                    "link; no rank is slow, and no switch is full")));
    LK_TRY(lk_attr_put(prediction, "by_ranks", rows = lk_attr_new(LK_ATTR_LIST)));
    for (int64_t ranks = 1, own = lk_comm_size(b->comm); ranks <= MOST_RANKS; ranks *= 2) {
        LK_TRY(lk_attr_append(rows, predict(b, &link, ranks)));
        if (ranks < own && own < 2 * ranks)
            LK_TRY(lk_attr_append(rows, predict(b, &link, own)));
    }
    return LK_OK;
}

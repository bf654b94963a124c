#include "train/ballot.h"

#include "device/bound_map.h"

enum { FAILED = -3, STOP, CHECKPOINT, HOST_VOTES = 3 }; /* they follow the flags */

/* It starts with the counts of the host's votes, since an update may use the flags again. */
enum {
    NON_FINITE = HOST_VOTES,
    OUTCOME_SIZE,
    HALTED = OUTCOME_SIZE,
    RUNNING,
    ACCEPTED,
    DECISION_SIZE
};

struct lk_ballot {
    lk_device *device;
    int64_t size;
    lk_sum *sum;
    double *decision;
    lk_program decide;
    double *cast[LK_LANES], *counted[LK_LANES]; /* pinned */
};

static lk_status plan_decision(lk_ballot *ballot, bool halt_on_non_finite)
{
    double *votes = lk_sum_result(ballot->sum, 0).sums, *decision = ballot->decision;
    LK_TRY(lk_program_add_reduce(&ballot->decide, LK_REDUCE_SUM, LK_FLOAT64,
                                 ballot->size - HOST_VOTES, votes, decision + NON_FINITE));
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, 1);
    lk_map *map = &bound.map;
    int halted_at = lk_bound_dense(&bound, LK_FLOAT64, decision + HALTED);
    int non_finite = lk_bound_scalar(&bound, decision + NON_FINITE);
    for (int vote = FAILED; vote < 0; vote++) {
        int count = lk_bound_scalar(&bound, votes + ballot->size + vote);
        lk_map_store(map, lk_bound_dense(&bound, LK_FLOAT64, decision + HOST_VOTES + vote), count);
    }
    int failed = lk_bound_scalar(&bound, votes + ballot->size + FAILED);
    int halted = LK_MAP(map, ADD, failed, lk_map_load(map, halted_at));
    int refused = LK_MAP(map, ADD, halted, non_finite);
    halted = halt_on_non_finite ? refused : halted;
    lk_map_store(map, halted_at, halted);
    int zero = lk_map_constant(map, 0), running = LK_MAP(map, EQUAL, halted, zero);
    lk_map_store(map, lk_bound_dense(&bound, LK_FLOAT64, decision + RUNNING), running);
    int accepted = LK_MAP(map, EQUAL, refused, zero);
    lk_map_store(map, lk_bound_dense(&bound, LK_FLOAT64, decision + ACCEPTED), accepted);
    return lk_program_add_bound(&ballot->decide, &bound, NULL);
}

lk_status lk_ballot_create(lk_transport *transport, int fan_in, size_t checks,
                           bool halt_on_non_finite, lk_ballot **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_ballot *ballot = *out;
    lk_device *device = ballot->device = ballot->decide.device = transport->device;
    ballot->size = (int64_t)checks + HOST_VOTES;
    lk_sum_desc sum = {
        .transport = transport,
        .what = "the vote on a step",
        .workers = lk_comm_size(transport->comm), /* a rank without workers votes too */
        .fan_in = fan_in,
        .dtype = LK_FLOAT64,
        .buckets = &(lk_range){0, ballot->size},
        .bucket_count = 1,
    };
    LK_TRY(lk_sum_create(&sum, &ballot->sum));
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, DECISION_SIZE * sizeof(double),
                           &ballot->decision));
    for (int lane = 0; lane < LK_LANES; lane++) {
        int64_t bytes = ballot->size * (int64_t)sizeof(double);
        LK_TRY(lk_device_alloc(device, LK_MEMORY_PINNED, bytes, &ballot->cast[lane]));
        LK_TRY(lk_device_alloc(device, LK_MEMORY_PINNED, OUTCOME_SIZE * sizeof(double),
                               &ballot->counted[lane]));
        memset(ballot->cast[lane], 0, (size_t)bytes);
    }
    return plan_decision(ballot, halt_on_non_finite);
}

void lk_ballot_destroy(lk_ballot *ballot)
{
    if (!ballot)
        return;
    lk_program_free(&ballot->decide);
    lk_sum_destroy(ballot->sum);
    lk_device_free(ballot->device, LK_MEMORY_DEVICE, ballot->decision);
    for (int lane = 0; lane < LK_LANES; lane++) {
        lk_device_free(ballot->device, LK_MEMORY_PINNED, ballot->cast[lane]);
        lk_device_free(ballot->device, LK_MEMORY_PINNED, ballot->counted[lane]);
    }
    free(ballot);
}

double *lk_ballot_flags(const lk_ballot *ballot)
{
    return lk_sum_slot(ballot->sum, 0);
}

double *lk_ballot_accepted(const lk_ballot *ballot)
{
    return ballot->decision + ACCEPTED;
}

double *lk_ballot_running(const lk_ballot *ballot)
{
    return ballot->decision + RUNNING;
}

static lk_status copy_votes(const lk_ballot *ballot, lk_direction direction, double *to,
                            const double *from, int64_t count)
{
    return ballot->device->backend->copy(ballot->device, LK_STREAM_COMPUTE, direction, to, from,
                                         count * (int64_t)sizeof(double));
}

lk_status lk_ballot_open(lk_ballot *ballot, int lane, lk_votes own)
{
    double *end = ballot->cast[lane] + ballot->size;
    end[FAILED] = own.failed;
    end[STOP] = own.stop;
    end[CHECKPOINT] = own.checkpoint;
    return copy_votes(ballot, LK_TO_DEVICE, lk_ballot_flags(ballot), ballot->cast[lane],
                      ballot->size);
}

lk_status lk_ballot_count(lk_ballot *ballot)
{
    LK_TRY(lk_sum_ready(ballot->sum, 0, 0));
    LK_TRY(lk_sum_finish(ballot->sum));
    return lk_program_run(&ballot->decide);
}

lk_status lk_ballot_send(const lk_ballot *ballot, int lane)
{
    return copy_votes(ballot, LK_TO_HOST, ballot->counted[lane], ballot->decision, OUTCOME_SIZE);
}

lk_votes lk_ballot_outcome(const lk_ballot *ballot, int lane)
{
    const double *outcome = ballot->counted[lane], *end = outcome + HOST_VOTES;
    return (lk_votes){end[FAILED] != 0, end[STOP] != 0, end[CHECKPOINT] != 0,
                      outcome[NON_FINITE] != 0};
}

/* Ranking a group's items by score. A ranking is worth its discounted cumulative gain, the sum of
 * gain / ln(2 + rank), as a share of the best one's: NDCG. */
#include "graph/ops/host.h"
#include "graph/ops/losses.h"

#include <math.h>

enum { SCORES, GAINS, GROUPS };

typedef struct item {
    double score, gain;
    int64_t row;
    double discount, slope;
} item;

/* An order of all numbers, with NaN last. */
static int compare_numbers(double a, double b)
{
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int by_gain(const void *first, const void *second)
{
    const item *a = first, *b = second;
    return compare_numbers(b->gain, a->gain);
}

/* A tie earns nothing: the lower gain comes first. */
static int by_score(const void *first, const void *second)
{
    const item *a = first, *b = second;
    int order = compare_numbers(b->score, a->score);
    order = order ? order : by_gain(b, a);
    return order ? order : (a->row < b->row) - (a->row > b->row);
}

/* Sorts the items, and gives the gain of the first `depth`. */
static double cumulate(item items[], int64_t count, int64_t depth,
                       int (*order)(const void *, const void *))
{
    double sum = 0;
    qsort(items, (size_t)count, sizeof *items, order);
    for (int64_t rank = 0; rank < depth; rank++) {
        items[rank].discount = 1 / log(2 + (double)rank);
        sum += items[rank].gain * items[rank].discount;
    }
    return sum;
}

/* Each pair pulls by what swapping it would change. */
static void add_slopes(const lk_host_call *call, item items[], int64_t count, double best)
{
    for (item *a = items; a < items + count; a++) {
        for (item *b = items; b < items + count; b++) {
            if (a->gain <= b->gain)
                continue;
            double change = (a->gain - b->gain) * (a->discount - b->discount) / best;
            double pull = fabs(change) / (1 + exp(a->score - b->score));
            a->slope -= pull;
            b->slope += pull;
        }
    }
    for (int64_t i = 0; i < count; i++)
        lk_host_set(call, 1, items[i].row, items[i].slope);
}

static double judge_group(const lk_host_call *call, item items[], int64_t first, int64_t end)
{
    int64_t count = end - first;
    bool is_loss = call->node->output_count > 1;
    for (int64_t row = first; row < end; row++)
        items[row - first] = (item){lk_host_get(&call->inputs[SCORES], row),
                                    lk_host_get(&call->inputs[GAINS], row), row};
    int64_t depth = is_loss ? count : lk_min(count, 1);
    double best = cumulate(items, count, depth, by_gain);
    double ndcg = best == 0 ? 0 : cumulate(items, count, depth, by_score) / best;
    if (is_loss && best != 0)
        add_slopes(call, items, count, best);
    return is_loss ? 1 - ndcg : ndcg;
}

static void judge_runs_of_rows(const lk_host_call *call, item items[])
{
    const lk_value *groups = &call->inputs[GROUPS];
    double sum = 0, count = 0;
    for (int64_t first = 0, end = 1; end <= groups->rows; end++) {
        if (end < groups->rows && lk_host_get(groups, end) == lk_host_get(groups, first))
            continue;
        sum += judge_group(call, items, first, end);
        count++;
        first = end;
    }
    for (int64_t row = 0; row < groups->rows; row++)
        lk_host_set(call, 0, row, sum / count);
}

static lk_status ranking_run(const lk_host_call *call)
{
    const lk_value *scores = &call->inputs[SCORES];
    item *items;
    LK_TRY(LK_NEW(items, scores->rows));
    if (call->node->input_count > GROUPS)
        judge_runs_of_rows(call, items);
    else
        for (int64_t i = 0; i < call->outputs[0].rows; i++)
            lk_host_set(call, 0, i,
                        judge_group(call, items, lk_samples_first(scores, i),
                                    lk_samples_first(scores, i + 1)));
    free(items);
    return LK_OK;
}

static lk_status check_ranking(const lk_op_call *call)
{
    lk_var scores = call->inputs[SCORES];
    LK_TRY(lk_check_real(scores));
    if (call->input_count == GROUPS || scores->type.rows != LK_BATCH)
        LK_TRY(lk_check_sequence(scores, false));
    for (size_t i = 0; i < call->input_count; i++) {
        lk_var x = call->inputs[i];
        if (x->type.rows != scores->type.rows)
            return lk_refuse_rows(scores, x);
        if (lk_shape_count(&x->type.shape) != 1)
            return lk_fail(LK_ERR_SHAPE, "%s must be one number for each item",
                           lk_var_phrase(x).text);
    }
    return LK_OK;
}

static lk_var rank(const lk_op_call *call, const lk_op_def *op)
{
    lk_status status = check_ranking(call);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    const lk_type *own = &call->inputs[SCORES]->type;
    const lk_type types[] = {{own->dtype, call->input_count > GROUPS ? own->rows : LK_BATCH}, *own};
    lk_var outputs[2];
    return lk_on_host(call, op, call->inputs, call->input_count, NULL, types, op->gradient ? 2 : 1,
                      outputs);
}

static lk_var lambda_rank_compose(const lk_op_call *call)
{
    static const lk_op_def op = {.name = "lambdas",
                                 .lowering = LK_LOWER_HOST,
                                 .run = ranking_run,
                                 .gradient = lk_slopes_gradient};
    return rank(call, &op);
}

static lk_var ndcg_compose(const lk_op_call *call)
{
    static const lk_op_def op = {.name = "ndcg", .lowering = LK_LOWER_HOST, .run = ranking_run};
    return lk_stop_gradient(rank(call, &op));
}

static const lk_op_def ops[] = {
    {"lambda_rank",
     "Of (score, gain, [group]), for each sequence: 1 - NDCG of its steps, ranked by score. The "
     "gradient is LambdaRank's, and not that value's. With group, as in CNTK, neighbouring samples "
     "with one number rank together, and each gets the mean over the groups of its worker's part. "
     "It runs on the host.",
     2, 3, .compose = lambda_rank_compose},
    {"ndcg_at_1",
     "Likewise the gain of the first in the ranking, as a share of the greatest; 0 if that is 0. "
     "It passes no gradient.",
     2, 3, .compose = ndcg_compose},
};

const lk_op_family lk_ops_ranking = {ops, LK_COUNT(ops)};

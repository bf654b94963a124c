/* Max pooling over regions of interest, on the host, in float64. */
#include "graph/ops/host.h"
#include "graph/ops/window.h"

enum { CORNERS = 4, NO_WINNER = -1 };

typedef struct span {
    int64_t first, end;
} span;

/* Bin `index` of `bins`, along one axis of a region, clipped to the image. */
static span bin_of(const double region[CORNERS], int corner, double scale, int64_t index,
                   int64_t bins, int64_t side)
{
    int64_t ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = (int64_t)fmax(-0x1p30, fmin(round(region[corner + 2 * i] * scale), 0x1p30));
    int64_t length = lk_max(1, ends[1] - ends[0] + 1);
    return (span){lk_max(0, ends[0] + index * length / bins),
                  lk_min(side, ends[0] + lk_ceil_div((index + 1) * length, bins))};
}

static int64_t winner_in(const double *x, int64_t plane, int64_t width, span down, span across)
{
    int64_t winner = NO_WINNER;
    for (int64_t row = down.first; row < down.end; row++)
        for (int64_t at = plane + row * width + across.first; at < plane + row * width + across.end;
             at++)
            if (winner == NO_WINNER || LK_BEATS(x[at], x[winner]))
                winner = at;
    return winner;
}

/* y and winners are [C, bins down, bins across]. A winner is an index into the sample x. */
static void pool_region(const lk_host_call *call, const double *x, const double region[CORNERS],
                        double *y, int64_t *winners)
{
    const int64_t *image = call->inputs[0].shape.dims, *bins = call->outputs[0].shape.dims + 2;
    double scale = lk_get_real(call->attrs, "scale");
    for (int64_t bin = 0, count = bins[0] * bins[1]; bin < count; bin++) {
        span down = bin_of(region, 1, scale, bin / bins[1], bins[0], image[1]);
        span across = bin_of(region, 0, scale, bin % bins[1], bins[1], image[2]);
        for (int64_t channel = 0, at = bin; channel < image[0]; channel++, at += count) {
            winners[at] = winner_in(x, channel * image[1] * image[2], image[2], down, across);
            y[at] = winners[at] == NO_WINNER ? 0 : x[winners[at]];
        }
    }
}

static lk_status run_forward(const lk_host_call *call)
{
    int64_t regions = call->inputs[1].shape.dims[0];
    int64_t size = lk_shape_count(&call->outputs[0].shape) / regions;
    for (int64_t i = 0; i < call->inputs[0].rows * regions; i++) {
        const double *region = (const double *)lk_samples_row(&call->inputs[1], 0) + i * CORNERS;
        for (int corner = 0; corner < CORNERS; corner++)
            if (isnan(region[corner]))
                return lk_fail(LK_ERR_NON_FINITE, "a region's corner is not a number");
        pool_region(call, (const double *)lk_samples_row(&call->inputs[0], i / regions), region,
                    (double *)call->results[0] + i * size, (int64_t *)call->results[1] + i * size);
    }
    return LK_OK;
}

/* dy, winners -> dx */
static lk_status run_backward(const lk_host_call *call)
{
    int64_t count = lk_shape_count(&call->inputs[0].shape);
    for (int64_t row = 0; row < call->inputs[0].rows; row++) {
        const double *dy = (const double *)lk_samples_row(&call->inputs[0], row);
        const int64_t *winners = (const int64_t *)lk_samples_row(&call->inputs[1], row);
        double *dx = (double *)call->results[0] + row * lk_shape_count(&call->outputs[0].shape);
        for (int64_t i = 0; i < count; i++)
            if (winners[i] != NO_WINNER)
                dx[winners[i]] += dy[i];
    }
    return LK_OK;
}

static void forward_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    static const lk_op_def backward = {
        .name = "roi_pool_grad", .lowering = LK_LOWER_HOST, .run = run_backward};
    dx[0] = lk_host_node(&backward, (const lk_var[]){dy[0], lk_output(node, 1)}, 2, &node->args,
                         &node->inputs[0]->type, 1);
}

static const lk_op_def forward = {.name = "roi_pool_forward",
                                  .lowering = LK_LOWER_HOST,
                                  .run = run_forward,
                                  .gradient = forward_gradient};

static lk_status check_operands(lk_var x, lk_var regions)
{
    if (x->type.shape.rank != 3)
        return lk_fail(LK_ERR_SHAPE,
                       "roi_pool takes an image [channels, height, width], but %s is not one",
                       lk_var_phrase(x).text);
    if (regions->type.shape.rank != 2 || regions->type.shape.dims[1] != CORNERS)
        return lk_fail(LK_ERR_SHAPE, "its regions must be [count, 4], but are %s",
                       lk_var_phrase(regions).text);
    if (x->type.rows && regions->type.rows && x->type.rows != regions->type.rows)
        return lk_refuse_rows(x, regions);
    return lk_check_real(x);
}

static lk_var roi_pool_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], regions = call->inputs[1], inputs[2], outputs[2];
    int64_t bins[LK_WINDOW_AXES] = {0};
    lk_status status = check_operands(x, regions);
    if (status == LK_OK)
        status = lk_read_per_axis(call->attrs, "size", 2, 1, bins);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_dim rows = x->type.rows ? x->type.rows : regions->type.rows;
    for (int i = 0; i < 2; i++)
        inputs[i] = lk_broadcast(lk_cast(call->inputs[i], LK_FLOAT64),
                                 &(lk_type){LK_FLOAT64, rows, call->inputs[i]->type.shape});
    lk_shape shape = {4, {regions->type.shape.dims[0], x->type.shape.dims[0], bins[1], bins[2]}};
    const lk_type types[] = {{LK_FLOAT64, rows, shape}, {LK_INT64, rows, shape}};
    return lk_cast(
        lk_on_host(call, &forward, inputs, 2, &(lk_args){.stepwise = true}, types, 2, outputs),
        x->type.dtype);
}

const lk_op_def lk_op_roi_pool = {
    .name = "roi_pool",
    .doc = "Of an image [C, H, W] and regions [R, 4]: the maxima of a grid of bins over each "
           "region, as [R, C, size...]. A region is its inclusive corners (x1, y1, x2, y2), which "
           "are scaled and rounded. Bin i of n over w cells goes from floor(i w / n) up to "
           "ceil((i + 1) w / n), and gives 0 if it lies outside the image. It runs on the host.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes =
        (const lk_option[]){
            {"size", LK_OPTION_COUNT, NULL, "the bins along each axis, or [down, across]",
             .list_limit = 2},
            {"scale", LK_OPTION_POSITIVE, "1", "from the corners' units to cells"},
            {0},
        },
    .compose = roi_pool_compose,
};

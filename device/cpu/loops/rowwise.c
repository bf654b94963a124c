#include "device/cpu/loops/rowwise.h"

#include "device/cpu/loops/loops.h"
#include "device/cpu/loops/row_sum.h"

static float *row_of(const lk_rowwise *r, void *buffer, int64_t row)
{
    return (float *)buffer + row * r->width;
}

/* It passes over a NaN, which the powers then carry. */
static float greatest(const float *x, int64_t count)
{
    float top = -INFINITY;
    int64_t i = 0;
    lk_vector tops = lk_splat(top);
    for (; i + LK_LANES <= count; i += LK_LANES)
        tops = lk_select(lk_load(x + i) > tops, lk_load(x + i), tops);
    for (int lane = 0; i && lane < LK_LANES; lane++)
        top = tops[lane] > top ? tops[lane] : top;
    for (; i < count; i++)
        top = x[i] > top ? x[i] : top;
    return top;
}

/* Writes exp(x - top), and returns their sum. */
static float write_powers(float *restrict powers, const float *restrict x, float top, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        powers[i] = lk_exp_f32(x[i] - top);
    return lk_sum(powers, count);
}

static void softmax(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch)
{
    (void)scratch;
    const float *x = row_of(r, buffers[0], row);
    float *restrict y = row_of(r, buffers[1], row);
    float top = greatest(x, r->width), total = write_powers(y, x, top, r->width);
    if (r->op == LK_ROWS_SOFTMAX) {
        for (int64_t i = 0; i < r->width; i++)
            y[i] /= total;
        return;
    }
    float spread = lk_log_f32(total);
    for (int64_t i = 0; i < r->width; i++)
        y[i] = x[i] - top - spread;
}

static void softmax_grad(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch)
{
    (void)scratch;
    const float *dy = row_of(r, buffers[0], row), *y = row_of(r, buffers[1], row);
    float *restrict dx = row_of(r, buffers[2], row);
    if (r->op == LK_ROWS_SOFTMAX_GRAD) {
        float expected = lk_dot(dy, y, r->width);
        for (int64_t i = 0; i < r->width; i++)
            dx[i] = y[i] * (dy[i] - expected);
        return;
    }
    float total = lk_sum(dy, r->width);
    for (int64_t i = 0; i < r->width; i++)
        dx[i] = dy[i] - lk_exp_f32(y[i]) * total;
}

/* Returns sum(labels * x), and takes `share` of the labels off the slopes. */
static float apply_labels(const lk_rowwise *r, void *const buffers[], int64_t row, float share,
                          float *restrict slopes)
{
    const float *x = row_of(r, buffers[0], row);
    if (!r->has_table) {
        const float *labels = row_of(r, buffers[1], row);
        for (int64_t i = 0; i < r->width; i++)
            slopes[i] -= share * labels[i];
        return lk_dot(labels, x, r->width);
    }
    const int64_t *starts = buffers[1];
    const lk_link *links = buffers[2];
    float right = 0;
    for (int64_t k = starts[row]; k < starts[row + 1]; k++) {
        right += (float)links[k].weight * x[links[k].index];
        slopes[links[k].index] -= share * (float)links[k].weight;
    }
    return right;
}

static void softmax_loss(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch)
{
    void *const *outputs = buffers + 2 + r->has_table;
    const float *x = row_of(r, buffers[0], row);
    float *slopes = r->for_gradient ? row_of(r, outputs[1], row) : scratch;
    float top = greatest(x, r->width), total = write_powers(slopes, x, top, r->width);
    float inverse = 1 / total, even = r->smoothing / (float)r->width, share = 1 - r->smoothing;
    for (int64_t i = 0; i < r->width; i++)
        slopes[i] = slopes[i] * inverse - even;
    float right = share * apply_labels(r, buffers, row, share, slopes);
    if (r->smoothing > 0)
        right += even * lk_sum(x, r->width);
    /* The two large terms meet first, so that a small loss keeps its digits. */
    ((float *)outputs[0])[row] = lk_log_f32(total) + (top - right);
}

static int64_t true_class(const lk_rowwise *r, void *const buffers[], int64_t row, float *scratch)
{
    const float *labels = r->has_table ? scratch : row_of(r, buffers[1], row);
    if (r->has_table) {
        const int64_t *starts = (const int64_t *)buffers[1] + row;
        const lk_link *links = buffers[2];
        if (starts[1] == starts[0] + 1 && links[starts[0]].weight == 1)
            return links[starts[0]].index;
        memset(scratch, 0, (size_t)r->width * sizeof *scratch);
        for (int64_t k = starts[0]; k < starts[1]; k++)
            scratch[links[k].index] = (float)(scratch[links[k].index] + links[k].weight);
    }
    return LK_LOOPS.of[LK_FLOAT32]->argmax(r->width, labels, 1);
}

static void wrong_class(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch)
{
    const float *x = row_of(r, buffers[0], row);
    int64_t truth = true_class(r, buffers, row, scratch);
    float own = x[truth];
    int wrong = 0;
    for (int64_t i = 0; i < truth; i++)
        wrong |= !LK_BEATS(own, x[i]);
    for (int64_t i = truth + 1; !isnan(own) && i < r->width; i++)
        wrong |= !(x[i] <= own);
    ((float *)buffers[2 + r->has_table])[row] = (float)wrong;
}

static void norm(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch)
{
    void *const *outputs = buffers + 1 + r->has_weight + r->has_bias;
    const float *x = row_of(r, buffers[0], row);
    float *y = row_of(r, outputs[0], row), width = (float)r->width;
    float *standard = !r->has_weight ? y : r->for_gradient ? row_of(r, outputs[2], row) : scratch;
    float mean = r->centers ? lk_sum(x, r->width) / width : 0;
    for (int64_t i = 0; i < r->width; i++)
        standard[i] = x[i] - mean;
    float scale = 1 / sqrtf(lk_dot(standard, standard, r->width) / width + r->epsilon);
    if (r->for_gradient)
        ((float *)outputs[1])[row] = scale;
    for (int64_t i = 0; i < r->width; i++)
        standard[i] *= scale;
    const float *weight = buffers[1], *bias = r->has_bias ? buffers[2] : NULL;
    for (int64_t i = 0; r->has_weight && i < r->width; i++)
        y[i] = bias ? standard[i] * weight[i] + bias[i] : standard[i] * weight[i];
}

static void norm_grad(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch)
{
    const float *g = row_of(r, buffers[0], row), *standard = row_of(r, buffers[1], row);
    float *restrict dx = row_of(r, buffers[3 + r->has_weight], row);
    if (r->has_weight) {
        const float *weight = buffers[3];
        float *restrict weighted = scratch;
        for (int64_t i = 0; i < r->width; i++)
            weighted[i] = g[i] * weight[i];
        g = scratch;
    }
    float scale = ((const float *)buffers[2])[row], width = (float)r->width;
    float mean = r->centers ? lk_sum(g, r->width) / width : 0;
    float along = lk_dot(g, standard, r->width) / width;
    for (int64_t i = 0; i < r->width; i++)
        dx[i] = scale * (g[i] - mean - standard[i] * along);
}

const lk_rowwise_loops LK_ROWWISE = {{
    [LK_ROWS_SOFTMAX] = softmax,
    [LK_ROWS_SOFTMAX_GRAD] = softmax_grad,
    [LK_ROWS_LOG_SOFTMAX] = softmax,
    [LK_ROWS_LOG_SOFTMAX_GRAD] = softmax_grad,
    [LK_ROWS_SOFTMAX_LOSS] = softmax_loss,
    [LK_ROWS_WRONG_CLASS] = wrong_class,
    [LK_ROWS_NORM] = norm,
    [LK_ROWS_NORM_GRAD] = norm_grad,
}};

#include "tests/unit/support/row_cases.h"

/* Sums differ by their order. This is some 80 roundings of the largest result. */
static const double SUMS = 1e-5;

static void spoil_rows(const lk_kernel_desc *desc, lk_array buffers[])
{
    float *x = buffers[0].values;
    x[0] = NAN;
    x[buffers[0].count - 1] = desc->rowwise.op == LK_ROWS_SOFTMAX ? -INFINITY : 100;
}

/* Few values, so that there are ties, and some guesses are right. */
static void make_ties(const lk_kernel_desc *desc, lk_array buffers[])
{
    for (int b = 0; b < (desc->rowwise.has_table ? 1 : 2); b++)
        for (int64_t i = 0; i < buffers[b].count; i++)
            ((float *)buffers[b].values)[i] =
                i % 41 ? floorf(((float *)buffers[b].values)[i]) : NAN;
}

static void compare_wrong_classes(comparer *compare)
{
    for (int i = 0; i < 6; i++) {
        lk_rowwise r = {LK_ROWS_WRONG_CLASS, 200, 2 + i / 2 * 9, .has_table = i % 2};
        compare(
            &(lk_comparison){"ties", {LK_KERNEL_ROWWISE, LK_FLOAT32, .rowwise = r}, 0, make_ties});
    }
}

void compare_row_kernels(comparer *compare)
{
    static const struct {
        const char *name;
        lk_rowwise rowwise;
    } cases[] = {
        {"softmax", {LK_ROWS_SOFTMAX}},
        {"its gradient", {LK_ROWS_SOFTMAX_GRAD}},
        {"log softmax", {LK_ROWS_LOG_SOFTMAX}},
        {"the gradient of that", {LK_ROWS_LOG_SOFTMAX_GRAD}},
        {"a loss alone", {LK_ROWS_SOFTMAX_LOSS, .has_table = true}},
        {"sparse labels",
         {LK_ROWS_SOFTMAX_LOSS, .smoothing = 0.1F, .has_table = true, .for_gradient = true}},
        {"dense labels", {LK_ROWS_SOFTMAX_LOSS, .for_gradient = true}},
        {"a layer norm",
         {LK_ROWS_NORM, .epsilon = 0.1F, .has_weight = true, .has_bias = true, .centers = true,
          .for_gradient = true}},
        {"an RMS norm", {LK_ROWS_NORM, .epsilon = 0.1F, .has_weight = true}},
        {"a bare norm", {LK_ROWS_NORM, .epsilon = 0.1F, .centers = true, .for_gradient = true}},
        {"a layer norm's gradient", {LK_ROWS_NORM_GRAD, .has_weight = true, .centers = true}},
        {"a bare RMS norm's gradient", {LK_ROWS_NORM_GRAD}},
    };
    static const int64_t shapes[][2] = {{300, 2}, {70, 10}, {5, 257}, {3, 9304}};
    compare_wrong_classes(compare);
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        for (size_t k = 0; k < LK_COUNT(shapes); k++) {
            lk_kernel_desc desc = {LK_KERNEL_ROWWISE, LK_FLOAT32, .rowwise = cases[i].rowwise};
            desc.rowwise.rows = shapes[k][0];
            desc.rowwise.width = shapes[k][1];
            compare(&(lk_comparison){cases[i].name, desc, SUMS, k % 2 ? spoil_rows : NULL});
        }
    }
}

static const int64_t lengths[] = {70, 0, 3};

/* A mask hides about half, and all that the last query sees. The table has those lengths. */
static void prepare_attention(const lk_kernel_desc *desc, lk_array buffers[])
{
    const lk_attention *a = &desc->attention;
    bool is_gradient = desc->kind == LK_KERNEL_ATTENTION_GRAD;
    lk_array *next = buffers + (a->joint ? 1 : 3);
    for (int64_t i = 0; a->has_mask && i < next->count; i++) {
        float *mask = next->values;
        mask[i] = mask[i] < 0 || i >= next->count - a->keys ? 0 : 1;
    }
    next += a->has_mask + (a->dropout > 0) + (is_gradient ? 3 : 0);
    if (!a->packed_rows)
        return;
    int64_t *starts = next[0].values;
    lk_link *links = next[1].values;
    starts[0] = 0;
    for (size_t i = 0; i < LK_COUNT(lengths); i++)
        starts[i + 1] = starts[i] + lengths[i];
    for (int64_t k = 0; k < a->packed_rows; k++)
        links[k] = (lk_link){k * 5 % a->packed_rows, 1};
}

void compare_attention(comparer *compare)
{
    static const struct {
        const char *name;
        lk_attention attention;
    } cases[] = {
        {"one pair", {1, 1, 1, 1, 1, 1}},
        {"several tiles of keys", {2, 2, 5, 131, 7, 3}},
        {"causal, with fewer keys", {1, 1, 130, 66, 8, 8, .causal = true}},
        {"causal, with more keys", {1, 1, 3, 66, 8, 8, .causal = true}},
        {"wide keys", {1, 2, 9, 6, 70, 33}},
        {"wide values", {1, 2, 6, 9, 33, 70}},
        {"packed, from one projection", {3, 2, 70, 70, 4, 4, 73, .causal = true, .joint = true}},
        {"packed, with masked steps", {3, 1, 70, 70, 4, 6, 73, {70, 0, 0, 1}, .has_mask = true}},
        {"masked pairs", {2, 2, 5, 67, 4, 4, 0, {0, 335, 67, 1}, .has_mask = true}},
        {"dropout", {2, 2, 66, 7, 4, 4, .key = 5, .dropout = 0.25F, .batched = true}},
    };
    for (size_t i = 0; i < 2 * LK_COUNT(cases); i++) {
        lk_kernel_desc desc = {i % 2 ? LK_KERNEL_ATTENTION_GRAD : LK_KERNEL_ATTENTION, LK_FLOAT32,
                               .attention = cases[i / 2].attention};
        desc.attention.scale = 0.7F;
        desc.attention.boost = 1 / (1 - desc.attention.dropout);
        compare(&(lk_comparison){cases[i / 2].name, desc, SUMS, prepare_attention});
    }
}

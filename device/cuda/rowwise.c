#include "device/cuda/rowwise.h"

_Static_assert(sizeof(lk_rowwise) <= sizeof(long long[LK_CUDA_DESCRIBED_WORDS]) &&
                   sizeof(lk_attention) <= sizeof(long long[LK_CUDA_DESCRIBED_WORDS]),
               "a launch takes these descriptions whole");

enum { VALUES_PER_LANE = 4 };

lk_status lk_cuda_add_rowwise(lk_cuda_builder *b)
{
    static const char *const names[LK_ROWS_OP_COUNT] = {[LK_ROWS_SOFTMAX] = "row_softmax",
                                                        [LK_ROWS_SOFTMAX_GRAD] = "row_softmax_grad",
                                                        [LK_ROWS_LOG_SOFTMAX] = "row_softmax",
                                                        [LK_ROWS_LOG_SOFTMAX_GRAD] =
                                                            "row_softmax_grad",
                                                        [LK_ROWS_SOFTMAX_LOSS] = "row_softmax_loss",
                                                        [LK_ROWS_WRONG_CLASS] = "row_wrong_class",
                                                        [LK_ROWS_NORM] = "row_norm",
                                                        [LK_ROWS_NORM_GRAD] = "row_norm_grad"};
    const lk_rowwise *r = &b->desc->rowwise;
    int lanes = 1;
    while (lanes < LK_CUDA_THREADS && (int64_t)lanes * VALUES_PER_LANE < r->width)
        lanes *= 2;
    memcpy(b->args.described.words, r, sizeof *r);
    b->args.described.lanes = lanes;
    return lk_cuda_add_fixed(b, names[r->op], lk_size_mul(r->rows, lanes));
}

/* A block for each tile of steps and of columns, in each head. */
static int64_t threads_for(const lk_attention *a, int64_t steps, int64_t depth)
{
    int64_t tiles =
        lk_ceil_div(steps, LK_CUDA_ATTENTION_TILE) * lk_ceil_div(depth, LK_CUDA_ATTENTION_TILE);
    return lk_size_mul(a->sequences * a->heads * tiles, LK_CUDA_THREADS);
}

lk_status lk_cuda_add_attention(lk_cuda_builder *b)
{
    const lk_attention *a = &b->desc->attention;
    memcpy(b->args.described.words, a, sizeof *a);
    if (b->desc->kind == LK_KERNEL_ATTENTION)
        return lk_cuda_add_fixed(b, "attention", threads_for(a, a->queries, a->value_depth));
    int64_t queries = a->sequences * a->heads * a->queries;
    b->kernel->workspace_bytes = lk_size_mul(queries, sizeof(float));
    if (queries)
        LK_TRY(lk_cuda_add_fixed(b, "attention_expected", queries));
    return lk_cuda_add_fixed(b, "attention_grad",
                             lk_size_add(threads_for(a, a->keys, lk_max(a->depth, a->value_depth)),
                                         threads_for(a, a->queries, a->depth)));
}

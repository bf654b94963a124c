#include "device/arrays.h"

#include "device/sizes.h"

static void add(lk_arrays *list, lk_dtype dtype, int64_t count)
{
    list->items[list->count++] = (lk_array){dtype, count};
}

static void add_reals(lk_arrays *list, lk_dtype dtype, const int64_t counts[5])
{
    for (int i = 0; i < 5; i++)
        if (counts[i])
            add(list, dtype, counts[i]);
}

static void add_operands(lk_arrays *list, const lk_map *map)
{
    for (int k = 0; k < map->operand_count; k++) {
        int64_t count = 1 + map->operands[k].offset;
        for (int axis = 0; axis < map->rank; axis++)
            count += map->operands[k].strides[axis] * (map->dims[axis] - 1);
        add(list, map->operands[k].dtype, count);
    }
    if (map->guarded)
        add(list, LK_FLOAT64, map->guard_by_span ? map->dims[0] / LK_CODEC_SPAN : 1);
}

static void add_sliding(lk_arrays *list, const lk_kernel_desc *desc)
{
    lk_sliding_counts n = lk_sliding_count(&desc->sliding);
    int64_t bias = desc->epilogue.bias ? desc->sliding.filters : 0;
    int64_t norm = desc->rectified ? desc->sliding.channels : 0;
    int64_t moments = desc->moments ? desc->sliding.filters : 0;
    if (desc->kind == LK_KERNEL_CONV) {
        add_reals(list, desc->dtype, (int64_t[5]){n.x, n.weight, bias});
        add_reals(list, desc->dtype, (int64_t[5]){norm, norm, norm});
        add_reals(list, desc->dtype, (int64_t[5]){n.y, moments, moments});
    } else if (desc->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        add_reals(list, desc->dtype, (int64_t[5]){n.y, n.weight, n.x});
    } else if (desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        add_reals(list, desc->dtype, (int64_t[5]){n.y, n.x, norm, norm, norm});
        add(list, desc->dtype, n.weight);
    } else {
        lk_pool_buffers at = lk_pool_buffers_of(desc->kind);
        for (int i = 0; i < 2 + lk_pool_has_winners(desc->kind); i++)
            add(list, i == at.winners ? LK_INT32 : desc->dtype, i == at.x ? n.x : n.y);
    }
}

static void add_codec(lk_arrays *list, const lk_kernel_desc *desc)
{
    const lk_codec *codec = &desc->codec;
    int64_t values = codec->spans * LK_CODEC_SPAN;
    add(list, LK_INT64, codec->spans * (int64_t)(sizeof(lk_span_code) / 8));
    if (desc->kind == LK_KERNEL_ENCODE) {
        add(list, LK_FLOAT64, 1);
        add_reals(list, desc->dtype, (int64_t[5]){values, values});
    }
    add(list, LK_INT64, codec->sources * codec->bytes / 8);
    if (desc->kind == LK_KERNEL_DECODE)
        add(list, desc->dtype, values);
}

static void add_table(lk_arrays *list, int64_t rows)
{
    list->table = list->count;
    list->table_rows = rows;
    add(list, LK_INT64, rows + 1);
    add(list, LK_INT64, rows * LK_MOST_LINKS * (int64_t)(sizeof(lk_link) / sizeof(int64_t)));
}

static void add_row_sums(lk_arrays *list, lk_dtype dtype, const lk_row_sums *sums)
{
    int64_t count = sums->rows * sums->width;
    add(list, LK_INT64, (sums->most_terms + 1) * (int64_t)(sizeof(lk_row_term) / 8));
    add_reals(list, dtype, (int64_t[5]){sums->x_count, count});
    add_reals(list, LK_FLOAT64, (int64_t[5]){lk_ceil_div(count, LK_CODEC_SPAN), 1});
}

static void add_along(lk_arrays *list, const lk_kernel_desc *desc)
{
    const lk_along *a = &desc->along;
    int64_t x = a->outer * a->length * a->inner, y = a->outer * a->count * a->inner;
    add(list, desc->dtype, desc->kind == LK_KERNEL_PUT ? y : x);
    if (desc->kind != LK_KERNEL_SCAN)
        add(list, LK_INT64, a->outer * a->count);
    if (desc->kind != LK_KERNEL_TOP_K)
        add(list, desc->dtype, desc->kind == LK_KERNEL_TAKE ? y : x);
}

static void add_product(lk_arrays *list, const lk_kernel_desc *desc)
{
    const lk_matmul *p = &desc->matmul;
    int64_t batch = lk_max(1, p->batch), bias = desc->epilogue.bias ? p->n : 0;
    add_reals(list, desc->dtype, (int64_t[5]){batch * p->m * p->k, batch * p->k * p->n});
    add_reals(list, desc->wide_result ? LK_FLOAT32 : desc->dtype,
              (int64_t[5]){bias, batch * p->m * p->n});
}

static void add_rowwise(lk_arrays *list, const lk_rowwise *r)
{
    int64_t all = r->rows * r->width, kept = r->for_gradient ? all : 0;
    int64_t weight = r->has_weight ? r->width : 0, bias = r->has_bias ? r->width : 0;
    add(list, LK_FLOAT32, all);
    if (r->has_table)
        add_table(list, r->rows);
    if (r->op == LK_ROWS_SOFTMAX_LOSS || r->op == LK_ROWS_WRONG_CLASS)
        add_reals(list, LK_FLOAT32, (int64_t[5]){r->has_table ? 0 : all, r->rows, kept});
    else if (r->op == LK_ROWS_NORM)
        add_reals(list, LK_FLOAT32,
                  (int64_t[5]){weight, bias, all, kept ? r->rows : 0, weight ? kept : 0});
    else if (r->op == LK_ROWS_NORM_GRAD)
        add_reals(list, LK_FLOAT32, (int64_t[5]){all, r->rows, weight, all});
    else
        add_reals(
            list, LK_FLOAT32,
            (int64_t[5]){
                all, r->op == LK_ROWS_SOFTMAX_GRAD || r->op == LK_ROWS_LOG_SOFTMAX_GRAD ? all : 0});
}

static void add_heads(lk_arrays *list, const lk_attention *a, int64_t steps, int64_t depth)
{
    add(list, LK_FLOAT32,
        (a->packed_rows ? a->packed_rows : a->sequences * steps) * a->heads * depth);
}

static void add_attended(lk_arrays *list, const lk_attention *a)
{
    add_heads(list, a, a->queries, a->joint ? 3 * a->depth : a->depth);
    if (!a->joint) {
        add_heads(list, a, a->keys, a->depth);
        add_heads(list, a, a->keys, a->value_depth);
    }
}

static void add_attention(lk_arrays *list, const lk_attention *a, bool is_gradient)
{
    const int64_t pairs[] = {a->sequences, a->heads, a->queries, a->keys};
    int64_t mask = 1, statistics = 2 * a->sequences * a->heads * a->queries;
    for (int i = 0; i < 4; i++)
        mask += a->mask_strides[i] * (pairs[i] - 1);
    add_attended(list, a);
    if (a->has_mask)
        add(list, LK_FLOAT32, mask);
    if (a->dropout > 0)
        add(list, LK_INT64, 2);
    if (is_gradient) {
        add_heads(list, a, a->queries, a->value_depth);
        add_heads(list, a, a->queries, a->value_depth);
        add(list, LK_FLOAT32, statistics);
    }
    if (a->packed_rows) {
        add(list, LK_INT64, a->sequences + 1);
        add(list, LK_INT64, a->packed_rows * (int64_t)(sizeof(lk_link) / sizeof(int64_t)));
    }
    if (is_gradient) {
        add_attended(list, a);
    } else {
        add_heads(list, a, a->queries, a->value_depth);
        add(list, LK_FLOAT32, statistics);
    }
}

lk_arrays lk_arrays_of(const lk_kernel_desc *desc)
{
    lk_arrays list = {0};
    const lk_reduce *r = &desc->reduce;
    const lk_columns *c = &desc->columns;
    lk_dtype sums = desc->dtype == LK_BFLOAT16 ? LK_FLOAT32 : desc->dtype;
    switch (desc->kind) {
    case LK_KERNEL_MAP:
        add_operands(&list, &desc->map);
        break;
    case LK_KERNEL_REDUCE:
        add(&list, desc->dtype, r->outer * r->length * r->inner);
        add(&list,
            r->op == LK_REDUCE_ARGMAX       ? LK_INT64
            : r->op == LK_REDUCE_NON_FINITE ? LK_FLOAT64
                                            : sums,
            r->outer * r->inner);
        break;
    case LK_KERNEL_MATMUL:
        add_product(&list, desc);
        break;
    case LK_KERNEL_CONV:
    case LK_KERNEL_CONV_INPUT_GRAD:
    case LK_KERNEL_CONV_WEIGHT_GRAD:
    case LK_KERNEL_MAX_POOL:
    case LK_KERNEL_MAX_POOL_GRAD:
    case LK_KERNEL_SUM_POOL:
    case LK_KERNEL_SUM_POOL_GRAD:
    case LK_KERNEL_UNPOOL:
    case LK_KERNEL_UNPOOL_GRAD:
        add_sliding(&list, desc);
        break;
    case LK_KERNEL_MOMENTS:
        add(&list, desc->dtype, c->rows * c->columns);
        add_reals(&list, sums, (int64_t[5]){c->columns, c->columns});
        break;
    case LK_KERNEL_CENTERED_SUMS:
        add_reals(&list, desc->dtype, (int64_t[5]){c->rows * c->columns, c->rows * c->columns});
        for (int i = 0; i < (desc->rectified ? 5 : 3); i++)
            add(&list, sums, c->columns);
        break;
    case LK_KERNEL_RANDOM:
        add(&list, LK_INT64, 2);
        if (desc->random.has_table)
            add_table(&list, desc->random.samples);
        add(&list, desc->dtype, desc->random.samples * desc->random.width);
        break;
    case LK_KERNEL_GATHER:
    case LK_KERNEL_EXPAND:
        if (desc->kind == LK_KERNEL_GATHER)
            add(&list, desc->dtype, desc->gather.rows * desc->gather.width);
        add_table(&list, desc->gather.rows);
        add(&list, desc->dtype, desc->gather.rows * desc->gather.width);
        break;
    case LK_KERNEL_JOIN:
        for (int i = 0; i < desc->join.count; i++)
            add(&list, desc->dtype, desc->join.rows * desc->join.widths[i]);
        add(&list, desc->dtype, desc->join.rows * desc->join.width);
        break;
    case LK_KERNEL_TAKE:
    case LK_KERNEL_PUT:
    case LK_KERNEL_SCAN:
    case LK_KERNEL_TOP_K:
        add_along(&list, desc);
        break;
    case LK_KERNEL_ENCODE:
    case LK_KERNEL_DECODE:
        add_codec(&list, desc);
        break;
    case LK_KERNEL_ADD_ROWS:
        add_row_sums(&list, desc->dtype, &desc->row_sums);
        break;
    case LK_KERNEL_ROWWISE:
        add_rowwise(&list, &desc->rowwise);
        break;
    case LK_KERNEL_ATTENTION:
    case LK_KERNEL_ATTENTION_GRAD:
        add_attention(&list, &desc->attention, desc->kind == LK_KERNEL_ATTENTION_GRAD);
        break;
    case LK_KERNEL_KIND_COUNT:
        break;
    }
    return list;
}

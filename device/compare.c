#include "device/compare.h"

#include "device/sizes.h"

#include <inttypes.h>

/* The buffers of a call, in host memory. */
typedef struct arrays {
    int count;
    lk_array items[LK_MAX_BUFFERS];
    int table; /* the first of its two */
    int64_t table_rows;
} arrays;

static void add(arrays *list, lk_dtype dtype, int64_t count)
{
    list->items[list->count++] = (lk_array){dtype, count};
}

static void add_reals(arrays *list, lk_dtype dtype, const int64_t counts[5])
{
    for (int i = 0; i < 5; i++)
        if (counts[i])
            add(list, dtype, counts[i]);
}

static void add_operands(arrays *list, const lk_map *map)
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

static void add_sliding(arrays *list, const lk_kernel_desc *desc)
{
    lk_sliding_counts n = lk_sliding_count(&desc->sliding);
    int64_t bias = desc->epilogue.bias ? desc->sliding.filters : 0;
    if (desc->kind == LK_KERNEL_CONV) {
        add_reals(list, desc->dtype, (int64_t[5]){n.x, n.weight, bias, n.y});
    } else if (desc->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        add_reals(list, desc->dtype, (int64_t[5]){n.y, n.weight, n.x});
    } else if (desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD) {
        add_reals(list, desc->dtype, (int64_t[5]){n.y, n.x, n.weight});
    } else {
        lk_pool_buffers at = lk_pool_buffers_of(desc->kind);
        for (int i = 0; i < 2 + lk_pool_has_winners(desc->kind); i++)
            add(list, i == at.winners ? LK_INT32 : desc->dtype, i == at.x ? n.x : n.y);
    }
}

/* The comparison must prepare a table. */
static void add_codec(arrays *list, const lk_kernel_desc *desc)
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

enum { MOST_LINKS = 4 }; /* of a row */

static void add_table(arrays *list, int64_t rows)
{
    list->table = list->count;
    list->table_rows = rows;
    add(list, LK_INT64, rows + 1);
    add(list, LK_INT64, rows * MOST_LINKS * (int64_t)(sizeof(lk_link) / sizeof(int64_t)));
}

/* Rows have from no link to the most, in turn. Random numbers have one for each. */
static void fill_table(const arrays *list, const lk_kernel_desc *desc)
{
    int64_t *starts = list->items[list->table].values;
    lk_link *links = list->items[list->table + 1].values;
    bool places = desc->kind == LK_KERNEL_RANDOM;
    int64_t reach = desc->kind == LK_KERNEL_EXPAND ? desc->gather.width : list->table_rows;
    starts[0] = 0;
    for (int64_t r = 0; r < list->table_rows; r++) {
        starts[r + 1] = starts[r] + (places ? 1 : (r + 1) % (MOST_LINKS + 1));
        for (int64_t k = starts[r]; k < starts[r + 1]; k++)
            links[k] = (lk_link){k * k % reach, places ? (double)(k % 7) : (double)(k % 7 - 2) / 3};
    }
}

/* The comparison must prepare the terms. */
static void add_row_sums(arrays *list, lk_dtype dtype, const lk_row_sums *sums)
{
    int64_t count = sums->rows * sums->width;
    add(list, LK_INT64, (sums->most_terms + 1) * (int64_t)(sizeof(lk_row_term) / 8));
    add_reals(list, dtype, (int64_t[5]){sums->x_count, count});
    add_reals(list, LK_FLOAT64, (int64_t[5]){lk_ceil_div(count, LK_CODEC_SPAN), 1});
}

static void add_along(arrays *list, const lk_kernel_desc *desc)
{
    const lk_along *a = &desc->along;
    int64_t x = a->outer * a->length * a->inner, y = a->outer * a->count * a->inner;
    add(list, desc->dtype, desc->kind == LK_KERNEL_PUT ? y : x);
    if (desc->kind != LK_KERNEL_SCAN)
        add(list, LK_INT64, a->outer * a->count);
    if (desc->kind != LK_KERNEL_TOP_K)
        add(list, desc->dtype, desc->kind == LK_KERNEL_TAKE ? y : x);
}

static void add_product(arrays *list, const lk_kernel_desc *desc)
{
    const lk_matmul *p = &desc->matmul;
    int64_t batch = lk_max(1, p->batch), bias = desc->epilogue.bias ? p->n : 0;
    add_reals(list, desc->dtype,
              (int64_t[5]){batch * p->m * p->k, batch * p->k * p->n, bias, batch * p->m * p->n});
}

static arrays buffers_of(const lk_kernel_desc *desc)
{
    arrays list = {0};
    const lk_reduce *r = &desc->reduce;
    const lk_columns *c = &desc->columns;
    switch (desc->kind) {
    case LK_KERNEL_MAP:
        add_operands(&list, &desc->map);
        break;
    case LK_KERNEL_REDUCE:
        add(&list, desc->dtype, r->outer * r->length * r->inner);
        add(&list,
            r->op == LK_REDUCE_ARGMAX       ? LK_INT64
            : r->op == LK_REDUCE_NON_FINITE ? LK_FLOAT64
                                            : desc->dtype,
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
        add_reals(&list, desc->dtype, (int64_t[5]){c->rows * c->columns, c->columns, c->columns});
        break;
    case LK_KERNEL_CENTERED_SUMS:
        add_reals(&list, desc->dtype,
                  (int64_t[5]){c->rows * c->columns, c->rows * c->columns, c->columns, c->columns,
                               c->columns});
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
    case LK_KERNEL_KIND_COUNT:
        break;
    }
    return list;
}

static int64_t bytes_of(const lk_array *array)
{
    return array->count * lk_dtype_size(array->dtype);
}

static lk_status fill(arrays *list, const lk_comparison *comparison)
{
    *list = buffers_of(&comparison->desc);
    for (int b = 0; b < list->count; b++) {
        lk_array *array = &list->items[b];
        if (!(array->values = lk_alloc((size_t)bytes_of(array), 1)))
            return LK_ERR_NOMEM;
        for (int64_t i = 0; i < array->count; i++) {
            lk_random_bits bits = lk_philox((lk_u64)b, (lk_u32)i, 0, 0, 0);
            double value = bits.word[0] * 0x1p-31 + bits.word[1] * 0x1p-63 - 1;
            value = array->dtype == LK_BOOL          ? value < 0
                    : lk_dtype_is_real(array->dtype) ? value
                                                     : value * 100;
            lk_value_set(array->values, array->dtype, i, value);
        }
    }
    if (list->table_rows)
        fill_table(list, &comparison->desc);
    if (comparison->prepare)
        comparison->prepare(&comparison->desc, list->items);
    return LK_OK;
}

static lk_status run_once(const lk_program *program, arrays *list)
{
    void *const *buffers = program->calls.items[0].buffers;
    for (int b = 0; b < list->count; b++)
        LK_TRY(lk_device_write(program->device, buffers[b], list->items[b].values,
                               bytes_of(&list->items[b])));
    LK_TRY(lk_program_run(program));
    for (int b = 0; b < list->count; b++)
        LK_TRY(lk_device_read(program->device, list->items[b].values, buffers[b],
                              bytes_of(&list->items[b])));
    return LK_OK;
}

/* One launch for each of `rounds`, whose arrays it updates. */
static lk_status run(lk_device *device, const lk_kernel_desc *desc, arrays rounds[], int count)
{
    char *memory[LK_MAX_BUFFERS] = {0};
    void *buffers[LK_MAX_BUFFERS] = {0};
    lk_program program = {.device = device};
    lk_status status = LK_OK;
    for (int b = 0; status == LK_OK && b < rounds->count; b++) {
        const lk_array *array = &rounds->items[b];
        int64_t skew = lk_buffer_alignment(array->dtype, array->count, desc->alignment) % 256;
        status = lk_device_alloc(device, LK_MEMORY_DEVICE, skew + bytes_of(array), &memory[b]);
        buffers[b] = status == LK_OK ? memory[b] + skew : NULL;
    }
    if (status == LK_OK)
        status = lk_program_add(&program, desc, buffers, (size_t)rounds->count);
    for (int round = 0; status == LK_OK && round < count; round++)
        status = run_once(&program, &rounds[round]);
    lk_program_free(&program);
    for (int b = 0; b < LK_MAX_BUFFERS; b++)
        lk_device_free(device, LK_MEMORY_DEVICE, memory[b]);
    return status;
}

static lk_status compare_array(const lk_array *got, const lk_array *want, double tolerance,
                               const char *whose)
{
    lk_dtype dtype = want->dtype;
    double largest = 0;
    for (int64_t i = 0; i < want->count; i++) {
        double size = fabs(lk_value_get(want->values, dtype, i));
        largest = isfinite(size) ? fmax(largest, size) : largest;
    }
    for (int64_t i = 0; i < want->count; i++) {
        double a = lk_value_get(got->values, dtype, i), b = lk_value_get(want->values, dtype, i);
        bool same = memcmp(lk_element(got->values, dtype, i), lk_element(want->values, dtype, i),
                           (size_t)lk_dtype_size(dtype)) == 0;
        bool near = tolerance > 0 && lk_dtype_is_real(dtype) && fabs(a - b) <= tolerance * largest;
        if (!same && !near && !(isnan(a) && isnan(b)))
            return lk_fail(LK_ERR_MISMATCH, "element %" PRId64 " is %.17g, and %s is %.17g", i, a,
                           whose, b);
    }
    return LK_OK;
}

static lk_status compare_all(const arrays *got, const arrays *want, double tolerance,
                             const char *whose)
{
    for (int b = 0; b < want->count; b++) {
        lk_status status = compare_array(&got->items[b], &want->items[b], tolerance, whose);
        if (status != LK_OK)
            return lk_fail_context(status, "buffer %d", b);
    }
    return LK_OK;
}

lk_status lk_compare(lk_device *device, lk_device *cpu, const lk_comparison *comparison)
{
    enum { FIRST, SECOND, EXPECTED, RUNS };
    arrays runs[RUNS] = {0};
    lk_status status = LK_OK;
    for (int i = 0; status == LK_OK && i < RUNS; i++)
        status = fill(&runs[i], comparison);
    if (status == LK_OK)
        status = run(cpu, &comparison->desc, &runs[EXPECTED], 1);
    if (status == LK_OK)
        status = run(device, &comparison->desc, &runs[FIRST], 2);
    if (status == LK_OK)
        status = compare_all(&runs[FIRST], &runs[EXPECTED], comparison->tolerance, "the CPU's");
    if (status == LK_OK)
        status = compare_all(&runs[SECOND], &runs[FIRST], 0, "that of the launch before");
    for (int i = 0; i < RUNS; i++)
        for (int b = 0; b < runs[i].count; b++)
            free(runs[i].items[b].values);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", comparison->name);
}

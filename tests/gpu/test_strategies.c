/* The kernels of the strategies give the very bits of the CPU's. */
#include "tests/gpu/agreement.h"

/* More than a block's spans: whole and short ones, coded and not. */
enum { SPANS = 19 };

static int64_t write_table(lk_dtype dtype, lk_span_code table[SPANS])
{
    static const int bits[] = {1, 2, 4, 8, 0}, counts[] = {512, 512, 1, 301};
    int64_t bytes = 0;
    for (int i = 0; i < SPANS; i++) {
        table[i] = (lk_span_code){4000 + bytes, counts[i % 4], bits[i % 5]};
        bytes += lk_span_code_bytes(table[i], lk_dtype_size(dtype));
    }
    return bytes;
}

/* The second span is all zeros, and the first has no low side. */
static void prepare_values(const lk_kernel_desc *desc, lk_array buffers[])
{
    write_table(desc->dtype, buffers[0].values);
    *(double *)buffers[1].values = 3;
    for (int i = 0; i < 2 * LK_CODEC_SPAN; i++) {
        lk_value_set(buffers[2].values, desc->dtype, i, 0);
        lk_value_set(buffers[3].values, desc->dtype, i, i < LK_CODEC_SPAN ? i / 7.0 : 0);
    }
}

static void prepare_codes(const lk_kernel_desc *desc, lk_array buffers[])
{
    lk_span_code *table = buffers[0].values;
    write_table(desc->dtype, table);
    uint64_t state = 1;
    for (int64_t i = 0; i < buffers[1].count; i++)
        ((uint64_t *)buffers[1].values)[i] = next_bits(&state);
    for (int64_t source = 0; source < desc->codec.sources; source++) {
        for (const lk_span_code *span = table; span < table + SPANS; span++) {
            char *code = (char *)buffers[1].values + source * desc->codec.bytes +
                         (span->offset - table->offset);
            for (int i = 0; i < (span->bits ? 2 : span->count); i++)
                lk_value_set(code, desc->dtype, i, next_real(&state, -1, 1) / 3);
        }
    }
}

static void compare_codec(lk_kernel_kind kind, int64_t sources,
                          void (*prepare)(const lk_kernel_desc *, lk_array[]))
{
    static const lk_dtype dtypes[] = {LK_FLOAT32, LK_FLOAT64};
    for (size_t i = 0; i < LK_COUNT(dtypes); i++) {
        lk_span_code table[SPANS];
        lk_codec codec = {SPANS, write_table(dtypes[i], table), sources};
        lk_phrase name = lk_phrase_of("%s, %d sources", lk_dtype_name(dtypes[i]), (int)sources);
        compare(&(lk_comparison){name.text, {kind, dtypes[i], .codec = codec}, 0, prepare});
    }
}

static void codes_and_residuals_are_the_same(void **state)
{
    (void)state;
    compare_codec(LK_KERNEL_ENCODE, 1, prepare_values);
    expect_all_agreed();
}

static void decoded_sums_are_the_same(void **state)
{
    static const int64_t sources[] = {1, 2, 7, 12};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(sources); i++)
        compare_codec(LK_KERNEL_DECODE, sources[i], prepare_codes);
    expect_all_agreed();
}

enum { TERMS = 150, TABLE_ROWS = 200 };

/* Rows of one, two and three terms, as (a + (b + c)), and fewer terms than there is room for. */
static void prepare_terms(const lk_kernel_desc *desc, lk_array buffers[])
{
    static const int rows[] = {0, 1, 1, 3, 3, 3}, merges[] = {0, 0, 1, 0, 0, 2};
    lk_row_term *head = buffers[0].values;
    head->row = TERMS - 6;
    for (int64_t i = 0; i < TERMS; i++)
        head[1 + i] = (lk_row_term){i / 6 * 7 + rows[i % 6], i * 7 % TERMS * desc->row_sums.width,
                                    merges[i % 6]};
}

static void prepare_infinite_term(const lk_kernel_desc *desc, lk_array buffers[])
{
    prepare_terms(desc, buffers);
    lk_value_set(buffers[1].values, desc->dtype, 8 * desc->row_sums.width - 1, INFINITY);
}

static void sums_of_rows_are_the_same(void **state)
{
    static const int64_t widths[] = {1, 37, 530};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(widths); i++) {
        lk_kernel_desc desc = {LK_KERNEL_ADD_ROWS,
                               .row_sums = {TERMS, TERMS * widths[i], TABLE_ROWS, widths[i]}};
        compare_both_types((lk_comparison){lk_phrase_of("width %d", (int)widths[i]).text, desc, 0,
                                           i % 2 ? prepare_infinite_term : prepare_terms});
    }
    expect_all_agreed();
}

static void close_every_third_guard(const lk_kernel_desc *desc, lk_array buffers[])
{
    lk_array *guards = &buffers[desc->map.operand_count];
    for (int64_t i = 1; i < guards->count; i += 3)
        ((double *)guards->values)[i] = 0;
}

static void a_map_skips_the_same_spans(void **state)
{
    (void)state;
    lk_kernel_desc desc = {LK_KERNEL_MAP, LK_FLOAT32};
    lk_map *map = &desc.map;
    lk_map_init(map, LK_FLOAT32, 1, &(int64_t){INT64_C(7) * LK_CODEC_SPAN});
    int values = lk_map_dense(map, LK_FLOAT32);
    lk_map_store(map, values, LK_MAP(map, NEGATE, lk_map_load(map, values)));
    map->guarded = map->guard_by_span = true;
    compare(&(lk_comparison){"guards by span", desc, 0, close_every_third_guard});
    expect_all_agreed();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_and_residuals_are_the_same),
        cmocka_unit_test(decoded_sums_are_the_same),
        cmocka_unit_test(sums_of_rows_are_the_same),
        cmocka_unit_test(a_map_skips_the_same_spans),
    };
    return cmocka_run_group_tests(tests, open_both, close_both);
}

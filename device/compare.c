#include "device/compare.h"

#include "device/sizes.h"

#include <inttypes.h>

/* Rows have from no link to the most, in turn. Random numbers have one for each. */
static void fill_table(const lk_arrays *list, const lk_kernel_desc *desc)
{
    int64_t *starts = list->items[list->table].values;
    lk_link *links = list->items[list->table + 1].values;
    bool places = desc->kind == LK_KERNEL_RANDOM;
    int64_t reach = desc->kind == LK_KERNEL_EXPAND    ? desc->gather.width
                    : desc->kind == LK_KERNEL_ROWWISE ? desc->rowwise.width
                                                      : list->table_rows;
    starts[0] = 0;
    for (int64_t r = 0; r < list->table_rows; r++) {
        starts[r + 1] = starts[r] + (places ? 1 : (r + 1) % (LK_MOST_LINKS + 1));
        for (int64_t k = starts[r]; k < starts[r + 1]; k++)
            links[k] = (lk_link){k * k % reach, places ? (double)(k % 7) : (double)(k % 7 - 2) / 3};
    }
}

static int64_t bytes_of(const lk_array *array)
{
    return array->count * lk_dtype_size(array->dtype);
}

static lk_status fill(lk_arrays *list, const lk_comparison *comparison)
{
    *list = lk_arrays_of(&comparison->desc);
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

static lk_status run_once(const lk_program *program, lk_arrays *list)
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
static lk_status run(lk_device *device, const lk_kernel_desc *desc, lk_arrays rounds[], int count)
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

static lk_status compare_all(const lk_arrays *got, const lk_arrays *want, double tolerance,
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
    lk_arrays runs[RUNS] = {0};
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

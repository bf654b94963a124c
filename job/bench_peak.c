/* The best rate of a square matrix product, on all ranks at once. */
#include "device/value.h"
#include "job/bench.h"

#include <math.h>

enum { LEAST_SIDE = 128, MOST_SIDE_ON_CPU = 2048, MOST_SIDE = 8192, OPERANDS = 3 };

typedef struct product {
    lk_program program;
    void *buffers[OPERANDS];
    char *values;
} product;

/* A GPU multiplies zeros faster than other numbers, since they draw less power. */
static lk_status set_up(product *p, lk_dtype dtype, int64_t side)
{
    lk_device *device = p->program.device;
    int64_t bytes = side * side * lk_dtype_size(dtype);
    LK_TRY(LK_NEW(p->values, bytes));
    for (int64_t i = 0; i < side * side; i++)
        lk_value_set(p->values, dtype, i, (double)(i * 7919 % 2003) / 1001 - 1);
    for (int i = 0; i < OPERANDS; i++) {
        LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, bytes, &p->buffers[i]));
        LK_TRY(lk_device_write(device, p->buffers[i], p->values, bytes));
    }
    lk_kernel_desc desc = {.kind = LK_KERNEL_MATMUL, .dtype = dtype, .matmul = {side, side, side}};
    return lk_program_add(&p->program, &desc, p->buffers, OPERANDS);
}

static lk_status multiply(void *program)
{
    return lk_program_run(program);
}

static lk_status time_product(const lk_bench *b, int64_t side, lk_spread *seconds)
{
    product p = {{b->rig.device}};
    const char *precision = lk_get_text(b->rig.settings, "precision");
    lk_dtype dtype = strcmp(precision, "tf32") == 0 ? LK_FLOAT32 : lk_dtype_named(precision);
    lk_status status = lk_comm_agree(b->comm, set_up(&p, dtype, side));
    if (status == LK_OK)
        status = lk_bench_time(b, multiply, &p.program, seconds);
    lk_program_free(&p.program);
    for (int i = 0; i < OPERANDS; i++)
        lk_device_free(b->rig.device, LK_MEMORY_DEVICE, p.buffers[i]);
    free(p.values);
    return status;
}

lk_status lk_bench_peak(lk_bench *b)
{
    double peak = 0, best_side = 0;
    int64_t most = b->rig.device->backend->is_host ? MOST_SIDE_ON_CPU : MOST_SIDE;
    lk_spread seconds = {0};
    for (int64_t side = LEAST_SIDE; side <= most && !lk_bench_is_long_enough(b, 4 * seconds.least);
         side *= 2) {
        LK_TRY(time_product(b, side, &seconds));
        double rate = 2 * pow((double)side, 3) * lk_comm_size(b->comm) / seconds.least;
        best_side = rate > peak ? (double)side : best_side;
        peak = fmax(peak, rate);
    }
    lk_attr *flops = lk_attr_get(b->report, "flops");
    const lk_finding figures[] = {{"peak", peak},
                                  {"peak_side", best_side, true},
                                  {"share_of_peak", lk_get_real(flops, "per_second") / peak},
                                  {0}};
    return lk_comm_agree(b->comm, lk_findings_put(flops, figures));
}

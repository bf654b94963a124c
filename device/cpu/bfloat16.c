#include "device/cpu/bfloat16.h"

#include "device/arrays.h"
#include "device/cpu/isa.h"

#ifdef LK_WITH_ONEDNN
#include <dnnl.h>
#endif

/* Maps widen the operands, the float32 kernel runs, and a map rounds its result. */
typedef struct widened_kernel {
    lk_kernel kernel;
    lk_device *device;
    int count, result;
    lk_kernel *wide;
    lk_kernel *casts[LK_MAX_BUFFERS]; /* of each buffer that is bfloat16 */
    int64_t places[LK_MAX_BUFFERS];   /* of its float32 copy */
} widened_kernel;

static lk_status run_widened(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)task, (void)scratch;
    const widened_kernel *k = launch->kernel;
    lk_call calls[LK_MAX_BUFFERS + 1], wide = {k->wide};
    size_t count = 0;
    for (int i = 0; i < k->count; i++) {
        wide.buffers[i] = k->casts[i] ? launch->cpu->widened + k->places[i] : launch->buffers[i];
        if (k->casts[i] && i != k->result)
            calls[count++] = (lk_call){k->casts[i], {launch->buffers[i], wide.buffers[i]}};
    }
    calls[count++] = wide;
    if (k->casts[k->result])
        calls[count++] =
            (lk_call){k->casts[k->result], {wide.buffers[k->result], launch->buffers[k->result]}};
    return k->device->backend->launch(k->device, calls, count);
}

static void release(lk_kernel *kernel)
{
    widened_kernel *k = (widened_kernel *)kernel;
    k->device->backend->kernel_destroy(k->device, k->wide);
    for (int i = 0; i < k->count; i++)
        k->device->backend->kernel_destroy(k->device, k->casts[i]);
}

static lk_status create_cast(lk_device *device, int64_t count, bool rounds, lk_kernel **out)
{
    lk_kernel_desc desc = {.kind = LK_KERNEL_MAP, .dtype = LK_FLOAT32};
    lk_map *map = &desc.map;
    lk_map_init(map, LK_FLOAT32, 1, &count);
    int value = lk_map_load(map, lk_map_dense(map, rounds ? LK_FLOAT32 : LK_BFLOAT16));
    lk_map_store(map, lk_map_dense(map, rounds ? LK_BFLOAT16 : LK_FLOAT32), value);
    return device->backend->kernel_create(device, &desc, out);
}

static lk_status create_widened(lk_cpu *cpu, const lk_kernel_desc *desc, lk_kernel **out)
{
    widened_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    lk_arrays arrays = lk_arrays_of(desc);
    k->kernel = (lk_kernel){.stages = {{run_widened, 1}}, .release = release};
    k->device = &cpu->device;
    k->count = arrays.count;
    k->result = desc->kind == LK_KERNEL_MAX_POOL ? 1 : arrays.count - 1;
    int64_t bytes = 0;
    for (int i = 0; i < arrays.count; i++) {
        if (arrays.items[i].dtype != LK_BFLOAT16)
            continue;
        int64_t count = arrays.items[i].count;
        LK_TRY(create_cast(k->device, count, i == k->result, &k->casts[i]));
        k->places[i] = bytes;
        bytes = lk_size_add(bytes, lk_round_up(lk_size_mul(count, sizeof(float)), LK_ALIGNMENT));
    }
    lk_kernel_desc wide = *desc;
    wide.dtype = LK_FLOAT32;
    wide.wide_result = false;
    LK_TRY(k->device->backend->kernel_create(k->device, &wide, &k->wide));
    return lk_device_reserve(k->device, LK_MEMORY_DEVICE, bytes, &cpu->widened,
                             &cpu->widened_bytes);
}

bool lk_cpu_has_bfloat16(void)
{
#ifdef LK_WITH_ONEDNN
    const unsigned wanted = dnnl_cpu_isa_avx512_core_bf16; /* the sets with AMX include it */
    lk_isa isa;
    return lk_isa_widest(&isa) == LK_OK && isa == LK_ISA_AVX512 &&
           (dnnl_get_effective_cpu_isa() & wanted) == wanted;
#else
    return false;
#endif
}

lk_status lk_native_bfloat16(const lk_kernel_desc *desc, lk_dtype operands, lk_kernel **out)
{
#ifdef LK_WITH_ONEDNN
    if (desc->kind == LK_KERNEL_MATMUL)
        return lk_onednn_matmul(desc, operands, out);
    if (desc->kind >= LK_KERNEL_CONV && desc->kind <= LK_KERNEL_CONV_WEIGHT_GRAD)
        return lk_onednn_conv(desc, out);
#else
    (void)desc, (void)operands, (void)out;
#endif
    return LK_OK;
}

lk_status lk_cpu_bfloat16(lk_cpu *cpu, const lk_kernel_desc *desc, lk_kernel **out)
{
    if (!cpu->device.emulates_bfloat16)
        LK_TRY(lk_native_bfloat16(desc, LK_BFLOAT16, out));
    return *out ? LK_OK : create_widened(cpu, desc, out);
}

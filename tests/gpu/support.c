#include "tests/gpu/support.h"

#include <dlfcn.h>

lk_device *open_kind(const char *kind)
{
    lk_device *device;
    expect_ok(lk_device_open(&(lk_device_request){kind, 1}, &device));
    return device;
}

static const double_counts *find_counts(void)
{
    void *runtime = dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(runtime);
    return dlsym(runtime, "double_counted");
}

bool on_doubles(void)
{
    return find_counts() != NULL;
}

const double_counts *counted(void)
{
    if (!on_doubles())
        skip();
    return find_counts();
}

int reset_doubles(void **state)
{
    (void)state;
    return unsetenv("LK_DOUBLE_GPUS") | unsetenv("LK_DOUBLE_MEMORY") | unsetenv("LK_DOUBLE_FAULT");
}

lk_kernel_desc scaled_add(int64_t count, double factor)
{
    lk_kernel_desc desc = {LK_KERNEL_MAP, LK_FLOAT32};
    lk_map *map = &desc.map;
    lk_map_init(map, LK_FLOAT32, 1, &count);
    int x = lk_map_load(map, lk_map_dense(map, LK_FLOAT32));
    int y = lk_map_load(map, lk_map_dense(map, LK_FLOAT32));
    lk_map_store(map, 1, LK_MAP(map, MULTIPLY_ADD, x, lk_map_constant(map, factor), y));
    return desc;
}

float *ramp(lk_device *device, int64_t count, float first, float step)
{
    float *host = test_malloc((size_t)count * sizeof *host), *values;
    for (int64_t i = 0; i < count; i++)
        host[i] = first + (float)i * step;
    expect_ok(lk_device_alloc(device, LK_MEMORY_DEVICE, count * 4, &values));
    expect_ok(lk_device_write(device, values, host, count * 4));
    test_free(host);
    return values;
}

void expect_ramp(lk_device *device, const float *values, int64_t count, float first, float step)
{
    float *host = test_malloc((size_t)count * sizeof *host);
    expect_ok(lk_device_read(device, host, values, count * 4));
    for (int64_t i = 0; i < count; i++)
        if (host[i] != first + (float)i * step)
            fail_msg("element %d is %g, not %g", (int)i, host[i], first + (float)i * step);
    test_free(host);
}

#include "tests/gpu/agreement.h"

lk_device *gpu, *cpu;

static int disagreements;

int open_both(void **state)
{
    (void)state;
    gpu = open_kind("gpu");
    cpu = open_kind("cpu");
    print_message("%s; %s\n", gpu->hardware.text, gpu->libraries.text);
    return 0;
}

int close_both(void **state)
{
    (void)state;
    lk_device_close(gpu);
    lk_device_close(cpu);
    return 0;
}

void compare(const lk_comparison *comparison)
{
    if (lk_compare(gpu, cpu, comparison) == LK_OK)
        return;
    print_error("kind %d in %s: %s\n", (int)comparison->desc.kind,
                lk_dtype_name(comparison->desc.dtype), lk_last_error());
    disagreements++;
}

void compare_both_types(lk_comparison comparison)
{
    comparison.desc.dtype = LK_FLOAT32;
    compare(&comparison);
    comparison.desc.dtype = LK_FLOAT64;
    comparison.tolerance *= 0x1p-29;
    compare(&comparison);
}

void compare_all_types(lk_comparison comparison)
{
    compare_both_types(comparison);
    comparison.desc.dtype = LK_BFLOAT16;
    lk_arrays arrays = lk_arrays_of(&comparison.desc);
    if (comparison.tolerance > 0 && arrays.items[arrays.count - 1].dtype == LK_BFLOAT16)
        comparison.tolerance = comparison.desc.epilogue.bias ? 0x1p-6 : 0x1p-7;
    compare(&comparison);
}

void expect_all_agreed(void)
{
    int count = disagreements;
    disagreements = 0;
    assert_int_equal(count, 0);
}

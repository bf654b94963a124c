/* Which GPU a rank takes, and what it says when it can take none. Only on the test doubles. */
#include "device/gpu.h"
#include "device/plugin.h"
#include "tests/gpu/support.h"

#include <dlfcn.h>

static void describe_host(const char *gpus, const char *fault)
{
    setenv("LK_DOUBLE_GPUS", gpus, 1);
    setenv("LK_DOUBLE_FAULT", fault ? fault : "", 1);
}

/* This comes first: a plug-in stays once it is loaded. */
static void with_no_card_auto_loads_nothing_and_says_nothing(void **state)
{
    (void)state;
    describe_host("", NULL);
    lk_device *device = open_kind("auto");
    assert_string_equal(device->backend->name, "cpu");
    assert_string_equal(device->why_no_gpu.text, "");
    assert_null(dlopen("libcublasLt.so.13", RTLD_NOW | RTLD_NOLOAD));
    lk_device_close(device);
}

static void cards_are_listed(void **state)
{
    (void)state;
    describe_host("90,86", NULL);
    lk_gpu_list list;
    expect_ok(lk_gpu_list_all(&list));
    assert_int_equal(list.count, 2);
    const lk_gpu *second = &list.gpus[1];
    assert_int_equal(second->number, 1);
    assert_int_equal(second->architecture, 86);
    assert_int_equal(second->multiprocessors, 132);
    assert_int_equal(second->memory, 1 << 30);
    assert_string_equal(second->name, "Test double");
    assert_string_equal(second->bus_address, "0000:01:00.0");
}

static void local_ranks_take_the_usable_cards_in_turn(void **state)
{
    static const struct {
        const char *gpus;
        uint64_t excluded;
        int by_rank[4];
    } cases[] = {
        {"90", 0, {0, 0, 0, 0}},
        {"90,90,90", 0, {0, 1, 2, 0}},
        {"90,90,90,90", 1 << 0 | 1 << 2, {1, 3, 1, 3}},
        {"61,90,80", 0, {1, 2, 1, 2}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        describe_host(cases[i].gpus, NULL);
        for (int rank = 0; rank < 4; rank++) {
            lk_gpu gpu;
            bool present;
            expect_ok(lk_gpu_choose(&(lk_device_request){"gpu", 1, rank, cases[i].excluded}, &gpu,
                                    &present));
            if (gpu.number != cases[i].by_rank[rank])
                fail_msg("%s: rank %d took GPU %d", cases[i].gpus, rank, gpu.number);
        }
    }
}

static void gpu_says_what_is_missing_and_auto_takes_the_cpu(void **state)
{
    static const struct {
        const char *gpus, *fault;
        uint64_t excluded;
        const char *says;
        bool auto_says_it;
    } cases[] = {
        {"", NULL, 0, "finds no card", false},
        {"90,90", NULL, 3, "exclude_gpus leaves no card of this host's 2", false},
        {"90", "broken-driver", 0, "driver failed with error 803: driver mismatch", true},
        {"90", "old-driver", 0, "serves CUDA 11.4, and this build needs 13", true},
        {"61", NULL, 0, "the card is sm_61", true},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        describe_host(cases[i].gpus, cases[i].fault);
        lk_device *device;
        lk_device_request request = {"gpu", 1, 0, cases[i].excluded};
        expect_failure(lk_device_open(&request, &device), LK_ERR_DEVICE, cases[i].says);
        request.kind = "auto";
        expect_ok(lk_device_open(&request, &device));
        assert_string_equal(device->backend->name, "cpu");
        if (cases[i].auto_says_it)
            assert_non_null(strstr(device->why_no_gpu.text, cases[i].says));
        else
            assert_string_equal(device->why_no_gpu.text, "");
        lk_device_close(device);
    }
}

/* These two come before any test that opens the card: it is compared once in a process. */
static void only_a_difference_is_blamed_on_the_card(void **state)
{
    (void)state;
    describe_host("90", "kernel-crash");
    lk_device *device;
    expect_failure(lk_device_open(&(lk_device_request){"gpu", 1}, &device), LK_ERR_DEVICE,
                   "running the first kernels on GPU 0");
    expect_message("illegal memory access");
    assert_null(strstr(lk_last_error(), "exclude_gpus"));
}

static void a_failed_comparison_is_an_error_even_under_auto(void **state)
{
    (void)state;
    describe_host("90", "forced-tf32");
    lk_device *device;
    expect_failure(lk_device_open(&(lk_device_request){"auto", 1}, &device), LK_ERR_DEVICE,
                   "GPU 0 (Test double) failed its comparison with the CPU");
    expect_message("a matrix product");
    expect_message("exclude_gpus");
    assert_null(device);
    assert_int_equal(counted()->live_allocations, 0);
}

/* The double reads the plug-in's fatbin as a driver would. With no JIT, only a cubin will do. */
static void there_is_code_for_sm_80_and_sm_90_and_later_cards(void **state)
{
    static const struct {
        const char *gpus, *fault;
    } cases[] = {{"80", "no-jit"}, {"90", "no-jit"}, {"990", NULL}};
    (void)state;
    lk_device *device, *cpu = open_kind("cpu");
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        describe_host(cases[i].gpus, cases[i].fault);
        device = open_kind("auto");
        assert_non_null(strstr(device->hardware.text, lk_phrase_of("sm_%s,", cases[i].gpus).text));
        expect_ok(lk_compare(device, cpu, &(lk_comparison){"a map", scaled_add(10, 2)}));
        lk_device_close(device);
    }
    lk_device_close(cpu);
    describe_host("990", "no-jit");
    expect_failure(lk_device_open(&(lk_device_request){"gpu", 1}, &device), LK_ERR_DEVICE,
                   "no kernel image");
}

static void a_plugin_that_cannot_serve_is_named(void **state)
{
    (void)state;
    const void *table;
    expect_failure(lk_plugin_load("absent", &table), LK_ERR_DEVICE,
                   "lockstep-absent.so is missing");
    expect_failure(lk_plugin_load("stale", &table), LK_ERR_DEVICE, "from another build");
    expect_failure(lk_plugin_load("needy", &table), LK_ERR_DEVICE, "a library that");
    expect_message("libnowhere.so");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_card_auto_loads_nothing_and_says_nothing),
        cmocka_unit_test(cards_are_listed),
        cmocka_unit_test(local_ranks_take_the_usable_cards_in_turn),
        cmocka_unit_test(gpu_says_what_is_missing_and_auto_takes_the_cpu),
        cmocka_unit_test(only_a_difference_is_blamed_on_the_card),
        cmocka_unit_test(a_failed_comparison_is_an_error_even_under_auto),
        cmocka_unit_test(there_is_code_for_sm_80_and_sm_90_and_later_cards),
        cmocka_unit_test(a_plugin_that_cannot_serve_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "lockstep/device.h"

#include "device/cpu/open.h"
#include "device/gpu.h"

static lk_phrase line_of(const lk_gpu *gpu)
{
    lk_phrase line =
        lk_phrase_of("gpu %d: %s, sm_%d, %s, at %s", gpu->number, gpu->name, gpu->architecture,
                     lk_bytes_text(gpu->memory).text, gpu->bus_address);
    if (lk_gpu_check_support(gpu) != LK_OK)
        lk_phrase_add(&line, "; unusable: %s", lk_last_error());
    return line;
}

lk_status lk_describe_devices(void (*each)(void *user, const char *line), void *user)
{
    if (!each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_describe_devices: each is NULL");
    lk_device *cpu;
    LK_TRY(lk_cpu_open(1, &cpu));
    each(user, lk_phrase_of("cpu: %s", cpu->hardware.text).text);
    lk_device_close(cpu);

    lk_gpu_list list;
    if (lk_gpu_list_all(&list) != LK_OK)
        each(user, lk_phrase_of("no gpu: %s", lk_last_error()).text);
    for (int i = 0; i < list.count; i++)
        each(user, line_of(&list.gpus[i]).text);
    return LK_OK;
}

#include "lockstep/device.h"

#include "base/json.h"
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

/* A negative `number` is left out. */
static lk_status tell(const char *device, const char *name, int number,
                      void (*each)(void *user, const char *json), void *user)
{
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP);
    lk_status status = entry ? lk_attr_put(entry, "device", lk_attr_text(device)) : LK_ERR_NOMEM;
    if (status == LK_OK)
        status = lk_attr_put(entry, "name", lk_attr_text(name));
    if (status == LK_OK && number >= 0)
        status = lk_attr_put(entry, "number", lk_attr_int(number));
    if (status == LK_OK)
        status = lk_json_tell(entry, each, user);
    lk_attr_free(entry);
    return status;
}

lk_status lk_list_devices(void (*each)(void *user, const char *json), void *user)
{
    if (!each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_list_devices: each is NULL");
    lk_device *cpu;
    LK_TRY(lk_cpu_open(1, &cpu));
    lk_phrase hardware = cpu->hardware;
    lk_device_close(cpu);
    LK_TRY(tell("cpu", hardware.text, -1, each, user));

    lk_gpu_list list;
    int count = lk_gpu_list_all(&list) == LK_OK ? list.count : 0;
    for (int i = 0; i < count; i++)
        if (lk_gpu_check_support(&list.gpus[i]) == LK_OK)
            LK_TRY(tell("gpu", list.gpus[i].name, list.gpus[i].number, each, user));
    return LK_OK;
}

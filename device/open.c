/* Choosing a back end. */
#include "device/cpu/open.h"
#include "base/wait.h"
#include "device/gpu.h"
#include "device/strict/open.h"

bool lk_device_finds_gpu(const lk_device_request *request, lk_phrase *obstacle)
{
    lk_gpu gpu;
    bool present, found = lk_gpu_choose(request, &gpu, &present) == LK_OK;
    *obstacle = lk_phrase_of("%s", present && !found ? lk_last_error() : "");
    return found;
}

static lk_status open_gpu(const lk_device_request *request, lk_device **out)
{
    lk_gpu gpu;
    bool present;
    lk_status status = lk_gpu_choose(request, &gpu, &present);
    if (status != LK_OK)
        return lk_fail_context(status, "device is gpu, but there is none to use");
    return lk_gpu_open(&gpu, request->allow_tf32, out);
}

lk_status lk_device_open(const lk_device_request *request, lk_device **out)
{
    *out = NULL;
    lk_phrase obstacle = {""};
    if (strcmp(request->kind, "gpu") == 0 ||
        (strcmp(request->kind, "auto") == 0 && lk_device_finds_gpu(request, &obstacle)))
        LK_TRY(open_gpu(request, out));
    else if (strcmp(request->kind, "strict") == 0)
        LK_TRY(lk_strict_open(request->threads, out));
    else
        LK_TRY(lk_cpu_open(request->threads, out));
    (*out)->timeout = LK_DEFAULT_TIMEOUT;
    (*out)->why_no_gpu = obstacle;
    return LK_OK;
}

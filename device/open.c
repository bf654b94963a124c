/* Choosing a back end. */
#include "device/cpu/open.h"
#include "base/wait.h"
#include "device/strict/open.h"

lk_status lk_device_open(const lk_device_request *request, lk_device **out)
{
    *out = NULL;
    if (strcmp(request->kind, "gpu") == 0)
        return lk_fail(LK_ERR_DEVICE, "this build has no GPU back end; set device to cpu");
    if (strcmp(request->kind, "strict") == 0)
        LK_TRY(lk_strict_open(request->threads, out));
    else
        LK_TRY(lk_cpu_open(request->threads, out));
    (*out)->timeout = LK_DEFAULT_TIMEOUT;
    return LK_OK;
}

#include "train/budget.h"

int64_t lk_budget_available(const lk_transport *transport)
{
    lk_device *device = transport->device;
    return device->backend->is_host ? lk_memory_share(lk_comm_placement(transport->comm).local_size)
                                    : device->backend->memory_available(device);
}

lk_status lk_budget_check(const lk_transport *transport, int64_t parameter_bytes,
                          lk_memory_need need, const char *place)
{
    int64_t model = lk_size_add(parameter_bytes, need.learning);
    int64_t total = lk_size_add(model, need.samples), available = lk_budget_available(transport);
    if (total <= available)
        return LK_OK;
    return lk_fail_at(
        LK_ERR_NOMEM, place,
        "not enough memory: a rank needs %s on its %s, and has %s. Parameters, gradients and the "
        "learner take %s, and a worker's samples %s; %s",
        lk_bytes_text(total).text, transport->device->backend->name, lk_bytes_text(available).text,
        lk_bytes_text(model).text, lk_bytes_text(need.samples).text,
        model > available ? "make the model smaller"
                          : "lower training.minibatch, or raise distributed.workers");
}

#include "device/cpu/onednn/primitive.h"

#include <dnnl_debug.h>

static lk_status status_of(dnnl_status_t status)
{
    if (status == dnnl_success)
        return LK_OK;
    return lk_fail(status == dnnl_out_of_memory ? LK_ERR_NOMEM : LK_ERR_DEVICE, "oneDNN failed: %s",
                   dnnl_status2str(status));
}

lk_dnnl_layout lk_dnnl_layout_of(const lk_dnnl_primitive *p, int role)
{
    return dnnl_primitive_desc_query_md(p->desc, dnnl_query_exec_arg_md, role);
}

dnnl_status_t lk_dnnl_create_attributes(dnnl_primitive_attr_t *out)
{
    LK_DNNL_TRY(dnnl_primitive_attr_create(out));
    return dnnl_primitive_attr_set_scratchpad_mode(*out, dnnl_scratchpad_mode_user);
}

dnnl_status_t lk_dnnl_compile(lk_dnnl_primitive *p, const char *unwanted, lk_kernel *owner)
{
    const char *name;
    LK_DNNL_TRY(dnnl_primitive_desc_query(p->desc, dnnl_query_impl_info_str, 0, &name));
    if (strstr(name, "ref") || (unwanted && strstr(name, unwanted)))
        return dnnl_unimplemented;
    size_t scratch = dnnl_memory_desc_get_size(lk_dnnl_layout_of(p, DNNL_ARG_SCRATCHPAD));
    owner->scratch_bytes = lk_max(owner->scratch_bytes, (int64_t)scratch);
    return dnnl_primitive_create(&p->code, p->desc);
}

void lk_dnnl_release(const lk_dnnl_primitive *p)
{
    dnnl_primitive_destroy(p->code);
    dnnl_primitive_desc_destroy(p->desc);
}

lk_status lk_dnnl_give_up(lk_kernel *kernel, dnnl_status_t status)
{
    kernel->release(kernel);
    free(kernel);
    bool declined = status == dnnl_unimplemented || status == dnnl_invalid_arguments;
    return declined ? LK_OK : status_of(status);
}

/* The handles made here only wrap pointers. Making them at each call keeps the threads apart. */
lk_status lk_dnnl_execute(dnnl_engine_t engine, const lk_dnnl_primitive *p,
                          const lk_dnnl_argument arguments[], int count)
{
    dnnl_exec_arg_t wrapped[LK_DNNL_MAX_ARGUMENTS] = {{0}};
    dnnl_stream_t stream = NULL;
    dnnl_status_t status = dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
    for (int i = 0; status == dnnl_success && i < count; i++) {
        wrapped[i].arg = arguments[i].role;
        status = dnnl_memory_create(&wrapped[i].memory, lk_dnnl_layout_of(p, arguments[i].role),
                                    engine, arguments[i].data);
    }
    if (status == dnnl_success)
        status = dnnl_primitive_execute(p->code, stream, count, wrapped);
    if (status == dnnl_success)
        status = dnnl_stream_wait(stream);
    for (int i = 0; i < count; i++)
        dnnl_memory_destroy(wrapped[i].memory);
    dnnl_stream_destroy(stream);
    return status_of(status);
}

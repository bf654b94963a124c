/* What the kernels on oneDNN share. Each primitive runs on one thread, in that thread's scratch. */
#ifndef LK_DEVICE_CPU_ONEDNN_PRIMITIVE_H
#define LK_DEVICE_CPU_ONEDNN_PRIMITIVE_H

#include "device/cpu/cpu.h"
#include "device/cpu/onednn/versions.h"

typedef struct lk_dnnl_primitive {
    dnnl_primitive_desc_t desc;
    dnnl_primitive_t code;
} lk_dnnl_primitive;

typedef struct lk_dnnl_argument {
    int role;
    void *data;
} lk_dnnl_argument;

enum { LK_DNNL_MAX_ARGUMENTS = 5 };

#define LK_DNNL_TRY(call)              \
    do {                               \
        dnnl_status_t tried_ = (call); \
        if (tried_ != dnnl_success)    \
            return tried_;             \
    } while (0)

static inline dnnl_data_type_t lk_dnnl_type(lk_dtype dtype)
{
    return dtype == LK_BFLOAT16 ? dnnl_bf16 : dnnl_f32;
}

lk_dnnl_layout lk_dnnl_layout_of(const lk_dnnl_primitive *p, int role);

/* The caller destroys `*out`, even after a failure. */
dnnl_status_t lk_dnnl_create_attributes(dnnl_primitive_attr_t *out);

/* Makes the code of a primitive that is described, and room in the scratch of its `owner`. It is
 * unimplemented if all that oneDNN has is reference code, or code with `unwanted` in its name. That
 * may be NULL. */
dnnl_status_t lk_dnnl_compile(lk_dnnl_primitive *p, const char *unwanted, lk_kernel *owner);
void lk_dnnl_release(const lk_dnnl_primitive *p);

/* Destroys a kernel that could not be made. It is no failure that oneDNN has no code for it. */
lk_status lk_dnnl_give_up(lk_kernel *kernel, dnnl_status_t status);

lk_status lk_dnnl_execute(dnnl_engine_t engine, const lk_dnnl_primitive *p,
                          const lk_dnnl_argument arguments[], int count);

#endif

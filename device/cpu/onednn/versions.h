/* What differs between oneDNN 2 and 3, behind one set of calls. */
#ifndef LK_DEVICE_CPU_ONEDNN_VERSIONS_H
#define LK_DEVICE_CPU_ONEDNN_VERSIONS_H

#include "device/kernel.h"

#include <dnnl.h>

/* A memory descriptor: lk_dnnl_layout is borrowed, and lk_dnnl_owned_layout holds one. */
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t lk_dnnl_layout;
#define LK_DNNL_BORROW(owned) (owned)
#define lk_dnnl_layout_init dnnl_memory_desc_create_with_tag
#define lk_dnnl_layout_by_strides dnnl_memory_desc_create_with_strides
#define lk_dnnl_layout_free dnnl_memory_desc_destroy
#else
typedef const dnnl_memory_desc_t *lk_dnnl_layout;
#define LK_DNNL_BORROW(owned) (&(owned))
#define lk_dnnl_layout_init dnnl_memory_desc_init_by_tag
#define lk_dnnl_layout_by_strides dnnl_memory_desc_init_by_strides
#define lk_dnnl_layout_free(owned) ((void)(owned))
#endif
typedef dnnl_memory_desc_t lk_dnnl_owned_layout;

static inline dnnl_status_t lk_dnnl_describe_matmul(dnnl_primitive_desc_t *out,
                                                    dnnl_engine_t engine, lk_dnnl_layout a,
                                                    lk_dnnl_layout b, lk_dnnl_layout c,
                                                    const_dnnl_primitive_attr_t attr)
{
#if DNNL_VERSION_MAJOR >= 3
    return dnnl_matmul_primitive_desc_create(out, engine, a, b, NULL, c, attr);
#else
    dnnl_matmul_desc_t desc;
    dnnl_status_t status = dnnl_matmul_desc_init(&desc, a, b, NULL, c);
    return status == dnnl_success ? dnnl_primitive_desc_create(out, &desc, attr, engine, NULL)
                                  : status;
#endif
}

typedef struct lk_dnnl_conv {
    lk_dnnl_layout x, weight, bias, y; /* `bias` may be NULL */
    dnnl_dims_t stride, gaps, before, after;
} lk_dnnl_conv;

static inline dnnl_status_t lk_dnnl_describe_conv(dnnl_primitive_desc_t *out, dnnl_engine_t engine,
                                                  lk_kernel_kind kind, const lk_dnnl_conv *c,
                                                  const_dnnl_primitive_desc_t forward,
                                                  const_dnnl_primitive_attr_t attr)
{
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
    if (kind == LK_KERNEL_CONV)
        return dnnl_convolution_forward_primitive_desc_create(
            out, engine, dnnl_forward_training, direct, c->x, c->weight, c->bias, c->y, c->stride,
            c->gaps, c->before, c->after, attr);
    if (kind == LK_KERNEL_CONV_INPUT_GRAD)
        return dnnl_convolution_backward_data_primitive_desc_create(
            out, engine, direct, c->x, c->weight, c->y, c->stride, c->gaps, c->before, c->after,
            forward, attr);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        out, engine, direct, c->x, c->weight, NULL, c->y, c->stride, c->gaps, c->before, c->after,
        forward, attr);
#else
    dnnl_convolution_desc_t desc;
    dnnl_status_t status;
    if (kind == LK_KERNEL_CONV)
        status = dnnl_dilated_convolution_forward_desc_init(
            &desc, dnnl_forward_training, direct, c->x, c->weight, c->bias, c->y, c->stride,
            c->gaps, c->before, c->after);
    else if (kind == LK_KERNEL_CONV_INPUT_GRAD)
        status = dnnl_dilated_convolution_backward_data_desc_init(
            &desc, direct, c->x, c->weight, c->y, c->stride, c->gaps, c->before, c->after);
    else
        status = dnnl_dilated_convolution_backward_weights_desc_init(
            &desc, direct, c->x, c->weight, NULL, c->y, c->stride, c->gaps, c->before, c->after);
    return status == dnnl_success ? dnnl_primitive_desc_create(out, &desc, attr, engine, forward)
                                  : status;
#endif
}

#endif

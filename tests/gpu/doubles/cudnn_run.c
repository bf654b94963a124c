/* Runs a cuDNN plan as its descriptors say, by the definition of a convolution. An engine that uses
 * tensor cores reads float32 as TF32, and one that is not deterministic is refused. */
#include "tests/gpu/doubles/cudnn_plans.h"

enum { X, W, Y, ROLES };
enum { MAX_AXES = 3, RANK = 2 + MAX_AXES };

struct cudnnContext {
    cudaStream_t stream;
};

/* As cuDNN lists it: images or filters, channels, and the axes. Those that it lacks have size 1. */
typedef struct tensor {
    void *values;
    bool narrow; /* bfloat16 */
    int64_t dims[RANK], strides[RANK];
} tensor;

typedef struct convolution {
    tensor tensors[ROLES];
    int result; /* the role that is written */
    int64_t axes, strides[MAX_AXES], pads[MAX_AXES], dilations[MAX_AXES];
    bool float64, tf32;
    double alpha;
    void *workspace;
    size_t workspace_bytes;
} convolution;

static int64_t span_of(const tensor *t)
{
    int64_t span = 1;
    for (int axis = 0; axis < RANK; axis++)
        span += (t->dims[axis] - 1) * t->strides[axis];
    return span;
}

static int64_t offset(const tensor *t, int64_t first, int64_t channel, const int64_t at[MAX_AXES])
{
    return first * t->strides[0] + channel * t->strides[1] + at[0] * t->strides[2] +
           at[1] * t->strides[3] + at[2] * t->strides[4];
}

/* Finds the place of a cell, and returns false once there are no more. */
static bool locate(const tensor *t, int64_t cell, int64_t at[MAX_AXES])
{
    for (int axis = MAX_AXES; axis-- > 0; cell /= t->dims[2 + axis])
        at[axis] = cell % t->dims[2 + axis];
    return cell == 0;
}

/* All three directions add up the same terms: each gives one factor from the other two. */
static void add_window(const convolution *c, double *values[ROLES], int64_t image, int64_t filter,
                       const int64_t at[MAX_AXES])
{
    const tensor *x = &c->tensors[X], *w = &c->tensors[W];
    int64_t groups = x->dims[1] / w->dims[1], group = filter / (w->dims[0] / groups);
    for (int64_t i = 0, tap[MAX_AXES], cell[MAX_AXES]; locate(w, i, tap); i++) {
        bool inside = true;
        for (int axis = 0; axis < MAX_AXES; axis++) {
            cell[axis] =
                at[axis] * c->strides[axis] - c->pads[axis] + tap[axis] * c->dilations[axis];
            inside = inside && cell[axis] >= 0 && cell[axis] < x->dims[2 + axis];
        }
        for (int64_t channel = 0; inside && channel < w->dims[1]; channel++) {
            double *term[ROLES] = {values[X] + offset(x, image, group * w->dims[1] + channel, cell),
                                   values[W] + offset(w, filter, channel, tap),
                                   values[Y] + offset(&c->tensors[Y], image, filter, at)};
            *term[c->result] += *term[(c->result + 1) % ROLES] * *term[(c->result + 2) % ROLES];
        }
    }
}

static double *widen(const convolution *c, int role)
{
    const tensor *t = &c->tensors[role];
    double *values = double_alloc((size_t)span_of(t) * sizeof *values);
    for (size_t i = 0; role != c->result && i < (size_t)span_of(t); i++)
        values[i] = c->float64 ? ((double *)t->values)[i]
                    : c->tf32  ? double_tf32(double_get(t->values, t->narrow, i))
                               : double_get(t->values, t->narrow, i);
    return values;
}

static cudaError_t run_convolution(void *payload)
{
    const convolution *c = payload;
    double_scribble(c->workspace, c->workspace_bytes);
    double *values[ROLES] = {widen(c, X), widen(c, W), widen(c, Y)};
    const int64_t *y = c->tensors[Y].dims;
    for (int64_t image = 0; image < y[0]; image++)
        for (int64_t cell = 0, at[MAX_AXES]; locate(&c->tensors[Y], cell, at); cell++)
            for (int64_t filter = 0; filter < y[1]; filter++)
                add_window(c, values, image, filter, at);
    const tensor *result = &c->tensors[c->result];
    for (int64_t i = 0; i < span_of(result); i++) {
        if (c->float64)
            ((double *)result->values)[i] = c->alpha * values[c->result][i];
        else
            double_set(result->values, result->narrow, (size_t)i,
                       (float)(c->alpha * values[c->result][i]));
    }
    for (int role = 0; role < ROLES; role++)
        free(values[role]);
    return cudaSuccess;
}

static tensor read_tensor(cudnnBackendDescriptor_t from, cudnnBackendDescriptor_t pack,
                          bool float64, int64_t axes)
{
    tensor t = {.narrow = double_recall(from, CUDNN_ATTR_TENSOR_DATA_TYPE)->choice ==
                          CUDNN_DATA_BFLOAT16};
    memcpy(t.dims, double_recall(from, CUDNN_ATTR_TENSOR_DIMENSIONS), sizeof t.dims);
    memcpy(t.strides, double_recall(from, CUDNN_ATTR_TENSOR_STRIDES), sizeof t.strides);
    for (int64_t i = 2 + axes; i < RANK; i++)
        t.dims[i] = 1;
    for (int i = 0; i < ROLES; i++)
        if (double_recall(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->integers[i] ==
            double_recall(from, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0])
            t.values = double_recall(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->pointers[i];
    int64_t alignment = double_recall(from, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)->integers[0];
    double_require(
        float64 == (double_recall(from, CUDNN_ATTR_TENSOR_DATA_TYPE)->choice == CUDNN_DATA_DOUBLE),
        "a convolution computes in its tensors' type");
    double_require(double_on_device(t.values, (size_t)span_of(&t) * (float64    ? 8
                                                                     : t.narrow ? 2
                                                                                : 4)) &&
                       (intptr_t)t.values % alignment == 0,
                   "a tensor fits its buffer, and is aligned as was said");
    return t;
}

static convolution read_operation(cudnnBackendDescriptor_t operation, cudnnBackendDescriptor_t pack)
{
#define NAME(rest) CUDNN_ATTR_OPERATION_CONVOLUTION_##rest
    static const struct {
        cudnnBackendAttributeName_t window, alpha, beta, tensors[ROLES];
    } giving[ROLES] = {
        [X] = {NAME(BWD_DATA_CONV_DESC),
               NAME(BWD_DATA_ALPHA),
               NAME(BWD_DATA_BETA),
               {NAME(BWD_DATA_DX), NAME(BWD_DATA_W), NAME(BWD_DATA_DY)}},
        [W] = {NAME(BWD_FILTER_CONV_DESC),
               NAME(BWD_FILTER_ALPHA),
               NAME(BWD_FILTER_BETA),
               {NAME(BWD_FILTER_X), NAME(BWD_FILTER_DW), NAME(BWD_FILTER_DY)}},
        [Y] = {NAME(FORWARD_CONV_DESC),
               NAME(FORWARD_ALPHA),
               NAME(FORWARD_BETA),
               {NAME(FORWARD_X), NAME(FORWARD_W), NAME(FORWARD_Y)}},
    };
    convolution c = {.result = X};
    while (c.result < Y && !double_recall(operation, giving[c.result].window))
        c.result++;
    cudnnBackendDescriptor_t window =
        double_recall(operation, giving[c.result].window)->pointers[0];
    c.axes = double_recall(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS)->integers[0];
    memcpy(c.dilations, double_recall(window, CUDNN_ATTR_CONVOLUTION_DILATIONS),
           sizeof c.dilations);
    c.float64 =
        double_recall(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->choice == CUDNN_DATA_DOUBLE;
    memcpy(c.strides, double_recall(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
           sizeof c.strides);
    memcpy(c.pads, double_recall(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), sizeof c.pads);
    const double_attribute *alpha = double_recall(operation, giving[c.result].alpha);
    c.alpha = c.float64 ? alpha->real : alpha->single;
    double_require(double_recall(operation, giving[c.result].beta)->integers[0] == 0 &&
                       double_recall(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->choice ==
                           CUDNN_CROSS_CORRELATION,
                   "a convolution is a plain cross-correlation that overwrites its result");
    for (int role = 0; role < ROLES; role++)
        c.tensors[role] =
            read_tensor(double_recall(operation, giving[c.result].tensors[role])->pointers[0], pack,
                        c.float64, c.axes);
    return c;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    double_require(!double_engine_has(executionPlan, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC),
                   "an engine is deterministic");
    convolution c = read_operation(double_operation_of(executionPlan), variantPack);
    c.tf32 = double_engine_has(executionPlan, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    c.workspace = double_recall(variantPack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0];
    cudnnBackendGetAttribute(executionPlan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                             CUDNN_TYPE_INT64, 1, &(int64_t){0}, &c.workspace_bytes);
    return double_enqueue(handle->stream, run_convolution, &c, sizeof c) == cudaSuccess
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    double_require_no_capture();
    *handle = double_alloc(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    double_finish_all_work();
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

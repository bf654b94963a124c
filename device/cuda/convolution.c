#include "device/cuda/convolution.h"

/* Fixed, and not what happens to be free, since the choice of engine follows it. */
#define WORKSPACE_LIMIT (INT64_C(1) << 30)

typedef cudnnBackendDescriptor_t descriptor;
typedef LK_LIST(descriptor) descriptors;

/* cuDNN knows a tensor by its id, which is this number plus one. */
typedef enum role { X, WEIGHT, Y, ROLE_COUNT } role;

typedef struct direction {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t alpha, beta, window, tensors[ROLE_COUNT];
    int buffers[ROLE_COUNT]; /* where a call has each tensor */
} direction;

#define NAMES(prefix, x, weight, y)                    \
    prefix##_ALPHA, prefix##_BETA, prefix##_CONV_DESC, \
    {                                                  \
        prefix##_##x, prefix##_##weight, prefix##_##y  \
    }

static const direction directions[] = {
    [LK_KERNEL_CONV] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                        NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y),
                        {0, 1, 2}},
    [LK_KERNEL_CONV_INPUT_GRAD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                   NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
                                   {2, 1, 0}},
    [LK_KERNEL_CONV_WEIGHT_GRAD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                    NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
                                    {1, 2, 0}},
};

struct lk_cuda_convolution {
    int buffers[ROLE_COUNT];
    descriptor plan;
    int64_t workspace_bytes;
    descriptors parts; /* the plan, and all that it was made from */
};

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

static lk_status check(cudnnStatus_t result, const char *doing)
{
    if (result == CUDNN_STATUS_SUCCESS)
        return LK_OK;
    char detail[512] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    return lk_fail(LK_ERR_DEVICE, "cuDNN failed while %s: %s%s%s", doing,
                   cudnnGetErrorString(result), *detail ? ": " : "", detail);
}

/* Whether cuDNN merely cannot do this. A missing part of it, or a lack of memory, is a failure:
 * going on to another engine would change the bits. */
static bool is_refusal(cudnnStatus_t result)
{
    return CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED &&
           result != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE &&
           result != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING;
}

static void destroy_from(descriptors *owner, size_t first)
{
    while (owner->count > first)
        cudnnBackendDestroyDescriptor(owner->items[--owner->count]);
}

/* Builds descriptors in a chain. After a failure, the later links do nothing. */
typedef struct builder {
    descriptors *owner;
    cudnnStatus_t result;
} builder;

static descriptor blank(builder *b, cudnnBackendDescriptorType_t type)
{
    descriptor made = NULL;
    if (b->result == CUDNN_STATUS_SUCCESS && LK_RESERVE(*b->owner, b->owner->count + 1) != LK_OK)
        b->result = CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    if (b->result == CUDNN_STATUS_SUCCESS)
        b->result = cudnnBackendCreateDescriptor(type, &made);
    if (b->result == CUDNN_STATUS_SUCCESS)
        b->owner->items[b->owner->count++] = made;
    return made;
}

/* `attributes` ends with a zeroed entry. */
static descriptor make(builder *b, cudnnBackendDescriptorType_t type, const attribute *attributes)
{
    descriptor made = blank(b, type);
    for (const attribute *a = attributes; a->values && b->result == CUDNN_STATUS_SUCCESS; a++)
        b->result = cudnnBackendSetAttribute(made, a->name, a->type, a->count, a->values);
    if (b->result == CUDNN_STATUS_SUCCESS)
        b->result = cudnnBackendFinalize(made);
    return made;
}

#define MAKE(b, type, ...) make((b), (type), (const attribute[]){__VA_ARGS__, {0}})

/* Returns how many values there are. */
static int64_t get(builder *b, descriptor from, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t room, void *values)
{
    int64_t count = 0;
    if (b->result == CUDNN_STATUS_SUCCESS)
        b->result = cudnnBackendGetAttribute(from, name, type, room, &count, values);
    return b->result == CUDNN_STATUS_SUCCESS ? count : 0;
}

static cudnnDataType_t data_type(lk_dtype dtype)
{
    return dtype == LK_FLOAT64    ? CUDNN_DATA_DOUBLE
           : dtype == LK_BFLOAT16 ? CUDNN_DATA_BFLOAT16
                                  : CUDNN_DATA_FLOAT;
}

/* The sizes are listed channels first. Only the strides say that channels lie last. */
static descriptor make_tensor(builder *b, role which, const lk_kernel_desc *desc, int64_t images,
                              const int64_t size[LK_WINDOW_AXES], int64_t depth)
{
    cudnnDataType_t type = data_type(desc->dtype);
    int64_t id = which + 1, alignment = lk_buffer_alignment(
                                desc->dtype, lk_images_count(images, size, depth), desc->alignment);
    int first = lk_first_real_axis(&desc->sliding), rank = 2 + LK_WINDOW_AXES - first;
    int64_t dims[2 + LK_WINDOW_AXES] = {images, depth}, strides[2 + LK_WINDOW_AXES] = {depth, 1};
    for (int i = rank; i-- > 2;) {
        dims[i] = size[first + i - 2];
        strides[i] = strides[0];
        strides[0] = lk_size_mul(strides[0], dims[i]);
    }
    return MAKE(b, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
                {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
                {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, dims},
                {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, strides},
                {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment});
}

static descriptor make_window(builder *b, lk_dtype dtype, const lk_window *window, int first)
{
    cudnnDataType_t type = data_type(lk_cuda_sum_type(dtype));
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t axes = LK_WINDOW_AXES - first;
    return MAKE(
        b, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, window->dilation + first},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, window->stride + first},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, window->pad_before + first},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, window->pad_after + first});
}

/* cuDNN finds the groups from the depth of the weight. */
static descriptor make_graph(builder *b, const lk_cuda *cuda, const lk_kernel_desc *desc)
{
    const lk_sliding *s = &desc->sliding;
    const direction *way = &directions[desc->kind];
    descriptor x = make_tensor(b, X, desc, s->batch, s->in, s->channels);
    descriptor weight =
        make_tensor(b, WEIGHT, desc, s->filters, s->window.size, s->channels / s->groups);
    descriptor y = make_tensor(b, Y, desc, s->batch, s->out, s->filters);
    descriptor window = make_window(b, desc->dtype, &s->window, lk_first_real_axis(s));

    cudnnBackendAttributeType_t real =
        desc->dtype == LK_FLOAT64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    descriptor operation =
        MAKE(b, way->type, {way->tensors[X], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &x},
             {way->tensors[WEIGHT], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &weight},
             {way->tensors[Y], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &y},
             {way->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &window},
             {way->alpha, real, 1, lk_cuda_scalar(desc->dtype, true)},
             {way->beta, real, 1, lk_cuda_scalar(desc->dtype, false)});
    return MAKE(b, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &operation},
                {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &cuda->cudnn});
}

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

/* On float32 data, tensor cores mean TF32, though no note says that the inputs are cut short. */
static unsigned unwanted_notes(const lk_cuda *cuda, lk_dtype dtype)
{
    bool true_float32 = dtype == LK_FLOAT32 && !cuda->allow_tf32;
    return NOTE(NONDETERMINISTIC) | NOTE(DOWN_CONVERT_INPUTS) | NOTE(REDUCED_PRECISION_REDUCTION) |
           (true_float32 ? NOTE(TENSOR_CORE) : 0);
}

static unsigned notes_of(builder *b, descriptor config)
{
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    descriptor engine = blank(b, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(b, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    int64_t count = get(b, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                        LK_COUNT(notes), notes);
    unsigned set = 0;
    for (int64_t i = 0; i < count; i++)
        set |= 1U << notes[i];
    return set;
}

static void try_config(builder *b, const lk_cuda *cuda, descriptor config, unsigned unwanted,
                       lk_cuda_convolution *convolution)
{
    size_t before = b->owner->count;
    if (!(notes_of(b, config) & unwanted)) {
        descriptor plan = MAKE(
            b, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
            {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &cuda->cudnn},
            {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &config});
        if (get(b, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                &convolution->workspace_bytes) &&
            convolution->workspace_bytes <= WORKSPACE_LIMIT) {
            convolution->plan = plan;
            return;
        }
    }
    if (is_refusal(b->result))
        b->result = CUDNN_STATUS_SUCCESS;
    destroy_from(b->owner, before);
}

/* The whole list is fetched: the engines for true float32 come near its end. */
static void try_heuristics(builder *b, const lk_cuda *cuda, descriptor graph,
                           cudnnBackendHeurMode_t mode, unsigned unwanted,
                           lk_cuda_convolution *convolution)
{
    descriptor heuristics =
        MAKE(b, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
             {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph},
             {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode});
    int64_t count =
        get(b, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    size_t first = b->owner->count;
    for (int64_t i = 0; i < count; i++)
        blank(b, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    if (count)
        count = get(b, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                    count, b->owner->items + first);
    for (size_t i = 0; i < (size_t)count && !convolution->plan; i++)
        try_config(b, cuda, b->owner->items[first + i], unwanted, convolution);
}

static cudnnStatus_t plan(const lk_cuda *cuda, const lk_kernel_desc *desc,
                          lk_cuda_convolution *convolution)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    builder b = {&convolution->parts, CUDNN_STATUS_SUCCESS};
    descriptor graph = make_graph(&b, cuda, desc);
    for (size_t i = 0; i < LK_COUNT(modes) && b.result == CUDNN_STATUS_SUCCESS; i++) {
        try_heuristics(&b, cuda, graph, modes[i], unwanted_notes(cuda, desc->dtype), convolution);
        if (convolution->plan)
            break;
        if (is_refusal(b.result))
            b.result = CUDNN_STATUS_SUCCESS;
    }
    return is_refusal(b.result) ? CUDNN_STATUS_SUCCESS : b.result;
}

lk_status lk_cuda_convolution_create(lk_cuda *cuda, const lk_kernel_desc *desc,
                                     lk_cuda_convolution **out, int64_t *workspace_bytes)
{
    *out = NULL;
    if (lk_skips_cells(&desc->sliding.window))
        return LK_OK;
    if (!cuda->cudnn)
        LK_TRY(check(cudnnCreate(&cuda->cudnn), "starting"));
    lk_cuda_convolution *convolution;
    LK_TRY(LK_NEW(convolution, 1));
    memcpy(convolution->buffers, directions[desc->kind].buffers, sizeof convolution->buffers);
    if (desc->kind == LK_KERNEL_CONV && desc->epilogue.bias)
        convolution->buffers[Y]++;
    lk_status status = check(plan(cuda, desc, convolution), "planning a convolution");
    if (status != LK_OK || !convolution->plan) {
        lk_cuda_convolution_destroy(convolution);
        return status;
    }
    *workspace_bytes = convolution->workspace_bytes;
    *out = convolution;
    return LK_OK;
}

void lk_cuda_convolution_destroy(lk_cuda_convolution *convolution)
{
    if (!convolution)
        return;
    destroy_from(&convolution->parts, 0);
    free(convolution->parts.items);
    free(convolution);
}

lk_status lk_cuda_convolution_enqueue(lk_cuda *cuda, const lk_cuda_convolution *convolution,
                                      void *const buffers[], void *workspace, cudaStream_t stream)
{
    int64_t ids[ROLE_COUNT];
    void *pointers[ROLE_COUNT];
    for (int i = 0; i < ROLE_COUNT; i++) {
        ids[i] = i + 1;
        pointers[i] = buffers[convolution->buffers[i]];
    }
    descriptors owner = {0};
    builder b = {&owner, cudnnSetStream(cuda->cudnn, stream)};
    descriptor pack =
        MAKE(&b, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
             {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ROLE_COUNT, ids},
             {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ROLE_COUNT, pointers},
             {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace});
    if (b.result == CUDNN_STATUS_SUCCESS)
        b.result = cudnnBackendExecute(cuda->cudnn, convolution->plan, pack);
    lk_status status = check(b.result, "running a convolution");
    destroy_from(&owner, 0);
    free(owner.items);
    return status;
}

/* The real cuDNN makes every descriptor and every plan. It only gets the description of an H100
 * wherever it would get a handle. */
#include "tests/gpu/doubles/cudnn_plans.h"

static const char h100[] =
    "{\"deviceVer\": 900, \"deviceName\": \"NVIDIA H100 80GB HBM3\", \"driverVer\": 13000,"
    " \"multiProcessorCount\": 132, \"warpSize\": 32, \"maxSharedMemoryPerBlock\": 49152,"
    " \"maxSharedMemoryPerBlockOptin\": 232448, \"reservedSharedMemoryPerBlock\": 1024,"
    " \"maxRegistersPerSM\": 65536, \"regsPerBlock\": 65536, \"maxCtasPerSM\": 32,"
    " \"maxThreadsPerBlock\": 1024, \"maxThreadsPerSM\": 2048, \"totalGlobalMem\": 85000000000,"
    " \"smClockRateKHz\": 1980000, \"memClockRateKHz\": 2619000, \"l2CacheSize\": 52428800,"
    " \"maxBlockSize\": [1024, 1024, 64], \"maxGridSize\": [2147483647, 65535, 65535],"
    " \"supportCoopLaunch\": 1, \"pciDeviceId\": 0, \"isTccDriver\": 0, \"cudaDeviceId\": 0}";

typedef struct record {
    struct record *next;
    cudnnBackendDescriptor_t owner;
    cudnnBackendAttributeName_t name;
    double_attribute value;
} record;

static record *records;

static void remember(cudnnBackendDescriptor_t owner, cudnnBackendAttributeName_t name,
                     const void *values, size_t bytes)
{
    double_require(bytes <= sizeof(double_attribute), "an attribute has up to five values");
    record *added = double_alloc(sizeof *added);
    *added = (record){records, owner, name};
    memcpy(&added->value, values, bytes);
    records = added;
}

const double_attribute *double_recall(cudnnBackendDescriptor_t owner,
                                      cudnnBackendAttributeName_t name)
{
    const record *r = records;
    while (r && (r->owner != owner || r->name != name))
        r = r->next;
    return r ? &r->value : NULL;
}

cudnnBackendDescriptor_t double_operation_of(cudnnBackendDescriptor_t plan)
{
    static const cudnnBackendAttributeName_t path[] = {
        CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_ATTR_ENGINEHEUR_RESULTS,
        CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_ATTR_OPERATIONGRAPH_OPS};
    for (size_t i = 0; i < sizeof path / sizeof path[0]; i++)
        plan = double_recall(plan, path[i])->pointers[0];
    return plan;
}

bool double_engine_has(cudnnBackendDescriptor_t plan, cudnnBackendNumericalNote_t note)
{
    REAL(cudnnBackendCreateDescriptor);
    cudnnBackendDescriptor_t engine = NULL;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    double_require(
        !real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) &&
            !cudnnBackendGetAttribute(
                double_recall(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->pointers[0],
                CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) &&
            !cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
                                      &count, notes),
        "a plan's notes can be read");
    cudnnBackendDestroyDescriptor(engine);
    while (count && notes[count - 1] != note)
        count--;
    return count;
}

static cudnnStatus_t set_h100(cudnnBackendDescriptor_t owner, cudnnBackendAttributeName_t name)
{
    REAL(cudnnBackendCreateDescriptor);
    REAL(cudnnBackendSetAttribute);
    REAL(cudnnBackendFinalize);
    static cudnnBackendDescriptor_t card;
    if (!card)
        double_require(
            !real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card) &&
                !real_cudnnBackendSetAttribute(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                               CUDNN_TYPE_CHAR, sizeof h100 - 1, h100) &&
                !real_cudnnBackendFinalize(card),
            "cuDNN takes the description of an H100");
    return real_cudnnBackendSetAttribute(owner, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    REAL(cudnnBackendSetAttribute);
    bool narrow = attributeType == CUDNN_TYPE_FLOAT || attributeType == CUDNN_TYPE_DATA_TYPE ||
                  attributeType == CUDNN_TYPE_CONVOLUTION_MODE ||
                  attributeType == CUDNN_TYPE_HEUR_MODE;
    remember(descriptor, attributeName, arrayOfElements, (size_t)elementCount * (narrow ? 4 : 8));
    if (attributeName == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
        double_counted.live_plans++;
        return set_h100(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    }
    if (attributeName == CUDNN_ATTR_ENGINEHEUR_MODE) {
        cudnnStatus_t result = double_fault("no-engine")
                                   ? CUDNN_STATUS_NOT_SUPPORTED
                                   : set_h100(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
        if (result != CUDNN_STATUS_SUCCESS)
            return result;
    }
    return real_cudnnBackendSetAttribute(descriptor, attributeName, attributeType, elementCount,
                                         arrayOfElements);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    REAL(cudnnBackendGetAttribute);
    if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS)
        for (int64_t i = 0; i < requestedElementCount; i++)
            remember(((void **)arrayOfElements)[i], attributeName, &descriptor, sizeof(void *));
    return real_cudnnBackendGetAttribute(descriptor, attributeName, attributeType,
                                         requestedElementCount, elementCount, arrayOfElements);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    REAL(cudnnBackendDestroyDescriptor);
    for (record **link = &records, *r; (r = *link);) {
        if (r->owner != descriptor) {
            link = &r->next;
            continue;
        }
        double_counted.live_plans -= r->name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
        *link = r->next;
        free(r);
    }
    return real_cudnnBackendDestroyDescriptor(descriptor);
}

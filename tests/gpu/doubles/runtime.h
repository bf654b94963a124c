/* What the doubles share. */
#ifndef LK_TESTS_GPU_DOUBLES_RUNTIME_H
#define LK_TESTS_GPU_DOUBLES_RUNTIME_H

#include "device/formulas.h"
#include "tests/gpu/doubles/doubles.h"

#include <cuda_runtime_api.h>
#include <stdint.h>

extern double_counts double_counted;

/* The calling thread's card. */
int double_current_card(void);

/* Ends the process: the code under test broke a rule, where a GPU might only misbehave. */
_Noreturn void double_refuse(const char *rule);

#define double_require(condition, rule) ((condition) ? (void)0 : double_refuse(rule))

void *double_alloc(size_t bytes);

/* Sets `*pointer` to a function of a library that the plug-in has loaded. */
void double_find_real(const char *library, const char *name, void *pointer);

#define DOUBLE_REAL(library, name)        \
    static __typeof__(name) *real_##name; \
    if (!real_##name)                     \
    double_find_real(library, #name, &real_##name)

/* Work may answer cudaErrorNotReady, and is then asked again. Any other failure is the GPU's from
 * then on. */
typedef cudaError_t double_work(void *payload);

/* Queues work, or adds it to the graph being captured. It copies the payload. */
cudaError_t double_enqueue(cudaStream_t stream, double_work *run, const void *payload, size_t size);

/* For the calls that wait for the whole GPU. */
void double_finish_all_work(void);

/* These are about the calling thread. */
bool double_is_capturing(void);
void double_require_no_capture(void);

/* Whether the range lies within one allocation on a card. */
bool double_on_device(const void *start, size_t bytes);

/* Overwrites a workspace, as the library that is given it may. */
void double_scribble(void *workspace, size_t bytes);

/* Rounded to the 10 bits that a tensor core reads. */
static inline float double_tf32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + 0x1000U) & ~0x1FFFU;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* One of an array of float32, or of bfloat16 if it is `narrow`. */
static inline float double_get(const void *values, bool narrow, size_t index)
{
    return narrow ? lk_from_bfloat16(((const uint16_t *)values)[index])
                  : ((const float *)values)[index];
}

static inline void double_set(void *values, bool narrow, size_t index, float value)
{
    if (narrow)
        ((uint16_t *)values)[index] = lk_to_bfloat16(value);
    else
        ((float *)values)[index] = value;
}

/* What the double of NVRTC gives for a cubin: this, and then a shared library for the host. */
typedef struct double_image {
    char magic[8];
    size_t bytes;
} double_image;

#define DOUBLE_IMAGE_MAGIC "on host"

#endif

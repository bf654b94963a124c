/* A plug-in with an op of its own, the Huber loss, and a model. huber.yaml uses both.
 *
 *   cc -shared -fPIC examples/huber_plugin.c -Iinclude -Lbuild -llockstep -o build/huber_plugin.so
 */
#include <lockstep/lockstep.h>

static size_t width_of(const lk_value *value)
{
    lk_shape shape;
    size_t width = 1;
    lk_value_type(value, NULL, &shape, NULL);
    for (int i = 0; i < shape.rank; i++)
        width *= (size_t)shape.dims[i];
    return width;
}

/* It gives a number for each sample, and saves the slope of each value. */
static lk_status huber_shape(lk_invocation *call, lk_shape *result, lk_shape *saved)
{
    const lk_value *prediction = lk_invocation_input(call, 0),
                   *target = lk_invocation_input(call, 1);
    lk_dtype types[2];
    lk_value_type(prediction, &types[0], saved, NULL);
    lk_value_type(target, &types[1], NULL, NULL);
    result->rank = 0;
    if (types[0] != LK_FLOAT32 || types[1] != LK_FLOAT32 ||
        width_of(prediction) != width_of(target))
        return lk_failure(LK_ERR_SHAPE, "huber takes two float32 values of one size");
    return LK_OK;
}

static lk_status huber_forward(lk_invocation *call, void *result, void *saved)
{
    const lk_value *input = lk_invocation_input(call, 0);
    const float *prediction = lk_invocation_data(call, 0), *target = lk_invocation_data(call, 1);
    float *loss = result, *slope = saved, delta = (float)lk_invocation_number(call, "delta");
    size_t width = width_of(input), samples = lk_value_samples(input);
    if (lk_value_samples(lk_invocation_input(call, 1)) != samples)
        return lk_failure(LK_ERR_SHAPE, "huber needs a target for each sample");
    for (size_t i = 0; i < samples * width; i++) {
        float error = prediction[i] - target[i];
        slope[i] = error > delta ? delta : error < -delta ? -delta : error;
        loss[i / width] += slope[i] * (error - slope[i] / 2);
    }
    return LK_OK;
}

static lk_status huber_backward(lk_invocation *call, const void *result, const void *saved,
                                const void *result_gradient, void *const gradients[])
{
    (void)result;
    const lk_value *input = lk_invocation_input(call, 0);
    const float *slope = saved, *from_above = result_gradient;
    size_t width = width_of(input);
    for (int which = 0; which < 2; which++) {
        float *gradient = gradients[which], sign = which ? -1 : 1;
        for (size_t i = 0; gradient && i < lk_value_samples(input) * width; i++)
            gradient[i] = sign * slope[i] * from_above[i / width];
    }
    return LK_OK;
}

lk_status lockstep_register(void)
{
    return lk_register_function(&(lk_function){
        .size = sizeof(lk_function),
        .name = "huber",
        .doc = "Of (prediction, target): half the squared error up to `delta`, and linear beyond.",
        .inputs = 2,
        .attributes = "delta: 1",
        .shape = huber_shape,
        .forward = huber_forward,
        .backward = huber_backward,
    });
}

/* The job's model.options are those of the hidden layer. */
lk_var lockstep_model(lk_graph *graph, const char *options)
{
    lk_var hidden = lk_apply1("dense", lk_graph_find(graph, "x"), options);
    return lk_apply1("dense", hidden, "units: 3, name: prediction");
}

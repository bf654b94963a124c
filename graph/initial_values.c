/* A parameter's values at the start. */
#include "graph/parameter.h"

#include "graph/op.h"

#include <inttypes.h>

typedef struct word_stream {
    uint64_t key;
    int64_t next;
    lk_random_bits bits;
} word_stream;

static double next_uniform(word_stream *words)
{
    return lk_uniform(lk_next_word(words->key, words->next++, &words->bits));
}

static double uniform(word_stream *words)
{
    return 2 * next_uniform(words) - 1;
}

static double normal(word_stream *words)
{
    double radius = sqrt(-2 * log(1 - next_uniform(words)));
    return radius * cos(2 * M_PI * next_uniform(words));
}

static double truncated_normal(word_stream *words)
{
    double value = normal(words);
    while (fabs(value) > 2)
        value = normal(words);
    return value;
}

/* A draw is multiplied by the root of `gain` over the sum of the fans that count, or over 1. */
static const struct distribution {
    const char *name;
    double (*draw)(word_stream *words);
    double gain;
    bool by_inputs, by_outputs;
} distributions[] = {
    {"uniform", uniform, 1},
    {"normal", normal, 1},
    {"truncated_normal", truncated_normal, 1},
    {"xavier", uniform, 3, true},
    {"glorot_uniform", uniform, 6, true, true},
    {"glorot_normal", normal, 2, true, true},
    {"he_uniform", uniform, 6, true},
    {"he_normal", normal, 2, true},
    {"gaussian", normal, 0.04, true},
};

/* A weight is [outputs, inputs, window...]. A vector's one size serves as both. */
static double fan(const lk_node *parameter, const char *key, int other_axis)
{
    const lk_shape *shape = &parameter->outputs[0].type.shape;
    if (lk_attr_get(parameter->attrs, key))
        return lk_get_real(parameter->attrs, key);
    return (double)lk_shape_count(shape) / (shape->rank < 2 ? 1 : (double)shape->dims[other_axis]);
}

static void draw_all(lk_node *parameter, const struct distribution *d)
{
    lk_var var = parameter->outputs;
    const lk_attr *scale = lk_attr_get(parameter->attrs, "init_scale");
    double fans = (d->by_inputs ? fan(parameter, "fan_in", 0) : 1) +
                  (d->by_outputs ? fan(parameter, "fan_out", 1) : 0);
    double width = sqrt(d->gain / fans) * (scale ? scale->real : 1);
    word_stream words = {lk_random_key(var->graph->seed, "init", parameter->name)};
    for (int64_t i = 0, count = lk_shape_count(&var->type.shape); i < count; i++)
        lk_value_set(parameter->values, var->type.dtype, i, d->draw(&words) * width);
}

/* A tent along each of the window's axes, from each channel to itself. */
static double bilinear(const lk_shape *shape, int64_t index)
{
    double value = 1;
    for (int axis = shape->rank - 1; axis >= 2; axis--) {
        double size = (double)shape->dims[axis], place = (double)(index % shape->dims[axis]);
        value *= 1 - fabs(place - (size - 1) / 2) / ceil(size / 2);
        index /= shape->dims[axis];
    }
    return shape->dims[1] == 1 || index / shape->dims[1] == index % shape->dims[1] ? value : 0;
}

void lk_initial_values_write(lk_node *parameter)
{
    for (size_t i = 0; i < LK_COUNT(distributions); i++) {
        if (lk_text_is(parameter->attrs, "init", distributions[i].name)) {
            draw_all(parameter, &distributions[i]);
            return;
        }
    }
    const lk_type *type = &parameter->outputs[0].type;
    const lk_attr *init = lk_attr_get(parameter->attrs, "init");
    bool is_bilinear = lk_text_is(parameter->attrs, "init", "bilinear");
    for (int64_t i = 0, count = lk_shape_count(&type->shape); i < count; i++)
        lk_value_set(parameter->values, type->dtype, i,
                     is_bilinear ? bilinear(&type->shape, i) : lk_attr_item(init, (size_t)i)->real);
}

lk_status lk_initial_values_check(const lk_attr *attrs, const lk_shape *shape)
{
    const lk_attr *init = lk_attr_get(attrs, "init");
    bool is_bilinear = lk_text_is(attrs, "init", "bilinear");
    if (is_bilinear && shape->rank < 3)
        return lk_fail(LK_ERR_SHAPE,
                       "bilinear is for a weight of [channels, channels, window...], not of %s",
                       lk_shape_text(shape).text);
    if (lk_attr_get(attrs, "init_scale") && (is_bilinear || init->kind != LK_ATTR_TEXT))
        return lk_fail(LK_ERR_ARGUMENT, "'init_scale' goes only with a random 'init'");
    if (init->kind != LK_ATTR_LIST)
        return LK_OK;
    for (size_t i = 0; i < init->children.count; i++)
        if (init->children.items[i]->kind == LK_ATTR_TEXT && !isinf(init->children.items[i]->real))
            return lk_fail(LK_ERR_ARGUMENT, "a list of values may hold only numbers, not '%s'",
                           init->children.items[i]->text);
    if ((int64_t)init->children.count != lk_shape_count(shape))
        return lk_fail(LK_ERR_SHAPE, "%s holds %" PRId64 " values, but %zu are listed",
                       lk_shape_text(shape).text, lk_shape_count(shape), init->children.count);
    return LK_OK;
}

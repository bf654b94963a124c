/* Runs graphs through the public API, forward and backward, for graphs.py to judge. It reads a list
 * of cases from the JSON file that it is given, and prints what each variant computed. */
#include "base/file.h"
#include "base/json.h"
#include "device/samples.h"
#include "lockstep/lockstep.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST = 512 }; /* nodes, inputs of one, or sequences */

typedef struct subject {
    lk_graph *graph;
    lk_var outputs[MOST], wrt[MOST];
    size_t output_count, wrt_count;
} subject;

static size_t pick(const lk_attr *positions, const lk_var nodes[], lk_var picked[])
{
    for (size_t i = 0; i < lk_attr_count(positions); i++)
        picked[i] = nodes[lk_attr_item(positions, i)->integer];
    return lk_attr_count(positions);
}

static lk_var add_node(lk_graph *graph, const lk_attr *node, const lk_var nodes[])
{
    const char *op = lk_get_text(node, "op"), *options = lk_get_text(node, "options");
    lk_var inputs[MOST];
    if (strcmp(op, "constant") == 0)
        return lk_constant(graph, lk_get_real(node, "value"));
    if (strcmp(op, "input") == 0 || strcmp(op, "parameter") == 0)
        return (*op == 'i' ? lk_input : lk_parameter)(graph, lk_get_text(node, "name"), options);
    size_t count = pick(lk_attr_get(node, "in"), nodes, inputs);
    return count ? lk_apply(op, inputs, count, options) : lk_apply0(op, graph, options);
}

static lk_status build(const lk_attr *spec, const lk_attr *variant, subject *s)
{
    lk_var nodes[MOST], pair[2] = {0};
    const lk_attr *list = lk_attr_get(spec, "nodes"), *cycles = lk_attr_get(spec, "cycles");
    LK_TRY(lk_graph_create(lk_get_text(variant, "graph"), &s->graph));
    for (size_t i = 0; i < lk_attr_count(list); i++)
        LK_TRY(lk_var_status(nodes[i] = add_node(s->graph, lk_attr_item(list, i), nodes)));
    for (size_t i = 0; i < lk_attr_count(cycles); i++) {
        pick(lk_attr_item(cycles, i), nodes, pair);
        LK_TRY(lk_replace_placeholder(pair[0], pair[1]));
    }
    s->output_count = pick(lk_attr_get(spec, "outputs"), nodes, s->outputs);
    return LK_OK;
}

static lk_status describe(const lk_value *value, lk_attr *list)
{
    lk_dtype dtype;
    lk_shape shape;
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP), *lengths, *values;
    LK_TRY(lk_attr_append(list, entry));
    LK_TRY(lk_value_type(value, &dtype, &shape, NULL));
    LK_TRY(lk_attr_put(entry, "shape", lk_attr_shape(&shape)));
    LK_TRY(lk_attr_put(entry, "lengths", lengths = lk_attr_new(LK_ATTR_LIST)));
    LK_TRY(lk_attr_put(entry, "values", values = lk_attr_new(LK_ATTR_LIST)));
    for (size_t i = 0; i < lk_value_count(value); i++)
        LK_TRY(lk_attr_append(lengths, lk_attr_int((int64_t)lk_value_length(value, i))));
    int64_t count = (int64_t)lk_value_samples(value) * lk_shape_count(&shape);
    double *room;
    LK_TRY(LK_NEW(room, count));
    lk_status status = lk_value_to_array(value, room, (size_t)(count * lk_dtype_size(dtype)));
    for (int64_t i = 0; status == LK_OK && i < count; i++)
        status = lk_attr_append(values, lk_attr_real(lk_value_get(room, dtype, i)));
    free(room);
    return status;
}

/* Samples that follow graphs.py's pattern(). */
static lk_status make_pattern(lk_dtype dtype, const lk_shape *shape, size_t samples, size_t phase,
                              lk_value **out)
{
    int64_t count = (int64_t)samples * lk_shape_count(shape);
    double *room;
    LK_TRY(LK_NEW(room, count));
    for (int64_t i = 0; i < count; i++)
        lk_value_set(room, dtype, i,
                     0.6 * sin((double)(i * i) * 0.7 + (double)i + (double)phase + 1));
    lk_status status = lk_value_from_array(dtype, shape, room, samples, out);
    free(room);
    return status;
}

static lk_status set_parameter(lk_var parameter, size_t index, lk_attr *shapes)
{
    lk_dtype dtype;
    lk_shape shape;
    lk_value *value;
    LK_TRY(lk_var_type(parameter, &dtype, &shape, NULL));
    LK_TRY(lk_attr_put(shapes, lk_var_name(parameter), lk_attr_shape(&shape)));
    LK_TRY(make_pattern(dtype, &shape, 1, index, &value));
    lk_status status = lk_parameter_write(parameter, lk_samples_row(value, 0),
                                          (size_t)lk_samples_row_bytes(value));
    lk_value_destroy(value);
    return status;
}

static lk_status reload(subject *s, const char *path)
{
    LK_TRY(lk_model_save(s->outputs, s->output_count, path));
    lk_graph_destroy(s->graph);
    LK_TRY(lk_model_load(path, &s->graph));
    for (size_t i = 0; i < s->output_count; i++)
        s->outputs[i] = lk_model_output(s->graph, i);
    return LK_OK;
}

static lk_status feed(lk_executor *executor, lk_var input, const lk_attr *given)
{
    const lk_attr *values = lk_attr_get(given, "values"), *lengths = lk_attr_get(given, "lengths");
    int64_t steps[MOST];
    bool starts[MOST];
    lk_shape shape;
    lk_value *value = NULL;
    double *room;
    LK_TRY(lk_var_type(input, NULL, &shape, NULL));
    LK_TRY(LK_NEW(room, lk_attr_count(values)));
    for (size_t i = 0; i < lk_attr_count(values); i++)
        room[i] = lk_attr_item(values, i)->real;
    for (size_t i = 0; i < lk_attr_count(lengths); i++) {
        steps[i] = lk_attr_item(lengths, i)->integer;
        starts[i] = lk_attr_item(lk_attr_get(given, "starts"), i)->integer;
    }
    lk_status status = lk_value_view(
        LK_FLOAT64, &shape, room, lk_attr_count(values) / (size_t)lk_shape_count(&shape), &value);
    if (status == LK_OK && lengths)
        status = lk_value_set_sequences(value, steps, starts, lk_attr_count(lengths));
    if (status == LK_OK)
        status = lk_executor_feed_value(executor, input, value);
    lk_value_destroy(value);
    free(room);
    return status;
}

/* Reports an output, and makes its root gradient if `seed` is not NULL. */
static lk_status report(lk_executor *executor, size_t index, lk_attr *list, lk_value **seed)
{
    lk_value *value;
    LK_TRY(lk_executor_value(executor, index, &value));
    lk_status status = describe(value, list);
    if (status == LK_OK && seed && lk_shape_count(&value->shape))
        status = make_pattern(LK_FLOAT64, &value->shape, lk_value_samples(value), index, seed);
    for (size_t i = 0; status == LK_OK && seed && *seed && i < value->sequence_ends.count; i++)
        status = LK_PUSH((*seed)->sequence_ends, value->sequence_ends.items[i]);
    lk_value_destroy(value);
    return status;
}

static lk_status run(lk_executor *executor, const subject *s, const lk_attr *minibatch,
                     lk_attr *list)
{
    lk_value *seeds[MOST] = {0};
    for (size_t i = 0; i < minibatch->children.count; i++) {
        const lk_attr *given = minibatch->children.items[i];
        LK_TRY(feed(executor, lk_graph_find(s->graph, given->key), given));
    }
    lk_status status = lk_executor_run(executor);
    for (size_t i = 0; status == LK_OK && i < s->output_count; i++)
        status = report(executor, i, list, &seeds[i]);
    if (status == LK_OK && s->wrt_count)
        status = lk_executor_backward(executor, (const lk_value *const *)seeds);
    for (size_t i = 0; status == LK_OK && i < s->wrt_count; i++)
        status = report(executor, s->output_count + i, list, NULL);
    for (size_t i = 0; i < s->output_count; i++)
        lk_value_destroy(seeds[i]);
    return status;
}

static lk_status prepare(const lk_attr *spec, const lk_attr *variant, subject *s, lk_attr *result)
{
    const lk_attr *inputs = lk_attr_get(spec, "differentiated");
    lk_attr *shapes = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(result, "parameters", shapes));
    LK_TRY(build(spec, variant, s));
    for (size_t i = 0; i < lk_graph_parameter_count(s->graph); i++)
        LK_TRY(set_parameter(lk_graph_parameter(s->graph, i), i, shapes));
    if (lk_attr_get(variant, "file"))
        LK_TRY(reload(s, lk_get_text(variant, "file")));
    const lk_attr *exports = lk_attr_get(variant, "exports");
    for (size_t i = 0; exports && i < exports->children.count; i++)
        LK_TRY(lk_model_export(s->outputs, s->output_count, exports->children.items[i]->key,
                               exports->children.items[i]->text));
    for (size_t i = 0; inputs && i < lk_attr_count(inputs); i++)
        s->wrt[s->wrt_count++] = lk_graph_find(s->graph, lk_attr_item(inputs, i)->text);
    for (size_t i = 0; inputs && i < shapes->children.count; i++)
        s->wrt[s->wrt_count++] = lk_graph_find(s->graph, shapes->children.items[i]->key);
    return LK_OK;
}

static lk_status run_variant(const lk_attr *spec, const lk_attr *variant, lk_attr *result)
{
    const lk_attr *minibatches = lk_attr_get(spec, "minibatches");
    subject s = {0};
    lk_executor *executor = NULL;
    lk_attr *runs = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_attr_put(result, "runs", runs));
    lk_status status = prepare(spec, variant, &s, result);
    if (status == LK_OK)
        status = lk_executor_create_with_gradients(s.outputs, s.output_count, s.wrt, s.wrt_count,
                                                   lk_get_text(variant, "executor"), &executor);
    for (size_t i = 0; status == LK_OK && i < lk_attr_count(minibatches); i++) {
        lk_attr *values = lk_attr_new(LK_ATTR_LIST);
        status = lk_attr_append(runs, values);
        if (status == LK_OK)
            status = run(executor, &s, lk_attr_item(minibatches, i), values);
    }
    if (status != LK_OK)
        status = lk_attr_put(result, "error", lk_attr_text(lk_last_error()));
    lk_executor_destroy(executor);
    lk_graph_destroy(s.graph);
    return status;
}

static lk_status run_all(const char *path, lk_bytes *text, lk_attr **cases, lk_attr *results)
{
    LK_TRY(lk_file_read(path, SIZE_MAX, text));
    LK_TRY(lk_json_parse(text->items, text->count, cases));
    for (size_t i = 0; i < lk_attr_count(*cases); i++) {
        const lk_attr *spec = lk_attr_item(*cases, i), *variants = lk_attr_get(spec, "variants");
        for (size_t k = 0; k < lk_attr_count(variants); k++) {
            lk_attr *result = lk_attr_new(LK_ATTR_MAP);
            LK_TRY(lk_attr_append(results, result));
            LK_TRY(run_variant(spec, lk_attr_item(variants, k), result));
        }
    }
    text->count = 0;
    return lk_json_write(results, false, text);
}

int main(int argc, char **argv)
{
    lk_bytes text = {0};
    lk_attr *cases = NULL, *results = lk_attr_new(LK_ATTR_LIST);
    lk_status status = argc == 2 ? run_all(argv[1], &text, &cases, results)
                                 : lk_fail(LK_ERR_ARGUMENT, "usage: graph_driver CASES.json");
    fputs(status == LK_OK ? text.items : lk_last_error(), status == LK_OK ? stdout : stderr);
    lk_attr_free(cases);
    lk_attr_free(results);
    free(text.items);
    return status != LK_OK;
}

/* Imported CNTK models against CNTK 2.7's own answers (tests/graphs/cntk/models.py). */
#include "base/file.h"
#include "base/json.h"
#include "graph/graph.h"
#include "lockstep/lockstep.h"
#include "tests/unit/support/check.h"

#include <glob.h>
#include <unistd.h>

enum { MOST_LEAVES = 64 };

static double *numbers_of(const lk_attr *list)
{
    double *numbers = new_array((int64_t)lk_attr_count(list), sizeof *numbers);
    for (size_t i = 0; i < lk_attr_count(list); i++)
        numbers[i] = lk_attr_item(list, i)->real;
    return numbers;
}

static void feed(lk_executor *executor, lk_graph *model, const lk_attr *input)
{
    const lk_attr *values = lk_attr_get(input, "values");
    lk_shape shape = lk_get_shape(input, "shape"), lengths = lk_get_shape(input, "lengths");
    double *numbers = numbers_of(values);
    lk_value *value;
    expect_ok(lk_value_view(LK_FLOAT64, &shape, numbers,
                            lk_attr_count(values) / (size_t)lk_shape_count(&shape), &value));
    if (lengths.rank)
        expect_ok(lk_value_set_sequences(value, lengths.dims, NULL, (size_t)lengths.rank));
    expect_ok(lk_executor_feed_value(executor, lk_graph_find(model, input->key), value));
    lk_value_destroy(value);
    free(numbers);
}

static lk_executor *run(lk_graph *model, const lk_attr *answer, const lk_var outputs[],
                        size_t count, const char *options)
{
    const lk_attr *inputs = lk_attr_get(answer, "inputs");
    lk_executor *executor;
    expect_ok(lk_executor_create(outputs, count, options, &executor));
    for (size_t i = 0; i < inputs->children.count; i++)
        feed(executor, model, inputs->children.items[i]);
    expect_ok(lk_executor_run(executor));
    return executor;
}

static void expect_values(lk_executor *executor, size_t index, lk_var var, const lk_attr *wanted)
{
    size_t count = lk_attr_count(wanted);
    lk_dtype dtype = var->type.dtype;
    double *got = new_array((int64_t)count, sizeof *got), largest = 1;
    expect_ok(lk_executor_fetch(executor, index, got, count * (size_t)lk_dtype_size(dtype)));
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fmin(fabs(lk_attr_item(wanted, i)->real), 100));
    for (size_t i = 0; i < count; i++) {
        double ours = lk_value_get(got, dtype, (int64_t)i), theirs = lk_attr_item(wanted, i)->real;
        expect(fabs(ours - theirs) <= 1e-5 * fmax(largest, fabs(theirs)),
               "value %zu is %g, and CNTK's %g", i, ours, theirs);
    }
    free(got);
}

static void check_outputs(const char *path, lk_graph *model, const lk_attr *answer)
{
    const lk_attr *outputs = lk_attr_get(answer, "outputs");
    expect_true(lk_model_output_count(model) == lk_attr_count(outputs));
    lk_executor *executor = run(model, answer, model->outputs.items, model->outputs.count, NULL);
    for (size_t i = 0; i < lk_attr_count(outputs); i++) {
        const lk_attr *wanted = lk_attr_item(outputs, i);
        lk_var output = lk_model_output(model, i);
        lk_shape shape = lk_get_shape(wanted, "shape");
        set_row("%s, output %zu", path, i);
        expect_text(lk_dims_text(&output->type.shape).text, lk_dims_text(&shape).text);
        expect_true(lk_var_is_sequence(output) == (lk_attr_get(wanted, "lengths") != NULL));
        expect_values(executor, i, output, lk_attr_get(wanted, "values"));
    }
    lk_executor_destroy(executor);
}

static void check_gradients(const char *path, lk_graph *model, const lk_attr *answer)
{
    const lk_attr *wanted = lk_attr_get(answer, "gradients");
    lk_var sum = lk_constant(model, 0), leaves[MOST_LEAVES], gradients[MOST_LEAVES];
    size_t count = wanted->children.count;
    if (!count)
        return;
    for (size_t i = 0; i < lk_model_output_count(model); i++) {
        lk_var squares = lk_apply1("square", lk_model_output(model, i), NULL);
        sum = lk_apply2("add", sum, lk_apply1("sum_all", squares, NULL), NULL);
    }
    for (size_t i = 0; i < count; i++)
        leaves[i] = lk_graph_find(model, wanted->children.items[i]->key);
    set_row("%s", path);
    expect_ok(lk_gradients(sum, leaves, count, gradients));
    lk_executor *executor = run(model, answer, gradients, count, "training: true");
    for (size_t i = 0; i < count; i++) {
        set_row("%s, the gradient of %s", path, wanted->children.items[i]->key);
        expect_values(executor, i, gradients[i], wanted->children.items[i]);
    }
    lk_executor_destroy(executor);
}

static lk_attr *read_answer(const char *model_path)
{
    lk_bytes text = {0};
    lk_attr *answer;
    int stem = (int)(strrchr(model_path, '.') - model_path);
    expect_ok(lk_file_read(lk_phrase_of("%.*s.json", stem, model_path).text, SIZE_MAX, &text));
    expect_ok(lk_json_parse(text.items, text.count, &answer));
    free(text.items);
    return answer;
}

/* The gradients come from the model after it has been saved in the native format. */
static void check_model(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    lk_phrase saved = lk_phrase_of("%s.%d.safetensors", name, (int)getpid());
    lk_graph *model, *native;
    set_row("%s", name);
    lk_attr *answer = read_answer(path);
    expect_ok(lk_model_load(path, &model));
    expect_ok(lk_model_save(model->outputs.items, model->outputs.count, saved.text));
    expect_ok(lk_model_load(saved.text, &native));
    unlink(saved.text);
    check_outputs(name, model, answer);
    check_gradients(name, native, answer);
    lk_graph_destroy(model);
    lk_graph_destroy(native);
    lk_attr_free(answer);
}

static void values_and_gradients_match_cntk(void **state)
{
    glob_t found;
    (void)state;
    expect_true(glob(LK_SOURCE_FOLDER "/tests/graphs/cntk/models/*.model", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check_model(found.gl_pathv[i]);
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(values_and_gradients_match_cntk)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

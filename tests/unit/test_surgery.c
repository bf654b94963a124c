/* Clones, blocks, descriptions, and restoring from a file. */
#include "tests/unit/support/run.h"

#include <unistd.h>

/* The running sum of 2 x + 1. */
static lk_var running_sum(lk_graph *graph, const char *name)
{
    lk_var x = lk_input(graph, "x", "shape: 1, sequence: true");
    lk_var line = lk_apply1("dense", x, lk_phrase_of("units: 1, name: %s", name).text);
    lk_var open = lk_placeholder(x, NULL);
    lk_var sum = lk_apply2("add", line, lk_apply1("past_value", open, NULL), "name: sum");
    expect_ok(lk_replace_placeholder(open, sum));
    set_parameter(graph, lk_phrase_of("%s.weight", name).text, NUMBERS(2));
    set_parameter(graph, lk_phrase_of("%s.bias", name).text, NUMBERS(1));
    return sum;
}

static lk_phrase attributes_of(lk_var var)
{
    lk_phrase text;
    expect_true(lk_var_attributes(var, text.text, sizeof text.text) == strlen(text.text));
    return text;
}

static void a_clone_shares_copies_or_freezes(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL), *other = new_graph("precision: float64");
    lk_var sum = running_sum(graph, "line"), shared, copied, frozen;
    expect_ok(lk_clone(&sum, 1, NULL, NULL, 0, graph, NULL, &shared));
    expect_true(lk_graph_parameter_count(graph) == 2);
    expect_ok(lk_clone(&sum, 1, NULL, NULL, 0, graph, "parameters: copy, prefix: b.", &copied));
    expect_ok(lk_clone(&sum, 1, NULL, NULL, 0, other, "parameters: freeze", &frozen));
    set_parameter(graph, "line.weight", NUMBERS(10));
    expect_numbers(compute(shared, NUMBERS(1, 2), NULL), 11, 32);
    expect_numbers(compute(copied, NUMBERS(1, 2), NULL), 3, 8);
    expect_numbers(compute(frozen, NUMBERS(1, 2), NULL), 3, 8);
    expect_true(
        strstr(attributes_of(lk_graph_find(graph, "b.line.bias")).text, "\"trainable\":true"));
    expect_true(
        strstr(attributes_of(lk_graph_find(other, "line.bias")).text, "\"trainable\":false"));
    lk_graph_destroy(other);
    lk_graph_destroy(graph);
}

static void any_variable_can_be_replaced(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL), *other = new_graph(NULL);
    lk_var sum = running_sum(graph, "line"), line = lk_graph_find(graph, "line"), clone;
    lk_var x = lk_graph_find(graph, "x"), wide = lk_apply2("concat", x, x, NULL);
    expect_ok(lk_clone(&sum, 1, &x, &sum, 1, graph, NULL, &clone));
    expect_numbers(compute(clone, NUMBERS(1, 2), NULL), 7, 24);
    lk_var own = lk_input(other, "x", "shape: 1, sequence: true");
    expect_ok(lk_clone(&sum, 1, &line, &own, 1, other, NULL, &clone));
    expect_numbers(compute(clone, NUMBERS(1, 2), NULL), 1, 3);
    expect_true(lk_graph_parameter_count(other) == 0);

    expect_failure(lk_clone(&sum, 1, &x, &wide, 1, graph, "parameters: copy", &clone), LK_ERR_SHAPE,
                   "cloning 'line'");
    expect_true(lk_var_kind(clone) == LK_KIND_POISONED && lk_graph_parameter_count(graph) == 2);
    expect_failure(lk_clone(&sum, 1, NULL, NULL, 0, other, "parameters: share", &clone),
                   LK_ERR_ARGUMENT, "cannot share");
    expect_failure(lk_clone(&sum, 1, &x, &own, 1, graph, NULL, &clone), LK_ERR_ARGUMENT,
                   "another graph");
    expect_failure(lk_clone(&sum, 1, NULL, NULL, 1, graph, NULL, &clone), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_clone(NULL, 1, NULL, NULL, 0, graph, NULL, &clone), LK_ERR_ARGUMENT,
                   "needs outputs");
    lk_graph_destroy(other);
    lk_graph_destroy(graph);
}

static void what_waits_is_a_template(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var argument = lk_unknown(graph, NULL), y = lk_input(graph, "x", "shape: 2");
    lk_var dense = lk_apply1("dense", argument, "units: 1, name: layer"), found[2];
    expect_ok(lk_clone(&dense, 1, &argument, &y, 1, graph, "prefix: a.", &y));
    expect_ok(lk_clone(&dense, 1, &argument, &y, 1, graph, "prefix: b.", &y));
    set_parameter(graph, "a.layer.weight", NUMBERS(1, 10));
    set_parameter(graph, "b.layer.weight", NUMBERS(3));
    expect_numbers(compute(y, NUMBERS(1, 2), NULL), 63);
    expect_true(lk_graph_find_all(graph, "*.layer.*", found, 2) == 4);
    expect_text(lk_var_name(found[1]), "a.layer.bias");
    lk_graph_destroy(graph);
}

static void only_what_outputs_depend_on_is_under_them(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 2"), late = lk_unknown(graph, NULL), found[2] = {0};
    lk_var other = lk_apply1("dense", lk_input(graph, "unused", "shape: 2"), "units: 1");
    lk_var y = lk_apply1("dense", late, "units: 1, name: layer");
    expect_ok(lk_replace_placeholder(late, x));
    size_t total;
    expect_ok(lk_find_under(&y, 1, LK_KIND_INPUT, found, 2, &total));
    expect_true(total == 1 && found[0] == x);
    expect_ok(lk_find_under(&y, 1, LK_KIND_PARAMETER, found, 1, &total));
    expect_true(total == 2 && !found[1]);
    expect_text(lk_var_name(found[0]), "layer.weight");
    expect_ok(lk_find_under((lk_var[]){y, other}, 2, LK_KIND_PARAMETER, NULL, 0, &total));
    expect_true(total == 4);
    expect_true(lk_find_under(NULL, 0, LK_KIND_INPUT, NULL, 0, &total) == LK_ERR_ARGUMENT);
    lk_graph_destroy(graph);
}

static void append_line(void *text, const char *line)
{
    expect_ok(lk_bytes_append(text, line, strlen(line)));
    expect_ok(lk_bytes_append(text, "\n", 1));
}

static void expect_printed(lk_var y, const char *options, const char *has, const char *lacks)
{
    lk_bytes text = {0};
    expect_ok(lk_graph_print(&y, 1, options, append_line, &text));
    expect(strstr(text.items, has) && !strstr(text.items, lacks), "it prints\n%s", text.items);
    free(text.items);
}

static void a_variable_describes_itself(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var sum = running_sum(graph, "line"), x = lk_graph_find(graph, "x");
    lk_var delay = lk_var_input(sum, 1), open = lk_var_input(delay, 0);
    char axes[8];
    expect_true(lk_var_kind(x) == LK_KIND_INPUT && lk_var_kind(delay) == LK_KIND_RESULT);
    expect_true(lk_var_kind(open) == LK_KIND_PLACEHOLDER && lk_var_input(open, 0) == sum);
    expect_true(lk_var_kind(lk_var_input(lk_var_input(sum, 0), 2)) == LK_KIND_PARAMETER);
    expect_true(lk_var_kind(lk_constant(graph, 1)) == LK_KIND_CONSTANT && lk_var_graph(x) == graph);
    expect_text(lk_var_op(delay), "past_value");
    expect_true(strstr(attributes_of(delay).text, "\"offset\":1"));
    expect_true(lk_var_axes(sum, axes, sizeof axes) == strlen("batch, time"));
    expect_text(axes, "batch, ");
    expect_failure(lk_var_status(lk_var_input(sum, 2)), LK_ERR_ARGUMENT, "no input 2");
    expect_true(!lk_var_op(NULL) && !lk_var_input_count(NULL) && !lk_var_attributes(NULL, NULL, 9));

    expect_printed(sum, NULL, "sum = add(line, %5) : float32 [1] over batch, time\n", "digraph");
    expect_printed(lk_apply1("tanh", sum, "name: 'a \"b\"'"), "format: dot",
                   "n6 -> n4 [style=dashed", "a \"b");
    lk_graph_destroy(graph);
}

static void a_block_is_one_op_until_it_is_opened(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var sum = running_sum(graph, "line"), x = lk_graph_find(graph, "x"), clone;
    lk_var block = lk_block(sum, &x, 1, "kind: accumulator, name: total");
    expect_text(lk_var_op(block), "accumulator");
    expect_true(lk_var_input_count(block) == 1 && lk_var_input(block, 0) == x);
    expect_true(lk_block_root(block) == sum);
    expect_failure(lk_var_status(lk_block_root(sum)), LK_ERR_ARGUMENT, "not a block");
    expect_printed(block, NULL, "total = accumulator(x)", "past_value");
    expect_printed(block, "blocks: open", "past_value", "accumulator(x)");
    expect_ok(lk_clone(&block, 1, &x, &block, 1, graph, NULL, &clone));
    expect_true(lk_var_input(clone, 0) == block);
    expect_numbers(compute(clone, NUMBERS(1, 2), NULL), 7, 24);
    expect_ok(lk_combine((const lk_var[]){block, clone}, 2));
    expect_true(lk_model_output_count(graph) == 2 && lk_model_output(graph, 1) == clone);
    lk_graph_destroy(graph);
}

static numbers dropped(lk_var y)
{
    return compute(y, NUMBERS(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1), "training: true");
}

static bool differ(numbers a, numbers b)
{
    for (size_t i = 0; i < a.count; i++)
        if (a.values[i] != b.values[i])
            return true;
    return false;
}

static void a_rate_and_a_seed_can_change(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 16"), y = lk_apply1("dropout", x, NULL);
    numbers first = dropped(y);
    expect_ok(lk_var_set(y, "seed: 7"));
    expect_true(differ(first, dropped(y)));
    expect_failure(lk_var_set(y, "seed: 0, rate: 1"), LK_ERR_ARGUMENT, "rate");
    expect_true(differ(first, dropped(y)));
    expect_ok(lk_var_set(y, "seed: 0"));
    expect_true(!differ(first, dropped(y)));
    expect_ok(lk_var_set(y, "rate: 0"));
    expect_true(!differ(dropped(x), dropped(y)));
    expect_failure(lk_var_set(x, "shape: 2"), LK_ERR_ARGUMENT, "cannot change");
    lk_graph_destroy(graph);
}

static void a_file_of_the_same_structure_restores(void **state)
{
    (void)state;
    char path[] = "/tmp/lockstep-surgery-XXXXXX";
    close(mkstemp(path));
    lk_graph *graph = new_graph(NULL), *other = new_graph(NULL);
    lk_var saved = lk_apply1("dropout", running_sum(graph, "line"), "rate: 0.25, seed: 3");
    lk_var sum = running_sum(other, "renamed"), y = lk_apply1("dropout", sum, NULL);
    set_parameter(graph, "line.weight", NUMBERS(10));
    expect_ok(lk_model_save(&saved, 1, path));

    lk_var unlike = lk_apply1(
        "dropout",
        lk_apply2("add", lk_var_input(sum, 0), lk_apply1("past_value", sum, "offset: 2"), NULL),
        NULL);
    expect_failure(lk_model_restore(&unlike, 1, path), LK_ERR_MISMATCH, "offset");
    expect_failure(lk_model_restore(&sum, 1, path), LK_ERR_MISMATCH, "'sum' (add)");
    expect_numbers(compute(y, NUMBERS(1, 2), NULL), 3, 8);
    expect_ok(lk_model_restore(&y, 1, path));
    expect_numbers(compute(y, NUMBERS(1, 2), NULL), 11, 32);
    expect_text(attributes_of(y).text, attributes_of(saved).text);
    unlink(path);
    lk_graph_destroy(other);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_clone_shares_copies_or_freezes),
        UNIT_TEST(any_variable_can_be_replaced),
        UNIT_TEST(what_waits_is_a_template),
        UNIT_TEST(only_what_outputs_depend_on_is_under_them),
        UNIT_TEST(a_variable_describes_itself),
        UNIT_TEST(a_block_is_one_op_until_it_is_opened),
        UNIT_TEST(a_rate_and_a_seed_can_change),
        UNIT_TEST(a_file_of_the_same_structure_restores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

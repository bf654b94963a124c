/* docs/ops.md is the op table, printed. With LOCKSTEP_UPDATE_DOCS set, this writes it again. */
#include "base/file.h"
#include "graph/op.h"
#include "tests/unit/support/check.h"

#include <stdio.h>

static const char PAGE[] = LK_SOURCE_FOLDER "/docs/ops.md";

static const char introduction[] =
    "# Ops\n\n"
    "These are the ops of a job's [layers](jobs.md#layers) and of `lk_apply()`. This page is made\n"
    "from the op table.\n\n"
    "Shapes and axes are those of one sample, row-major; a negative axis counts from the last.\n"
    "Element-wise ops broadcast by NumPy's rule. Arithmetic is IEEE, so log 0 is -inf. A layer\n"
    "creates its parameters, unless they follow its input, in the order that its text names "
    "them.\n";

static void print_attribute(FILE *page, const lk_option *option)
{
    const char *fallback = option->fallback;
    fprintf(page, "| `%s` | ", option->name);
    if (fallback && strcmp(fallback, "null") != 0)
        fprintf(page, "`%s`", fallback);
    fprintf(page, "%s | %s", fallback ? "" : "required", option->doc);
    if (option->words)
        fprintf(page, " (%s: `%s`)", option->type == LK_OPTION_WORD ? "one of" : "or",
                option->words);
    fprintf(page, " |\n");
}

static void the_manual_has_every_op_as_the_table_does(void **state)
{
    (void)state;
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    expect_true(page);
    fputs(introduction, page);
    for (size_t i = 0; i < lk_op_count(); i++) {
        const lk_op_def *op = lk_op_at(i);
        expect(op->doc, "%s has no text", op->name);
        fprintf(page, "\n## %s\n\n%s\n", op->name, op->doc);
        if (op->attributes)
            fputs("\n| Attribute | Default | Meaning |\n|---|---|---|\n", page);
        for (const lk_option *option = op->attributes; option && option->name; option++)
            print_attribute(page, option);
    }
    fclose(page);
    if (getenv("LOCKSTEP_UPDATE_DOCS"))
        expect_ok(lk_file_replace(PAGE, text, size));
    lk_bytes stored = {0};
    expect_ok(lk_file_read(PAGE, SIZE_MAX, &stored));
    expect(strcmp(stored.items, text) == 0, "%s is outdated; run this with LOCKSTEP_UPDATE_DOCS=1",
           PAGE);
    free(stored.items);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(the_manual_has_every_op_as_the_table_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

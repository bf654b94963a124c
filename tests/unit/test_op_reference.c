/* docs/ops.md is what lk_describe_ops() gives. With LOCKSTEP_UPDATE_DOCS set, this writes it again.
 */
#include "base/file.h"
#include "graph/aliases.h"
#include "graph/op.h"
#include "lockstep/ops.h"
#include "tests/unit/support/check.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

static const char PAGE[] = LK_SOURCE_FOLDER "/docs/ops.md";

static void print_line(void *page, const char *line)
{
    fprintf(page, "%s\n", line);
}

/* For free(). */
static char *described(const char *name)
{
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    expect_true(page);
    expect_ok(lk_describe_ops(name, print_line, page));
    fclose(page);
    return text;
}

static void the_manual_has_every_op_as_the_table_does(void **state)
{
    (void)state;
    for (size_t i = 0; i < lk_op_count(); i++)
        expect(lk_op_at(i)->doc && lk_op_named(lk_op_at(i)->name) == lk_op_at(i),
               "%s has no text, or its name is taken", lk_op_at(i)->name);
    char *text = described(NULL);
    if (getenv("LOCKSTEP_UPDATE_DOCS"))
        expect_ok(lk_file_replace(PAGE, text, strlen(text)));
    lk_bytes stored = {0};
    expect_ok(lk_file_read(PAGE, SIZE_MAX, &stored));
    expect(strcmp(stored.items, text) == 0, "%s is outdated; run this with LOCKSTEP_UPDATE_DOCS=1",
           PAGE);
    free(stored.items);
    free(text);
}

static void every_alias_has_its_op_or_says_what_stands_for_it(void **state)
{
    (void)state;
    for (const lk_alias *alias = lk_aliases; alias->name; alias++) {
        set_row("%s", alias->name);
        char *text = described(alias->name);
        expect_true(lk_alias_named(alias->name) == alias);
        expect_true(
            strstr(text, alias->op ? lk_phrase_of("## %s\n", alias->op).text : alias->note));
        expect_true(strstr(text, lk_phrase_of("`%s`", alias->name).text));
        free(text);
    }
}

/* Its names are bold. So are a few plain words, which are in lower case or have a space. */
static void every_name_of_the_checklist_is_known(void **state)
{
    (void)state;
    const char *shared = getenv("LOCKSTEP_SHARED");
    lk_phrase path =
        lk_phrase_of("%s/reference/cntk-ops.md", shared ? shared : LK_SOURCE_FOLDER "/../shared");
    lk_bytes sheet = {0};
    if (access(path.text, F_OK) != 0) {
        print_message("%s is absent\n", path.text);
        skip();
    }
    expect_ok(lk_file_read(path.text, SIZE_MAX, &sheet));
    int count = 0;
    for (char *name = sheet.items, *end;
         (name = strstr(name, "**")) && (end = strstr(name + 2, "**")); name = end + 2) {
        *end = 0;
        if (!isupper((unsigned char)name[2]) || strchr(name, ' '))
            continue;
        set_row("%s", name + 2);
        free(described(name + 2));
        count++;
    }
    expect(count > 140, "it has only %d names", count);
    free(sheet.items);
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    expect_failure(lk_describe_ops("ReduceSun", print_line, NULL), LK_ERR_ARGUMENT, "ReduceSum");
    expect_failure(lk_describe_ops("", print_line, NULL), LK_ERR_ARGUMENT, "unknown op");
    expect_failure(lk_describe_ops(NULL, NULL, NULL), LK_ERR_ARGUMENT, "each is NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(the_manual_has_every_op_as_the_table_does),
                                       UNIT_TEST(every_alias_has_its_op_or_says_what_stands_for_it),
                                       UNIT_TEST(every_name_of_the_checklist_is_known),
                                       UNIT_TEST(mistakes_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

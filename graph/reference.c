/* The op table, printed. */
#include "graph/aliases.h"
#include "graph/op.h"
#include "lockstep/ops.h"

#include <stdio.h>

static const char introduction[] =
    "# Ops\n\n"
    "These are the ops of a job's [layers](jobs.md#layers) and of `lk_apply()`. `lockstep ops` "
    "prints this page\n"
    "from the op table, and `lockstep ops NAME` one entry.\n\n"
    "Shapes and axes are those of one sample, row-major; a negative axis counts from the last.\n"
    "Element-wise ops broadcast by NumPy's rule. Arithmetic is IEEE, so log 0 is -inf. A layer\n"
    "creates its parameters, unless they follow its input, in the order that its text names "
    "them.\n\n"
    "CNTK's names serve as aliases. An alias is only a name: the inputs, attributes and arithmetic "
    "are\n"
    "those of its op, and a model file stores the op's own name. CNTK's axis k is axis -1 - k "
    "here.\n";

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

static void print_op(FILE *page, const lk_op_def *op)
{
    fprintf(page, "## %s\n\n%s\n", op->name, op->doc ? op->doc : "A user's function.");
    const char *lead = "\nIn CNTK:";
    for (const lk_alias *alias = lk_aliases; alias->name; alias++) {
        if (alias->op && strcmp(alias->op, op->name) == 0) {
            fprintf(page, "%s `%s`.%s%s", lead, alias->name, alias->note ? " " : "",
                    alias->note ? alias->note : "");
            lead = "";
        }
    }
    fputs(*lead ? "" : "\n", page);
    if (op->attributes && op->attributes->name)
        fputs("\n| Attribute | Default | Meaning |\n|---|---|---|\n", page);
    for (const lk_option *option = op->attributes; option && option->name; option++)
        print_attribute(page, option);
}

static void print_all(FILE *page)
{
    fputs(introduction, page);
    for (size_t i = 0; i < lk_op_count(); i++) {
        fputs("\n", page);
        print_op(page, lk_op_at(i));
    }
    fputs("\n# CNTK's names that are no op\n\n| Name | Here |\n|---|---|\n", page);
    for (const lk_alias *alias = lk_aliases; alias->name; alias++)
        if (!alias->op)
            fprintf(page, "| `%s` | %s |\n", alias->name, alias->note);
}

static lk_status print_named(FILE *page, const char *name)
{
    const lk_alias *alias = lk_alias_named(name);
    const lk_op_def *op = lk_op_named(name);
    if (op) {
        print_op(page, op);
    } else if (alias && !alias->op) {
        fprintf(page, "CNTK's `%s` is no op here. %s\n", name, alias->note);
    } else {
        lk_hint hint = {.wrong = name};
        for (size_t i = 0; i < lk_op_count(); i++)
            lk_hint_offer(&hint, lk_op_at(i)->name);
        for (alias = lk_aliases; alias->name; alias++)
            lk_hint_offer(&hint, alias->name);
        return lk_fail(LK_ERR_ARGUMENT, "unknown op '%s'; %s", name,
                       hint.nearest ? lk_hint_text(&hint).text : "lockstep ops lists them all");
    }
    return LK_OK;
}

lk_status lk_describe_ops(const char *name, void (*each)(void *user, const char *line), void *user)
{
    if (!each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_describe_ops: each is NULL");
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    lk_status status = page && name ? print_named(page, name) : LK_OK;
    if (page && !name)
        print_all(page);
    if (!page || fclose(page) != 0 || !text)
        status = lk_fail(LK_ERR_NOMEM, "out of memory for the op reference");
    for (char *rest = text; status == LK_OK && rest && *rest;)
        each(user, strsep(&rest, "\n"));
    free(text);
    return status;
}

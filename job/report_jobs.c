/* What differs between runs, key by key. */
#include "job/report_parts.h"

#include <string.h>

/* Of a summary: what the bits or the speed depend on, beside the job. */
static const char *const circumstances[] = {"ranks", "threads",  "device",   "transport",
                                            "data",  "versions", "hardware", "changes"};

typedef struct comparison {
    const lk_page *page;
    const char *id;    /* of the table */
    bool of_summaries; /* which a run may lack */
    lk_bytes key;      /* dotted, as for --set */
    size_t rows;
} comparison;

static bool takes_part(const comparison *c, size_t run)
{
    return !c->of_summaries || c->page->runs[run].summary;
}

static const lk_attr *first_of(const comparison *c, const lk_attr *const values[])
{
    for (size_t run = 0; run < c->page->count; run++)
        if (takes_part(c, run))
            return values[run];
    return NULL;
}

static bool differs(const comparison *c, const lk_attr *const values[], size_t run)
{
    lk_phrase where;
    return takes_part(c, run) && lk_attr_differs(first_of(c, values), values[run], &where);
}

/* Whole, unlike in a message: the difference may lie anywhere in it. */
static void put_value(FILE *out, const lk_attr *value)
{
    bool is_map = value->kind == LK_ATTR_MAP;
    if (!is_map && value->kind != LK_ATTR_LIST) {
        lk_html_text(out, value->text ? value->text : lk_attr_phrase(value).text);
        return;
    }
    fputc(is_map ? '{' : '[', out);
    for (size_t i = 0; i < value->children.count; i++) {
        fputs(i ? ", " : "", out);
        if (is_map) {
            lk_html_text(out, value->children.items[i]->key);
            fputs(": ", out);
        }
        put_value(out, value->children.items[i]);
    }
    fputc(is_map ? '}' : ']', out);
}

static void begin_table(const comparison *c)
{
    FILE *out = c->page->out;
    fprintf(out, "<div class='card'><table class='code' id='%s'><thead><tr><th>%s</th>", c->id,
            c->of_summaries ? "In summary.json" : "In the job");
    for (size_t run = 0; run < c->page->count; run++) {
        fputs("<th>", out);
        lk_html_run(out, run, c->page->runs[run].name);
        fputs("</th>", out);
    }
    fputs("</tr></thead><tbody>", out);
}

static void put_row(comparison *c, const lk_attr *const values[])
{
    FILE *out = c->page->out;
    if (!c->rows++)
        begin_table(c);
    fputs("\n<tr>", out);
    lk_html_element(out, "th", c->key.items);
    for (size_t run = 0; run < c->page->count; run++) {
        fputs(differs(c, values, run) ? "<td class='other'>" : "<td>", out);
        if (values[run])
            put_value(out, values[run]);
        else
            fputs("–", out);
        fputs("</td>", out);
    }
    fputs("</tr>", out);
}

/* A mapping, or a list of them. A list of numbers, such as a shape, reads best whole. */
static bool has_parts(const lk_attr *value)
{
    return value->kind == LK_ATTR_MAP || (value->kind == LK_ATTR_LIST && value->children.count &&
                                          value->children.items[0]->kind == LK_ATTR_MAP);
}

/* By key, or if that is NULL by position. */
static const lk_attr *part_of(const lk_attr *value, const char *key, size_t index)
{
    if (key || !value)
        return lk_attr_get(value, key);
    return index < value->children.count ? value->children.items[index] : NULL;
}

static lk_status compare(comparison *c, const lk_attr *const values[]);

static lk_status compare_part(comparison *c, const lk_attr *const values[], const char *key,
                              size_t index)
{
    size_t outer = c->key.count;
    lk_phrase name =
        key ? lk_phrase_of("%s%s", outer ? "." : "", key) : lk_phrase_of(".%zu", index);
    LK_TRY(lk_bytes_append(&c->key, name.text, strlen(name.text)));
    const lk_attr **parts;
    LK_TRY(LK_NEW(parts, c->page->count));
    for (size_t run = 0; run < c->page->count; run++)
        parts[run] = part_of(values[run], key, index);
    lk_status status = compare(c, parts);
    free(parts);
    c->key.count = outer;
    return status;
}

/* Each part is compared when the first run that has it is met. */
static lk_status compare_parts(comparison *c, const lk_attr *const values[])
{
    for (size_t run = 0; run < c->page->count; run++) {
        for (size_t i = 0; values[run] && i < values[run]->children.count; i++) {
            const char *key =
                values[run]->kind == LK_ATTR_MAP ? values[run]->children.items[i]->key : NULL;
            size_t first = 0;
            while (first <= run && !part_of(values[first], key, i))
                first++;
            if (first == run)
                LK_TRY(compare_part(c, values, key, i));
        }
    }
    return LK_OK;
}

static lk_status compare(comparison *c, const lk_attr *const values[])
{
    const lk_attr *first = first_of(c, values);
    bool any_differs = false, by_parts = first;
    for (size_t run = 0; run < c->page->count; run++) {
        any_differs = any_differs || differs(c, values, run);
        if (by_parts && takes_part(c, run))
            by_parts = values[run] && has_parts(values[run]) && values[run]->kind == first->kind;
    }
    if (any_differs && by_parts)
        return compare_parts(c, values);
    if (any_differs)
        put_row(c, values);
    return LK_OK;
}

static lk_status compare_runs(comparison *c)
{
    const lk_page *page = c->page;
    const lk_attr **roots;
    LK_TRY(LK_NEW(roots, page->count));
    for (size_t run = 0; run < page->count; run++)
        roots[run] = c->of_summaries ? page->runs[run].summary : page->runs[run].job;
    lk_status status = c->of_summaries ? LK_OK : compare(c, roots);
    for (size_t i = 0; c->of_summaries && status == LK_OK && i < LK_COUNT(circumstances); i++)
        status = compare_part(c, roots, circumstances[i], 0);
    if (c->rows)
        fputs("</tbody></table></div>", page->out);
    free(roots);
    free(c->key.items);
    return status;
}

static lk_status put_differences(const lk_page *page)
{
    comparison jobs = {page, "job-differences"}, summaries = {page, "other-differences", true};
    fputs("\n<h2>What differs</h2><p>Marked values differ from the first run's.</p>", page->out);
    LK_TRY(compare_runs(&jobs));
    if (!jobs.rows)
        fputs("<div class='card'>The jobs are the same.</div>", page->out);
    return compare_runs(&summaries);
}

lk_status lk_page_add_jobs(const lk_page *page)
{
    if (page->count > 1)
        LK_TRY(put_differences(page));
    fputs("\n<h2>Jobs</h2><p>As they ran, with every default.</p><div class='card'>", page->out);
    for (size_t run = 0; run < page->count; run++) {
        fputs("\n<details><summary>", page->out);
        lk_html_run(page->out, run, page->runs[run].name);
        fputs("</summary>", page->out);
        lk_html_element(page->out, "pre", page->runs[run].job_text.items);
        fputs("</details>", page->out);
    }
    fputs("</div>", page->out);
    return LK_OK;
}

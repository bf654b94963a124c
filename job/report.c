/* One page of HTML about some runs. */
#include "base/figures.h"
#include "base/file.h"
#include "base/options.h"
#include "job/report_parts.h"
#include "lockstep/tools.h"

#include <math.h>

static const lk_option options_table[] = {
    {"title", LK_OPTION_TEXT, "Lockstep report", "of the page"},
    {0},
};

/* Of the table at the top, from the summaries. */
static const struct column {
    const char *title, *section, *key;
    enum { SCORE, COUNT, AMOUNT } form;
} columns[] = {
    {"Ranks", NULL, "ranks", COUNT},
    {"Workers", NULL, "workers", COUNT},
    {"Parameters", NULL, "parameters", AMOUNT},
    {"Samples/s", NULL, "samples_per_second", AMOUNT},
    {"Training loss", "train", "loss"},
    {"Validation loss", "validation", "loss"},
    {"Validation metric", "validation", "metric"},
    {"Test loss", "test", "loss"},
    {"Test metric", "test", "metric"},
};

static double value_in(const struct column *column, const lk_run_record *run)
{
    return lk_number_in(column->section ? lk_attr_get(run->summary, column->section) : run->summary,
                        column->key);
}

static bool is_shown(const struct column *column, const lk_page *page)
{
    for (size_t run = 0; run < page->count; run++)
        if (isfinite(value_in(column, &page->runs[run])))
            return true;
    return false;
}

static lk_phrase cell_text(const struct column *column, const lk_run_record *run)
{
    double value = value_in(column, run);
    if (!isfinite(value))
        return lk_phrase_of("–");
    return column->form == AMOUNT ? lk_phrase_of("%s", lk_amount_figure(value).text)
                                  : lk_phrase_of(column->form == COUNT ? "%.0f" : "%#.4g", value);
}

static const char *status_of(const lk_run_record *run)
{
    static const char *const known[] = {"finished", "interrupted", "failed"};
    for (size_t i = 0; i < LK_COUNT(known); i++)
        if (lk_text_is(run->summary, "status", known[i]))
            return known[i];
    return "unfinished";
}

static void put_note(FILE *out, const char *kind, const char *text)
{
    fprintf(out, "<tr class='note'><td></td><td class='%s' colspan='%zu'>", kind,
            2 + LK_COUNT(columns));
    lk_html_text(out, text);
    fputs("</td></tr>", out);
}

static void put_outcome(const lk_page *page, size_t index)
{
    FILE *out = page->out;
    const lk_run_record *run = &page->runs[index];
    fputs("\n<tr><th>", out);
    lk_html_run(out, index, run->name);
    fprintf(out, "</th><td class='%s'>%s</td><td class='n'>%s</td>", status_of(run), status_of(run),
            lk_count_text(run->steps).text);
    for (size_t i = 0; i < LK_COUNT(columns); i++)
        if (is_shown(&columns[i], page))
            lk_html_element(out, "td class='n'", cell_text(&columns[i], run).text);
    fputs("</tr>", out);
    const char *error = lk_get_text(run->summary, "error");
    double skipped = lk_number_in(run->summary, "skipped_steps");
    if (error)
        put_note(out, "failed", error);
    if (skipped > 0)
        put_note(out, "interrupted",
                 lk_phrase_of("Steps skipped as not finite: %.0f", skipped).text);
}

static void put_outcomes(const lk_page *page)
{
    fputs("\n<div class='card'><table id='runs'><thead><tr><th>Run</th><th>Status</th>"
          "<th class='n'>Steps</th>",
          page->out);
    for (size_t i = 0; i < LK_COUNT(columns); i++)
        if (is_shown(&columns[i], page))
            lk_html_element(page->out, "th class='n'", columns[i].title);
    fputs("</tr></thead><tbody>", page->out);
    for (size_t run = 0; run < page->count; run++)
        put_outcome(page, run);
    fputs("</tbody></table></div>", page->out);
}

static lk_status write_page(const lk_run_record *runs, size_t count, const char *title,
                            const char *path)
{
    char *text = NULL;
    size_t size = 0;
    lk_page page = {open_memstream(&text, &size), runs, count};
    if (!page.out)
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    lk_html_begin(page.out, title);
    put_outcomes(&page);
    lk_page_add_curves(&page);
    lk_page_add_costs(&page);
    lk_status status = lk_page_add_jobs(&page);
    lk_html_end(page.out);
    bool is_whole = !ferror(page.out);
    if ((fclose(page.out) != 0 || !is_whole) && status == LK_OK)
        status = lk_fail(LK_ERR_NOMEM, "out of memory");
    if (status == LK_OK)
        status = lk_file_replace(path, text, size);
    free(text);
    return status;
}

lk_status lk_write_report(const char *const folders[], size_t count, const char *path,
                          const char *options)
{
    bool is_complete = folders && count && path;
    for (size_t i = 0; is_complete && i < count; i++)
        is_complete = folders[i];
    if (!is_complete)
        return lk_fail(LK_ERR_ARGUMENT, "lk_write_report: it needs some folders, and a path");
    lk_attr *settings;
    LK_TRY(lk_options_read(options, options_table, "a report", &settings));
    lk_run_record *runs;
    lk_status status = LK_NEW(runs, count);
    for (size_t i = 0; status == LK_OK && i < count; i++)
        status = lk_run_record_read(&runs[i], folders[i]);
    if (status == LK_OK)
        status = write_page(runs, count, lk_get_text(settings, "title"), path);
    for (size_t i = 0; runs && i < count; i++)
        lk_run_record_free(&runs[i]);
    free(runs);
    lk_attr_free(settings);
    return status;
}

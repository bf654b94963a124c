/* Where the runs' time went, and what they sent. */
#include "base/figures.h"
#include "job/report_parts.h"

#include <math.h>

/* Of a run with more ranks, the rest are folded away. */
enum { RANKS_IN_SIGHT = 16 };

/* Their colours differ from those of the first runs. */
static const struct {
    const char *name, *colour;
} phases[] = {
    {"data", "#e3b23c"},   {"compute", "#3d6a8a"},    {"communication", "#d9604c"},
    {"update", "#7fb7c9"}, {"validation", "#8fb573"}, {"checkpoints", "#a98bc0"},
    {"other", "#b4bac4"},
};

static double seconds_in(const lk_attr *rank, size_t phase)
{
    return fmax(lk_number_in(lk_attr_get(rank, "seconds"), phases[phase].name), 0);
}

static double total_seconds(const lk_attr *rank)
{
    double total = 0;
    for (size_t i = 0; i < LK_COUNT(phases); i++)
        total += seconds_in(rank, i);
    return total;
}

static lk_phrase time_text(double seconds)
{
    return seconds >= 60  ? lk_phrase_of("%s", lk_duration_figure(seconds).text)
           : seconds >= 1 ? lk_phrase_of("%.3g s", seconds)
                          : lk_phrase_of("%.3g ms", 1000 * seconds);
}

static void put_bytes(FILE *out, double bytes)
{
    bool is_known = bytes >= 0 && bytes < (double)LK_TOO_LARGE;
    lk_html_element(out, "td class='n'", is_known ? lk_bytes_text(llround(bytes)).text : "–");
}

static void put_rank(FILE *out, size_t number, const lk_attr *rank)
{
    const char *host = lk_get_text(rank, "host");
    double total = total_seconds(rank);
    fprintf(out, "\n<tr><th>%zu</th>", number);
    lk_html_element(out, "td", host ? host : "");
    fputs("<td class='wide'><div class='bar'>", out);
    for (size_t i = 0; i < LK_COUNT(phases); i++) {
        double seconds = seconds_in(rank, i);
        if (seconds > 0)
            fprintf(out, "<span style='--c:%s;width:%.2f%%' title='%s: %s, %.1f%%'></span>",
                    phases[i].colour, 100 * seconds / total, phases[i].name,
                    time_text(seconds).text, 100 * seconds / total);
    }
    fputs("</div></td>", out);
    lk_html_element(out, "td class='n'", time_text(total).text);
    put_bytes(out, lk_number_in(rank, "bytes_sent"));
    put_bytes(out, lk_number_in(rank, "peak_memory"));
    fputs("</tr>", out);
}

static void put_ranks(FILE *out, const lk_attr *ranks, size_t first, size_t end)
{
    fputs("<table><thead><tr><th>Rank</th><th>Host</th><th class='wide'>Phases</th><th "
          "class='n'>Time</th>"
          "<th class='n'>Sent</th><th class='n'>Peak memory</th></tr></thead><tbody>",
          out);
    for (size_t i = first; i < end; i++)
        put_rank(out, i, lk_attr_item(ranks, i));
    fputs("</tbody></table>", out);
}

/* The legend, with each phase's share over all ranks. */
static void put_shares(FILE *out, const lk_attr *ranks)
{
    double total = 0;
    for (size_t rank = 0; rank < lk_attr_count(ranks); rank++)
        total += total_seconds(lk_attr_item(ranks, rank));
    fputs("<p class='legend'>", out);
    for (size_t i = 0; i < LK_COUNT(phases); i++) {
        double seconds = 0;
        for (size_t rank = 0; rank < lk_attr_count(ranks); rank++)
            seconds += seconds_in(lk_attr_item(ranks, rank), i);
        if (seconds > 0)
            fprintf(out, "<span class='key' style='--c:%s'>%s <small>%.1f%%</small></span>",
                    phases[i].colour, phases[i].name, 100 * seconds / total);
    }
    fputs("</p>", out);
}

static void put_times(const lk_page *page, size_t run)
{
    FILE *out = page->out;
    const lk_attr *ranks = lk_attr_get(page->runs[run].summary, "by_rank");
    size_t count = lk_attr_count(ranks), seen = count < RANKS_IN_SIGHT ? count : RANKS_IN_SIGHT;
    fputs("\n<div class='card times'><h3>", out);
    lk_html_run(out, run, page->runs[run].name);
    fputs(count ? "</h3>"
                : " <small>has no times: they are recorded when all ranks end a start "
                  "together.</small></h3>",
          out);
    if (count) {
        put_shares(out, ranks);
        put_ranks(out, ranks, 0, seen);
    }
    if (count > seen) {
        fprintf(out, "<details><summary>%zu more</summary>", count - seen);
        put_ranks(out, ranks, seen, count);
        fputs("</details>", out);
    }
    fputs("</div>", out);
}

/* NaN if the latest start took no step. */
static double bytes_a_step(const lk_attr *summary)
{
    double steps = lk_number_in(summary, "steps") - lk_number_in(summary, "resumed_from_step");
    return steps > 0 ? lk_number_in(summary, "bytes_sent") / steps : NAN;
}

static void put_traffic(const lk_page *page)
{
    FILE *out = page->out;
    double most = 1;
    for (size_t run = 0; run < page->count; run++)
        most = fmax(most, bytes_a_step(page->runs[run].summary));
    fputs("\n<h2>Bytes sent</h2><p>The payload of all ranks, in each run's latest start.</p>"
          "<div class='card'><table id='bytes'><thead><tr><th>Run</th><th>Strategy</th><th></th>"
          "<th class='n'>A step</th><th class='n'>In all</th></tr></thead><tbody>",
          out);
    for (size_t run = 0; run < page->count; run++) {
        const lk_run_record *record = &page->runs[run];
        const char *strategy = lk_get_text(lk_attr_get(record->job, "distributed"), "strategy");
        double bytes = bytes_a_step(record->summary);
        fputs("\n<tr><th>", out);
        lk_html_run(out, run, record->name);
        fputs("</th>", out);
        lk_html_element(out, "td", strategy ? strategy : "");
        fprintf(
            out,
            "<td class='wide'><div class='bar r%d'><span style='width:%.2f%%'></span></div></td>",
            lk_html_colour(run), fmax(100 * bytes / most, 0));
        put_bytes(out, bytes);
        put_bytes(out, lk_number_in(record->summary, "bytes_sent"));
        fputs("</tr>", out);
    }
    fputs("</tbody></table></div>", out);
}

void lk_page_add_costs(const lk_page *page)
{
    fputs("\n<h2>Time by phase and rank</h2><p>Of each run's latest start. Communication includes "
          "waiting, so the rank with the least of it is the one that the others wait for.</p>",
          page->out);
    for (size_t run = 0; run < page->count; run++)
        put_times(page, run);
    put_traffic(page);
}

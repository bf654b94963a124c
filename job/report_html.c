#include "job/report_html.h"

#include "base/memory.h"

#include <string.h>

static const char *const colours[] = {"#2f6fdb", "#e8710a", "#1a9e6e", "#d6336c", "#8957e5",
                                      "#0aa2c0", "#b08800", "#a0522d", "#5c940d", "#6b7785"};

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2430;--dim:#5d6878;--line:#e1e5eb;--page:#f5f6f8;"
    "--card:#fff;--good:#137a4f;--warn:#9a6200;--bad:#c62838}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ee;--dim:#9aa5b4;--line:#2e3642;"
    "--page:#12161c;--card:#1a2029;--good:#4cc790;--warn:#e3b04b;--bad:#ff7b86}}\n"
    "*{box-sizing:border-box;print-color-adjust:exact}\n"
    "body{margin:0 auto;max-width:1200px;padding:28px 20px;background:var(--page);"
    "color:var(--ink);font:14px/1.45 system-ui,sans-serif;font-variant-numeric:tabular-nums}\n"
    "h1{font-size:24px;margin:0 0 16px;overflow-wrap:anywhere}h2{font-size:17px;margin:30px 0 4px}"
    "h3{font-size:14px;margin:0 0 6px;overflow-wrap:anywhere}\n"
    "p,footer,small{color:var(--dim);font-weight:400}p{margin:0 0 10px}footer{margin-top:28px}\n"
    ".card{margin:0 0 14px;padding:14px 16px;background:var(--card);border:1px solid var(--line);"
    "border-radius:8px;overflow-x:auto;break-inside:avoid}\n"
    ".charts{display:grid;gap:0 14px;grid-template-columns:repeat(auto-fill,minmax(min(440px,"
    "100%),1fr))}\n"
    "table{width:100%;border-collapse:collapse}th,td{padding:6px 9px;text-align:left}"
    "thead th{color:var(--dim);font-weight:500;vertical-align:bottom}"
    "tbody tr{border-top:1px solid var(--line)}tbody th{font-weight:500}\n"
    ".n{text-align:right}td.n{white-space:nowrap}.wide{width:45%;min-width:160px}"
    ".code td,.code tbody th,pre{font:12.5px/1.5 ui-monospace,monospace}"
    ".code td{min-width:9em;max-width:30em;overflow-wrap:anywhere}"
    ".other{background:#e8a20a24}\n"
    ".finished{color:var(--good)}.unfinished,.interrupted{color:var(--warn)}"
    ".failed{color:var(--bad)}tr.note{border:0}.note td{padding-top:0;overflow-wrap:anywhere}\n"
    ".key{display:inline-block;width:max-content;max-width:19em;padding-left:16px;"
    "overflow-wrap:anywhere;color:var(--ink)}.key::before{content:'';display:inline-block;"
    "width:10px;height:10px;margin:0 6px 0 -16px;border-radius:3px;background:var(--c)}"
    ".legend .key{margin-right:16px}.legend .key,h3 .key{max-width:100%}\n"
    ".times table{table-layout:fixed;min-width:720px}.times td{overflow-wrap:anywhere}"
    ".times th:first-child{width:5em}"
    ".bar{display:flex;height:16px;gap:1px}.bar span{background:var(--c);border-radius:2px}\n"
    "svg{display:block;width:100%}svg text{fill:var(--dim);font-size:11.5px}"
    "svg line{stroke:var(--line)}.mean{fill:none;stroke:var(--c);stroke-width:1.6;"
    "stroke-linejoin:round}.band{fill:var(--c);opacity:.13}circle{fill:var(--c)}"
    ".probe{fill:var(--ink);opacity:0}.probe:hover{opacity:.08}\n"
    "summary{cursor:pointer}details+details{margin-top:8px}pre{margin:8px 0 0 16px}\n";

void lk_html_text(FILE *page, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(page, "&#%d;", *text);
        else if (((unsigned char)*text < ' ' && *text != '\n') || *text == 0x7f)
            fputs("&#xfffd;", page);
        else
            fputc(*text, page);
    }
}

void lk_html_element(FILE *page, const char *tag, const char *text)
{
    fprintf(page, "<%s>", tag);
    lk_html_text(page, text);
    fprintf(page, "</%.*s>", (int)strcspn(tag, " "), tag);
}

int lk_html_colour(size_t run)
{
    return (int)(run % LK_COUNT(colours));
}

void lk_html_run(FILE *page, size_t run, const char *name)
{
    fprintf(page, "<span class='key r%d'>", lk_html_colour(run));
    lk_html_element(page, "bdi", name);
    fputs("</span>", page);
}

void lk_html_begin(FILE *page, const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
          "<meta http-equiv='Content-Security-Policy' "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
          "<meta name='viewport' content='width=device-width,initial-scale=1'>\n",
          page);
    lk_html_element(page, "title", title);
    fprintf(page, "\n<style>\n%s", style);
    for (size_t i = 0; i < LK_COUNT(colours); i++)
        fprintf(page,
                ".r%zu{--c:%s}.legend:has(.r%zu:hover)+.charts "
                ":is(.mean,.band,circle):not(.r%zu){opacity:.06}\n",
                i, colours[i], i, i);
    fputs("</style></head><body>\n", page);
    lk_html_element(page, "h1", title);
}

void lk_html_end(FILE *page)
{
    fputs("\n<footer>Written by Lockstep " LK_VERSION ".</footer></body></html>\n", page);
}

/* The report's markup. The page has no script, and its policy lets it load nothing. */
#ifndef LK_JOB_REPORT_HTML_H
#define LK_JOB_REPORT_HTML_H

#include <stdio.h>

/* All text that comes from a run goes through here. It serves in quoted attributes too. */
void lk_html_text(FILE *page, const char *text);

/* `tag` may have attributes. */
void lk_html_element(FILE *page, const char *tag, const char *text);

/* The number in the classes r0, r1, ..., which give a run's colour. */
int lk_html_colour(size_t run);

/* A run's name, after a spot of its colour. */
void lk_html_run(FILE *page, size_t run, const char *name);

void lk_html_begin(FILE *page, const char *title);
void lk_html_end(FILE *page);

#endif

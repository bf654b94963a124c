/* A report's charts, in SVG. */
#include "base/figures.h"
#include "job/report_parts.h"

#include <math.h>
#include <string.h>

/* In the picture's units. */
enum { WIDTH = 540, HEIGHT = 250, LEFT = 54, RIGHT = 520, TOP = 10, BOTTOM = 224 };
enum { MOST_TICKS = 16, MOST_DOTS = 40, PROBES = 40 };

/* Values that differ by more than this factor get a logarithmic axis. */
static const double WIDEST_LINEAR = 30;

/* A loss that grows to more than so many times its start would flatten all the other curves. */
static const double MOST_GROWTH = 10;

typedef struct axis {
    bool is_logarithmic;
    double low, high; /* of the values, or of their logarithms */
    double from, to;  /* in the picture */
    int tick_count;
    double ticks[MOST_TICKS];
} axis;

typedef struct chart {
    const lk_page *page;
    const char *title;
    axis x, y;
    bool is_cut_off;
} chart;

static double place_on(const axis *on, double value)
{
    double share = ((on->is_logarithmic ? log10(value) : value) - on->low) / (on->high - on->low);
    return on->from + (on->to - on->from) * fmin(fmax(share, 0), 1);
}

/* 1, 2 or 5 times a power of ten. */
static double round_spacing(double least)
{
    double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void tick_linearly(axis *on, double spacing)
{
    double first = ceil(on->low / spacing - 1e-6);
    for (int i = 0; i < MOST_TICKS && (first + i) * spacing <= on->high + spacing * 1e-6; i++)
        on->ticks[on->tick_count++] = (first + i) * spacing + 0.0; /* not -0 */
}

static void tick_logarithmically(axis *on)
{
    static const double multiples[] = {1, 3};
    int stride = (int)ceil((on->high - on->low) / 7), kinds = on->high - on->low < 3.5 ? 2 : 1;
    for (int power = (int)floor(on->low); power <= on->high; power += stride) {
        for (int i = 0; i < kinds && on->tick_count < MOST_TICKS; i++) {
            double at = power + log10(multiples[i]);
            if (at >= on->low && at <= on->high)
                on->ticks[on->tick_count++] = pow(10, at);
        }
    }
}

static axis value_axis(double low, double high, bool is_logarithmic)
{
    axis y = {is_logarithmic, .from = BOTTOM, .to = TOP};
    if (y.is_logarithmic) {
        y.low = log10(low) - 0.1;
        y.high = log10(high) + 0.1;
        tick_logarithmically(&y);
        return y;
    }
    double size = fmax(fabs(low), fabs(high));
    if (high - low <= size * 1e-4 || size < 1e-300) { /* a flat line */
        low = fmin(low, 0);
        high = size < 1e-300 ? 1 : fmax(high * 1.1, 0);
    }
    double spacing = round_spacing((high - low) / 6);
    y.low = floor(low / spacing + 1e-6) * spacing;
    y.high = ceil(high / spacing - 1e-6) * spacing;
    tick_linearly(&y, spacing);
    return y;
}

typedef struct extent {
    double low, high;
    double lowest_peak; /* of any one run */
} extent;

static extent extent_of(const chart *c)
{
    extent all = {INFINITY, -INFINITY, INFINITY};
    for (size_t run = 0; run < c->page->count; run++) {
        const lk_curve *curve = lk_run_curve(&c->page->runs[run], c->title);
        if (!curve)
            continue;
        double peak = -INFINITY;
        for (size_t i = 0; i < curve->count; i++) {
            all.low = fmin(all.low, curve->points[i].mean);
            peak = fmax(peak, curve->points[i].mean);
        }
        all = (extent){all.low, fmax(all.high, peak), fmin(all.lowest_peak, peak)};
    }
    return all;
}

static void lay_out_losses(chart *c, extent all)
{
    double limit = 0;
    for (size_t run = 0; run < c->page->count; run++) /* its first curve is the training loss */
        limit = fmax(limit, MOST_GROWTH * c->page->runs[run].curves.items->first_value);
    c->is_cut_off = limit > fmax(all.low, 0) && all.high > limit;
    double high = c->is_cut_off ? limit : all.high;
    c->y =
        value_axis(all.low, high, all.low > 0 && (c->is_cut_off || high > WIDEST_LINEAR * all.low));
}

/* A schedule reads best on a linear axis, unless that would flatten another run's. */
static void lay_out_others(chart *c, extent all)
{
    bool is_wide =
        all.low >= 0 && all.lowest_peak > 1e-300 && all.high > WIDEST_LINEAR * all.lowest_peak;
    c->y = value_axis(is_wide ? fmax(all.low, all.lowest_peak / 100) : all.low, all.high, is_wide);
}

/* All charts have the same steps, so that they line up. */
static void lay_out(chart *c, bool is_loss)
{
    c->x = (axis){.high = 1, .from = LEFT, .to = RIGHT};
    for (size_t run = 0; run < c->page->count; run++)
        c->x.high = fmax(c->x.high, (double)c->page->runs[run].steps);
    tick_linearly(&c->x, round_spacing(fmax(c->x.high / 7, 1)));
    (is_loss ? lay_out_losses : lay_out_others)(c, extent_of(c));
}

static void draw_axes(const chart *c)
{
    FILE *out = c->page->out;
    for (int i = 0; i < c->y.tick_count; i++) {
        double y = place_on(&c->y, c->y.ticks[i]);
        fprintf(out,
                "<line x1='%d' x2='%d' y1='%.1f' y2='%.1f'/>"
                "<text class='y' x='%d' y='%.1f' dy='4' text-anchor='end'>%.6g</text>",
                LEFT, RIGHT, y, y, LEFT - 7, y, c->y.ticks[i]);
    }
    for (int i = 0; i < c->x.tick_count; i++) {
        double x = place_on(&c->x, c->x.ticks[i]);
        fprintf(out,
                "<line x1='%.1f' x2='%.1f' y1='%d' y2='%d'/>"
                "<text class='x' x='%.1f' y='%d' text-anchor='middle'>%s</text>",
                x, x, BOTTOM, BOTTOM + 5, x, BOTTOM + 19,
                i ? lk_amount_figure(c->x.ticks[i]).text : "step 0");
    }
}

static void put_point(const chart *c, double step, double value)
{
    fprintf(c->page->out, "%.1f,%.1f ", place_on(&c->x, step), place_on(&c->y, value));
}

static void draw_band(const chart *c, size_t run, const lk_curve *curve)
{
    if (curve->steps_per_point < 2)
        return;
    fprintf(c->page->out, "\n<polygon class='band r%d' points='", lk_html_colour(run));
    for (size_t i = 0; i < curve->count; i++)
        put_point(c, curve->points[i].step, curve->points[i].high);
    for (size_t i = curve->count; i-- > 0;)
        put_point(c, curve->points[i].step, curve->points[i].low);
    fputs("'/>", c->page->out);
}

static void draw_mean(const chart *c, size_t run, const lk_curve *curve)
{
    FILE *out = c->page->out;
    fprintf(out, "\n<polyline class='mean r%d' points='", lk_html_colour(run));
    for (size_t i = 0; i < curve->count; i++)
        put_point(c, curve->points[i].step, curve->points[i].mean);
    fputs("'/>", out);
    for (size_t i = 0; curve->count <= MOST_DOTS && i < curve->count; i++)
        fprintf(out, "<circle class='r%d' cx='%.1f' cy='%.1f' r='2.6'/>", lk_html_colour(run),
                place_on(&c->x, curve->points[i].step), place_on(&c->y, curve->points[i].mean));
}

static void draw_runs(const chart *c, void (*draw)(const chart *, size_t, const lk_curve *))
{
    for (size_t run = 0; run < c->page->count; run++) {
        const lk_curve *curve = lk_run_curve(&c->page->runs[run], c->title);
        if (curve)
            draw(c, run, curve);
    }
}

static const lk_curve_point *nearest(const lk_curve *curve, double step)
{
    const lk_curve_point *best = curve->points;
    for (size_t i = 1; i < curve->count; i++)
        best =
            fabs(curve->points[i].step - step) < fabs(best->step - step) ? &curve->points[i] : best;
    return best;
}

/* An unseen column, whose tooltip has each run's nearest value. */
static void draw_probe(const chart *c, int index)
{
    FILE *out = c->page->out;
    double width = (double)(RIGHT - LEFT) / PROBES, step = c->x.high * (index + 0.5) / PROBES;
    fprintf(out, "\n<rect class='probe' x='%.1f' y='%d' width='%.1f' height='%d'><title>",
            LEFT + width * index, TOP, width, BOTTOM - TOP);
    for (size_t run = 0; run < c->page->count; run++) {
        const lk_curve *curve = lk_run_curve(&c->page->runs[run], c->title);
        if (!curve)
            continue;
        const lk_curve_point *point = nearest(curve, step);
        lk_html_text(out, c->page->runs[run].name);
        fprintf(out, ": %.5g %s step %.0f\n", point->mean, point->count > 1 ? "around" : "at",
                point->step);
    }
    fputs("</title></rect>", out);
}

static void add_chart(const lk_page *page, const lk_curve *first)
{
    chart c = {page, first->title.text};
    lay_out(&c, strcmp(first->key, "loss") == 0);
    fputs("\n<figure class='card'><h3>", page->out);
    lk_html_text(page->out, c.title);
    fprintf(page->out, "%s%s</h3><svg viewBox='0 0 %d %d' role='img' aria-label='",
            c.y.is_logarithmic ? " <small>(logarithmic)</small>" : "",
            c.is_cut_off ? " <small>(cut off at the top)</small>" : "", WIDTH, HEIGHT);
    lk_html_text(page->out, c.title);
    fputs("'>", page->out);
    draw_axes(&c);
    draw_runs(&c, draw_band);
    draw_runs(&c, draw_mean);
    for (int i = 0; i < PROBES; i++)
        draw_probe(&c, i);
    fputs("</svg></figure>", page->out);
}

static bool is_first_of_its_title(const lk_page *page, size_t run, const lk_curve *curve)
{
    for (size_t i = 0; i < run; i++)
        if (lk_run_curve(&page->runs[i], curve->title.text))
            return false;
    return curve->count;
}

void lk_page_add_curves(const lk_page *page)
{
    fputs("\n<h2>Curves</h2><p>Where steps are too many to draw, a line is their mean and a band "
          "their range. Point at a chart for its values, or at a name to single out a run: equal "
          "runs hide each other.</p><p class='legend'>",
          page->out);
    for (size_t run = 0; run < page->count; run++)
        lk_html_run(page->out, run, page->runs[run].name);
    fputs("</p><div class='charts'>", page->out);
    for (size_t i = 0; i < page->runs->curves.count; i++) /* all runs list as many */
        for (size_t run = 0; run < page->count; run++)
            if (is_first_of_its_title(page, run, &page->runs[run].curves.items[i]))
                add_chart(page, &page->runs[run].curves.items[i]);
    fputs("</div>", page->out);
}

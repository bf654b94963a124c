#include "job/report_run.h"

#include "base/file.h"
#include "base/json.h"
#include "base/yaml.h"
#include "job/folder.h"
#include "train/totals.h"

#include <errno.h>
#include <unistd.h>

/* Beyond it, the differences of values could overflow. */
static const double LARGEST_TO_DRAW = 1e300;

double lk_number_in(const lk_attr *map, const char *key)
{
    const lk_attr *value = lk_attr_get(map, key);
    return value && lk_attr_is_number(value) ? value->real : NAN;
}

static lk_curve_point merged(lk_curve_point a, lk_curve_point b)
{
    double share = b.count / (a.count + b.count);
    return (lk_curve_point){a.count + b.count, a.step + (b.step - a.step) * share,
                            a.mean + (b.mean - a.mean) * share, fmin(a.low, b.low),
                            fmax(a.high, b.high)};
}

static void extend(lk_curve *curve, double step, double value)
{
    lk_curve_point *points = curve->points, point = {1, step, value, value, value};
    if (curve->count && points[curve->count - 1].count < curve->steps_per_point) {
        points[curve->count - 1] = merged(points[curve->count - 1], point);
        return;
    }
    if (curve->count == LK_CURVE_POINTS) {
        curve->count /= 2;
        curve->steps_per_point *= 2;
        for (size_t i = 0; i < curve->count; i++)
            points[i] = merged(points[2 * i], points[2 * i + 1]);
    }
    curve->first_value = curve->count ? curve->first_value : value;
    points[curve->count++] = point;
}

static lk_status add_curve(lk_run_record *run, bool of_validation, const char *key, size_t index,
                           lk_phrase title)
{
    return LK_PUSH(run->curves, (lk_curve){key, index, of_validation, title, 1});
}

/* Runs share a chart by its title. So a metric with no name of its own goes by its op. */
static lk_phrase title_of_metric(const lk_attr *metric, size_t index)
{
    const char *name = lk_get_text(metric, "name"), *op = lk_get_text(metric, "op");
    bool is_named = name && strcmp(name, lk_phrase_of("metric_%zu", index).text) != 0;
    lk_phrase title = lk_phrase_of("Validation metric");
    if (index)
        lk_phrase_add(&title, " %zu", index);
    if (is_named || op)
        lk_phrase_add(&title, ": %s", is_named ? name : op);
    return title;
}

static lk_status list_curves(lk_run_record *run)
{
    const lk_attr *metrics = lk_attr_get(run->job, "metric");
    LK_TRY(add_curve(run, false, "loss", 0, lk_phrase_of("Training loss")));
    LK_TRY(add_curve(run, true, "loss", 0, lk_phrase_of("Validation loss")));
    for (size_t i = 0; i < LK_MAX_METRICS; i++) /* a session's job does not list them */
        LK_TRY(add_curve(
            run, true, i ? "metrics" : "metric", i,
            title_of_metric(i < lk_attr_count(metrics) ? lk_attr_item(metrics, i) : NULL, i)));
    LK_TRY(add_curve(run, false, "rate", 0, lk_phrase_of("Learning rate")));
    for (size_t i = 1; i < LK_MAX_LEARNERS; i++)
        LK_TRY(add_curve(run, false, "rates", i, lk_phrase_of("Learning rate of learner %zu", i)));
    return add_curve(run, false, "minibatch", 0, lk_phrase_of("Minibatch"));
}

static lk_status take_line(lk_run_record *run, const lk_attr *line)
{
    const lk_attr *step = lk_attr_get(line, "step"), *validation = lk_attr_get(line, "validation");
    if (!step || step->kind != LK_ATTR_INT || step->integer <= run->steps)
        return lk_fail(LK_ERR_DATA, "its 'step' must be a whole number, above the one before");
    run->steps = step->integer;
    for (lk_curve *curve = run->curves.items; curve < run->curves.items + run->curves.count;
         curve++) {
        const lk_attr *entry = lk_attr_get(curve->of_validation ? validation : line, curve->key);
        const lk_attr *value =
            curve->index < lk_attr_count(entry) ? lk_attr_item(entry, curve->index) : NULL;
        if (value && lk_attr_is_number(value) && fabs(value->real) < LARGEST_TO_DRAW)
            extend(curve, step->real, value->real);
    }
    return LK_OK;
}

/* A last line without its end is being written, or its writer was killed. */
static lk_status read_metrics(lk_run_record *run, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return lk_fail(LK_ERR_DATA, "cannot read %s: %s", path, strerror(errno));
    char *text = NULL;
    size_t capacity = 0, number = 0;
    lk_status status = LK_OK;
    for (ssize_t length; status == LK_OK && (length = getline(&text, &capacity, file)) > 0 &&
                         text[length - 1] == '\n';
         number++) {
        lk_attr *line = NULL;
        if (strspn(text, " \t\r\n") < (size_t)length &&
            (status = lk_json_parse(text, (size_t)length, &line)) == LK_OK)
            status = take_line(run, line);
        lk_attr_free(line);
    }
    if (status != LK_OK)
        lk_error_add_context(NULL, "%s:%zu", path, number);
    else if (ferror(file))
        status = lk_fail(LK_ERR_DATA, "cannot read %s: %s", path, strerror(errno));
    free(text);
    fclose(file);
    return status;
}

static lk_status read_job(lk_run_record *run, const char *path)
{
    LK_TRY(lk_file_read(path, SIZE_MAX, &run->job_text));
    LK_TRY(lk_yaml_parse_file(path, run->job_text.items, run->job_text.count, &run->job));
    return run->job->kind == LK_ATTR_MAP ? list_curves(run)
                                         : lk_fail_at(LK_ERR_DATA, path, "this is no job");
}

static lk_status read_summary(lk_run_record *run, const char *path)
{
    lk_bytes text = {0};
    lk_status status = lk_file_read(path, SIZE_MAX, &text);
    if (status == LK_OK && (status = lk_json_parse(text.items, text.count, &run->summary)) != LK_OK)
        lk_error_add_context(NULL, "%s", path);
    free(text.items);
    return status;
}

static lk_status read_if_there(lk_run_record *run, const char *name,
                               lk_status (*read_file)(lk_run_record *, const char *))
{
    char *path = lk_path_join(run->name, name);
    lk_status status = !path                                        ? LK_ERR_NOMEM
                       : access(path, F_OK) != 0 && errno == ENOENT ? LK_OK
                                                                    : read_file(run, path);
    free(path);
    return status;
}

lk_status lk_run_record_read(lk_run_record *run, const char *folder)
{
    run->name = folder;
    if (!lk_is_folder(folder))
        return lk_fail(LK_ERR_DATA, "%s is no folder; give the one that a run was trained into",
                       folder);
    LK_TRY(read_if_there(run, LK_JOB_FILE, read_job));
    if (!run->job)
        return lk_fail(LK_ERR_DATA,
                       "%s is not a run's folder, as it has no " LK_JOB_FILE
                       "; for the runs inside it, give %s/*",
                       folder, folder);
    LK_TRY(read_if_there(run, LK_SUMMARY_FILE, read_summary));
    return read_if_there(run, LK_METRICS_FILE, read_metrics);
}

void lk_run_record_free(lk_run_record *run)
{
    free(run->job_text.items);
    lk_attr_free(run->job);
    lk_attr_free(run->summary);
    free(run->curves.items);
}

const lk_curve *lk_run_curve(const lk_run_record *run, const char *title)
{
    for (size_t i = 0; i < run->curves.count; i++)
        if (run->curves.items[i].count && strcmp(run->curves.items[i].title.text, title) == 0)
            return &run->curves.items[i];
    return NULL;
}

/* Showing a job's data as the model gets them. */
#include "base/json.h"
#include "base/pulse.h"
#include "job/data_rig.h"
#include "readers/fetch.h"
#include "readers/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const lk_option read_options[] = {
    {"split", LK_OPTION_TEXT, "train", "train, validation or test"},
    {"limit", LK_OPTION_WHOLE, "null", "the most sequences"},
    {"summary", LK_OPTION_BOOL, "false", "whether to sum them up instead"},
    {0},
};

typedef struct printer {
    lk_job *job;
    const lk_attr *options;
    lk_log out;
    const lk_dataset_facts *facts;
    lk_bytes line, row;
} printer;

static lk_status put(printer *p, const char *text)
{
    return lk_bytes_append(&p->line, text, strlen(text));
}

/* The fewest digits that read back as the same value of its type. */
static lk_phrase number_text(double value, lk_dtype dtype)
{
    if (!isfinite(value))
        return lk_phrase_of("null");
    return dtype == LK_FLOAT32 ? lk_float_text((float)value) : lk_real_text(value);
}

static lk_status put_row(printer *p, const lk_value *value, int64_t row)
{
    LK_TRY(LK_RESERVE(p->row, (size_t)lk_samples_row_bytes(value)));
    lk_samples_read(value, row, 1, value->dtype, p->row.items);
    for (int64_t i = 0, width = lk_shape_count(&value->shape); i < width; i++) {
        double number = lk_value_get(p->row.items, value->dtype, i);
        LK_TRY(put(p, i ? ", " : "["));
        if (value->dtype == LK_INT64)
            LK_TRY(put(p, lk_phrase_of("%" PRId64, ((const int64_t *)p->row.items)[i]).text));
        else
            LK_TRY(put(
                p, number == 0 && !signbit(number) ? "0" : number_text(number, value->dtype).text));
    }
    return put(p, "]");
}

static lk_status put_sequence(printer *p, const lk_value values[], int64_t index)
{
    for (size_t i = 0; i < p->facts->field_count; i++) {
        int64_t first = lk_samples_first(&values[i], index);
        LK_TRY(put(p, i ? ", " : "{"));
        LK_TRY(lk_json_write(&(lk_attr){LK_ATTR_TEXT, .text = (char *)p->facts->fields[i].name},
                             false, &p->line));
        LK_TRY(put(p, ": ["));
        for (int64_t t = 0; t < lk_samples_length(&values[i], index); t++) {
            LK_TRY(put(p, t ? ", " : ""));
            LK_TRY(put_row(p, &values[i], first + t));
        }
        LK_TRY(put(p, "]"));
    }
    return put(p, "}");
}

/* The reader of the output, such as a pager, may take its time. */
static lk_status emit(printer *p)
{
    lk_phase outer = lk_phase_begin(NULL);
    p->out.write(p->out.user, p->line.items);
    lk_phase_end(outer);
    p->line.count = 0;
    return atomic_exchange(&p->job->stop, false) ? lk_fail(LK_INTERRUPTED, "stopped reading")
                                                 : LK_OK;
}

static lk_status print_run(void *user, const lk_value values[])
{
    for (int64_t index = 0; index < lk_samples_count(values); index++) {
        LK_TRY(put_sequence(user, values, index));
        LK_TRY(emit(user));
    }
    return LK_OK;
}

static lk_status print(void *user, const lk_dataset *data)
{
    printer *p = user;
    int64_t limit = lk_attr_get(p->options, "limit") ? lk_get_int(p->options, "limit") : INT64_MAX;
    p->facts = lk_facts_of(data);
    if (!lk_get_int(p->options, "summary"))
        return lk_fetch_all(data, limit, print_run, p);
    LK_TRY(lk_dataset_summarize(data, limit, &p->line));
    return emit(p);
}

lk_status lk_job_read(lk_job *job, const char *options, lk_log_fn *each, void *user)
{
    if (!job || !each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_read: the job or the receiver is NULL");
    lk_attr *checked;
    LK_TRY(lk_options_read(options, read_options, "read", &checked));
    printer p = {job, checked, {each, user}};
    lk_status status = lk_job_use_split(job, lk_get_text(checked, "split"), "read", print, &p);
    free(p.line.items);
    free(p.row.items);
    lk_attr_free(checked);
    return status;
}

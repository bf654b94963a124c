#include "job/profile.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/pulse.h"
#include "comm/comm.h"

#include <inttypes.h>

enum { LAPS_OF_ALL_RANKS = 200000, ROWS_SHOWN = 12 };

typedef LK_LIST(lk_op_time) op_times;

/* A host's ranks share its clock. Hosts meet at the end of a collective. */
static lk_status find_origin(lk_comm *comm, double *origin)
{
    double *all;
    lk_status status = lk_comm_agree(comm, LK_NEW(all, lk_comm_size(comm)));
    *origin = lk_now();
    if (status == LK_OK)
        status = lk_comm_all_gather(comm, origin, sizeof *origin, all);
    for (int own = lk_comm_rank(comm), rank = own; status == LK_OK && all && rank >= 0; rank--)
        if (strcmp(lk_comm_host(comm, rank), lk_comm_host(comm, own)) == 0)
            *origin = all[rank];
    free(all);
    return status;
}

lk_status lk_profiling_begin(lk_profiling *self, const lk_job *job)
{
    self->is_on = job->profile;
    LK_TRY(lk_comm_broadcast_value(job->comm, &self->is_on, sizeof self->is_on));
    self->profile.most_laps = (size_t)lk_ceil_div(LAPS_OF_ALL_RANKS, lk_comm_size(job->comm));
    return self->is_on ? find_origin(job->comm, &self->origin) : LK_OK;
}

static int by_name(const void *first, const void *second)
{
    const lk_op_time *a = first, *b = second;
    int order = strcmp(a->layer, b->layer);
    order = order ? order : strcmp(a->op, b->op);
    return order ? order : strcmp(a->kernel, b->kernel);
}

static int by_time(const void *first, const void *second)
{
    const lk_op_time *a = first, *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

/* A row for each op and kernel, of each layer or of all together, the slowest first. */
static lk_status add_up(const lk_profile *profile, bool by_layer, op_times *rows)
{
    for (size_t i = 0; i < profile->ops.count; i++) {
        lk_op_time row = profile->ops.items[i];
        row.layer = by_layer ? row.layer : "";
        if (row.calls)
            LK_TRY(LK_PUSH(*rows, row));
    }
    if (!rows->count)
        return LK_OK;
    qsort(rows->items, rows->count, sizeof *rows->items, by_name);
    lk_op_time *last = rows->items;
    for (const lk_op_time *next = last + 1; next < rows->items + rows->count; next++) {
        if (by_name(last, next) != 0) {
            *++last = *next;
            continue;
        }
        last->calls += next->calls;
        last->flops += next->flops;
        last->seconds += next->seconds;
    }
    rows->count = (size_t)(last + 1 - rows->items);
    qsort(rows->items, rows->count, sizeof *rows->items, by_time);
    return LK_OK;
}

static int64_t timed_steps(const lk_profile *profile)
{
    return profile->steps - (profile->steps > 1);
}

static void say_table(const lk_profile *profile, const op_times *rows, const lk_log *log)
{
    double steps = (double)timed_steps(profile), shown = 0;
    lk_say(log, "time by op on rank 0, over %" PRId64 " steps of %.3f ms:", timed_steps(profile),
           1e3 * profile->seconds / steps);
    lk_say(log, "  %-28s %-16s %8s %10s %6s %9s", "op", "kernel", "calls", "ms a step", "share",
           "GFLOP/s");
    for (size_t i = 0; i < rows->count && i < ROWS_SHOWN; i++) {
        const lk_op_time *row = &rows->items[i];
        lk_say(log, "  %-28s %-16s %8.0f %10.3f %5.1f%% %9s", row->op, row->kernel,
               (double)row->calls / steps, 1e3 * row->seconds / steps,
               100 * row->seconds / profile->seconds,
               row->flops > 0 ? lk_phrase_of("%.1f", row->flops / row->seconds / 1e9).text : "");
        shown += row->seconds;
    }
    lk_say(log, "  %-54s %10.3f %5.1f%%", "other ops, data, communication and the update",
           1e3 * (profile->seconds - shown) / steps, 100 * (1 - shown / profile->seconds));
}

static lk_status put_rows(lk_attr *report, const char *key, const op_times *rows)
{
    lk_attr *list, *entry;
    LK_TRY(lk_attr_put(report, key, list = lk_attr_new(LK_ATTR_LIST)));
    for (size_t i = 0; i < rows->count; i++) {
        const lk_op_time *row = &rows->items[i];
        LK_TRY(lk_attr_append(list, entry = lk_attr_new(LK_ATTR_MAP)));
        if (*row->layer)
            LK_TRY(lk_attr_put(entry, "layer", lk_attr_text(row->layer)));
        LK_TRY(lk_attr_put(entry, "op", lk_attr_text(row->op)));
        LK_TRY(lk_attr_put(entry, "kernel", lk_attr_text(row->kernel)));
        LK_TRY(lk_attr_put(entry, "calls", lk_attr_int(row->calls)));
        LK_TRY(lk_attr_put(entry, "seconds", lk_attr_real(row->seconds)));
        LK_TRY(lk_attr_put(entry, "flops", lk_attr_real(row->flops)));
    }
    return LK_OK;
}

static lk_status tabulate(const lk_profile *profile, const lk_log *log, op_times *rows,
                          lk_attr *report)
{
    LK_TRY(lk_attr_put(report, "steps", lk_attr_int(timed_steps(profile))));
    LK_TRY(lk_attr_put(report, "seconds", lk_attr_real(profile->seconds)));
    LK_TRY(add_up(profile, false, rows));
    say_table(profile, rows, log);
    LK_TRY(put_rows(report, "ops", rows));
    rows->count = 0;
    LK_TRY(add_up(profile, true, rows));
    return put_rows(report, "layers", rows);
}

/* It ends the text first. */
static lk_status write_file(const char *folder, const char *name, lk_bytes *text, const char *end)
{
    LK_TRY(lk_bytes_append(text, end, strlen(end)));
    char *path = lk_path_join(folder, name);
    lk_status status = path ? lk_file_replace(path, text->items, text->count) : LK_ERR_NOMEM;
    free(path);
    return status;
}

static lk_status deliver(const lk_profile *profile, const lk_log *log, const char *folder,
                         lk_bytes *trace)
{
    lk_attr *report = lk_attr_new(LK_ATTR_MAP);
    op_times rows = {0};
    lk_bytes text = {0};
    lk_status status = tabulate(profile, log, &rows, report);
    if (status == LK_OK)
        status = lk_json_write(report, true, &text);
    if (status == LK_OK && folder)
        status = write_file(folder, "profile.json", &text, "\n");
    lk_attr_free(report);
    free(rows.items);
    free(text.items);
    if (status != LK_OK || !folder)
        return status;
    *strchr(trace->items, ',') = ' '; /* before the first event */
    LK_TRY(write_file(folder, "trace.json", trace, "\n]}\n"));
    lk_say(
        log,
        "each layer's time is in %s/profile.json; Perfetto opens %s/trace.json, which has %" PRId64
        " of the steps",
        folder, folder, profile->traced_steps);
    return LK_OK;
}

lk_status lk_profiling_report(const lk_profiling *self, const lk_job *job, const char *folder,
                              int64_t first_step)
{
    static const char start[] = "{\"traceEvents\":[";
    if (!self->is_on)
        return LK_OK;
    lk_comm *comm = job->comm;
    lk_phase outer = lk_phase_begin("writing the profile");
    lk_bytes own = {0}, all = {0};
    lk_status status = lk_bytes_append(&all, start, strlen(start));
    status = lk_comm_agree(comm, status == LK_OK ? lk_trace_render(self, comm, first_step, &own)
                                                 : status);
    if (status == LK_OK)
        status = lk_comm_gather(comm, &own, &all);
    if (status == LK_OK && !self->profile.steps)
        lk_say(&job->log, "warning: this start made no step, so there is no profile");
    else if (status == LK_OK && lk_comm_rank(comm) == 0)
        status = deliver(&self->profile, &job->log, folder, &all);
    status = lk_comm_agree(comm, status);
    free(own.items);
    free(all.items);
    lk_phase_end(outer);
    return status;
}

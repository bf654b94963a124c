/* A profile's laps in the Trace Event Format: a process for each rank, with two tracks. */
#include "base/json.h"
#include "comm/comm.h"
#include "job/profile.h"

#include <inttypes.h>
#include <math.h>

enum { STEPS_TRACK = 1, WORK_TRACK, TRACKS };

typedef struct tracer {
    const lk_profiling *profiling;
    int rank;
    lk_bytes *text;
} tracer;

static lk_status add(const tracer *t, lk_phrase piece)
{
    return lk_bytes_append(t->text, piece.text, strlen(piece.text));
}

static lk_status add_quoted(const tracer *t, const char *text)
{
    lk_attr *value = lk_attr_text(text);
    lk_status status = value ? lk_json_write(value, false, t->text) : LK_ERR_NOMEM;
    lk_attr_free(value);
    return status;
}

/* Viewers take 0 for no process, and a thread's number for its own in the whole trace. */
static lk_status open_event(const tracer *t, char type, int track, const char *name)
{
    LK_TRY(add(t, lk_phrase_of(",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":", type,
                               TRACKS * (t->rank + 1), TRACKS * (t->rank + 1) + track)));
    return add_quoted(t, name);
}

static lk_status name_track(const tracer *t, int track, const char *name)
{
    LK_TRY(open_event(t, 'M', track, track ? "thread_name" : "process_name"));
    LK_TRY(add(t, lk_phrase_of(",\"args\":{\"name\":")));
    LK_TRY(add_quoted(t, name));
    return add(t, lk_phrase_of("}}"));
}

/* In whole ticks, which binary fractions hold exactly, so that neighbours never overlap. */
static int64_t nanoseconds(const tracer *t, double time)
{
    enum { TICK = 125 };
    return TICK * llround(fmax(0, time - t->profiling->origin) * 1e9 / TICK);
}

static lk_status open_slice(const tracer *t, int track, const char *name, const char *category,
                            double start, double end)
{
    int64_t from = nanoseconds(t, start), length = nanoseconds(t, end) - from;
    LK_TRY(open_event(t, 'X', track, name));
    return add(t, lk_phrase_of(",\"cat\":\"%s\",\"ts\":%" PRId64 ".%03d,\"dur\":%" PRId64 ".%03d",
                               category, from / 1000, (int)(from % 1000), length / 1000,
                               (int)(length % 1000)));
}

static lk_status add_lap(const tracer *t, const lk_lap *lap)
{
    const lk_task *task = &lap->task;
    const char *activity = lk_time_name(task->activity);
    if (!task->op) {
        lk_phrase name =
            lk_phrase_of("%s%s%s", activity, task->what ? ": " : "", task->what ? task->what : "");
        LK_TRY(open_slice(t, WORK_TRACK, name.text, activity, lap->start, lap->end));
        return add(t, lk_phrase_of("}"));
    }
    const lk_op_time *op = &t->profiling->profile.ops.items[task->op - 1];
    LK_TRY(open_slice(t, WORK_TRACK, op->layer, activity, lap->start, lap->end));
    LK_TRY(add(t, lk_phrase_of(",\"args\":{\"kernel\":\"%s\",\"flops\":%" PRId64 ",\"op\":",
                               op->kernel, task->flops)));
    LK_TRY(add_quoted(t, op->op));
    return add(t, lk_phrase_of("}}"));
}

lk_status lk_trace_render(const lk_profiling *self, const lk_comm *comm, int64_t first_step,
                          lk_bytes *text)
{
    tracer t = {self, lk_comm_rank(comm), text};
    LK_TRY(
        name_track(&t, 0, lk_phrase_of("rank %d on %s", t.rank, lk_comm_host(comm, t.rank)).text));
    LK_TRY(name_track(&t, STEPS_TRACK, "steps"));
    LK_TRY(name_track(&t, WORK_TRACK, "work"));
    const lk_traced_lap *laps = self->profile.laps.items;
    for (size_t i = 0, first = 0, count = self->profile.laps.count; i < count; i++) {
        LK_TRY(add_lap(&t, &laps[i].lap));
        if (i + 1 < count && laps[i + 1].step == laps[i].step)
            continue;
        if (laps[i].step) {
            lk_phrase name = lk_phrase_of("step %" PRId64, first_step + laps[i].step);
            LK_TRY(open_slice(&t, STEPS_TRACK, name.text, "step", laps[first].lap.start,
                              laps[i].lap.end));
            LK_TRY(add(&t, lk_phrase_of("}")));
        }
        first = i + 1;
    }
    return LK_OK;
}

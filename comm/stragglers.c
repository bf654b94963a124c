#include "comm/stragglers.h"

#include <math.h>

/* Ranks are compared over the timeout, within these bounds. */
static const double SHORTEST_WINDOW = 2, LONGEST_WINDOW = 30;

/* A rank is named if it waits less than the median rank by this share of the time, as one that
 * takes half as long again does. */
static const double LEAD = 1.0 / 3;

enum { FEWEST_SAMPLES = 20, MOST_NAMED = 3 };

struct lk_rank_pace {
    lk_waiting at_start, latest;
    lk_activity activity;
};

lk_status lk_stragglers_init(lk_stragglers *self, int ranks)
{
    self->ranks = ranks;
    LK_TRY(LK_NEW(self->paces, ranks));
    return LK_NEW(self->shares, ranks);
}

void lk_stragglers_free(lk_stragglers *self)
{
    free(self->paces);
    free(self->shares);
}

void lk_stragglers_note(lk_stragglers *self, int rank, lk_waiting waiting,
                        const lk_activity *activity)
{
    self->paces[rank].latest = waiting;
    self->paces[rank].activity = *activity;
}

/* NaN for a rank that has hardly been heard from. */
static double waiting_share(const struct lk_rank_pace *pace)
{
    unsigned samples = pace->latest.samples - pace->at_start.samples;
    return samples < FEWEST_SAMPLES ? NAN
                                    : (double)(pace->latest.waits - pace->at_start.waits) / samples;
}

static int by_size(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static bool find(lk_stragglers *self, const lk_comm *comm)
{
    for (int rank = 0; rank < self->ranks; rank++) {
        self->shares[rank] = waiting_share(&self->paces[rank]);
        if (isnan(self->shares[rank])) /* a matter for the roll call */
            return false;
    }
    qsort(self->shares, (size_t)self->ranks, sizeof *self->shares, by_size);
    double median = self->shares[self->ranks / 2];
    int found = 0;
    lk_phrase names = {""};
    for (int rank = 0; rank < self->ranks; rank++) {
        const lk_activity *activity = &self->paces[rank].activity;
        if (waiting_share(&self->paces[rank]) < median - LEAD && found++ < MOST_NAMED)
            lk_phrase_add(&names, "%s%s (now %s)", found > 1 ? ", " : "",
                          lk_rank_text(comm, rank).text,
                          lk_activity_text(activity->doing, activity->step).text);
    }
    if (found > MOST_NAMED)
        lk_phrase_add(&names, " and %d more", found - MOST_NAMED);
    self->finding = lk_phrase_of("slow: %s; the others waited %.0f%% of the last %.0f s",
                                 names.text, 100 * median, self->watched);
    return found;
}

void lk_stragglers_review(lk_stragglers *self, const lk_comm *comm, double elapsed)
{
    self->since_finding += elapsed;
    if ((self->watched += elapsed) < fmax(SHORTEST_WINDOW, fmin(comm->timeout, LONGEST_WINDOW)))
        return;
    if (!self->has_finding && self->since_finding >= self->pause && find(self, comm)) {
        self->pause = 2 * fmax(self->pause, self->watched); /* ever more rarely */
        self->since_finding = 0;
        self->has_finding = true;
    }
    for (int rank = 0; rank < self->ranks; rank++)
        self->paces[rank].at_start = self->paces[rank].latest;
    self->watched = 0;
}

void lk_stragglers_report(lk_stragglers *self, const lk_log *log)
{
    if (!self->has_finding)
        return;
    lk_say(log, "warning: %s", self->finding.text);
    self->has_finding = false;
}

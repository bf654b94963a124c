#include "job/pace.h"

#include <math.h>

static const double SECONDS_BETWEEN_MEASUREMENTS = 0.2, SECONDS_TO_FADE = 60;

bool lk_pace_count(lk_pace *pace, double now, int64_t samples)
{
    if (!pace->has_begun) {
        *pace = (lk_pace){true, now};
        return false;
    }
    lk_stretch *since = &pace->since, *recent = &pace->recent;
    *since =
        (lk_stretch){now - pace->measured_at, since->steps + 1, since->samples + (double)samples};
    if (since->seconds < SECONDS_BETWEEN_MEASUREMENTS)
        return false;
    /* One long validation must not wipe out the memory of the steps before it. */
    double kept = fmax(exp(-since->seconds / SECONDS_TO_FADE), 0.9);
    *recent =
        (lk_stretch){recent->seconds * kept + since->seconds, recent->steps * kept + since->steps,
                     recent->samples * kept + since->samples};
    *since = (lk_stretch){0};
    pace->measured_at = now;
    return true;
}

double lk_pace_samples_per_second(const lk_pace *pace)
{
    return pace->recent.steps > 0 ? pace->recent.samples / pace->recent.seconds : NAN;
}

double lk_pace_seconds_for(const lk_pace *pace, int64_t steps)
{
    return pace->recent.steps > 0 ? pace->recent.seconds / pace->recent.steps * (double)steps : NAN;
}

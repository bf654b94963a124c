#include "job/identity.h"

#include <inttypes.h>

/* A lone learner's rate by epoch, of which only the past matters. NULL for any other. */
static const lk_attr *listed_rate(const lk_rig *rig)
{
    const lk_attr *rate = lk_attr_get(lk_attr_get(rig->settings, "learner"), "rate");
    return rate && rate->kind != LK_ATTR_MAP ? rate : NULL;
}

/* The settings that shape the trained bits. The data count by their contents, not their paths. */
static lk_status describe_settings(const lk_rig *rig, lk_attr *identity)
{
    static const struct {
        const char *section, *key; /* with no key, all of it */
    } parts[] = {
        {"seed"},
        {"precision"},
        {"inputs"},
        {"model"},
        {"loss"},
        {"learner"},
        {"data", "shuffle"},
        {"training", "minibatch"},
        {"distributed", "strategy"},
        {"distributed", "workers"},
        {"distributed", "summation"},
    };
    for (size_t i = 0; i < LK_COUNT(parts); i++) {
        const lk_attr *section = lk_attr_get(rig->settings, parts[i].section);
        if (!lk_attr_get(identity, parts[i].section))
            LK_TRY(lk_attr_put(identity, parts[i].section,
                               parts[i].key ? lk_attr_new(LK_ATTR_MAP) : lk_attr_copy(section)));
        if (parts[i].key)
            LK_TRY(lk_attr_put(lk_attr_get(identity, parts[i].section), parts[i].key,
                               lk_attr_copy(lk_attr_get(section, parts[i].key))));
    }
    if (listed_rate(rig))
        lk_attr_remove(lk_attr_get(identity, "learner"), "rate");
    return lk_attr_put(lk_attr_get(identity, "data"), "train",
                       lk_attr_text(lk_dataset_hash_text(rig->train).text));
}

lk_status lk_identity_describe(const lk_rig *rig, lk_attr **identity, lk_attr **notes)
{
    const lk_attr *rate = listed_rate(rig);
    LK_TRY(describe_settings(rig, *identity = lk_attr_new(LK_ATTR_MAP)));
    LK_TRY(lk_attr_put(*notes = lk_attr_new(LK_ATTR_MAP), "rate",
                       rate ? lk_attr_copy(rate) : lk_attr_new(LK_ATTR_NULL)));
    LK_TRY(lk_attr_put(*notes, "lockstep", lk_attr_text(lk_version())));
    LK_TRY(lk_attr_put(*notes, "hardware", lk_attr_text(rig->device->hardware.text)));
    return lk_attr_put(*notes, "libraries", lk_attr_text(rig->device->libraries.text));
}

lk_status lk_identity_check_notes(const lk_rig *rig, const lk_attr *stored, const lk_attr *notes)
{
    const lk_progress *progress = lk_training_progress(rig->training);
    int64_t begun = progress->at.epoch + (progress->at.place > 0);
    int64_t listed = (int64_t)lk_attr_count(lk_attr_get(stored, "rate"));
    int64_t longest = lk_max(listed, (int64_t)lk_attr_count(lk_attr_get(notes, "rate")));
    for (int64_t epoch = 0; listed && epoch < lk_min(begun, longest); epoch++) {
        double was = lk_learner_rate(stored, epoch), now = lk_learner_rate(notes, epoch);
        if (was != now)
            return lk_checkpoint_refuse(
                lk_phrase_of("learner.rate was %s and is now %s in epoch %" PRId64,
                             lk_real_text(was).text, lk_real_text(now).text, epoch + 1)
                    .text);
    }
    static const char *const surroundings[] = {"lockstep", "hardware", "libraries"};
    for (size_t i = 0; i < LK_COUNT(surroundings); i++) {
        const char *key = surroundings[i];
        if (!lk_text_is(stored, key, lk_get_text(notes, key)))
            lk_say(&rig->job->log,
                   "warning: %s was %s and is now %s, so the bits may differ from an undisturbed "
                   "run's",
                   key, lk_attr_phrase(lk_attr_get(stored, key)).text,
                   lk_attr_phrase(lk_attr_get(notes, key)).text);
    }
    return LK_OK;
}

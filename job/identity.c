#include "job/identity.h"

#include "base/build.h"
#include "base/file.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>

/* Every other setting counts as shaping the bits, so that a new one is safe by default. */
static const char *const harmless[] = {
    "device",
    "exclude_gpus",
    "threads",
    "data.root",
    "data.test",
    "data.threads",
    "data.max_errors", /* the hash shows what was skipped */
    "data.join",
    "training.epochs",
    "training.steps",
    "training.on_non_finite", /* a run that it stopped would have no bits to compare with */
    "training.max_skips",
    "training.time_limit",
    "training.recompute",
    "distributed.fan_in",
    "distributed.sparse",
    "distributed.transport",
    "distributed.timeout",
    "checkpoint",
};

static const char *const harmless_unless_validation_steers[] = {"validation", "data.validation",
                                                                "metric"};

const char *const lk_surroundings[LK_SURROUNDINGS] = {"lockstep", "hardware", "libraries"};

enum { MOST_NAMED = 4 };

/* The data count by their contents, and not by their sources. */
static lk_status put_hash(lk_attr *settings, const char *split, const lk_dataset *data)
{
    lk_attr *section = lk_attr_get(settings, "data");
    return section && data
               ? lk_attr_put(section, split, lk_attr_text(lk_dataset_hash_text(data).text))
               : LK_OK;
}

/* So do plug-ins, a model's file and its weights. `path` may be NULL. */
static lk_status replace_by_hash(lk_attr *path, uint64_t hash)
{
    if (!path)
        return LK_OK;
    free(path->text);
    path->text = lk_format("xxh3:%016" PRIx64, hash);
    return path->text ? LK_OK : LK_ERR_NOMEM;
}

static lk_status hash_files(const lk_attr *paths)
{
    for (size_t i = 0; i < lk_attr_count(paths); i++) {
        lk_attr *path = lk_attr_item(paths, i);
        lk_bytes contents = {0};
        lk_status status = lk_file_read(path->text, SIZE_MAX, &contents);
        uint64_t hash = lk_hash(0, contents.items, contents.count);
        free(contents.items);
        LK_TRY(status);
        LK_TRY(replace_by_hash(path, hash));
    }
    return LK_OK;
}

/* The settings are stored as JSON, which has no infinity. The tree's depth is bounded. */
static lk_status spell_infinities(lk_attr *attr)
{
    for (size_t i = 0; i < attr->children.count; i++)
        LK_TRY(spell_infinities(attr->children.items[i]));
    if (attr->kind != LK_ATTR_REAL || !isinf(attr->real))
        return LK_OK;
    free(attr->text);
    attr->kind = LK_ATTR_TEXT;
    attr->text = lk_format(attr->real < 0 ? "-inf" : "inf");
    return attr->text ? LK_OK : LK_ERR_NOMEM;
}

static lk_status describe(lk_identity *self)
{
    const lk_rig *rig = self->rig;
    if (!(self->settings = lk_attr_copy(rig->settings)))
        return LK_ERR_NOMEM;
    LK_TRY(spell_infinities(self->settings));
    LK_TRY(hash_files(lk_attr_get(self->settings, "plugins")));
    const lk_attr *model = lk_attr_get(self->settings, "model");
    LK_TRY(hash_files(lk_attr_get(model, "plugin")));
    LK_TRY(replace_by_hash(lk_attr_get(model, "file"), rig->network.file_hash));
    LK_TRY(replace_by_hash(lk_attr_get(lk_attr_get(model, "weights"), "file"),
                           rig->network.weights_hash));
    LK_TRY(put_hash(self->settings, "train", rig->data[LK_TRAIN]));
    LK_TRY(put_hash(self->settings, "validation", rig->data[LK_VALIDATION]));
    for (size_t i = 0; i < LK_COUNT(harmless); i++)
        lk_settings_remove(self->settings, harmless[i]);
    bool steers = lk_validation_steers(lk_attr_get(rig->settings, "validation"));
    for (size_t i = 0; !steers && i < LK_COUNT(harmless_unless_validation_steers); i++)
        lk_settings_remove(self->settings, harmless_unless_validation_steers[i]);

    LK_TRY(lk_attr_put(self->notes = lk_attr_new(LK_ATTR_MAP), "lockstep",
                       lk_attr_text(lk_build_text().text)));
    LK_TRY(lk_attr_put(self->notes, "hardware", lk_attr_text(rig->device->hardware.text)));
    LK_TRY(lk_attr_put(self->notes, "libraries", lk_attr_text(rig->device->libraries.text)));
    return lk_attr_put(self->notes, "changes", self->changes = lk_attr_new(LK_ATTR_LIST));
}

lk_status lk_identity_describe(lk_identity *self, const lk_rig *rig)
{
    lk_comm *comm = rig->job->comm;
    *self = (lk_identity){rig, rig->job->allow_changes};
    LK_TRY(lk_comm_broadcast_value(comm, &self->allows_changes, sizeof self->allows_changes));
    return lk_comm_agree(comm, describe(self));
}

void lk_identity_free(lk_identity *self)
{
    lk_attr_free(self->settings);
    lk_attr_free(self->notes);
}

typedef struct comparison {
    int64_t epochs_begun;
    lk_attr *found; /* a list of texts */
} comparison;

static lk_status note(const comparison *c, const char *path, const char *was, const char *now,
                      const char *when)
{
    return lk_attr_append(
        c->found,
        lk_attr_text(lk_phrase_of("%s was %s and is now %s%s", path, was, now, when).text));
}

static bool is_rate_by_epoch(const char *path, const lk_attr *value)
{
    return value && value->kind != LK_ATTR_MAP && strncmp(path, "learner.", 8) == 0 && value->key &&
           strcmp(value->key, "rate") == 0;
}

/* Only its past matters. */
static lk_status compare_rates(const comparison *c, const char *path, const lk_attr *was,
                               const lk_attr *now)
{
    int64_t longest = lk_max((int64_t)lk_attr_count(was), (int64_t)lk_attr_count(now));
    for (int64_t epoch = 0; epoch < lk_min(c->epochs_begun, longest); epoch++) {
        lk_moment moment = {(double)epoch};
        double before = lk_schedule_at(was, moment), after = lk_schedule_at(now, moment);
        if (before != after)
            return note(c, path, lk_real_text(before).text, lk_real_text(after).text,
                        lk_phrase_of(" in epoch %" PRId64, epoch + 1).text);
    }
    return LK_OK;
}

static lk_status compare(const comparison *c, const char *path, const lk_attr *was,
                         const lk_attr *now);

static lk_status compare_maps(const comparison *c, const char *path, const lk_attr *was,
                              const lk_attr *now)
{
    for (int side = 0; side < 2; side++) {
        const lk_attr *keys = side ? now : was;
        for (size_t i = 0; i < keys->children.count; i++) {
            const lk_attr *entry = keys->children.items[i];
            /* A default that the checkpoint lacks is of a setting newer than its writer. */
            if (side ? lk_attr_get(was, entry->key) || entry->is_default
                     : entry->kind == LK_ATTR_NULL)
                continue;
            LK_TRY(compare(c, lk_phrase_of("%s%s%s", path, *path ? "." : "", entry->key).text,
                           lk_attr_get(was, entry->key), lk_attr_get(now, entry->key)));
        }
    }
    return LK_OK;
}

static lk_status compare(const comparison *c, const char *path, const lk_attr *was,
                         const lk_attr *now)
{
    lk_phrase unused;
    if (!lk_attr_differs(was, now, &unused))
        return LK_OK;
    if (is_rate_by_epoch(path, was) && is_rate_by_epoch(path, now))
        return compare_rates(c, path, was, now);
    bool alike = was && now && was->kind == now->kind;
    if (alike && was->kind == LK_ATTR_MAP)
        return compare_maps(c, path, was, now);
    if (!alike || was->kind != LK_ATTR_LIST || was->children.count != now->children.count)
        return note(c, path, lk_attr_phrase(was).text, lk_attr_phrase(now).text, "");
    for (size_t i = 0; i < was->children.count; i++)
        LK_TRY(compare(c, lk_phrase_of("%s.%zu", path, i).text, was->children.items[i],
                       now->children.items[i]));
    return LK_OK;
}

/* Only a job from a file can be told to allow changes. */
static lk_status refuse(const lk_job *job, const lk_attr *differences)
{
    size_t count = differences->children.count;
    lk_error_set(NULL, "the folder holds a run of another job:");
    for (size_t i = 0; i < count && i < MOST_NAMED; i++)
        lk_error_set(NULL, "%s %s;", lk_last_error(), differences->children.items[i]->text);
    return lk_fail(
        LK_ERR_MISMATCH, "%s%s restore that to resume it, %sor choose another folder",
        lk_last_error(),
        count > MOST_NAMED ? lk_phrase_of(" and %zu more;", count - MOST_NAMED).text : "",
        job->path ? "go on as changed with the option allow_changes (--allow-changes), " : "");
}

static bool is_among(const lk_attr *differences, const char *pattern)
{
    for (size_t i = 0; i < differences->children.count; i++) {
        const char *text = differences->children.items[i]->text;
        if (fnmatch(pattern, lk_phrase_of("%.*s", (int)strcspn(text, " "), text).text, 0) == 0)
            return true;
    }
    return false;
}

/* State that may still fit, but no longer means what it did. */
static void find_stale_state(const lk_attr *differences, lk_leniency *leniency)
{
    static const struct {
        const char *settings[4], *tensors[2];
    } ties[] = {
        {{"learner", "learner*.type", "learner*.parameters*"}, {"learner/", "worker/learner/"}},
        {{"distributed.*"}, {"strategy/", "worker/"}},
        {{"validation", "validation.watch", "data.validation", "metric*"},
         {"progress/validation", "best/"}},
        {{"seed", "data.*", "training.minibatch*"}, {"carried/"}},
    };
    leniency->job_changed = true;
    for (size_t i = 0; i < LK_COUNT(ties); i++) {
        bool changed = false;
        for (size_t k = 0; k < LK_COUNT(ties[i].settings) && ties[i].settings[k]; k++)
            changed = changed || is_among(differences, ties[i].settings[k]);
        for (size_t k = 0; changed && k < LK_COUNT(ties[i].tensors) && ties[i].tensors[k]; k++)
            leniency->stale[leniency->stale_count++] = ties[i].tensors[k];
    }
}

static lk_status record(lk_identity *self, const lk_attr *differences, int64_t step)
{
    for (size_t i = 0; i < differences->children.count; i++) {
        const char *text = differences->children.items[i]->text;
        lk_attr *change = lk_attr_new(LK_ATTR_MAP);
        LK_TRY(lk_attr_append(self->changes, change));
        LK_TRY(lk_attr_put(change, "after_step", lk_attr_int(step)));
        LK_TRY(lk_attr_put(change, "change", lk_attr_text(text)));
        lk_say(&self->rig->job->log, "warning: going on after step %" PRId64 ", though %s", step,
               text);
    }
    return LK_OK;
}

static lk_status take_over_notes(lk_identity *self, const lk_attr *stored)
{
    for (size_t i = 0; i < LK_SURROUNDINGS; i++) {
        const char *key = lk_surroundings[i];
        if (!lk_text_is(stored, key, lk_get_text(self->notes, key)))
            lk_say(&self->rig->job->log,
                   "warning: %s was %s and is now %s, so the bits may differ from an undisturbed "
                   "run's",
                   key, lk_attr_phrase(lk_attr_get(stored, key)).text,
                   lk_attr_phrase(lk_attr_get(self->notes, key)).text);
    }
    const lk_attr *earlier = lk_attr_get(stored, "changes");
    for (size_t i = 0; i < lk_attr_count(earlier); i++)
        LK_TRY(lk_attr_append(self->changes, lk_attr_copy(lk_attr_item(earlier, i))));
    return LK_OK;
}

lk_status lk_identity_compare(const lk_identity *self, const lk_stored *stored,
                              lk_attr *differences)
{
    lk_position at;
    LK_TRY(lk_training_stored_position(stored->file, &at));
    return compare(&(comparison){at.epoch + (at.place > 0), differences}, "", stored->identity,
                   self->settings);
}

static lk_status judge(lk_identity *self, const lk_stored *stored, lk_attr *differences,
                       lk_leniency *leniency)
{
    lk_position at;
    LK_TRY(lk_training_stored_position(stored->file, &at));
    LK_TRY(lk_identity_compare(self, stored, differences));
    if (differences->children.count && !self->allows_changes)
        return refuse(self->rig->job, differences);
    if (differences->children.count)
        find_stale_state(differences, leniency);
    LK_TRY(take_over_notes(self, stored->notes));
    return record(self, differences, at.steps);
}

lk_status lk_identity_judge(void *identity, const lk_stored *stored, lk_leniency *leniency)
{
    lk_attr *differences = lk_attr_new(LK_ATTR_LIST);
    lk_status status = differences ? judge(identity, stored, differences, leniency) : LK_ERR_NOMEM;
    lk_attr_free(differences);
    return status;
}

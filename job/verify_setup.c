#include "job/verify_setup.h"

/* It takes `now` over. */
static lk_status note_change(lk_attr *list, const char *what, const lk_attr *was, lk_attr *now)
{
    lk_phrase unused;
    lk_status status = now ? LK_OK : LK_ERR_NOMEM;
    if (now && was && lk_attr_differs(was, now, &unused)) {
        const char *before = was->kind == LK_ATTR_TEXT ? was->text : NULL;
        char *text =
            lk_format("%s was %s and is now %s", what, before ? before : lk_attr_phrase(was).text,
                      now->kind == LK_ATTR_TEXT ? now->text : lk_attr_phrase(now).text);
        status = text ? lk_attr_append(list, lk_attr_text(text)) : LK_ERR_NOMEM;
        free(text);
    }
    lk_attr_free(now);
    return status;
}

static int64_t last_change(const lk_attr *changes)
{
    size_t count = lk_attr_count(changes);
    return count ? lk_get_int(lk_attr_item(changes, count - 1), "after_step") : 0;
}

static lk_status compare_stored(const lk_stored *stored, const lk_identity *identity,
                                lk_attr *setup)
{
    LK_TRY(lk_identity_compare(identity, stored, setup));
    for (size_t i = 0; i < LK_SURROUNDINGS; i++)
        LK_TRY(note_change(setup, lk_surroundings[i],
                           lk_attr_get(stored->notes, lk_surroundings[i]),
                           lk_attr_copy(lk_attr_get(identity->notes, lk_surroundings[i]))));
    return LK_OK;
}

static lk_status compare_with_checkpoint(const lk_past *past, const lk_identity *identity,
                                         lk_attr *setup, int64_t *changed_at)
{
    lk_tensor_file file = {0};
    lk_stored stored = {0};
    int64_t newest = past->stored.items[past->stored.count - 1];
    lk_status status = lk_checkpoint_read(past->checkpoints, newest, &file);
    if (status == LK_OK)
        status = lk_stored_open(&stored, &file);
    if (status == LK_OK)
        status = compare_stored(&stored, identity, setup);
    *changed_at = last_change(lk_attr_get(stored.notes, "changes"));
    lk_stored_close(&stored);
    lk_tensor_file_free(&file);
    return status;
}

static lk_status compare_with_summary(const lk_attr *summary, const lk_rig *rig, lk_attr *setup,
                                      int64_t *changed_at)
{
    const lk_attr *versions = lk_attr_get(summary, "versions");
    *changed_at = last_change(lk_attr_get(summary, "changes"));
    LK_TRY(note_change(setup, "data.train", lk_attr_get(lk_attr_get(summary, "data"), "train"),
                       lk_attr_text(lk_dataset_hash_text(rig->data[LK_TRAIN]).text)));
    LK_TRY(note_change(setup, "lockstep", lk_attr_get(versions, "lockstep"),
                       lk_attr_text(lk_version())));
    LK_TRY(note_change(setup, "hardware", lk_attr_get(summary, "hardware"),
                       lk_attr_text(rig->device->hardware.text)));
    return note_change(setup, "libraries", lk_attr_get(versions, "libraries"),
                       lk_attr_text(rig->device->libraries.text));
}

lk_status lk_setup_compare(const lk_past *past, const lk_identity *identity, lk_attr *report,
                           int64_t *changed_at)
{
    const lk_rig *rig = identity->rig;
    const lk_attr *summary = past->summary;
    lk_attr *setup, *incidental;
    LK_TRY(lk_attr_put(report, "setup", setup = lk_attr_new(LK_ATTR_LIST)));
    LK_TRY(past->stored.count ? compare_with_checkpoint(past, identity, setup, changed_at)
                              : compare_with_summary(summary, rig, setup, changed_at));
    if (lk_text_is(lk_attr_get(rig->settings, "distributed"), "summation", "native"))
        LK_TRY(lk_attr_append(
            setup, lk_attr_text("distributed.summation is native, which promises no bits")));
    LK_TRY(lk_attr_put(report, "incidental", incidental = lk_attr_new(LK_ATTR_LIST)));
    LK_TRY(note_change(incidental, "ranks", lk_attr_get(summary, "ranks"),
                       lk_attr_int(lk_comm_size(rig->job->comm))));
    LK_TRY(note_change(incidental, "threads", lk_attr_get(summary, "threads"),
                       lk_attr_int(rig->threads)));
    return note_change(incidental, "transport", lk_attr_get(summary, "transport"),
                       lk_attr_text(rig->transport->ops->name));
}

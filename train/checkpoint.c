#include "train/checkpoint.h"

#include "base/file.h"
#include "base/pulse.h"
#include "base/thread.h"
#include "train/replica_check.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, CHECKSUM_DIGITS = 16 };

static const char VERSION_KEY[] = "lockstep.checkpoint", IDENTITY_KEY[] = "lockstep.identity",
                  NOTES_KEY[] = "lockstep.notes", CHECKSUM_KEY[] = "lockstep.checksum";

/* The checksum is the header's first entry, so it lies at a fixed place, and covers all after it.
 */
static const char FILE_START[] = "{\"__metadata__\":{\"lockstep.checksum\":\"";
enum { CHECKSUM_AT = 8 + sizeof FILE_START - 1, CHECKED_FROM = CHECKSUM_AT + CHECKSUM_DIGITS };

static lk_phrase checksum_of(const lk_bytes *bytes)
{
    return lk_phrase_of("%016" PRIx64,
                        lk_hash(0, bytes->items + CHECKED_FROM, bytes->count - CHECKED_FROM));
}

typedef struct listing {
    struct dirent **entries; /* oldest first */
    int count;
} listing;

static int is_checkpoint(const struct dirent *entry)
{
    return fnmatch("step-[0-9]*.safetensors", entry->d_name, 0) == 0;
}

static int is_draft(const struct dirent *entry)
{
    return fnmatch("step-[0-9]*.safetensors.partial", entry->d_name, 0) == 0;
}

static int64_t step_of(const struct dirent *entry)
{
    return strtoll(entry->d_name + strlen("step-"), NULL, 10);
}

static int by_step(const struct dirent **a, const struct dirent **b)
{
    return (step_of(*a) > step_of(*b)) - (step_of(*a) < step_of(*b));
}

static lk_status list(const char *folder, int (*wanted)(const struct dirent *), listing *files)
{
    *files = (listing){0};
    int count = scandir(folder, &files->entries, wanted, by_step);
    files->count = (int)lk_max(count, 0);
    return count < 0 ? lk_fail(LK_ERR_IO, "cannot list %s: %s", folder, strerror(errno)) : LK_OK;
}

static void free_listing(listing *files)
{
    for (int i = 0; i < files->count; i++)
        free(files->entries[i]);
    free(files->entries);
}

/* Keeps the last `keep` up to `step`. Any later ones are damaged, or the run would be past them. */
static lk_status prune(const char *folder, int (*wanted)(const struct dirent *), int64_t step,
                       int64_t keep)
{
    listing files;
    LK_TRY(list(folder, wanted, &files));
    for (int i = files.count; i-- > 0;) {
        if (step_of(files.entries[i]) <= step && keep-- > 0)
            continue;
        char *path = lk_path_join(folder, files.entries[i]->d_name);
        if (path)
            unlink(path);
        free(path);
    }
    free_listing(&files);
    return LK_OK;
}

struct lk_checkpoint_writer {
    const lk_checkpoints *where;
    const lk_registry *registry; /* whose tensors the snapshot has, in order */
    lk_snapshot snapshot;
    int64_t step;
    pthread_t thread;
    bool is_writing;
    atomic_bool is_done; /* which passes `outcome` back */
    lk_error outcome;
};

/* The vote keeps such gradients out, but a finite one can still make a parameter overflow. */
static lk_status check_finite(const lk_tensor_file *file, const lk_registry *registry)
{
    for (size_t i = 0; i < file->tensors.count; i++) {
        const lk_tensor *tensor = &file->tensors.items[i];
        const char *name = strstr(tensor->name, "model/");
        int64_t count =
            name && !registry->states.items[i]->is_unbounded ? lk_shape_count(&tensor->shape) : 0;
        int overflowed = 0;
        for (int64_t k = 0; tensor->dtype == LK_FLOAT32 && k < count; k++)
            overflowed |= !isfinite(((const float *)tensor->data)[k]);
        for (int64_t k = 0; tensor->dtype == LK_FLOAT64 && k < count; k++)
            overflowed |= !isfinite(((const double *)tensor->data)[k]);
        if (overflowed)
            return lk_fail(LK_ERR_NON_FINITE,
                           "an update made '%s' overflow; train at a lower learner.rate",
                           name + strlen("model/"));
    }
    return LK_OK;
}

static char *path_of(const char *folder, int64_t step)
{
    return lk_format("%s/step-%09" PRId64 ".safetensors", folder, step);
}

static lk_status write_file(const lk_checkpoints *where, lk_tensor_file *file, int64_t step)
{
    lk_bytes *bytes = &file->bytes;
    if (where->sync)
        LK_TRY(where->sync(where->sync_user));
    memcpy(bytes->items + CHECKSUM_AT, checksum_of(bytes).text, CHECKSUM_DIGITS);
    char *path = path_of(where->folder, step);
    lk_status status = path ? lk_file_replace(path, bytes->items, bytes->count) : LK_ERR_NOMEM;
    free(path);
    LK_TRY(status);
    LK_TRY(prune(where->folder, is_draft, step, 0));
    return prune(where->folder, is_checkpoint, step, where->keep);
}

static void *write_beside(void *writer)
{
    lk_checkpoint_writer *self = writer;
    lk_status status = check_finite(&self->snapshot.file, self->registry);
    if (status == LK_OK)
        status = write_file(self->where, &self->snapshot.file, self->step);
    if (status != LK_OK)
        lk_error_add_context(NULL, "the checkpoint of step %" PRId64, self->step);
    lk_error_keep(&self->outcome, status);
    self->is_done = true;
    return NULL;
}

static lk_status await_writer(lk_checkpoint_writer *self)
{
    if (self->is_writing) {
        lk_phase outer = lk_phase_begin_for("writing a checkpoint", self->thread);
        pthread_join(self->thread, NULL);
        lk_phase_end(outer);
    }
    self->is_writing = false;
    return lk_error_raise(&self->outcome);
}

lk_status lk_checkpoint_failure(const lk_checkpoint_writer *writer)
{
    return writer && writer->is_done ? lk_error_raise(&writer->outcome) : LK_OK;
}

lk_status lk_checkpoint_finish(lk_checkpoint_writer *writer)
{
    return writer ? lk_comm_agree(writer->where->comm, await_writer(writer)) : LK_OK;
}

void lk_checkpoint_writer_destroy(lk_checkpoint_writer *writer)
{
    if (!writer)
        return;
    await_writer(writer);
    lk_snapshot_free(&writer->snapshot);
    free(writer);
}

static lk_status describe(const lk_checkpoints *where, lk_attr *metadata)
{
    LK_TRY(lk_attr_put(metadata, CHECKSUM_KEY,
                       lk_attr_text(lk_phrase_of("%0*d", CHECKSUM_DIGITS, 0).text)));
    LK_TRY(
        lk_attr_put(metadata, VERSION_KEY, lk_attr_text(lk_phrase_of("%d", FORMAT_VERSION).text)));
    LK_TRY(lk_safetensors_put_json(metadata, IDENTITY_KEY, where->identity));
    return lk_safetensors_put_json(metadata, NOTES_KEY, where->notes);
}

static lk_status start_writing(lk_checkpoint_writer *self, const lk_registry *registry,
                               int64_t step)
{
    self->registry = registry;
    self->step = step;
    self->is_done = false;
    LK_TRY(lk_thread_start(&self->thread, write_beside, self));
    self->is_writing = true;
    return LK_OK;
}

static lk_status prepare(const lk_checkpoints *where, lk_attr *metadata,
                         lk_checkpoint_writer **writer)
{
    if (!*writer)
        LK_TRY(LK_NEW(*writer, 1));
    (*writer)->where = where;
    LK_TRY(await_writer(*writer));
    return describe(where, metadata);
}

lk_status lk_checkpoint_begin(const lk_checkpoints *where, const lk_registry *registry,
                              int64_t step, lk_checkpoint_writer **writer)
{
    lk_comm *comm = where->comm;
    lk_phase outer = lk_phase_begin("taking a checkpoint");
    lk_attr *metadata = lk_attr_new(LK_ATTR_MAP);
    lk_status status = lk_comm_agree(comm, prepare(where, metadata, writer));
    if (status == LK_OK)
        status = lk_replicas_check(comm, registry);
    if (status == LK_OK && *writer)
        status = lk_snapshot_take(&(*writer)->snapshot, comm, registry, metadata);
    if (status == LK_OK && *writer)
        status = lk_comm_agree(comm,
                               lk_comm_rank(comm) ? LK_OK : start_writing(*writer, registry, step));
    lk_attr_free(metadata);
    lk_phase_end(outer);
    return status;
}

/* LK_ERR_DATA means that it is damaged. */
static lk_status read_file(const char *path, lk_tensor_file *file)
{
    const lk_bytes *bytes = &file->bytes;
    if (lk_file_read(path, SIZE_MAX, &file->bytes) != LK_OK)
        return LK_ERR_IO; /* it may be sound, so going on from an older one could lose it */
    LK_TRY(lk_safetensors_parse(file));
    /* First, since a newer version may have another checksum, and must not be taken for damaged. */
    LK_TRY(lk_safetensors_check_version(file, VERSION_KEY, "checkpoint", FORMAT_VERSION));
    if (bytes->count < CHECKED_FROM ||
        memcmp(bytes->items + CHECKSUM_AT, checksum_of(bytes).text, CHECKSUM_DIGITS) != 0)
        return lk_fail(LK_ERR_DATA, "its checksum is wrong");
    return LK_OK;
}

lk_status lk_checkpoint_list(const char *folder, lk_stored_steps *steps)
{
    listing files;
    lk_status status = list(folder, is_checkpoint, &files);
    for (int i = 0; status == LK_OK && i < files.count; i++)
        status = LK_PUSH(*steps, step_of(files.entries[i]));
    free_listing(&files);
    return status;
}

lk_status lk_checkpoint_read(const char *folder, int64_t step, lk_tensor_file *file)
{
    char *path = path_of(folder, step);
    lk_status status = path ? read_file(path, file) : LK_ERR_NOMEM;
    if (status == LK_ERR_DATA || status == LK_ERR_MISMATCH)
        lk_error_add_context(NULL, "the checkpoint %s%s", path,
                             status == LK_ERR_DATA ? " is damaged" : "");
    free(path);
    return status;
}

static lk_status read_wanted(const lk_checkpoints *where, lk_tensor_file *file)
{
    if (where->step)
        return lk_checkpoint_read(where->folder, where->step, file);
    listing files;
    LK_TRY(list(where->folder, is_checkpoint, &files));
    lk_status status = LK_OK;
    for (int i = files.count; i-- > 0;) {
        char *path = lk_path_join(where->folder, files.entries[i]->d_name);
        lk_tensor_file_free(file);
        status = path ? read_file(path, file) : LK_ERR_NOMEM;
        if (status == LK_ERR_DATA && i > 0)
            lk_say(where->log, "warning: the checkpoint %s is damaged (%s); trying the one before",
                   path, lk_last_error());
        else if (status == LK_ERR_DATA)
            lk_error_set(NULL,
                         "the checkpoint %s is damaged (%s), and there is none before it; remove "
                         "%s to start again",
                         path, lk_last_error(), where->folder);
        else if (status == LK_ERR_MISMATCH)
            lk_error_add_context(NULL, "%s", path);
        free(path);
        if (status != LK_ERR_DATA)
            break;
    }
    free_listing(&files);
    return status;
}

lk_status lk_stored_open(lk_stored *stored, const lk_tensor_file *file)
{
    *stored = (lk_stored){file};
    LK_TRY(lk_safetensors_get_json(file, IDENTITY_KEY, &stored->identity));
    return lk_safetensors_get_json(file, NOTES_KEY, &stored->notes);
}

void lk_stored_close(lk_stored *stored)
{
    lk_attr_free(stored->identity);
    lk_attr_free(stored->notes);
}

static lk_status judge(const lk_checkpoints *where, const lk_tensor_file *file,
                       lk_leniency *leniency)
{
    lk_stored stored;
    lk_status status = lk_stored_open(&stored, file);
    if (status == LK_OK)
        status = where->judge(where->judge_user, &stored, leniency);
    lk_stored_close(&stored);
    return status;
}

static lk_status take_in(const lk_checkpoints *where, lk_tensor_file *file,
                         const lk_registry *registry)
{
    lk_leniency leniency = {0};
    if (lk_comm_rank(where->comm))
        LK_TRY(lk_safetensors_parse(file));
    if (where->judge)
        LK_TRY(judge(where, file, &leniency));
    return lk_snapshot_restore(file, registry, &leniency, where->log);
}

lk_status lk_checkpoint_restore(const lk_checkpoints *where, const lk_registry *registry)
{
    lk_comm *comm = where->comm;
    lk_phase outer = lk_phase_begin("reading the checkpoint");
    lk_tensor_file file = {0};
    lk_status status = lk_comm_agree(comm, lk_comm_rank(comm) ? LK_OK : read_wanted(where, &file));
    if (status == LK_OK)
        status = lk_comm_broadcast(comm, &file.bytes);
    if (status == LK_OK && file.bytes.count)
        status = lk_comm_agree(comm, take_in(where, &file, registry));
    lk_tensor_file_free(&file);
    lk_phase_end(outer);
    return status;
}

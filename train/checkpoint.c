#include "train/checkpoint.h"

#include "base/file.h"
#include "train/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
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

static lk_status write_file(const lk_checkpoints *where, lk_bytes *bytes, int64_t step)
{
    memcpy(bytes->items + CHECKSUM_AT, checksum_of(bytes).text, CHECKSUM_DIGITS);
    char *path = lk_format("%s/step-%09" PRId64 ".safetensors", where->folder, step);
    lk_status status = path ? lk_file_replace(path, bytes->items, bytes->count) : LK_ERR_NOMEM;
    free(path);
    LK_TRY(status);
    LK_TRY(prune(where->folder, is_draft, step, 0));
    return prune(where->folder, is_checkpoint, step, where->keep);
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

lk_status lk_checkpoint_save(const lk_checkpoints *where, const lk_registry *registry, int64_t step)
{
    lk_comm *comm = where->comm;
    lk_attr *metadata = lk_attr_new(LK_ATTR_MAP);
    lk_tensor_file file = {0};
    lk_status status = lk_comm_agree(comm, describe(where, metadata));
    if (status == LK_OK)
        status = lk_snapshot_take(comm, registry, metadata, &file);
    if (status == LK_OK)
        status =
            lk_comm_agree(comm, lk_comm_rank(comm) ? LK_OK : write_file(where, &file.bytes, step));
    lk_tensor_file_free(&file);
    lk_attr_free(metadata);
    return status;
}

lk_status lk_checkpoint_refuse(const char *difference)
{
    return lk_fail(LK_ERR_MISMATCH,
                   "this is a run of another job: %s; restore that to resume it, or choose another "
                   "folder with --out",
                   difference);
}

static lk_status check_identity(const lk_checkpoints *where, const lk_tensor_file *file)
{
    lk_attr *stored;
    LK_TRY(lk_safetensors_get_json(file, IDENTITY_KEY, &stored));
    lk_phrase difference;
    bool differs = lk_attr_differs(stored, where->identity, &difference);
    lk_attr_free(stored);
    return differs ? lk_checkpoint_refuse(difference.text) : LK_OK;
}

/* LK_ERR_DATA means that it is damaged. */
static lk_status read_file(const lk_checkpoints *where, const char *path, lk_tensor_file *file)
{
    const lk_bytes *bytes = &file->bytes;
    if (lk_file_read(path, SIZE_MAX, &file->bytes) != LK_OK)
        return LK_ERR_IO; /* it may be sound, so going on from an older one could lose it */
    LK_TRY(lk_safetensors_parse(file));
    if (bytes->count < CHECKED_FROM ||
        memcmp(bytes->items + CHECKSUM_AT, checksum_of(bytes).text, CHECKSUM_DIGITS) != 0)
        return lk_fail(LK_ERR_DATA, "its checksum is wrong");
    LK_TRY(lk_safetensors_check_version(file, VERSION_KEY, "checkpoint", FORMAT_VERSION));
    return check_identity(where, file);
}

static lk_status read_newest(const lk_checkpoints *where, lk_tensor_file *file)
{
    listing files;
    LK_TRY(list(where->folder, is_checkpoint, &files));
    lk_status status = LK_OK;
    for (int i = files.count; i-- > 0;) {
        char *path = lk_path_join(where->folder, files.entries[i]->d_name);
        lk_tensor_file_free(file);
        status = path ? read_file(where, path, file) : LK_ERR_NOMEM;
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

lk_status lk_checkpoint_restore(const lk_checkpoints *where, const lk_registry *registry,
                                lk_attr **notes)
{
    *notes = NULL;
    lk_comm *comm = where->comm;
    bool reads = lk_comm_rank(comm) == 0;
    lk_tensor_file file = {0};
    lk_status status = lk_comm_agree(comm, reads ? read_newest(where, &file) : LK_OK);
    if (status == LK_OK)
        status = lk_comm_broadcast(comm, &file.bytes);
    if (status == LK_OK && file.bytes.count) {
        status = reads ? LK_OK : lk_safetensors_parse(&file);
        if (status == LK_OK)
            status = lk_safetensors_get_json(&file, NOTES_KEY, notes);
        status =
            lk_comm_agree(comm, status == LK_OK ? lk_snapshot_restore(&file, registry) : status);
    }
    lk_tensor_file_free(&file);
    return status;
}

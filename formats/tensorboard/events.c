#include "formats/tensorboard/events.h"

#include "base/file.h"
#include "formats/tensorboard/event.pb-c.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Readers take the files in the order of their names. So a name has the start's number, and not the
 * usual time, which two starts can share, and on which two hosts can disagree. */
static const char PREFIX[] = "events.out.tfevents.";

enum { SESSION_STARTS = 1 };

/* CRC-32C, rotated and offset as TensorFlow's records have it. */
static uint32_t checksum(const void *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
    }
    crc = ~crc;
    return htole32((crc >> 15 | crc << 17) + 0xa282ead8U);
}

static lk_status seal_last(lk_bytes *records, size_t size)
{
    uint32_t seal = checksum(records->items + records->count - size, size);
    return lk_bytes_append(records, &seal, sizeof seal);
}

/* A record is its length and its event, each with a checksum. */
static lk_status add_record(lk_events *events, Tensorboard__Event *event)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event->wall_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    lk_bytes *records = &events->records;
    size_t size = tensorboard__event__get_packed_size(event);
    uint64_t length = htole64(size);
    LK_TRY(lk_bytes_append(records, &length, sizeof length));
    LK_TRY(seal_last(records, sizeof length));
    LK_TRY(LK_RESERVE(*records, records->count + size));
    records->count += tensorboard__event__pack(event, (uint8_t *)records->items + records->count);
    return seal_last(records, size);
}

static long long latest_start(const char *folder)
{
    long long latest = 0;
    DIR *listing = opendir(folder);
    if (!listing)
        return 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0)
            latest = lk_max(latest, strtoll(entry->d_name + strlen(PREFIX), NULL, 10));
    closedir(listing);
    return lk_min(latest, LK_TOO_LARGE);
}

lk_status lk_events_open(lk_events *events, const char *folder, int64_t first_step)
{
    LK_TRY(lk_folder_create(folder));
    events->path = lk_format("%s/%s%010lld.lockstep", folder, PREFIX, latest_start(folder) + 1);
    if (!events->path)
        return LK_ERR_NOMEM;
    events->descriptor = open(events->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (events->descriptor < 0)
        return lk_fail(LK_ERR_IO, "cannot write %s: %s", events->path, strerror(errno));

    Tensorboard__Event version = TENSORBOARD__EVENT__INIT, start = TENSORBOARD__EVENT__INIT;
    Tensorboard__SessionLog session = TENSORBOARD__SESSION_LOG__INIT;
    version.file_version = "brain.Event:2";
    session.status = SESSION_STARTS;
    start.session_log = &session;
    start.step = first_step;
    LK_TRY(add_record(events, &version));
    LK_TRY(add_record(events, &start));
    return lk_events_flush(events);
}

lk_status lk_events_add(lk_events *events, int64_t step, const char *tag, double value)
{
    Tensorboard__Value scalar = TENSORBOARD__VALUE__INIT, *scalars[] = {&scalar};
    Tensorboard__Summary summary = TENSORBOARD__SUMMARY__INIT;
    Tensorboard__Event event = TENSORBOARD__EVENT__INIT;
    scalar.tag = (char *)tag;
    scalar.simple_value = (float)value;
    summary.value = scalars;
    summary.n_value = 1;
    event.summary = &summary;
    event.step = step;
    return add_record(events, &event);
}

lk_status lk_events_flush(lk_events *events)
{
    size_t size = events->records.count;
    events->records.count = 0;
    return lk_file_write_all(events->descriptor, events->path, events->records.items, size);
}

void lk_events_close(lk_events *events)
{
    if (events->path && events->descriptor >= 0)
        close(events->descriptor);
    free(events->path);
    free(events->records.items);
    *events = (lk_events){0};
}

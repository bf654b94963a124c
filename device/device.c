#include "device/device.h"

#include "base/wait.h"

static void free_stage(lk_device *device)
{
    lk_event_destroy(device, device->staged);
    lk_device_free(device, LK_MEMORY_PINNED, device->stage);
    device->staged = NULL;
    device->stage = NULL;
}

void lk_device_close(lk_device *device)
{
    if (!device || device->abandoned)
        return;
    free_stage(device);
    device->backend->close(device);
}

lk_status lk_device_alloc(lk_device *device, lk_memory_kind kind, int64_t bytes, void *pointer)
{
    void *memory = NULL;
    bytes = lk_max(bytes, 1);
    lk_status status = device->backend->allocate(device, kind, bytes, &memory);
    memcpy(pointer, &memory, sizeof memory);
    if (status != LK_OK || kind == LK_MEMORY_PINNED)
        return status;
    return device->backend->zero(device, LK_STREAM_COMPUTE, memory, bytes);
}

void lk_device_free(lk_device *device, lk_memory_kind kind, void *memory)
{
    if (memory)
        device->backend->release(device, kind, memory);
}

lk_status lk_device_reserve(lk_device *device, lk_memory_kind kind, int64_t bytes, char **memory,
                            int64_t *capacity)
{
    if (*memory && bytes <= *capacity)
        return LK_OK;
    int64_t spare = *memory ? bytes / 4 : 0;
    lk_device_free(device, kind, *memory);
    *memory = NULL;
    *capacity = 0;
    int64_t available = kind == LK_MEMORY_DEVICE ? device->backend->memory_available(device)
                                                 : lk_memory_available();
    if (bytes > available)
        return lk_fail(LK_ERR_NOMEM, "needs %s of memory, and %s is free",
                       lk_bytes_text(bytes).text, lk_bytes_text(available).text);
    bytes += lk_min(spare, (available - bytes) / 2);
    LK_TRY(lk_device_alloc(device, kind, bytes, memory));
    *capacity = bytes;
    return LK_OK;
}

void lk_event_destroy(lk_device *device, lk_event *event)
{
    if (event)
        device->backend->event_destroy(device, event);
}

lk_status lk_stream_follow(lk_device *device, lk_stream waiter, lk_stream stream, lk_event *event)
{
    LK_TRY(device->backend->event_record(device, event, stream));
    return device->backend->stream_wait(device, waiter, event);
}

typedef struct awaited_event {
    lk_device *device;
    lk_event *event;
} awaited_event;

static lk_status poll_event(void *context, bool *done)
{
    const awaited_event *awaited = context;
    return awaited->device->backend->event_query(awaited->device, awaited->event, done);
}

lk_status lk_device_wait(lk_device *device, lk_event *event, const char *what)
{
    return lk_wait(device->timeout, what, poll_event, &(awaited_event){device, event});
}

enum { STAGE_BYTES = 8 << 20 };

/* It is kept, since pinning is slow and unpinning waits for the whole device. */
static lk_status make_stage(lk_device *device)
{
    LK_TRY(lk_device_alloc(device, LK_MEMORY_PINNED, STAGE_BYTES, &device->stage));
    return device->backend->event_create(device, &device->staged);
}

static lk_status copy_through_stage(lk_device *device, lk_direction direction, char *to,
                                    const char *from, int64_t bytes)
{
    const lk_backend *backend = device->backend;
    if (!device->stage)
        LK_TRY(make_stage(device));
    char *stage = device->stage;
    for (int64_t done = 0; done < bytes; done += STAGE_BYTES) {
        int64_t piece = lk_min(bytes - done, STAGE_BYTES);
        if (direction == LK_TO_DEVICE) {
            memcpy(stage, from + done, (size_t)piece);
            LK_TRY(backend->copy(device, LK_STREAM_COMPUTE, direction, to + done, stage, piece));
        } else {
            LK_TRY(backend->copy(device, LK_STREAM_COMPUTE, direction, stage, from + done, piece));
        }
        LK_TRY(backend->event_record(device, device->staged, LK_STREAM_COMPUTE));
        LK_TRY(lk_device_wait(device, device->staged, "a copy to or from the device"));
        if (direction == LK_TO_HOST)
            memcpy(to + done, stage, (size_t)piece);
    }
    return LK_OK;
}

static lk_status copy_and_wait(lk_device *device, lk_direction direction, void *to,
                               const void *from, int64_t bytes)
{
    if (device->backend->is_host)
        return device->backend->copy(device, LK_STREAM_COMPUTE, direction, to, from, bytes);
    lk_status status = copy_through_stage(device, direction, to, from, bytes);
    if (status != LK_OK)
        free_stage(device); /* a copy that is still queued must not meet the next one's data */
    return status;
}

lk_status lk_device_write(lk_device *device, void *to, const void *from, int64_t bytes)
{
    return copy_and_wait(device, LK_TO_DEVICE, to, from, bytes);
}

lk_status lk_device_read(lk_device *device, void *to, const void *from, int64_t bytes)
{
    return copy_and_wait(device, LK_TO_HOST, to, from, bytes);
}

lk_status lk_program_add(lk_program *program, const lk_kernel_desc *desc, void *const buffers[],
                         size_t buffer_count)
{
    lk_call call = {0};
    for (size_t i = 0; i < buffer_count; i++)
        call.buffers[i] = buffers[i];
    LK_TRY(LK_RESERVE(program->calls, program->calls.count + 1));
    LK_TRY(program->device->backend->kernel_create(program->device, desc, &call.kernel));
    program->calls.items[program->calls.count++] = call;
    return LK_OK;
}

lk_status lk_program_add_map(lk_program *program, const lk_map *map, void *const buffers[])
{
    lk_kernel_desc desc = {.kind = LK_KERNEL_MAP, .dtype = map->compute, .map = *map};
    return lk_program_add(program, &desc, buffers,
                          (size_t)map->operand_count + (map->guarded || map->checked));
}

lk_status lk_program_run(const lk_program *program)
{
    if (!program->calls.count)
        return LK_OK;
    return program->device->backend->launch(program->device, program->calls.items,
                                            program->calls.count);
}

void lk_program_free(lk_program *program)
{
    for (size_t i = 0; i < program->calls.count; i++)
        program->device->backend->kernel_destroy(program->device, program->calls.items[i].kernel);
    free(program->calls.items);
    *program = (lk_program){.device = program->device};
}

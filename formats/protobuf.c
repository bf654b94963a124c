#include "formats/protobuf.h"

#include <string.h>

enum {
    BLOCK_SIZE = 1 << 16,
    ALIGNMENT = 16,
    STRUCTURE_BUDGET = 128 << 20,
    WIDEST_GROWTH = 8, /* a varint of one byte becomes an int64 */
};

lk_messages lk_messages_for(size_t file_size, int depth)
{
    return (lk_messages){
        .budget =
            lk_size_add(STRUCTURE_BUDGET, lk_size_mul((int64_t)file_size, WIDEST_GROWTH + depth))};
}

static void *add_block(lk_messages *messages, size_t size)
{
    if (LK_RESERVE(messages->blocks, messages->blocks.count + 1) != LK_OK)
        return NULL;
    return messages->blocks.items[messages->blocks.count++] = lk_alloc(size, 1);
}

void *lk_messages_alloc(lk_messages *messages, size_t count, size_t size)
{
    int64_t bytes =
        count > LK_TOO_LARGE || size > LK_TOO_LARGE
            ? LK_TOO_LARGE
            : lk_round_up(lk_max(lk_size_mul((int64_t)count, (int64_t)size), 1), ALIGNMENT);
    if (bytes > messages->budget) {
        messages->budget = -1;
        lk_error_set(NULL, "it unpacks into far more than its own size");
        return NULL;
    }
    messages->budget -= bytes;
    if (bytes > BLOCK_SIZE / 8)
        return add_block(messages, (size_t)bytes);
    if ((size_t)bytes > messages->left_in_block) {
        messages->next = add_block(messages, BLOCK_SIZE);
        messages->left_in_block = messages->next ? BLOCK_SIZE : 0;
        if (!messages->next)
            return NULL;
    }
    messages->left_in_block -= (size_t)bytes;
    return messages->next + messages->left_in_block;
}

static void *allocate(void *messages, size_t size)
{
    return lk_messages_alloc(messages, 1, size);
}

static void keep(void *messages, void *pointer)
{
    (void)messages, (void)pointer;
}

lk_status lk_messages_unpack(lk_messages *messages, const ProtobufCMessageDescriptor *descriptor,
                             const void *data, size_t size, void *message)
{
    ProtobufCAllocator allocator = {allocate, keep, messages};
    void *unpacked =
        size > INT32_MAX ? NULL : protobuf_c_message_unpack(descriptor, &allocator, size, data);
    memcpy(message, &unpacked, sizeof unpacked);
    if (unpacked)
        return LK_OK;
    if (size > INT32_MAX)
        return lk_fail(LK_ERR_DATA, "it has %zu bytes, and a protocol buffer ends at 2 GiB", size);
    return messages->budget < 0 ? LK_ERR_DATA : lk_fail(LK_ERR_DATA, "it is truncated or damaged");
}

void lk_messages_free(lk_messages *messages)
{
    for (size_t i = 0; i < messages->blocks.count; i++)
        free(messages->blocks.items[i]);
    free(messages->blocks.items);
    *messages = (lk_messages){0};
}

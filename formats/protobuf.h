/* Protocol buffers from files that nobody vouches for.
 *
 * protobuf-c follows nested messages without a limit. So no schema here is recursive: such a field
 * is `bytes`, which its reader unpacks in turn, counting the depth. */
#ifndef LK_FORMATS_PROTOBUF_H
#define LK_FORMATS_PROTOBUF_H

#include "base/memory.h"

#include <protobuf-c/protobuf-c.h>

/* Owns the messages of one file. Two bytes can unpack into hundreds, so it has a budget. */
typedef struct lk_messages {
    LK_LIST(void *) blocks;
    char *next; /* in the block that small objects share */
    size_t left_in_block;
    int64_t budget; /* bytes */
} lk_messages;

/* For a file of this size, whose bytes may be unpacked so many times, nested in each other. */
lk_messages lk_messages_for(size_t file_size, int depth);

/* `message` is the address of a pointer to the descriptor's type. It lives as long as `messages`.
 * A damaged message, or one beyond the budget, is LK_ERR_DATA. */
lk_status lk_messages_unpack(lk_messages *messages, const ProtobufCMessageDescriptor *descriptor,
                             const void *data, size_t size, void *message);

/* `count` zeroed objects that live as long, from the same budget; or NULL, with the failure. */
void *lk_messages_alloc(lk_messages *messages, size_t count, size_t size);

void lk_messages_free(lk_messages *messages);

#endif

/* What the NCCL plug-in offers the library: one non-blocking communicator. */
#ifndef LK_COMM_NCCL_TABLE_H
#define LK_COMM_NCCL_TABLE_H

#include "comm/transport.h"

typedef struct lk_nccl lk_nccl;

/* What rank 0 gives the others, so that they find it. */
typedef struct lk_nccl_id {
    char bytes[128];
} lk_nccl_id;

/* The rank's GPU is the calling thread's current one. After join(), post() and leave(), nothing but
 * poll() or abort() may be called, or queued on the stream, until poll() says `settled`. */
typedef struct lk_nccl_table {
    lk_status (*make_id)(lk_nccl_id *id);
    /* `*out`, if not NULL, is to be aborted after a failure. */
    lk_status (*join)(const lk_nccl_id *id, int rank, int size, lk_nccl **out);
    lk_status (*post)(lk_nccl *nccl, const lk_exchange_desc *desc, void *stream);
    /* Also reports the failures of work that is under way. */
    lk_status (*poll)(lk_nccl *nccl, bool *settled);
    lk_status (*leave)(lk_nccl *nccl);
    /* Either frees the communicator: destroy() after leave(), and abort() at any time. Aborting
     * ends its kernels, so the stream runs on. It also waits for streams, with no deadline, and so
     * may never return. */
    void (*destroy)(lk_nccl *nccl);
    void (*abort)(lk_nccl *nccl);
} lk_nccl_table;

#endif

/* Runs of a dataset's sequences, as one value for each field. */
#ifndef LK_READERS_FETCH_H
#define LK_READERS_FETCH_H

#include "readers/loader.h"

/* Starts zeroed, but for `data` and perhaps `order`. */
typedef struct lk_fetcher {
    const lk_dataset *data;
    lk_order order;
    lk_value *values; /* by field, of the latest run: sparse if lk_field_is_read_sparse() */

    lk_loader *loader;
    LK_LIST(lk_dealt) list;
} lk_fetcher;

lk_status lk_fetch(lk_fetcher *fetcher, int64_t first, int64_t count);
void lk_fetcher_free(lk_fetcher *fetcher);

/* Fetches the first `limit` sequences, a moderate run at a time, and calls `each` after each. */
lk_status lk_fetch_all(const lk_dataset *data, int64_t limit,
                       lk_status (*each)(void *user, const lk_value values[]), void *user);

#endif

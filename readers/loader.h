/* Decodes a list of sequences, on threads if the dataset has any. What comes out depends on neither
 * their number nor their timing: of several failures, the first in the list counts. */
#ifndef LK_READERS_LOADER_H
#define LK_READERS_LOADER_H

#include "readers/dealer.h"

typedef struct lk_loader lk_loader;

/* The caller destroys `*out`, even after a failure. */
lk_status lk_loader_create(int threads, lk_loader **out);
void lk_loader_destroy(lk_loader *loader);

/* Drops any list before. Until the next call of these, it borrows all that it is given. */
lk_status lk_loader_start(lk_loader *loader, const lk_dataset *data, const lk_dealt list[],
                          size_t count, lk_draw draw);

/* The caller's thread helps with what is left. */
lk_status lk_loader_finish(lk_loader *loader);
void lk_loader_cancel(lk_loader *loader);

/* Says that the next dataset may be another, even if it has the same address. */
void lk_loader_forget(lk_loader *loader);

/* Of a finished list. */
lk_read_rows lk_loader_rows(const lk_loader *loader, size_t item, int field);

#endif

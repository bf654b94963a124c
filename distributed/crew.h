/* The workers that a rank hosts, and the memory that a strategy keeps for them. */
#ifndef LK_DISTRIBUTED_CREW_H
#define LK_DISTRIBUTED_CREW_H

#include "comm/transport.h"
#include "device/registry.h"
#include "distributed/tree.h"

typedef struct lk_crew {
    lk_transport *transport;
    lk_device *device;
    const lk_flat *flat;
    lk_registry *registry;
    int64_t workers;
    lk_range own;
    int64_t turns;
    LK_LIST(void *) memory;
    LK_LIST(void **) tables;
} lk_crew;

void lk_crew_free(lk_crew *crew);

static inline bool lk_crew_is_idle(const lk_crew *crew)
{
    return !lk_range_size(crew->own);
}

/* Zeroed device memory, which the crew frees: one array, or one for each turn. `pointer` is the
 * address of the pointer to set. */
lk_status lk_crew_allocate(lk_crew *crew, lk_dtype dtype, int64_t count, void *pointer);
lk_status lk_crew_allocate_each(lk_crew *crew, lk_dtype dtype, int64_t count, void ***each);

/* Queues a copy of `count` values of the parameters' type. */
lk_status lk_crew_copy(const lk_crew *crew, void *to, const void *from, int64_t count);

/* Registers "worker/" + `prefix` + `name` as [workers, count], and gives each of the rank's workers
 * the row that lies in this range of its turn's array. */
lk_status lk_crew_register(const lk_crew *crew, const char *prefix, const char *name,
                           lk_dtype dtype, lk_range row, void *const each[]);

/* Registers "strategy/KIND/NAME", shaped like the tensor, with no pieces yet. */
lk_status lk_crew_register_tensor(const lk_crew *crew, const char *kind,
                                  const lk_flat_tensor *tensor, lk_state **out);

#endif

/* Memory that the ranks of a host all see. Each rank brings one region, and maps its neighbours'.
 *
 * The regions have no name in any file system, so the size of /dev/shm does not limit them, and
 * nothing outlives the ranks, however they end. Nothing here orders the ranks' reads and writes: an
 * exchange does, whose transfers are `in_place`. */
#ifndef LK_COMM_COMMONS_H
#define LK_COMM_COMMONS_H

#include "comm/transport.h"

typedef struct lk_commons lk_commons;

/* Collective. This rank's region is `bytes` of zeros, which may be none.
 *
 * `*out` is NULL on all ranks if the device is not the host, or the job asks for MPI alone, or no
 * two ranks have one host. So it is, after a warning, if any rank cannot reserve or map its part.
 */
lk_status lk_commons_open(lk_transport *transport, int64_t bytes, lk_commons **out);

/* Not collective: a region lasts as long as any rank maps it. */
void lk_commons_close(lk_commons *commons);

/* NULL if `commons` is, or if that rank brought nothing, or has no host in common with this one. A
 * rank that is alone on its host has no region. */
char *lk_commons_of(const lk_commons *commons, int64_t rank);

#endif

/* A model that a user names: a file, or a run's folder. */
#ifndef LK_JOB_STORED_MODEL_H
#define LK_JOB_STORED_MODEL_H

#include "comm/comm.h"
#include "formats/model.h"
#include "formats/request.h"

/* `import` lacks the bytes and the folder. */
lk_status lk_stored_model_read(const char *model, lk_import import, lk_graph **out);

/* Likewise, and cuts it. The caller destroys `*out`, even after a failure. */
lk_status lk_stored_model_open(const char *model, const lk_model_request *request, lk_graph **out);

/* Collective. Only rank 0 reads. The caller destroys `*out`, even after a failure. */
lk_status lk_stored_model_share(lk_comm *comm, const char *model, lk_import import, lk_graph **out);

/* Collective. Gives the other ranks a copy of rank 0's `*model`, unless its `status` is a failure.
 */
lk_status lk_model_broadcast(lk_comm *comm, lk_status status, lk_graph **model);

#endif

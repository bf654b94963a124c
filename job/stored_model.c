#include "job/stored_model.h"

#include "base/file.h"
#include "job/folder.h"

lk_status lk_stored_model_read(const char *model, lk_import import, lk_graph **out)
{
    if (!lk_is_folder(model))
        return lk_model_read(model, import, out);
    char *path = lk_path_join(model, LK_MODEL_FILE);
    lk_status status = path ? lk_model_read(path, import, out) : LK_ERR_NOMEM;
    free(path);
    if (status == LK_OK && lk_folder_is_unfinished(model))
        lk_say(&import.log,
               "warning: the run in %s has not finished, so its model may be from an earlier end",
               model);
    return status;
}

lk_status lk_stored_model_open(const char *model, const lk_model_request *request, lk_graph **out)
{
    LK_TRY(lk_stored_model_read(model, request->import, out));
    return lk_model_request_cut(request, *out);
}

lk_status lk_model_broadcast(lk_comm *comm, lk_status status, lk_graph **model)
{
    if (lk_comm_size(comm) == 1)
        return status;
    lk_bytes bytes = {0};
    bool sends = lk_comm_rank(comm) == 0;
    status =
        lk_comm_agree(comm, status == LK_OK && sends ? lk_model_encode(*model, &bytes) : status);
    if (status == LK_OK)
        status = lk_comm_broadcast(comm, &bytes);
    if (status == LK_OK)
        status = lk_comm_agree(
            comm, sends ? LK_OK
                        : lk_importer_native.build(&(lk_import){bytes.items, bytes.count}, model));
    free(bytes.items);
    return status;
}

lk_status lk_stored_model_share(lk_comm *comm, const char *model, lk_import import, lk_graph **out)
{
    return lk_model_broadcast(
        comm, lk_comm_rank(comm) ? LK_OK : lk_stored_model_read(model, import, out), out);
}

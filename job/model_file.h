/* A stored model within a job: its inputs are bound to the job's, and it is cut to what the job
 * names. */
#ifndef LK_JOB_MODEL_FILE_H
#define LK_JOB_MODEL_FILE_H

#include "comm/comm.h"
#include "formats/signature.h"

/* Starts zeroed. */
typedef struct lk_model_file {
    lk_graph *graph;
    bool is_trained; /* it is the job's result, and so takes the place of its layers too */
    /* If not NULL, the job's loss and metrics give way to these names, or to all outputs if there
     * are none. */
    const lk_names *predicted;
} lk_model_file;

/* Checks `model.bind` against the inputs, and leaves it a mapping from the file's names. */
lk_status lk_model_file_check(lk_attr *settings);

/* Collective. Only rank 0 reads `path`. The caller destroys the graph, even after a failure. */
lk_status lk_model_file_load(lk_model_file *file, lk_comm *comm, const char *path,
                             const lk_attr *settings, const lk_log *log);

/* The names in the job's `in` that it does not define itself, and so leaves to the file. */
typedef struct lk_references {
    const lk_attr *settings;
    const lk_attr *layers; /* that follow the file; may be NULL */
    lk_names names, places;
} lk_references;

/* Free them even after a failure. */
lk_status lk_references_list(lk_references *references, const lk_model_file *file,
                             const lk_attr *settings);
void lk_references_free(lk_references *references);

/* The name of the job's input that feeds one of the file's; NULL if none does. */
const char *lk_model_file_feeder(const lk_model_file *file, const lk_attr *settings,
                                 const char *name, size_t position);

/* The file's input that the job's input of this name feeds; NULL if there is none. */
lk_var lk_model_file_input(const lk_model_file *file, const lk_attr *settings, const char *name);

/* Copies what the job needs into `graph`, which has the job's inputs, and appends the variables
 * that it names to `all`. `*first` is output 0, if that is among them. Unless layers follow, the
 * file's outputs become the graph's. The file's graph is spent afterwards. */
lk_status lk_model_file_adopt(const lk_model_file *file, const lk_attr *settings, lk_graph *graph,
                              lk_vars *all, lk_var *first);

#endif

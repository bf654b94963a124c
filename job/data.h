/* Inside the public lk_data. */
#ifndef LK_JOB_DATA_H
#define LK_JOB_DATA_H

#include "job/splits.h"
#include "lockstep/data.h"
#include "readers/fetch.h"
#include "readers/given.h"

/* Held-out data have only the graph, the dataset and what follows it. */
struct lk_data {
    lk_graph *graph;
    lk_attr *settings, *sources;
    LK_LIST(lk_field) fields;
    lk_given_source *given; /* by field */
    LK_LIST(lk_callback_source *) callbacks;
    lk_log log;
    bool is_divided; /* or a session has it, so that it may no longer be */

    lk_dataset *dataset; /* once it is open */
    lk_fetcher fetcher;
    lk_bytes summary;
};

/* `call` is for the message. */
lk_status lk_data_check_open(const lk_data *data, const char *call);

#endif

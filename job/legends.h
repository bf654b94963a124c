/* A model's notes on its training data: each input's legend, and which input a node predicts. */
#ifndef LK_JOB_LEGENDS_H
#define LK_JOB_LEGENDS_H

#include "job/network.h"

/* Before a loaded model trains on, with the job's `layers`: drops the legends of those inputs that
 * other nodes now predict.
 */
lk_status lk_network_forget_targets(const lk_network *network, const lk_attr *layers);

/* `legend` is the training split's, or NULL. One that changes no value is not kept. */
lk_status lk_network_keep_legend(lk_network *network, const lk_attr *legend);

/* By input; NULL if there is none. */
const lk_attr *lk_model_legend(const lk_graph *model);

/* `into` has a copy of the notes of `from`, and another name for one of its inputs, or none. */
lk_status lk_legend_follow_input(const lk_graph *from, const char *was, lk_graph *into,
                                 const char *now);

/* These give a checked entry, or NULL: an input's own, and that of the input that a node predicts,
 * with its name. */
lk_status lk_input_legend(lk_var input, const lk_attr **entry);
lk_status lk_output_legend(lk_var output, const lk_attr **entry, const char **input);

#endif

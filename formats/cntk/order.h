/* The order in which a CNTK model's nodes can be built.
 *
 * A node follows its operands, except on a cycle. There, the members of a loop follow all that the
 * loop needs from outside, and an operand that comes later has a shape, for its placeholder. */
#ifndef LK_FORMATS_CNTK_ORDER_H
#define LK_FORMATS_CNTK_ORDER_H

#include "formats/cntk/model.h"
#include "graph/cycles.h"

/* By the nodes' positions in the model. The caller frees `found`, after a failure too. */
lk_status lk_cntk_order(const lk_cntk_model *model, lk_components *found);

#endif

/** The op reference. */
#ifndef LOCKSTEP_OPS_H
#define LOCKSTEP_OPS_H

#include "lockstep/status.h"

/** Calls `each` with every line of the reference, as Markdown: of the op called `name`, or of all
 * if that is NULL. `name` may also be CNTK's. A line lives only during its call.
 *
 * Errors (`each` is not called): LK_ERR_ARGUMENT for an unknown name. */
LK_API lk_status lk_describe_ops(const char *name, void (*each)(void *user, const char *line),
                                 void *user);

#endif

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

/** Calls `each` with every op, registered functions too, as one line of JSON.
 *
 * It has `name`, `doc`, `min_inputs`, `max_inputs` (null for any number) and `attributes`. Each of
 * those has `name`, `doc`, `required`, `default` (null if it has none), `type` (bool, integer,
 * real, text, word or any), the `words` that it takes beside that type, and `list`, which is true
 * if it also takes a list of them. Later releases may add keys and types. */
LK_API lk_status lk_list_ops(void (*each)(void *user, const char *json), void *user);

#endif

/** The devices of this host. */
#ifndef LOCKSTEP_DEVICE_H
#define LOCKSTEP_DEVICE_H

#include "lockstep/status.h"

/** Calls `each` with a line, without its newline, for the CPU and for each GPU: its number, what it
 * is, and why it cannot be used, if it cannot. With no GPU, one line says what is missing.
 *
 * Not collective. It starts no work on a GPU. A line lives until `each` returns.
 */
LK_API lk_status lk_describe_devices(void (*each)(void *user, const char *line), void *user);

/** Likewise, but for each device that can be used, as JSON: `device` (cpu or gpu), `name`, and for
 * a GPU its `number`. Later releases may add keys. */
LK_API lk_status lk_list_devices(void (*each)(void *user, const char *json), void *user);

#endif

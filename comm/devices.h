#ifndef LK_COMM_DEVICES_H
#define LK_COMM_DEVICES_H

#include "comm/comm.h"
#include "device/device.h"

/* Collective. Opens this rank's device, with the communicator's deadline, and fills in the
 * request's local rank. `auto` is the GPU only if every rank has one, since the kinds differ in
 * their bits. CPUs take their common instruction set, and other differences get a warning. */
lk_status lk_comm_open_device(lk_comm *comm, lk_device_request request, lk_device **out);

#endif

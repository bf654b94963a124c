/** Lockstep: data-parallel training with the same bits on any number of ranks.
 *
 * Conventions of the whole API:
 *
 * - Handles are opaque. Destroy functions accept NULL.
 * - A function that can fail returns an lk_status, and leaves its message in lk_last_error().
 * - `options` are the text of a YAML mapping, with or without its braces, such as
 *   "units: 10, activation: relu". JSON is YAML too. NULL means no options. An unknown option is an
 *   error.
 * - A handle serves one thread at a time. But executors of one graph may be created and run on
 *   several threads at once, while nothing else changes that graph.
 */
#ifndef LOCKSTEP_LOCKSTEP_H
#define LOCKSTEP_LOCKSTEP_H

#include "lockstep/collective.h"
#include "lockstep/comm.h"
#include "lockstep/data.h"
#include "lockstep/device.h"
#include "lockstep/diagnosis.h"
#include "lockstep/executor.h"
#include "lockstep/function.h"
#include "lockstep/graph.h"
#include "lockstep/job.h"
#include "lockstep/learner.h"
#include "lockstep/model.h"
#include "lockstep/ops.h"
#include "lockstep/report.h"
#include "lockstep/session.h"
#include "lockstep/status.h"
#include "lockstep/surgery.h"
#include "lockstep/tools.h"
#include "lockstep/trainer.h"
#include "lockstep/types.h"
#include "lockstep/value.h"

#endif

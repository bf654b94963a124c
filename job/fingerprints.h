/* A short hash of each tensor of a training's state, which a run can note at every step. */
#ifndef LK_JOB_FINGERPRINTS_H
#define LK_JOB_FINGERPRINTS_H

#include "formats/safetensors.h"

#define LK_FINGERPRINTS_KEY "fingerprints"

/* Appends them as text, with spaces between. */
lk_status lk_fingerprints_write(const lk_tensor_file *state, lk_bytes *text);

/* Whether that text has a tensor of this name and these values. */
bool lk_fingerprints_have(const char *text, const lk_tensor *tensor);

#endif

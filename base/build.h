#ifndef LK_BASE_BUILD_H
#define LK_BASE_BUILD_H

#include "base/text.h"

/* The version, and the linker's hash of the library: "0.1.0 (9f2c61d07be3a514)". */
lk_phrase lk_build_text(void);

#endif

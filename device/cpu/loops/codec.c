#include "device/cpu/loops/codec.h"

#include <string.h>

enum { LANES = LK_CODEC_LANES, ROWS = LK_CODEC_ROWS };

#define T float
#define TYPED(name) name##_f32
#include "device/cpu/loops/codec_typed.h"

#define T double
#define TYPED(name) name##_f64
#include "device/cpu/loops/codec_typed.h"

const lk_codec_table LK_CODEC = {[LK_FLOAT32] = &table_f32, [LK_FLOAT64] = &table_f64};

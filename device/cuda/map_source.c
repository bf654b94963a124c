/* y = relu(x + b), over [rows, 10], becomes:
 *
 *   LK_KERNEL(lk_map)
 *   {
 *       typedef lk_float32 T;
 *       LK_MAP_BEGIN(lk_u32)
 *       LK_LOAD(v0, lk_float32, 0, i[k]);
 *       LK_LOAD(v1, lk_float32, 1, i[k] / 1U % 10U * 1U);
 *       LK_LET(v2, lk_formula_ADD<T>(v0[k], v1[k]));
 *       LK_LET(v3, lk_formula_RELU<T>(v2[k]));
 *       LK_STORE(v3, lk_float32, 2);
 *   }
 *
 * Sizes are literals there so that the compiler can turn the divisions into products. */
#include "device/cuda/map_source.h"

#include "base/text.h"

#include "device/codec.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

_Static_assert((int)LK_MAP_MAX_STEPS <= (int)LK_CUDA_CONSTANTS, "a constant's slot is its step");

typedef struct writer {
    lk_bytes *text;
    lk_status status; /* the first failure; nothing is written after it */
    const lk_map *map;
    bool narrow; /* 32 bits hold every index */
} writer;

LK_PRINTF(2, 3) static void put(writer *w, const char *format, ...)
{
    char piece[160];
    va_list args;
    va_start(args, format);
    vsnprintf(piece, sizeof piece, format, args);
    va_end(args);
    if (w->status == LK_OK)
        w->status = lk_bytes_append(w->text, piece, strlen(piece));
}

static bool fits_32_bits(const lk_map *map, int64_t count)
{
    for (int k = 0; k < map->operand_count; k++) {
        int64_t reach = map->operands[k].offset;
        for (int axis = 0; axis < map->rank; axis++) {
            int64_t stride = map->operands[k].strides[axis];
            if (stride < 0)
                return false;
            reach = lk_size_add(reach, lk_size_mul(stride, map->dims[axis] - 1));
        }
        if (reach > INT32_MAX)
            return false;
    }
    return count <= INT32_MAX;
}

static bool is_dense(const lk_map *map, const int64_t strides[])
{
    int64_t inner = 1;
    for (int axis = map->rank; axis-- > 0; inner = lk_size_mul(inner, map->dims[axis]))
        if (strides[axis] != inner)
            return false;
    return true;
}

static void put_offset(writer *w, const int64_t strides[])
{
    const lk_map *map = w->map;
    if (is_dense(map, strides)) {
        put(w, "i[k]");
        return;
    }
    const char *suffix = w->narrow ? "U" : "LL", *separator = "";
    int64_t inner = 1;
    for (int axis = map->rank; axis-- > 0; inner = lk_size_mul(inner, map->dims[axis])) {
        if (!strides[axis])
            continue;
        put(w, "%si[k] / %" PRId64 "%s", separator, inner, suffix);
        if (axis)
            put(w, " %% %" PRId64 "%s", map->dims[axis], suffix);
        put(w, " * %" PRId64 "%s", strides[axis], suffix);
        separator = " + ";
    }
    if (!*separator)
        put(w, "0");
}

static void put_formula(writer *w, const lk_map_step *step)
{
#define NAME(name, arity, formula) [LK_MAP_##name] = #name,
    static const char *const names[LK_MAP_OP_COUNT] = {LK_EXACT_FORMULAS(NAME)
                                                           LK_REAL_FORMULAS(NAME)};
    /* Only unsigned arithmetic is sure to wrap. */
    bool wraps =
        w->map->compute == LK_INT64 && (step->op == LK_MAP_NEGATE || step->op == LK_MAP_ADD ||
                                        step->op == LK_MAP_SUBTRACT || step->op == LK_MAP_MULTIPLY);
    if (w->map->compute == LK_INT64 && step->op == LK_MAP_ABS)
        put(w, "lk_wrapping_abs(");
    else
        put(w, "lk_formula_%s<%s>(", names[step->op], wraps ? "lk_u64" : "T");
    for (int i = 0; i < lk_map_arity(step->op); i++)
        put(w, "%sv%d[k]", i ? ", " : "", step->args[i]);
    put(w, ")");
}

static void put_step(writer *w, int index)
{
    const lk_map_step *step = &w->map->steps[index];
    const lk_map_operand *operand = &w->map->operands[step->operand];
    switch (step->op) {
    case LK_MAP_LOAD:
        put(w, "    LK_LOAD(v%d, lk_%s, %d, ", index, lk_dtype_name(operand->dtype), step->operand);
        if (operand->offset)
            put(w, "%" PRId64 "%s + ", operand->offset, w->narrow ? "U" : "LL");
        put_offset(w, operand->strides);
        break;
    case LK_MAP_STORE:
        put(w, "    LK_STORE(v%d, lk_%s, %d", step->args[0], lk_dtype_name(operand->dtype),
            step->operand);
        break;
    case LK_MAP_CONSTANT:
        put(w, "    LK_LET(v%d, args.map.constants[%d].%s", index, index,
            lk_dtype_name(w->map->compute));
        break;
    default:
        put(w, "    LK_LET(v%d, ", index);
        put_formula(w, step);
    }
    put(w, ");\n");
}

lk_status lk_cuda_map_source(const lk_map *map, lk_bytes *source, lk_cuda_map_args *args)
{
    lk_map flat = *map;
    lk_map_collapse(&flat);
    args->count = 1;
    for (int axis = 0; axis < flat.rank; axis++)
        args->count = lk_size_mul(args->count, flat.dims[axis]);

    writer w = {source, LK_OK, &flat, fits_32_bits(&flat, args->count)};
    put(&w, "#include \"device/cuda/kernels/map.cuh\"\n\nLK_KERNEL(" LK_CUDA_MAP_KERNEL ")\n{\n");
    if (flat.guarded && !flat.guard_by_span)
        put(&w, "    if (*lk_buffer<double>(args, %d) == 0)\n        return;\n",
            flat.operand_count);
    put(&w, "    typedef lk_%s T;\n", lk_dtype_name(flat.compute));
    put(&w, "    LK_MAP_BEGIN(%s)\n", w.narrow ? "lk_u32" : "lk_int64");
    if (flat.guarded && flat.guard_by_span)
        put(&w, "    LK_EACH live[k] = live[k] && lk_buffer<double>(args, %d)[i[k] / %d] != 0;\n",
            flat.operand_count, LK_CODEC_SPAN);
    for (int i = 0; i < flat.step_count; i++) {
        put_step(&w, i);
        if (flat.steps[i].op == LK_MAP_CONSTANT)
            lk_value_set(&args->constants[i], flat.compute, 0, flat.steps[i].constant);
    }
    put(&w, "}\n");
    return w.status;
}

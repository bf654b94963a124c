/* y = relu(x + b), over [rows, 10], becomes:
 *
 *   LK_KERNEL(lk_generated)
 *   {
 *       typedef lk_float32 T;
 *       constexpr int RUN = 1, RUNS = 1;
 *       LK_MAP_BEGIN(lk_u32)
 *       LK_LOAD(v0, lk_load, lk_float32, 0, i[r]);
 *       LK_LOAD(v1, lk_load, lk_float32, 1, i[r] / 1U % 10U * 1U);
 *       LK_LET(v2, lk_formula_ADD<T>(LK_AT(v0), LK_AT(v1)));
 *       LK_LET(v3, lk_formula_RELU<T>(LK_AT(v2)));
 *       LK_STORE(v3, lk_float32, 2);
 *   }
 *
 * Sizes are literals there so that the compiler can turn the divisions into products. */
#include "device/cuda/map_source.h"

#include "device/cuda/modules.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

_Static_assert((int)LK_MAP_MAX_STEPS <= (int)LK_CUDA_CONSTANTS, "a constant's slot is its step");

typedef struct writer {
    lk_bytes *text;
    lk_status status; /* the first failure; nothing is written after it */
    const lk_map *map;
    bool narrow; /* 32 bits hold every index */
    int run;     /* of neighbouring elements, for a thread */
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

/* The elements from the first to the last that it reads. */
static int64_t reach_of(const lk_map *map, const lk_map_operand *operand)
{
    int64_t reach = operand->offset + 1;
    for (int axis = 0; axis < map->rank; axis++)
        reach = lk_size_add(reach, lk_size_mul(llabs(operand->strides[axis]), map->dims[axis] - 1));
    return reach;
}

static bool fits_32_bits(const lk_map *map, int64_t count)
{
    for (int k = 0; k < map->operand_count; k++) {
        for (int axis = 0; axis < map->rank; axis++)
            if (map->operands[k].strides[axis] < 0)
                return false;
        if (reach_of(map, &map->operands[k]) > INT32_MAX)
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
        put(w, "i[r]");
        return;
    }
    const char *suffix = w->narrow ? "U" : "LL", *separator = "";
    int64_t inner = 1;
    for (int axis = map->rank; axis-- > 0; inner = lk_size_mul(inner, map->dims[axis])) {
        if (!strides[axis])
            continue;
        put(w, "%si[r] / %" PRId64 "%s", separator, inner, suffix);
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
        put(w, "%sLK_AT(v%d)", i ? ", " : "", step->args[i]);
    put(w, ")");
}

static const char *loader_of(const writer *w, const lk_map_operand *operand)
{
    if (w->run == 1)
        return "lk_load";
    int last = w->map->rank - 1;
    bool in_step = operand->offset % w->run == 0;
    for (int axis = 0; axis < last; axis++)
        in_step = in_step && operand->strides[axis] % w->run == 0;
    if (operand->strides[last] != 1 || !in_step)
        return NULL;
    return lk_buffer_alignment(operand->dtype, reach_of(w->map, operand), 0) == LK_ALIGNMENT
               ? "lk_load"
               : "lk_load_anywhere";
}

static void put_load(writer *w, int index)
{
    int number = w->map->steps[index].operand;
    const lk_map_operand *operand = &w->map->operands[number];
    const char *loader = loader_of(w, operand);
    put(w, "    LK_LOAD(v%d, %s, lk_%s, %d, (", index, loader ? loader : "lk_load_apart",
        lk_dtype_name(operand->dtype), number);
    if (operand->offset)
        put(w, "%" PRId64 "%s + ", operand->offset, w->narrow ? "U" : "LL");
    put_offset(w, operand->strides);
    put(w, ")");
    if (!loader)
        put(w, ", %" PRId64, operand->strides[w->map->rank - 1]);
}

static void put_step(writer *w, int index)
{
    const lk_map_step *step = &w->map->steps[index];
    const lk_map_operand *operand = &w->map->operands[step->operand];
    switch (step->op) {
    case LK_MAP_LOAD:
        put_load(w, index);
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

/* The compiler moves no load past a store, which might be to the same buffer. So loads come first,
 * where they overlap, unless they do read a store. */
static void put_steps(writer *w)
{
    bool early[LK_MAP_MAX_STEPS] = {0}, stored[LK_MAP_MAX_OPERANDS] = {0};
    for (int i = 0; i < w->map->step_count; i++) {
        const lk_map_step *step = &w->map->steps[i];
        if (step->op == LK_MAP_STORE)
            stored[step->operand] = true;
        early[i] = step->op == LK_MAP_LOAD && !stored[step->operand];
        if (early[i])
            put_step(w, i);
    }
    for (int i = 0; i < w->map->step_count; i++)
        if (!early[i])
            put_step(w, i);
}

/* A small map is over soonest with a thread for each element. A large one needs some 32 bytes in
 * flight for each thread, in accesses as wide as may be. */
static void share_out(const lk_map *map, int64_t count, int64_t alignment, int *run, int *runs)
{
    bool has_runs = map->dims[map->rank - 1] % LK_CUDA_RUN == 0 && (!alignment || alignment >= 16);
    *run = has_runs && count >= 1 << 17 ? LK_CUDA_RUN : 1;
    int64_t bytes = 0;
    for (int i = 0; i < map->step_count; i++) {
        const lk_map_operand *operand = &map->operands[map->steps[i].operand];
        if (map->steps[i].op == LK_MAP_LOAD && reach_of(map, operand) >= count / 2)
            bytes += *run * lk_dtype_size(operand->dtype);
    }
    for (*runs = 1; *runs < 4 && *runs * bytes < 32 && count / *run / *runs >= 1 << 19;)
        *runs *= 2;
}

lk_status lk_cuda_map_source(const lk_kernel_desc *desc, lk_bytes *source, lk_cuda_map_args *args,
                             int64_t *blocks)
{
    lk_map flat = desc->map;
    lk_map_collapse(&flat);
    args->count = 1;
    for (int axis = 0; axis < flat.rank; axis++)
        args->count = lk_size_mul(args->count, flat.dims[axis]);
    for (int i = 0; i < flat.step_count; i++)
        if (flat.steps[i].op == LK_MAP_CONSTANT)
            lk_value_set(&args->constants[i], flat.compute, 0, flat.steps[i].constant);

    writer w = {source, LK_OK, &flat, fits_32_bits(&flat, args->count)};
    int runs;
    share_out(&flat, args->count, desc->alignment, &w.run, &runs);
    *blocks = lk_ceil_div(args->count, (int64_t)LK_CUDA_THREADS * w.run * runs);
    put(&w, "#include \"device/cuda/kernels/map.cuh\"\n\nLK_KERNEL(" LK_CUDA_GENERATED ")\n{\n");
    if (flat.guarded && !flat.guard_by_span)
        put(&w, "    if (*lk_buffer<double>(args, %d) == 0)\n        return;\n",
            flat.operand_count);
    put(&w, "    typedef lk_%s T;\n", lk_dtype_name(flat.compute));
    put(&w, "    constexpr int RUN = %d, RUNS = %d;\n", w.run, runs);
    put(&w, "    LK_MAP_BEGIN(%s)\n", w.narrow ? "lk_u32" : "lk_int64");
    if (flat.guarded && flat.guard_by_span)
        put(&w, "    LK_ONLY_IF(lk_buffer<double>(args, %d)[i[r] / %d] != 0)\n", flat.operand_count,
            LK_CODEC_SPAN);
    put_steps(&w);
    put(&w, "}\n");
    return w.status;
}

/* Fused maps. The iteration space is cut into tiles that fit L1, and each step of the program is
 * one SIMD loop over a tile. A tile is some whole rows of the last axis, or a part of one long row.
 */
#include "device/cpu/cpu.h"

enum {
    MAX_TILE_BYTES = 2048,
    NEAR_TILES = 12, /* so many of that size stay in L1 */
    WIDE_ROW = 128,  /* values that are worth a loop of their own, if that saves a copy */
    TASK_VALUES = 32768,
    FEW_TASKS = 4,
    NO_REGISTER = -1
};

/* How a step's value comes about. */
typedef enum action {
    POINT,   /* a load that reads its operand where it lies */
    GATHER,  /* a load into a register, at every tile */
    HOLD,    /* a constant, or a load that is the same for all tiles: filled once a task */
    COMPUTE, /* into a register */
    EMIT,    /* computed straight into the operand that the next step stores it to */
    WRITE,   /* a store */
    NOTHING, /* the store after an EMIT */
} action;

typedef struct instruction {
    lk_map_step step;
    action action;
    int reg;
    bool dense;
} instruction;

typedef struct map_kernel {
    lk_kernel kernel;
    int rank, count;
    int64_t dims[LK_MAX_DIMS];
    int64_t rows, width;           /* the space, with all outer axes as one */
    int64_t tile_rows, tile_width; /* at least one of them is whole, or 1 */
    int64_t tiles_across, tiles, tiles_per_task, tile_bytes;
    int flag; /* the buffer that a checked map raises; otherwise 0 */
    lk_map_operand *operands;
    instruction program[];
} map_kernel;

typedef struct tile {
    int64_t row, column, rows, width;
} tile;

static void convert(const lk_launch *launch, int64_t count, void *to, lk_dtype to_type,
                    const void *from, lk_dtype from_type, int64_t stride)
{
    if (from_type == LK_BFLOAT16 && to_type == LK_FLOAT32) {
        launch->cpu->loops->widen(count, to, from, stride);
        return;
    }
    if (from_type == LK_FLOAT32 && to_type == LK_BFLOAT16 && stride == 1) {
        launch->cpu->loops->narrow(count, to, from);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        if (from_type == LK_INT64 && to_type == LK_INT32)
            ((int32_t *)to)[i] = (int32_t)((const int64_t *)from)[i * stride];
        else
            lk_value_set(to, to_type, i, lk_value_get(from, from_type, i * stride));
    }
}

/* Where an operand's row starts. */
static int64_t row_offset(const map_kernel *map, const lk_map_operand *operand, int64_t row)
{
    int64_t offset = 0;
    for (int axis = map->rank - 2; axis > 0; axis--) {
        offset += row % map->dims[axis] * operand->strides[axis];
        row /= map->dims[axis];
    }
    return operand->offset + offset + row * operand->strides[0];
}

static const void *locate(const lk_launch *launch, int index, int64_t row, int64_t column)
{
    const map_kernel *map = launch->kernel;
    const lk_map_operand *operand = &map->operands[index];
    return lk_element(launch->buffers[index], operand->dtype,
                      row_offset(map, operand, row) + column * operand->strides[map->rank - 1]);
}

static void gather(const lk_launch *launch, int index, tile at, void *reg)
{
    const map_kernel *map = launch->kernel;
    lk_dtype compute = map->kernel.dtype, stored = map->operands[index].dtype;
    int64_t stride = map->operands[index].strides[map->rank - 1];
    /* Locating divides, which costs more than a narrow row: so only where the next axis ends. */
    int next = (int)lk_max(0, map->rank - 2);
    int64_t step = map->operands[index].strides[next], left = 0;
    const void *from = NULL;
    for (int64_t r = 0; r < at.rows; r++, left--) {
        void *to = lk_element(reg, compute, r * at.width);
        from = left ? lk_element(from, stored, step) : locate(launch, index, at.row + r, at.column);
        left = left ? left : map->dims[next] - (r ? 0 : at.row % map->dims[next]);
        if (stored == compute) {
            launch->loops->gather(at.width, to, from, stride);
        } else if (stride) {
            convert(launch, at.width, to, compute, from, stored, stride);
        } else {
            convert(launch, 1, to, compute, from, stored, 0);
            launch->loops->gather(at.width - 1, lk_element(to, compute, 1), to, 0);
        }
    }
}

static void hold(const lk_launch *launch, const instruction *in, void *reg)
{
    const map_kernel *map = launch->kernel;
    lk_dtype compute = map->kernel.dtype;
    if (in->step.op == LK_MAP_LOAD) {
        gather(launch, in->step.operand, (tile){0, 0, map->tile_rows, map->tile_width}, reg);
        return;
    }
    lk_value_set(reg, compute, 0, in->step.constant);
    launch->loops->gather(map->tile_rows * map->tile_width - 1, lk_element(reg, compute, 1), reg,
                          0);
}

static const char *dense_at(const lk_launch *launch, int index, int64_t element)
{
    const lk_map_operand *operand = &((const map_kernel *)launch->kernel)->operands[index];
    return lk_element(launch->buffers[index], operand->dtype, operand->offset + element);
}

static void run_tile(const lk_launch *launch, tile at, char *registers, const void *values[])
{
    const map_kernel *map = launch->kernel;
    lk_dtype compute = map->kernel.dtype;
    int64_t count = at.rows * at.width, start = at.row * map->width + at.column;
    for (int i = 0; i < map->count; i++) {
        const instruction *in = &map->program[i];
        const lk_map_step *step = &in->step;
        void *out = registers + lk_max(in->reg, 0) * map->tile_bytes;
        switch (in->action) {
        case POINT:
            values[i] = in->dense ? dense_at(launch, step->operand, start)
                                  : locate(launch, step->operand, at.row, at.column);
            break;
        case GATHER:
            if (in->dense)
                convert(launch, count, out, compute, dense_at(launch, step->operand, start),
                        map->operands[step->operand].dtype, 1);
            else
                gather(launch, step->operand, at, out);
            values[i] = out;
            break;
        case EMIT:
            out = lk_element(launch->buffers[in[1].step.operand], compute, start);
            /* fall through */
        case COMPUTE:
            launch->loops->formulas[step->op](
                count, out,
                (const void *[]){values[step->args[0]], values[step->args[1]],
                                 values[step->args[2]], values[step->args[3]]});
            values[i] = out;
            break;
        case WRITE: {
            lk_dtype stored = map->operands[step->operand].dtype;
            out = lk_element(launch->buffers[step->operand], stored, start);
            if (stored == compute)
                memmove(out, values[step->args[0]], (size_t)(count * lk_dtype_size(compute)));
            else
                convert(launch, count, out, stored, values[step->args[0]], compute, 1);
            break;
        }
        default:
            break;
        }
    }
}

/* Tasks may raise the flag at once. */
static void check(const lk_launch *launch, int64_t count, const void *values[])
{
    const map_kernel *map = launch->kernel;
    if (launch->loops->any_non_finite(count, values[map->program[map->count - 1].step.args[0]], 1))
        __atomic_store((double *)launch->buffers[map->flag], &(double){1}, __ATOMIC_RELAXED);
}

static lk_status run_tiles(const lk_launch *launch, int64_t task, void *scratch)
{
    const map_kernel *map = launch->kernel;
    const void *values[LK_MAP_MAX_STEPS] = {0};
    for (int i = 0; i < map->count; i++) {
        if (map->program[i].action == HOLD) {
            void *reg = (char *)scratch + map->program[i].reg * map->tile_bytes;
            hold(launch, &map->program[i], reg);
            values[i] = reg;
        }
    }
    int64_t end = lk_min(map->tiles, (task + 1) * map->tiles_per_task);
    for (int64_t t = task * map->tiles_per_task; t < end; t++) {
        tile at = {t / map->tiles_across * map->tile_rows, t % map->tiles_across * map->tile_width};
        at.rows = lk_min(map->tile_rows, map->rows - at.row);
        at.width = lk_min(map->tile_width, map->width - at.column);
        run_tile(launch, at, scratch, values);
        if (map->flag)
            check(launch, at.rows * at.width, values);
    }
    return LK_OK;
}

static void plan_load(const map_kernel *map, instruction *in)
{
    const lk_map_operand *operand = &map->operands[in->step.operand];
    int64_t inner = operand->strides[map->rank - 1], dense_stride = map->width;
    bool same_rows = true;
    in->dense = inner == 1;
    for (int axis = map->rank - 2; axis >= 0; dense_stride *= map->dims[axis--]) {
        in->dense = in->dense && operand->strides[axis] == dense_stride;
        same_rows = same_rows && operand->strides[axis] == 0;
    }
    if (operand->dtype == map->kernel.dtype && (in->dense || (inner == 1 && map->tile_rows == 1)))
        in->action = POINT;
    else
        in->action = same_rows && (inner == 0 || map->tiles_across == 1) ? HOLD : GATHER;
}

static void plan_actions(map_kernel *map)
{
    for (int i = 0; i < map->count; i++) {
        instruction *in = &map->program[i];
        if (in->step.op == LK_MAP_LOAD) {
            plan_load(map, in);
        } else if (in->step.op != LK_MAP_STORE) {
            in->action = in->step.op == LK_MAP_CONSTANT ? HOLD : COMPUTE;
        } else if (in->step.args[0] == i - 1 && in[-1].action == COMPUTE &&
                   map->operands[in->step.operand].dtype == map->kernel.dtype) {
            in[-1].action = EMIT;
            in->action = NOTHING;
        } else {
            in->action = WRITE;
        }
    }
}

/* Held values keep their registers; the others share the rest. Returns how many there are. */
static int plan_registers(map_kernel *map)
{
    int last_use[LK_MAP_MAX_STEPS] = {0}, busy_until[LK_MAP_MAX_STEPS] = {0}, used = 0;
    for (int i = 0; i < map->count; i++) {
        instruction *in = &map->program[i];
        for (int a = 0; a < lk_map_arity(in->step.op); a++)
            last_use[in->step.args[a]] = i;
        in->reg = in->action == HOLD ? used++ : NO_REGISTER;
    }
    for (int i = 0, held = used; i < map->count; i++) {
        instruction *in = &map->program[i];
        if (in->action != GATHER && in->action != COMPUTE)
            continue;
        for (in->reg = held; in->reg < used && busy_until[in->reg] > i;)
            in->reg++;
        used += in->reg == used;
        busy_until[in->reg] = last_use[i];
    }
    return used;
}

static int count_steps(const map_kernel *map, action wanted)
{
    int count = 0;
    for (int i = 0; i < map->count; i++)
        count += map->program[i].action == wanted;
    return count;
}

/* Returns how many registers it needs. */
static int plan_tiles(map_kernel *map, int64_t bytes, bool by_rows)
{
    int64_t capacity = bytes / lk_dtype_size(map->kernel.dtype);
    map->tile_bytes = bytes;
    map->tile_width = lk_min(map->width, capacity);
    map->tile_rows = by_rows ? 1 : lk_min(map->rows, capacity / map->tile_width);
    map->tiles_across = lk_ceil_div(map->width, map->tile_width);
    map->tiles = map->tiles_across * lk_ceil_div(map->rows, map->tile_rows);
    plan_actions(map);
    return plan_registers(map);
}

/* Whether rows are copied only to lie side by side in a tile. */
static bool copies_rows(const map_kernel *map)
{
    for (const instruction *in = map->program; in < map->program + map->count; in++)
        if (in->action == GATHER && map->operands[in->step.operand].dtype == map->kernel.dtype &&
            map->operands[in->step.operand].strides[map->rank - 1] == 1)
            return true;
    return false;
}

static void plan(const lk_kernel_desc *desc, map_kernel *map)
{
    int registers = plan_tiles(map, MAX_TILE_BYTES, false);
    int tiles_in_use = registers + count_steps(map, POINT) + count_steps(map, EMIT);
    bool is_crowded = tiles_in_use > NEAR_TILES && map->tiles_across > 1;
    registers = plan_tiles(map, MAX_TILE_BYTES / (is_crowded ? 2 : 1),
                           map->width >= WIDE_ROW && copies_rows(map));
    map->kernel.scratch_bytes = registers * map->tile_bytes;

    int64_t values = map->rows * map->width;
    int64_t work = lk_size_mul(values, 1 + count_steps(map, COMPUTE) / 2);
    int64_t tasks =
        lk_max(lk_ceil_div(values, TASK_VALUES), lk_min(FEW_TASKS, 2 * work / TASK_VALUES));
    if (lk_follows_rows(desc, values)) {
        tasks = lk_round_up(tasks, 2);
        work = LK_WORTH_SHARING;
    }
    map->tiles_per_task = lk_ceil_div(map->tiles, tasks);
    map->kernel.stages[0] =
        (lk_stage){run_tiles, lk_ceil_div(map->tiles, map->tiles_per_task), work};
}

lk_status lk_cpu_map(const lk_kernel_desc *desc, lk_kernel **out)
{
    lk_map source = desc->map;
    lk_map_collapse(&source);
    size_t program_bytes = (size_t)source.step_count * sizeof(instruction);
    size_t operand_bytes = (size_t)source.operand_count * sizeof(lk_map_operand);
    map_kernel *map = lk_alloc(1, sizeof *map + program_bytes + operand_bytes);
    if (!map)
        return LK_ERR_NOMEM;
    *out = &map->kernel;
    map->kernel.dtype = source.compute;
    map->kernel.guard = source.guarded ? source.operand_count + 1 : 0;
    map->flag = source.checked ? source.operand_count : 0;
    map->count = source.step_count;
    map->operands = memcpy(map->program + map->count, source.operands, operand_bytes);
    for (int i = 0; i < map->count; i++)
        map->program[i].step = source.steps[i];

    map->rank = source.rank;
    memcpy(map->dims, source.dims, sizeof map->dims);
    map->width = source.dims[source.rank - 1];
    map->rows = 1;
    for (int axis = 0; axis < source.rank - 1; axis++)
        map->rows *= source.dims[axis];
    plan(desc, map);
    return LK_OK;
}

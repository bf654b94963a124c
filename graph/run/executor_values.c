/* The way of values into an executor, and out. */
#include "graph/op.h"
#include "graph/parameter.h"
#include "graph/run/executor.h"

#include <inttypes.h>

static lk_status check_input(const lk_executor *e, lk_var input, const void *values)
{
    LK_TRY(lk_var_status(input));
    if (!e || !values)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_feed: the executor or the values are NULL");
    if (input->graph != e->graph || input->node->op != &lk_op_input)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not an input of the executor's graph",
                       lk_var_phrase(input).text);
    return LK_OK;
}

static lk_status keep(lk_executor *e, size_t port, const lk_value *value, bool sparse)
{
    lk_value *fed = &e->states[port].fed;
    lk_samples_clear(fed);
    fed->sparse = sparse;
    fed->shape = value->shape;
    LK_TRY(sparse ? lk_samples_add_sparse(fed, value, 0, value->rows)
                  : lk_executor_write(e, port, value));
    fed->rows = value->rows;
    for (size_t i = 0; i < value->sequence_ends.count; i++)
        LK_TRY(LK_PUSH(fed->sequence_ends, value->sequence_ends.items[i]));
    for (size_t i = 0; i < value->continues.count; i++)
        LK_TRY(LK_PUSH(fed->continues, value->continues.items[i]));
    e->given[port] = fed;
    return LK_OK;
}

lk_status lk_executor_feed_value(lk_executor *e, lk_var input, const lk_value *value)
{
    LK_TRY(check_input(e, input, value));
    lk_shape shape = input->type.shape;
    if (lk_has_free_axis(&shape) && shape.rank != value->shape.rank)
        return lk_fail(LK_ERR_SHAPE, "%s takes no samples of %s", lk_var_phrase(input).text,
                       lk_shape_text(&value->shape).text);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] < 0 ? value->shape.dims[i] : shape.dims[i];
    LK_TRY(lk_samples_check_fit(value, input->node->name, &shape, lk_var_is_sequence(input)));
    size_t port = lk_plan_find_leaf(e->plan, &(lk_port){.leaf = input->node});
    if (port == LK_NONE)
        return LK_OK;
    e->given[port] = NULL;
    e->fed_since_run = true;
    return keep(e, port, value, lk_input_is_sparse(input->node));
}

lk_status lk_executor_feed(lk_executor *e, lk_var input, const void *values, size_t bytes)
{
    LK_TRY(check_input(e, input, values));
    if (lk_has_free_axis(&input->type.shape))
        return lk_fail(LK_ERR_SHAPE, "%s has a free axis; use lk_executor_feed_value()",
                       lk_var_phrase(input).text);
    lk_value view = {input->type.dtype, input->type.shape, .borrowed = values};
    int64_t sample = lk_samples_row_bytes(&view);
    if (!bytes || bytes > (size_t)LK_TOO_LARGE || bytes % (size_t)sample)
        return lk_fail(LK_ERR_SHAPE,
                       "%s takes whole samples of %" PRId64 " bytes of %s, not %zu bytes",
                       lk_var_phrase(input).text, sample, lk_dtype_name(input->type.dtype), bytes);
    view.rows = (int64_t)bytes / sample;
    return lk_executor_feed_value(e, input, &view);
}

static lk_status check_output(const lk_executor *e, size_t index, const void *out)
{
    if (!e || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_executor_fetch: the executor or the values are NULL");
    size_t count = e->plan->output_count - 2 * e->plan->averages.count;
    if (index >= count)
        return lk_fail(LK_ERR_ARGUMENT, "there is no output %zu: the executor has %zu", index,
                       count);
    if (e->stage == LK_NOT_RUN)
        return lk_fail(LK_ERR_ARGUMENT, "there is nothing to fetch until a run has succeeded");
    if (index >= e->forward_outputs && e->stage != LK_BACKWARD_DONE)
        return lk_fail(LK_ERR_ARGUMENT,
                       "output %zu is a gradient; call lk_executor_backward() first", index);
    return LK_OK;
}

static lk_status read_port(const lk_executor *e, size_t index, lk_value *value)
{
    const lk_type *type = e->plan->ports.items[index].type;
    int64_t bytes = lk_type_bytes(type, lk_runner_sizes(e->runner));
    LK_TRY(lk_runner_outline(e->runner, type, value));
    LK_TRY(LK_RESERVE(value->owned, (size_t)bytes + 1));
    return lk_device_read(e->device, value->owned.items, e->memory[index], bytes);
}

static lk_status assign(lk_node *parameter, const lk_value *assigned)
{
    void *values;
    LK_TRY(lk_parameter_overwrite(parameter, &values));
    lk_samples_read(assigned, 0, 1, parameter->outputs[0].type.dtype, values);
    return LK_OK;
}

lk_status lk_executor_assign(lk_executor *e)
{
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < e->plan->averages.count; i++) {
        const lk_plan_average *assignment = &e->plan->averages.items[i];
        lk_value assigned = {0};
        status = read_port(e, assignment->weighted, &assigned);
        if (status == LK_OK)
            status = assign(assignment->state, &assigned);
        lk_samples_free(&assigned);
    }
    return status;
}

/* One sparse sample, of the whole matrix's shape. */
static lk_status place_rows(const lk_executor *e, size_t index, const lk_value *rows,
                            lk_value *whole)
{
    int64_t count, width = rows->shape.dims[0];
    const int64_t *touched = lk_runner_touched(e->runner, index, &count);
    *whole = (lk_value){rows->dtype, {2, {e->plan->ports.items[index].whole_rows, width}}, true};
    for (int64_t i = 0; i < count * width; i++)
        LK_TRY(LK_PUSH(whole->entries, (lk_link){touched[i / width] * width + i % width,
                                                 lk_value_get(rows->owned.items, rows->dtype, i)}));
    return lk_samples_end_row(whole);
}

lk_status lk_executor_value(lk_executor *e, size_t index, lk_value **out)
{
    if (out)
        *out = NULL;
    LK_TRY(check_output(e, index, out));
    lk_value *value, rows = {0};
    LK_TRY(LK_NEW(value, 1));
    bool partial = e->plan->ports.items[index].whole_rows;
    lk_status status = read_port(e, index, partial ? &rows : value);
    if (status == LK_OK && partial)
        status = place_rows(e, index, &rows, value);
    lk_samples_free(&rows);
    if (status == LK_OK)
        *out = value;
    else
        lk_value_destroy(value);
    return status;
}

lk_status lk_executor_fetch(lk_executor *e, size_t index, void *values, size_t bytes)
{
    LK_TRY(check_output(e, index, values));
    const lk_port *port = &e->plan->ports.items[index];
    lk_type whole = {port->type->dtype, 0, {2, {port->whole_rows, port->type->shape.dims[0]}}};
    int64_t size =
        lk_type_bytes(port->whole_rows ? &whole : port->type, lk_runner_sizes(e->runner));
    if (bytes != (size_t)size)
        return lk_fail(LK_ERR_SHAPE, "output %zu has %" PRId64 " bytes, not %zu", index, size,
                       bytes);
    if (!port->whole_rows)
        return lk_device_read(e->device, values, e->memory[index], size);
    lk_value *sparse;
    LK_TRY(lk_executor_value(e, index, &sparse));
    lk_status status = lk_value_to_array(sparse, values, bytes);
    lk_value_destroy(sparse);
    return status;
}

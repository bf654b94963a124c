#include "job/prediction.h"

#include "base/pulse.h"
#include "graph/run/executor.h"
#include "job/array_writer.h"
#include "job/table_writer.h"

typedef struct run {
    const lk_prediction *p;
    const lk_model_port *outputs;
    size_t output_count;
    lk_vars computed;      /* those that are not empty */
    lk_executor *executor; /* NULL if all are */
    int64_t minibatch;
    lk_array_writer *writers; /* on rank 0 */
    lk_table_writer *tables;  /* likewise */
    lk_bytes own, all;
} run;

/* How one output of one minibatch travels to rank 0. Its lengths and its values follow. */
typedef struct parcel {
    int64_t rows, sequences;
    lk_shape shape;
} parcel;

/* Whether a value depends on other sequences than its own, or on the run before. */
static lk_status couples_sequences(const run *r, bool *couples)
{
    const lk_graph *graph = r->computed.items[0]->graph;
    size_t *uses;
    LK_TRY(lk_graph_count_uses(graph, r->computed.items, r->computed.count, &uses));
    *couples = r->executor->plan->averages.count;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        bool has_rows = false;
        for (size_t i = 0; i < node->input_count; i++)
            has_rows = has_rows || node->inputs[i]->type.rows;
        if (lk_node_is_live(node, uses) && node->input_count)
            *couples = *couples || has_rows != (node->outputs[0].type.rows != 0);
    }
    for (size_t i = 0; i < r->computed.count; i++) {
        const lk_type *type = &r->computed.items[i]->type;
        *couples = *couples || !type->rows || lk_has_free_axis(&type->shape);
    }
    free(uses);
    return LK_OK;
}

static lk_status compile(run *r)
{
    bool couples = true;
    for (size_t i = 0; i < r->output_count; i++)
        if (r->outputs[i].var)
            LK_TRY(LK_PUSH(r->computed, r->outputs[i].var));
    if (r->computed.count) {
        LK_TRY(lk_executor_create_on(r->p->device, r->computed.items, r->computed.count,
                                     &r->executor));
        LK_TRY(couples_sequences(r, &couples));
    }
    r->minibatch = couples ? r->p->count : r->p->minibatch;
    return LK_OK;
}

static lk_status open_files(run *r)
{
    LK_TRY(lk_folder_create(r->p->folder));
    LK_TRY(LK_NEW(r->tables, r->output_count));
    LK_TRY(LK_NEW(r->writers, r->output_count));
    for (size_t i = 0; i < r->output_count; i++) {
        const lk_model_port *port = &r->outputs[i];
        r->writers[i] = (lk_array_writer){port->type, port->whole, lk_var_is_sequence(port->var),
                                          .sample = port->shape};
        LK_TRY(lk_array_writer_open(&r->writers[i], r->p->folder,
                                    lk_phrase_of("output_%zu.npy", i).text));
        LK_TRY(lk_table_writer_open(&r->tables[i], port->var, r->p->folder,
                                    lk_phrase_of("output_%zu.csv", i).text));
    }
    return LK_OK;
}

static lk_status pack(const lk_value *value, lk_bytes *bytes)
{
    parcel head = {value->rows, (int64_t)value->sequence_ends.count, value->shape};
    LK_TRY(lk_bytes_append(bytes, &head, sizeof head));
    for (int64_t i = 0; i < head.sequences; i++)
        LK_TRY(lk_bytes_append(bytes, &(int64_t){lk_samples_length(value, i)}, sizeof(int64_t)));
    return lk_bytes_append(bytes, lk_samples_row(value, 0),
                           (size_t)(value->rows * lk_samples_row_bytes(value)));
}

static lk_status compute(run *r, int64_t first)
{
    const lk_prediction *p = r->p;
    r->own.count = 0;
    if (p->stop && atomic_load(p->stop))
        return lk_fail(LK_INTERRUPTED, "stopped while predicting; run the same command again");
    if (first >= p->count || !r->executor)
        return LK_OK;
    LK_TRY(p->feed(p->source, r->executor, first, lk_min(r->minibatch, p->count - first)));
    r->executor->runs = first / r->minibatch; /* which keys the random ops */
    LK_TRY(lk_executor_run(r->executor));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < r->computed.count; i++) {
        lk_value *value;
        status = lk_executor_value(r->executor, i, &value);
        if (status == LK_OK)
            status = pack(value, &r->own);
        lk_value_destroy(value);
    }
    lk_pulse();
    return status;
}

static lk_status unpack(const char **at, lk_dtype dtype, lk_array_writer *writer,
                        lk_table_writer *table)
{
    parcel head;
    memcpy(&head, *at, sizeof head);
    *at += sizeof head;
    for (int64_t i = 0, length; i < head.sequences; i++, *at += sizeof length) {
        memcpy(&length, *at, sizeof length);
        LK_TRY(LK_PUSH(writer->lengths, length));
    }
    const char *values = *at;
    LK_TRY(lk_table_writer_add(table, &values, head.rows, writer->lengths.items));
    LK_TRY(lk_array_writer_add(writer, dtype, &head.shape, values, head.rows));
    *at += head.rows * lk_shape_count(&head.shape) * lk_dtype_size(dtype);
    return LK_OK;
}

static lk_status store(run *r)
{
    for (const char *at = r->all.items; r->all.count && at < r->all.items + r->all.count;)
        for (size_t i = 0; i < r->output_count; i++)
            if (r->outputs[i].var)
                LK_TRY(unpack(&at, r->outputs[i].var->type.dtype, &r->writers[i], &r->tables[i]));
    r->all.count = 0;
    return LK_OK;
}

static lk_status predict(run *r)
{
    lk_comm *comm = r->p->comm;
    int64_t rank = lk_comm_rank(comm);
    lk_status status = compile(r);
    LK_TRY(lk_comm_agree(comm, status == LK_OK && !rank ? open_files(r) : status));
    r->minibatch = lk_min(r->minibatch, r->p->count);
    for (int64_t first = 0; first < r->p->count; first += r->minibatch * lk_comm_size(comm)) {
        LK_TRY(lk_comm_agree(comm, compute(r, first + rank * r->minibatch)));
        LK_TRY(lk_comm_gather(comm, &r->own, &r->all));
        LK_TRY(lk_comm_agree(comm, store(r)));
    }
    return LK_OK;
}

static lk_status write_lengths(const run *r, size_t output)
{
    const lk_array_writer *of = &r->writers[output];
    lk_array_writer writer = {"int64"};
    lk_status status =
        lk_array_writer_open(&writer, r->p->folder, lk_phrase_of("lengths_%zu.npy", output).text);
    if (status == LK_OK)
        status = lk_array_writer_add(&writer, LK_INT64, &(lk_shape){0}, of->lengths.items,
                                     (int64_t)of->lengths.count);
    return lk_array_writer_close(&writer, status);
}

lk_status lk_prediction_run(const lk_prediction *p)
{
    run r = {p, p->signature->outputs.items, p->signature->outputs.count};
    lk_phase outer = lk_phase_begin("predicting");
    lk_status ran = predict(&r), status = ran;
    for (size_t i = 0; r.writers && i < r.output_count; i++) {
        if (status == LK_OK && r.writers[i].has_steps)
            status = write_lengths(&r, i);
        status = lk_array_writer_close(&r.writers[i], status);
        status = lk_table_writer_close(&r.tables[i], status);
    }
    lk_executor_destroy(r.executor);
    free(r.computed.items);
    free(r.writers);
    free(r.tables);
    free(r.own.items);
    free(r.all.items);
    if (ran == LK_OK)
        status = lk_comm_agree(p->comm, status);
    lk_phase_end(outer);
    return status;
}

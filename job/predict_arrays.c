/* Predicting from npy files. */
#include "base/options.h"
#include "base/pulse.h"
#include "comm/devices.h"
#include "job/input_array.h"
#include "job/prediction.h"
#include "job/stored_model.h"
#include "lockstep/tools.h"

#include <inttypes.h>

static const lk_option options_table[] = {
    {"inputs", LK_OPTION_MAP, "{}", "an npy file for each name or position"},
    LK_PREDICTION_OPTIONS,
    {"device", LK_OPTION_WORD, "auto", "where to compute", LK_DEVICE_WORDS},
    {"threads", LK_OPTION_COUNT, "auto", "of each rank; by default its cores", "auto"},
    {0},
};

typedef struct predictor {
    lk_prediction prediction;
    lk_attr *options;
    LK_LIST(lk_input_array) arrays;
    LK_LIST(lk_given_input) given;
    lk_names wanted;
    lk_graph *model;
    lk_signature signature;
} predictor;

static lk_status open_arrays(predictor *p, const char *options)
{
    LK_TRY(lk_options_read(options, options_table, "a prediction", &p->options));
    LK_TRY(lk_names_list(lk_attr_get(p->options, "outputs"), &p->wanted));
    const lk_attr *inputs = lk_attr_get(p->options, "inputs");
    for (size_t i = 0; i < inputs->children.count; i++) {
        const lk_attr *input = inputs->children.items[i];
        if (!input->text || input->kind == LK_ATTR_NULL)
            return lk_fail(LK_ERR_ARGUMENT, "the input '%s' needs the path of a file", input->key);
        LK_TRY(LK_PUSH(p->arrays, (lk_input_array){0}));
        LK_TRY(lk_input_array_open(&p->arrays.items[i], input->key, input->text));
        LK_TRY(LK_PUSH(p->given, p->arrays.items[i].given));
    }
    return LK_OK;
}

static lk_status check_same_arrays(const predictor *p)
{
    lk_comm *comm = p->prediction.comm;
    uint64_t own = 0;
    for (size_t i = 0; lk_comm_size(comm) > 1 && i < p->arrays.count; i++) {
        const lk_input_array *a = &p->arrays.items[i];
        own = lk_hash(own, a->given.values,
                      (size_t)(lk_shape_count(&a->given.shape) * lk_dtype_size(a->given.dtype)));
    }
    uint64_t first = own;
    LK_TRY(lk_comm_broadcast_value(comm, &first, sizeof first));
    return lk_comm_agree(comm, own == first
                                   ? LK_OK
                                   : lk_fail(LK_ERR_MISMATCH,
                                             "the inputs on host %s differ from rank 0's; give "
                                             "every host the same files",
                                             lk_comm_host(comm, lk_comm_rank(comm))));
}

/* Leaves `*found` NULL if there is none. */
static lk_status array_for(const predictor *p, const lk_model_port *port, lk_input_array **found)
{
    *found = NULL;
    for (size_t i = 0; i < p->arrays.count; i++) {
        const lk_model_port *own;
        LK_TRY(lk_signature_input(&p->signature, p->given.items[i].name, &own));
        if (own == port && *found)
            return lk_fail(LK_ERR_ARGUMENT, "the input '%s' is given twice", port->name);
        *found = own == port ? &p->arrays.items[i] : *found;
    }
    return LK_OK;
}

static lk_status bind_arrays(predictor *p)
{
    const lk_input_array *first = NULL;
    LK_TRY(lk_signature_read(p->model, &p->wanted, &p->signature));
    for (size_t i = 0; i < p->signature.inputs.count; i++) {
        const lk_model_port *port = &p->signature.inputs.items[i];
        lk_input_array *array;
        LK_TRY(array_for(p, port, &array));
        if (!port->var)
            continue;
        if (!array)
            return lk_fail(LK_ERR_ARGUMENT, "the input '%s' %s needs an array, as %s=FILE.npy",
                           port->name, lk_port_shape_text(port).text, port->name);
        LK_TRY(lk_input_array_bind(array, port));
        if (first && array->count != first->count)
            return lk_fail(LK_ERR_SHAPE, "%s has a batch of %" PRId64 ", but %s of %" PRId64,
                           first->path, first->count, array->path, array->count);
        first = array;
    }
    p->prediction.count = first ? first->count : 1;
    return LK_OK;
}

static lk_status feed(void *source, lk_executor *executor, int64_t first, int64_t count)
{
    const predictor *p = source;
    for (size_t i = 0; i < p->arrays.count; i++)
        if (p->arrays.items[i].input)
            LK_TRY(lk_input_array_feed(&p->arrays.items[i], executor, first, count));
    return LK_OK;
}

static lk_status predict(predictor *p, const char *model, const char *options, lk_log log)
{
    lk_comm *comm = p->prediction.comm;
    LK_TRY(lk_comm_agree(comm, open_arrays(p, options)));
    LK_TRY(check_same_arrays(p));
    lk_import import = {.given = p->given.items,
                        .given_count = p->given.count,
                        .wanted = p->wanted.items,
                        .wanted_count = p->wanted.count,
                        .log = log};
    LK_TRY(lk_stored_model_share(comm, model, import, &p->model));
    LK_TRY(lk_comm_agree(comm, bind_arrays(p)));
    lk_device_request request = {
        .kind = lk_get_text(p->options, "device"),
        .threads = lk_text_is(p->options, "threads", "auto")
                       ? lk_comm_placement(comm).cores
                       : (int)lk_min(lk_get_int(p->options, "threads"), LK_MAX_THREADS)};
    LK_TRY(lk_comm_open_device(comm, request, &p->prediction.device));
    p->prediction.minibatch = lk_get_int(p->options, "minibatch");
    return lk_prediction_run(&p->prediction);
}

lk_status lk_predict(lk_comm *comm, const char *model, const char *folder, const char *options,
                     lk_log_fn *log, void *user)
{
    if (!comm || !model || !folder)
        return lk_fail(LK_ERR_ARGUMENT, "lk_predict: comm, the model or the folder is NULL");
    predictor p = {{comm, .signature = &p.signature, .folder = folder, .feed = feed, .source = &p}};
    lk_phase outer = lk_phase_begin("reading the model and its inputs");
    lk_status status = predict(&p, model, options, (lk_log){log, user});
    lk_phase_end(outer);
    for (size_t i = 0; i < p.arrays.count; i++)
        lk_input_array_close(&p.arrays.items[i]);
    lk_device_close(p.prediction.device);
    lk_signature_free(&p.signature);
    lk_graph_destroy(p.model);
    lk_attr_free(p.options);
    free(p.arrays.items);
    free(p.given.items);
    free(p.wanted.items);
    return status;
}

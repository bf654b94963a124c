#include "job/data.h"

#include "base/hash.h"
#include "graph/op.h"
#include "job/legends.h"
#include "readers/formats.h"
#include "readers/summary.h"
#include "train/feed.h"

#include <inttypes.h>
#include <sched.h>

static const lk_option split_option[] = {
    {"split", LK_OPTION_WORD, "train", "which it is", "train validation test"},
    {0},
};

static lk_status find_field(const lk_data *data, lk_var input, size_t *index)
{
    LK_TRY(lk_var_status(input));
    for (*index = 0; input->graph == data->graph && *index < data->fields.count; ++*index)
        if (data->fields.items[*index].name == input->node->name)
            return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "%s is none of the data's inputs", lk_var_phrase(input).text);
}

static lk_status set_up(lk_data *data, const lk_var inputs[], size_t count, const char *options)
{
    LK_TRY(lk_vars_check(inputs, count));
    data->graph = inputs[0]->graph;
    for (size_t i = 0, earlier; i < count; i++) {
        if (inputs[i]->node->op != &lk_op_input || find_field(data, inputs[i], &earlier) == LK_OK)
            return lk_fail(LK_ERR_ARGUMENT, "variable %zu is no input, or comes twice", i);
        LK_TRY(lk_check_fixed(inputs[i]));
        LK_TRY(LK_PUSH(data->fields, lk_field_of(inputs[i])));
    }
    LK_TRY(LK_NEW(data->given, count));
    LK_TRY(lk_options_parse(options, &data->settings));
    LK_TRY(lk_options_check_all(data->settings,
                                (const lk_option *const[]){split_option, lk_reading_options, NULL},
                                "data"));
    LK_TRY(lk_threads_check(data->settings));
    return (data->sources = lk_attr_new(LK_ATTR_LIST)) ? LK_OK : LK_ERR_NOMEM;
}

static lk_status hand_over(lk_status status, lk_data **out)
{
    if (status != LK_OK) {
        lk_data_destroy(*out);
        *out = NULL;
    }
    return status;
}

lk_status lk_data_create(const lk_var inputs[], size_t count, const char *options, lk_data **out)
{
    if (out)
        *out = NULL;
    if (!inputs || !count || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_data_create: there are no inputs, or out is NULL");
    LK_TRY(LK_NEW(*out, 1));
    return hand_over(set_up(*out, inputs, count, options), out);
}

void lk_data_destroy(lk_data *data)
{
    if (!data)
        return;
    lk_fetcher_free(&data->fetcher);
    lk_dataset_close(data->dataset);
    for (size_t i = 0; i < data->callbacks.count; i++) {
        free((void *)data->callbacks.items[i]->fields.items);
        free(data->callbacks.items[i]);
    }
    lk_attr_free(data->settings);
    lk_attr_free(data->sources);
    free((void *)data->callbacks.items);
    free(data->fields.items);
    free(data->given);
    free(data->summary.items);
    free(data);
}

void lk_data_set_log(lk_data *data, lk_log_fn *log, void *user)
{
    if (data)
        data->log = (lk_log){log, user};
}

static lk_status check_closed(const lk_data *data, const char *call)
{
    if (data && !data->dataset)
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "%s: the data are %s", call, data ? "open already" : "NULL");
}

lk_status lk_data_check_open(const lk_data *data, const char *call)
{
    if (data && data->dataset)
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "%s: the data %s", call,
                   data ? "need lk_data_open() first" : "are NULL");
}

lk_status lk_data_add_source(lk_data *data, const char *options)
{
    lk_attr *source;
    LK_TRY(check_closed(data, __func__));
    LK_TRY(lk_options_parse(options, &source));
    lk_status status = lk_sources_check(source);
    if (status == LK_OK)
        return lk_attr_append(data->sources, source);
    lk_attr_free(source);
    return status;
}

static lk_status find_unfed(const lk_data *data, lk_var input, size_t *index)
{
    LK_TRY(find_field(data, input, index));
    if (!data->given[*index].format)
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "the input '%s' already has a source", input->node->name);
}

lk_status lk_data_add_value(lk_data *data, lk_var input, const lk_value *value)
{
    size_t index;
    LK_TRY(check_closed(data, __func__));
    LK_TRY(find_unfed(data, input, &index));
    if (!value)
        return lk_fail(LK_ERR_ARGUMENT, "the value for '%s' is NULL", input->node->name);
    data->given[index] = (lk_given_source){&lk_format_value, value};
    return LK_OK;
}

static lk_status connect(lk_data *data, const lk_var inputs[], size_t count,
                         lk_callback_source *source)
{
    for (size_t i = 0, index; i < count; i++) {
        LK_TRY(find_unfed(data, inputs[i], &index));
        LK_TRY(LK_PUSH(source->fields, &data->fields.items[index]));
        data->given[index] = (lk_given_source){&lk_format_callback, source};
    }
    return LK_OK;
}

lk_status lk_data_add_callback(lk_data *data, const lk_var inputs[], size_t count,
                               const lk_data_callback *callback)
{
    LK_TRY(check_closed(data, __func__));
    if (!inputs || !count || !callback || callback->size != sizeof *callback || !callback->read ||
        callback->count < 1)
        return lk_fail(LK_ERR_ARGUMENT, "a callback needs inputs, its `size`, a `read`, and a "
                                        "`count` of 1 or more");
    lk_callback_source *source;
    LK_TRY(LK_RESERVE(data->callbacks, data->callbacks.count + 1));
    LK_TRY(LK_NEW(source, 1));
    data->callbacks.items[data->callbacks.count++] = source;
    source->callback = *callback;
    source->version = lk_random_key(0, "version", callback->version ? callback->version : "");
    lk_status status = connect(data, inputs, count, source);
    for (size_t i = 0; status != LK_OK && i < data->fields.count; i++)
        if (data->given[i].state == source)
            data->given[i] = (lk_given_source){0};
    return status;
}

static int usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

lk_status lk_data_open(lk_data *data, const lk_data *training)
{
    LK_TRY(check_closed(data, __func__));
    if (training)
        LK_TRY(lk_data_check_open(training, __func__));
    lk_dataset_desc desc = {
        .split = lk_get_text(data->settings, "split"),
        .sources = data->sources,
        .given = data->given,
        .settings = data->settings,
        .legend = training ? lk_facts_of(training->dataset)->legend : lk_model_legend(data->graph),
        .fields = data->fields.items,
        .field_count = data->fields.count,
        .seed = data->graph->seed,
        .cores = usable_cores(),
        .log = &data->log,
    };
    lk_status status = lk_dataset_open(&desc, &data->dataset);
    if (status != LK_OK) {
        lk_dataset_close(data->dataset);
        data->dataset = NULL;
    }
    return status;
}

lk_status lk_data_hold_out(lk_data *data, double share, lk_data **out)
{
    if (out)
        *out = NULL;
    LK_TRY(lk_data_check_open(data, __func__));
    if (!out || data->is_divided || !(share > 0 && share < 1))
        return lk_fail(LK_ERR_ARGUMENT, "lk_data_hold_out takes a share between 0 and 1, once, and "
                                        "before a session has the data");
    LK_TRY(LK_NEW(*out, 1));
    **out = (lk_data){data->graph, .is_divided = true};
    lk_fetcher_free(&data->fetcher);
    data->fetcher = (lk_fetcher){0};
    LK_TRY(hand_over(lk_dataset_hold_out(data->dataset, share, &(*out)->dataset), out));
    data->is_divided = true;
    return LK_OK;
}

int64_t lk_data_count(const lk_data *data)
{
    return data && data->dataset ? lk_facts_of(data->dataset)->sequences : 0;
}

static lk_status fetch(lk_data *data, int64_t epoch, int64_t first, int64_t count)
{
    const lk_dataset_facts *facts = lk_facts_of(data->dataset);
    if (epoch < LK_UNSHUFFLED || first < 0 || count < 1 || count > facts->sequences - first)
        return lk_fail(LK_ERR_ARGUMENT,
                       "cannot read %" PRId64 " sequences from place %" PRId64 " of epoch %" PRId64
                       "; the data have %" PRId64,
                       count, first, epoch, facts->sequences);
    data->fetcher.data = data->dataset;
    data->fetcher.order =
        lk_order_of(facts->sequences, epoch >= 0, data->graph->seed, lk_max(epoch, 0));
    data->fetcher.order.window = facts->window;
    return lk_fetch(&data->fetcher, first, count);
}

lk_status lk_data_read(lk_data *data, int64_t epoch, int64_t first, int64_t count,
                       lk_value *values[])
{
    LK_TRY(lk_data_check_open(data, __func__));
    if (!values)
        return lk_fail(LK_ERR_ARGUMENT, "lk_data_read: values is NULL");
    size_t fields = lk_facts_of(data->dataset)->field_count;
    lk_status status = fetch(data, epoch, first, count);
    for (size_t i = 0; i < fields; i++) {
        values[i] = NULL;
        if (status == LK_OK && (status = LK_NEW(values[i], 1)) == LK_OK) {
            *values[i] = data->fetcher.values[i];
            data->fetcher.values[i] = (lk_value){0};
        }
    }
    for (size_t i = 0; status != LK_OK && i < fields; i++) {
        lk_value_destroy(values[i]);
        values[i] = NULL;
    }
    return status;
}

lk_status lk_data_summary(lk_data *data, const char **json)
{
    LK_TRY(lk_data_check_open(data, __func__));
    if (!json)
        return lk_fail(LK_ERR_ARGUMENT, "lk_data_summary: json is NULL");
    data->summary.count = 0;
    lk_status status = lk_dataset_summarize(data->dataset, INT64_MAX, &data->summary);
    *json = status == LK_OK ? data->summary.items : NULL;
    return status;
}

/* Opening a dataset: which source feeds which input. */
#include "base/file.h"
#include "base/hash.h"
#include "readers/formats.h"
#include "readers/given.h"
#include "readers/joined.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define NO_SOURCE SIZE_MAX

int lk_dataset_field(const lk_dataset *dataset, const char *name)
{
    int index = (int)dataset->facts.field_count - 1;
    while (index >= 0 && strcmp(dataset->facts.fields[index].name, name) != 0)
        index--;
    return index;
}

static lk_status assign(lk_dataset *dataset, const lk_dataset_desc *desc, const char *name,
                        const char *place, size_t source)
{
    int index = lk_dataset_field(dataset, name);
    if (index < 0 && desc->is_partial)
        return LK_OK;
    if (index < 0) {
        lk_hint hint = {.wrong = name};
        for (size_t i = 0; i < desc->field_count; i++)
            lk_hint_offer(&hint, desc->fields[i].name);
        return lk_fail_at(LK_ERR_ARGUMENT, place, "unknown input '%s'; %s", name,
                          lk_hint_text(&hint).text);
    }
    if (dataset->origins[index].source != NO_SOURCE || (desc->given && desc->given[index].format))
        return lk_fail_at(LK_ERR_ARGUMENT, place,
                          "the input '%s' already has a source in this split; give each input one",
                          name);
    dataset->origins[index].source = source;
    return LK_OK;
}

static lk_status assign_named(lk_dataset *dataset, const lk_dataset_desc *desc, size_t number,
                              bool *names_any)
{
    const lk_source *source = &dataset->indexes[number].source;
    *names_any = false;
    for (size_t i = 0; i < LK_COUNT(source->format->feeds) && source->format->feeds[i]; i++) {
        const lk_attr *named = lk_attr_get(source->options, source->format->feeds[i]);
        *names_any = *names_any || named;
        if (named && named->kind != LK_ATTR_MAP)
            LK_TRY(assign(dataset, desc, named->text, named->place, number));
        for (size_t k = 0; named && k < named->children.count; k++)
            LK_TRY(assign(dataset, desc, named->children.items[k]->key,
                          named->children.items[k]->place, number));
    }
    return LK_OK;
}

static lk_status add_listed(lk_dataset *dataset, const lk_dataset_desc *desc, size_t *rest)
{
    for (size_t i = 0; i < lk_attr_count(desc->sources); i++) {
        lk_source *source = &dataset->indexes[dataset->index_count++].source;
        bool names_any;
        source->options = lk_attr_item(desc->sources, i);
        LK_TRY(lk_format_of(source->options, &source->format));
        LK_TRY(assign_named(dataset, desc, i, &names_any));
        if (!names_any && *rest != NO_SOURCE)
            return lk_fail_at(
                LK_ERR_ARGUMENT, source->options->place,
                "a second %s source has no input left to feed; remove it%s", source->format->name,
                source->format->feeds[0]
                    ? lk_phrase_of(", or give each its '%s'", source->format->feeds[0]).text
                    : "");
        *rest = names_any ? *rest : i;
    }
    return LK_OK;
}

static size_t add_given(lk_dataset *dataset, lk_given_source given)
{
    size_t number = 0;
    while (number < dataset->index_count && dataset->indexes[number].source.state != given.state)
        number++;
    if (number == dataset->index_count)
        dataset->indexes[dataset->index_count++].source =
            (lk_source){given.format, .state = (void *)given.state};
    return number;
}

static lk_status assign_sources(lk_dataset *dataset, const lk_dataset_desc *desc)
{
    size_t rest = NO_SOURCE;
    for (size_t i = 0; i < desc->field_count; i++)
        dataset->origins[i].source = NO_SOURCE;
    LK_TRY(add_listed(dataset, desc, &rest));
    for (size_t i = 0; i < desc->field_count; i++) {
        size_t *source = &dataset->origins[i].source;
        if (desc->given && desc->given[i].format)
            *source = add_given(dataset, desc->given[i]);
        if (*source == NO_SOURCE && (*source = rest) == NO_SOURCE)
            return lk_fail_at(LK_ERR_ARGUMENT, desc->sources ? desc->sources->place : NULL,
                              "no source in data.%s feeds the input '%s'; add one with input: %s, "
                              "or list it under a source's 'fields'",
                              desc->split, desc->fields[i].name, desc->fields[i].name);
    }
    return LK_OK;
}

/* Gives the sources their fields, and drops those that have none. */
static lk_status deal_fields(lk_dataset *dataset)
{
    size_t kept = 0, slot = 0, listed = dataset->index_count;
    lk_status status = LK_OK;
    for (size_t number = 0; status == LK_OK && number < listed; number++) {
        lk_source source = dataset->indexes[number].source;
        status = LK_NEW(source.fields, dataset->facts.field_count);
        for (size_t i = 0; status == LK_OK && i < dataset->facts.field_count; i++) {
            if (dataset->origins[i].source != number)
                continue;
            dataset->origins[i] = (lk_origin){kept, source.field_count, slot++};
            source.fields[source.field_count++] = &dataset->facts.fields[i];
        }
        if (source.field_count)
            dataset->indexes[kept++].source = source;
        else
            free((void *)source.fields);
    }
    dataset->index_count = kept;
    return status;
}

static lk_status open_source(lk_dataset *dataset, const lk_dataset_desc *desc, lk_index *index)
{
    lk_source *source = &index->source;
    const char *root = lk_get_text(desc->settings, "root");
    const char *path = lk_get_text(source->options, "path");
    source->root = root ? root : ".";
    source->key = lk_hash(desc->seed, desc->split, strlen(desc->split));
    source->log = desc->log;
    if (path && !(source->path = lk_path_join(source->root, path)))
        return LK_ERR_NOMEM;
    index->max_errors =
        lk_get_int(lk_attr_get(source->options, "max_errors") ? source->options : desc->settings,
                   "max_errors");
    index->wants_keys = dataset->index_count > 1;
    LK_TRY(lk_index_open(index, desc->legend));
    for (size_t i = 0; source->legend && i < source->legend->children.count; i++) {
        const lk_attr *entry = source->legend->children.items[i];
        if (!dataset->facts.legend && !(dataset->facts.legend = lk_attr_new(LK_ATTR_MAP)))
            return LK_ERR_NOMEM;
        LK_TRY(lk_attr_put(dataset->facts.legend, entry->key, lk_attr_copy(entry)));
    }
    return LK_OK;
}

static int threads_for(const lk_dataset *dataset, int cores)
{
    bool is_worth_it = false;
    for (size_t i = 0; i < dataset->index_count; i++) {
        const lk_source *source = &dataset->indexes[i].source;
        if (source->is_serial)
            return 0;
        is_worth_it = is_worth_it || source->is_costly ||
                      (source->blob && !lk_blob_is_in_memory(source->blob));
    }
    if (lk_attr_get(dataset->settings, "threads"))
        return (int)lk_get_int(dataset->settings, "threads");
    return is_worth_it ? cores : 0;
}

void lk_dataset_use_cores(lk_dataset *dataset, int cores)
{
    dataset->facts.threads = threads_for(dataset, cores);
}

static lk_status in_split(lk_status status, const lk_dataset_desc *desc, const lk_attr *source)
{
    if (status == LK_OK || !source)
        return status;
    return lk_fail_context_at(status,
                              lk_place_of(source, lk_attr_get(source, "path") ? "path" : "count"),
                              "data.%s", desc->split);
}

lk_status lk_dataset_open(const lk_dataset_desc *desc, lk_dataset **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_dataset *dataset = *out;
    *dataset = (lk_dataset){{desc->fields, desc->field_count},
                            .augments = strcmp(desc->split, "train") == 0 && !desc->is_partial,
                            .seed = desc->seed,
                            .settings = desc->settings};
    if (!desc->field_count)
        return lk_fail(LK_ERR_ARGUMENT, "the data have no inputs to feed");
    LK_TRY(LK_NEW(dataset->origins, desc->field_count));
    LK_TRY(LK_NEW(dataset->indexes, lk_attr_count(desc->sources) + desc->field_count));
    LK_TRY(assign_sources(dataset, desc));
    LK_TRY(deal_fields(dataset));
    lk_index *end = dataset->indexes + dataset->index_count;
    for (lk_index *index = dataset->indexes; index < end; index++)
        LK_TRY(in_split(open_source(dataset, desc, index), desc, index->source.options));
    lk_dataset_use_cores(dataset, desc->cores);
    LK_TRY(in_split(lk_dataset_join(dataset, desc->log), desc, end[-1].source.options));
    if (dataset->facts.skipped)
        lk_say(desc->log, "warning: data.%s: %s bad %s skipped", desc->split,
               lk_count_text(dataset->facts.skipped).text,
               dataset->facts.skipped > 1 ? "records are" : "record is");
    return LK_OK;
}

lk_status lk_dataset_of_values(const lk_field fields[], const lk_value *const values[],
                               size_t count, lk_dataset **out)
{
    lk_given_source *given;
    LK_TRY(LK_NEW(given, count));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < count; i++) {
        given[i] = (lk_given_source){&lk_format_value, values[i]};
        if (!values[i])
            status = lk_fail(LK_ERR_ARGUMENT, "the value for '%s' is NULL", fields[i].name);
    }
    if (status == LK_OK)
        status = lk_dataset_open(
            &(lk_dataset_desc){"", .given = given, .fields = fields, .field_count = count}, out);
    free(given);
    return status;
}

lk_status lk_dataset_hold_out(lk_dataset *dataset, double share, lk_dataset **out)
{
    int64_t count = llround(share * (double)dataset->records);
    if (count < 1 || count >= dataset->records)
        return lk_fail(LK_ERR_ARGUMENT, "a share of %s of %s records leaves none to %s",
                       lk_real_text(share).text, lk_count_text(dataset->records).text,
                       count < 1 ? "validate on" : "train on");
    LK_TRY(LK_NEW(*out, 1));
    **out = (lk_dataset){dataset->facts,   dataset->indexes,    dataset->index_count,
                         dataset->origins, .is_held_out = true, .seed = dataset->seed,
                         dataset->settings};
    (*out)->facts.skipped = 0;
    return lk_dataset_divide(dataset, count, *out);
}

void lk_dataset_close(lk_dataset *dataset)
{
    if (!dataset)
        return;
    if (!dataset->is_held_out) {
        for (size_t i = 0; i < dataset->index_count; i++)
            lk_index_close(&dataset->indexes[i]);
        free(dataset->indexes);
        free(dataset->origins);
        lk_attr_free(dataset->facts.legend);
    }
    lk_packed_free(&dataset->selection);
    free(dataset->frame_ends.items);
    free(dataset);
}

lk_status lk_dataset_truncate(lk_dataset *dataset, int64_t steps)
{
    const char *axis = NULL;
    if (steps == dataset->facts.truncation)
        return LK_OK;
    for (size_t i = 0; i < dataset->facts.field_count; i++) {
        const char *own = dataset->facts.fields[i].axis;
        if (own && axis && strcmp(own, axis) != 0)
            return lk_fail(LK_ERR_ARGUMENT,
                           "truncation cuts one sequence axis, but the inputs have '%s' and '%s'",
                           axis, own);
        axis = own ? own : axis;
    }
    if (!axis)
        return lk_fail(LK_ERR_ARGUMENT, "truncation cuts sequences, but no input is one");
    dataset->facts.truncation = steps;
    return lk_dataset_measure(dataset);
}

const lk_dataset_facts *lk_facts_of(const lk_dataset *dataset)
{
    return &dataset->facts;
}

int64_t lk_dataset_count(const lk_dataset *dataset)
{
    return dataset->facts.truncation ? dataset->pieces : dataset->facts.sequences;
}

/* It is worked out once, and only on request: a trainer gets a new dataset at every step. */
uint64_t lk_dataset_hash(const lk_dataset *dataset)
{
    if (dataset->hash)
        return dataset->hash;
    uint64_t hash = dataset->selection_hash;
    for (const lk_origin *origin = dataset->origins;
         origin < dataset->origins + dataset->facts.field_count; origin++)
        hash += lk_index_field_hash(&dataset->indexes[origin->source], origin->field);
    return ((lk_dataset *)dataset)->hash = hash;
}

lk_phrase lk_dataset_hash_text(const lk_dataset *dataset)
{
    return lk_phrase_of("xxh3:%016" PRIx64, lk_dataset_hash(dataset));
}

#include "readers/summary.h"

#include "base/json.h"
#include "readers/fetch.h"

#include <math.h>

enum { MOST_LISTED_CLASSES = 1000 };

/* The sums are about the first value, so that a large mean does not drown the deviation. */
typedef struct spread {
    double count, origin, sum, squares, least, most;
} spread;

typedef struct tally {
    spread lengths, values;
    int64_t samples, non_finite;
    double *classes;
} tally;

typedef struct summary {
    const lk_dataset_facts *facts;
    tally *tallies; /* by field */
    int64_t sequences;
} summary;

static void add(spread *s, double value, double times)
{
    if (s->count == 0)
        s->origin = s->least = s->most = value;
    s->count += times;
    s->sum += (value - s->origin) * times;
    s->squares += (value - s->origin) * (value - s->origin) * times;
    s->least = value < s->least ? value : s->least;
    s->most = value > s->most ? value : s->most;
}

static void add_value(tally *t, double value)
{
    if (isfinite(value))
        add(&t->values, value, 1);
    else
        t->non_finite++;
}

static void add_rows(tally *t, const lk_value *value)
{
    int64_t all = lk_size_mul(value->rows, lk_shape_count(&value->shape));
    t->samples += value->rows;
    for (size_t i = 0; i < value->sequence_ends.count; i++)
        add(&t->lengths, (double)lk_samples_length(value, (int64_t)i), 1);
    for (int64_t i = 0; !value->sparse && i < all; i++)
        add_value(t, lk_value_get(lk_samples_row(value, 0), value->dtype, i));
    for (const lk_link *entry = value->entries.items;
         entry && entry < value->entries.items + value->entries.count; entry++) {
        add_value(t, entry->weight);
        if (t->classes)
            t->classes[entry->index] += entry->weight;
    }
    if (value->sparse && all > (int64_t)value->entries.count)
        add(&t->values, 0, (double)(all - (int64_t)value->entries.count));
}

static lk_status add_run(void *user, const lk_value values[])
{
    summary *s = user;
    s->sequences += lk_samples_count(values);
    for (size_t i = 0; i < s->facts->field_count; i++)
        add_rows(&s->tallies[i], &values[i]);
    return LK_OK;
}

static lk_attr *number(double value)
{
    return value == floor(value) && fabs(value) < 0x1p53 ? lk_attr_int((int64_t)value)
                                                         : lk_attr_real(value);
}

static lk_status put_spread(lk_attr *about, const char *key, const spread *s)
{
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP);
    double mean = s->sum / s->count;
    LK_TRY(lk_attr_put(about, key, entry));
    LK_TRY(lk_attr_put(entry, "min", number(s->count > 0 ? s->least : NAN)));
    LK_TRY(lk_attr_put(entry, "max", number(s->count > 0 ? s->most : NAN)));
    LK_TRY(lk_attr_put(entry, "mean", number(s->origin + mean)));
    return lk_attr_put(entry, "deviation",
                       number(sqrt(fmax(0, s->squares / s->count - mean * mean))));
}

static lk_status put_classes(lk_attr *about, const tally *t, int64_t count, const lk_attr *names)
{
    spread balance = {0};
    int64_t absent = 0;
    for (int64_t k = 0; k < count; k++) {
        add(&balance, t->classes[k], 1);
        absent += t->classes[k] == 0;
    }
    LK_TRY(put_spread(about, "samples_per_class", &balance));
    LK_TRY(lk_attr_put(about, "absent_classes", lk_attr_int(absent)));
    if (count > MOST_LISTED_CLASSES)
        return LK_OK;
    lk_attr *classes = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(about, "classes", classes));
    for (size_t k = 0; k < (size_t)count; k++)
        LK_TRY(lk_attr_put(classes,
                           k < lk_attr_count(names) ? lk_attr_item(names, k)->text
                                                    : lk_phrase_of("%zu", k).text,
                           number(t->classes[k])));
    return LK_OK;
}

static lk_status put_input(lk_attr *inputs, const summary *s, size_t index)
{
    const lk_field *field = &s->facts->fields[index];
    const tally *t = &s->tallies[index];
    lk_attr *about = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(inputs, field->name, about));
    LK_TRY(lk_attr_put(about, "samples", lk_attr_int(t->samples)));
    if (field->axis)
        LK_TRY(put_spread(about, "length", &t->lengths));
    if (field->classes)
        return put_classes(about, t, field->classes,
                           lk_attr_get(lk_attr_get(s->facts->legend, field->name), "classes"));
    LK_TRY(put_spread(about, "values", &t->values));
    return lk_attr_put(about, "non_finite", lk_attr_int(t->non_finite));
}

static lk_status summarize(summary *s, const lk_dataset *data, int64_t limit, lk_attr *all)
{
    LK_TRY(LK_NEW(s->tallies, s->facts->field_count));
    for (size_t i = 0; i < s->facts->field_count; i++)
        if (s->facts->fields[i].classes)
            LK_TRY(LK_NEW(s->tallies[i].classes, s->facts->fields[i].classes));
    LK_TRY(lk_fetch_all(data, limit, add_run, s));
    LK_TRY(lk_attr_put(all, "sequences", lk_attr_int(s->sequences)));
    LK_TRY(lk_attr_put(all, "skipped", lk_attr_int(s->facts->skipped)));
    LK_TRY(lk_attr_put(all, "window", lk_attr_int(s->facts->window)));
    LK_TRY(lk_attr_put(all, "hash", lk_attr_text(lk_dataset_hash_text(data).text)));
    lk_attr *inputs = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(all, "inputs", inputs));
    for (size_t i = 0; i < s->facts->field_count; i++)
        LK_TRY(put_input(inputs, s, i));
    return LK_OK;
}

lk_status lk_dataset_summarize(const lk_dataset *data, int64_t limit, lk_bytes *json)
{
    summary s = {lk_facts_of(data)};
    lk_attr *all = lk_attr_new(LK_ATTR_MAP);
    lk_status status = all ? summarize(&s, data, limit, all) : LK_ERR_NOMEM;
    if (status == LK_OK)
        status = lk_json_write(all, true, json);
    for (size_t i = 0; s.tallies && i < s.facts->field_count; i++)
        free(s.tallies[i].classes);
    free(s.tallies);
    lk_attr_free(all);
    return status;
}

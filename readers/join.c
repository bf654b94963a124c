/* Which records of its sources make up a dataset. The first source gives the order. Another one
 * follows by key if both have keys, and else by position. */
#include "base/hash.h"
#include "base/pulse.h"
#include "readers/joined.h"
#include "readers/order.h"

#include <inttypes.h>
#include <string.h>

typedef struct keyed {
    int64_t key, number;
} keyed;

typedef LK_LIST(keyed) key_list;

/* A selection in the making. */
typedef struct choice {
    lk_packed table;
    uint64_t hash;
} choice;

typedef struct joiner {
    lk_dataset *dataset;
    const lk_log *log;
    lk_reading reading;
    key_list *keys; /* by source, sorted; empty for a join by position */
    int64_t bad_count;
    choice chosen;
} joiner;

static lk_phrase name_of(const lk_index *index)
{
    const lk_source *source = &index->source;
    return source->options ? lk_source_place(source, 0)
                           : lk_phrase_of("'%s'", source->fields[0]->name);
}

/* It changes `numbers`. */
static lk_status choose(choice *c, int64_t numbers[])
{
    for (size_t i = 0; i < c->table.columns; i++)
        if ((numbers[i] -= c->table.rows))
            c->hash += lk_hash((uint64_t)c->table.rows, &numbers[i], sizeof *numbers);
    lk_pulse();
    return lk_packed_add(&c->table, numbers);
}

static lk_status adopt_choice(lk_dataset *dataset, choice *c)
{
    if (!c->table.rows)
        return lk_fail(LK_ERR_DATA, "no record is left once the bad ones are skipped");
    LK_TRY(lk_packed_seal(&c->table));
    lk_packed_free(&dataset->selection);
    dataset->selection = c->table;
    dataset->records = c->table.rows;
    dataset->selection_hash = c->hash;
    if (dataset->records != dataset->indexes->count)
        dataset->selection_hash = lk_hash(c->hash, &dataset->records, sizeof dataset->records);
    c->table = (lk_packed){0};
    return lk_dataset_measure(dataset);
}

static lk_status look_up(joiner *j, size_t source, int64_t number, const lk_entry **entry)
{
    LK_TRY(lk_index_look_up(&j->dataset->indexes[source], &j->reading.readers[source], number));
    *entry = j->reading.readers[source].entry;
    return LK_OK;
}

static lk_status keys_are_in_step(joiner *j, size_t source, bool *in_step)
{
    const lk_index *indexes = j->dataset->indexes;
    *in_step = indexes[source].count == indexes->count;
    for (int64_t number = 0; *in_step && number < indexes->count; number++) {
        const lk_entry *first, *other;
        LK_TRY(look_up(j, 0, number, &first));
        LK_TRY(look_up(j, source, number, &other));
        *in_step = first->key == other->key || (first->is_bad && !first->key) ||
                   (other->is_bad && !other->key);
    }
    return LK_OK;
}

static int by_key(const void *a, const void *b)
{
    int64_t first = ((const keyed *)a)->key, second = ((const keyed *)b)->key;
    return (first > second) - (first < second);
}

static lk_status refuse_twins(joiner *j, size_t source, const keyed pair[2])
{
    const lk_entry *entry;
    LK_TRY(look_up(j, source, lk_min(pair[0].number, pair[1].number), &entry));
    int64_t earlier = entry->record.line;
    LK_TRY(look_up(j, source, lk_max(pair[0].number, pair[1].number), &entry));
    return lk_fail_at(LK_ERR_DATA,
                      lk_source_place(&j->dataset->indexes[source].source, entry->record.line).text,
                      "%s has the key of %s, so the sources cannot be joined by key; make the keys "
                      "unique, or set data.join: position",
                      earlier ? "this record" : "one record",
                      earlier ? lk_phrase_of("line %" PRId64, earlier).text : "another");
}

static lk_status list_keys(joiner *j, size_t source)
{
    key_list *keys = &j->keys[source];
    LK_TRY(LK_RESERVE(*keys, (size_t)j->dataset->indexes[source].count));
    for (int64_t number = 0; number < j->dataset->indexes[source].count; number++) {
        const lk_entry *entry;
        LK_TRY(look_up(j, source, number, &entry));
        if (entry->key)
            keys->items[keys->count++] = (keyed){entry->key, number};
    }
    qsort(keys->items, keys->count, sizeof(keyed), by_key);
    for (size_t i = 1; i < keys->count; i++)
        if (keys->items[i - 1].key == keys->items[i].key)
            return refuse_twins(j, source, keys->items + i - 1);
    return LK_OK;
}

static lk_status plan_join(joiner *j, size_t source)
{
    const lk_index *first = j->dataset->indexes, *other = first + source;
    bool have_keys = first->has_keys && other->has_keys, in_step = true;
    if (!have_keys && lk_text_is(j->dataset->settings, "join", "key"))
        return lk_fail(LK_ERR_DATA, "data.join is key, but %s gives no keys",
                       name_of(first->has_keys ? other : first).text);
    if (have_keys && !lk_text_is(j->dataset->settings, "join", "position"))
        LK_TRY(keys_are_in_step(j, source, &in_step));
    if (!in_step)
        return list_keys(j, source);
    if (other->count == first->count)
        return LK_OK;
    const char *unit =
        first->source.fields[0]->axis || other->source.fields[0]->axis ? "sequence" : "sample";
    return lk_fail(LK_ERR_DATA,
                   "%s has %" PRId64 " %ss, but %s has %" PRId64
                   "; the sources are joined %s by %s, so they must be equally long",
                   name_of(other).text, other->count, unit, name_of(first).text, first->count, unit,
                   unit);
}

static lk_phrase place_of(const joiner *j, size_t source)
{
    const lk_index *index = &j->dataset->indexes[source];
    return index->source.path
               ? lk_source_place(&index->source, j->reading.readers[source].entry->record.line)
               : (lk_phrase){""};
}

static const char *axis_of(const lk_dataset *dataset, size_t field)
{
    bool has_frames = dataset->indexes[dataset->origins[field].source].source.has_frames;
    return has_frames ? "frames" : dataset->facts.fields[field].axis;
}

static bool share_an_axis(const lk_dataset *dataset, size_t a, size_t b)
{
    const char *first = axis_of(dataset, a), *second = axis_of(dataset, b);
    return first && second && strcmp(first, second) == 0;
}

static lk_status check_lengths(const joiner *j, size_t a, size_t b)
{
    const lk_origin *origins = j->dataset->origins;
    const lk_field *fields = j->dataset->facts.fields;
    int64_t first = j->reading.readers[origins[a].source].entry->lengths[origins[a].field];
    int64_t second = j->reading.readers[origins[b].source].entry->lengths[origins[b].field];
    if (first == second || !share_an_axis(j->dataset, a, b))
        return LK_OK;
    lk_phrase place = place_of(j, origins[b].source);
    return lk_fail_at(
        LK_ERR_DATA, place.text[0] ? place.text : NULL,
        "sequence %" PRId64 " has %" PRId64 " steps in '%s' and %" PRId64 " in '%s', which %s",
        j->reading.numbers[0], first, fields[a].name, second, fields[b].name,
        fields[a].axis
            ? lk_phrase_of(
                  "share the axis '%s'; correct the data, or give one its own, as sequence: NAME",
                  fields[a].axis)
                  .text
            : "must have the same frames");
}

/* Finds the other sources' records for one of the first. */
static lk_status gather(joiner *j, int64_t number, bool *is_bad)
{
    const lk_dataset *dataset = j->dataset;
    for (size_t source = 0; !*is_bad && source < dataset->index_count; source++) {
        const key_list *keys = &j->keys[source];
        const keyed *found = &(keyed){.number = number};
        if (keys->count)
            found = bsearch(&(keyed){j->reading.readers->entry->key}, keys->items, keys->count,
                            sizeof(keyed), by_key);
        if (!found)
            return lk_fail_at(LK_ERR_DATA, place_of(j, 0).text,
                              "%s has no record with the key of record %" PRId64
                              " here; add it, skip such records with 'max_errors', or set "
                              "data.join: position",
                              name_of(&dataset->indexes[source]).text, number);
        const lk_entry *entry;
        LK_TRY(look_up(j, source, j->reading.numbers[source] = found->number, &entry));
        *is_bad = entry->is_bad;
    }
    for (size_t b = 1; !*is_bad && b < dataset->facts.field_count; b++)
        for (size_t a = 0; a < b; a++)
            LK_TRY(check_lengths(j, a, b));
    return LK_OK;
}

static lk_status join_record(joiner *j, int64_t number)
{
    bool is_bad = false;
    lk_status status = gather(j, number, &is_bad);
    if (status == LK_OK && !is_bad)
        return choose(&j->chosen, j->reading.numbers);
    if (status != LK_ERR_DATA)
        return status;
    lk_error note;
    LK_TRY(lk_tolerate(j->dataset->indexes->max_errors, &j->bad_count, &note));
    if (note.message[0])
        lk_say(j->log, "warning: %s", note.message);
    return LK_OK;
}

static bool has_shared_axis(const lk_dataset *dataset)
{
    for (size_t b = 1; b < dataset->facts.field_count; b++)
        for (size_t a = 0; a < b; a++)
            if (share_an_axis(dataset, a, b))
                return true;
    return false;
}

/* Then no table is needed. Making the table deals with any record that fails here. */
static bool takes_all_in_order(joiner *j)
{
    const lk_dataset *dataset = j->dataset;
    for (size_t i = 0; i < dataset->index_count; i++)
        if (j->keys[i].count || dataset->indexes[i].bad_count)
            return false;
    int64_t to_check = has_shared_axis(dataset) ? dataset->records : 0;
    for (int64_t number = 0; number < to_check; number++, lk_pulse())
        if (gather(j, number, &(bool){false}) != LK_OK)
            return false;
    return true;
}

static lk_status join(joiner *j)
{
    lk_dataset *dataset = j->dataset;
    LK_TRY(lk_reading_begin(&j->reading, dataset));
    LK_TRY(LK_NEW(j->keys, dataset->index_count));
    for (size_t source = 1; source < dataset->index_count; source++)
        LK_TRY(plan_join(j, source));
    dataset->records = dataset->indexes->count;
    if (takes_all_in_order(j))
        return lk_dataset_measure(dataset);
    for (int64_t number = 0; number < dataset->records; number++)
        LK_TRY(join_record(j, number));
    dataset->facts.skipped = dataset->records - j->chosen.table.rows;
    for (size_t i = 0; i < dataset->index_count; i++)
        if (j->keys[i].count && dataset->indexes[i].count > dataset->records)
            lk_say(j->log, "%s has %s records, of which %s are used",
                   name_of(&dataset->indexes[i]).text,
                   lk_count_text(dataset->indexes[i].count).text,
                   lk_count_text(j->chosen.table.rows).text);
    return adopt_choice(dataset, &j->chosen);
}

lk_status lk_dataset_join(lk_dataset *dataset, const lk_log *log)
{
    joiner j = {dataset, log, .bad_count = dataset->indexes->bad_count,
                .chosen.table.columns = dataset->index_count};
    lk_status status = join(&j);
    for (size_t i = 0; j.keys && i < dataset->index_count; i++)
        free(j.keys[i].items);
    free(j.keys);
    lk_packed_free(&j.chosen.table);
    lk_reading_end(&j.reading);
    return status;
}

lk_status lk_dataset_divide(lk_dataset *dataset, int64_t held_count, lk_dataset *held)
{
    choice kept = {{dataset->index_count}}, moved = kept;
    lk_reading reading = {0};
    uint64_t key = lk_random_key(dataset->seed, "holdout", "");
    lk_status status = lk_reading_begin(&reading, dataset);
    for (int64_t record = 0; status == LK_OK && record < dataset->records; record++)
        if ((status = lk_reading_seek(&reading, record)) == LK_OK)
            status =
                choose(lk_permuted(key, dataset->records, record) < held_count ? &moved : &kept,
                       reading.numbers);
    lk_reading_end(&reading);
    if (status == LK_OK && (status = adopt_choice(dataset, &kept)) == LK_OK)
        status = adopt_choice(held, &moved);
    lk_packed_free(&kept.table);
    lk_packed_free(&moved.table);
    return status;
}

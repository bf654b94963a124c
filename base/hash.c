#include "base/hash.h"

#include <string.h>
#include <xxhash.h>

struct lk_table_entry {
    const void *key;
    size_t key_size;
    void *value;
};

uint64_t lk_hash(uint64_t seed, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

uint64_t lk_random_key(uint64_t seed, const char *purpose, const char *name)
{
    return lk_hash(lk_hash(seed, purpose, strlen(purpose)), name, strlen(name));
}

/* The key's entry, or the empty one where it belongs. */
static struct lk_table_entry *probe(const lk_table *table, const void *key, size_t key_size)
{
    for (size_t i = lk_hash(0, key, key_size);; i++) {
        struct lk_table_entry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || (entry->key_size == key_size && !memcmp(entry->key, key, key_size)))
            return entry;
    }
}

void *lk_table_get(const lk_table *table, const void *key, size_t key_size)
{
    return table->count ? probe(table, key, key_size)->value : NULL;
}

static lk_status grow(lk_table *table)
{
    lk_table grown = {.count = table->count, .capacity = table->count ? 2 * table->capacity : 16};
    LK_TRY(LK_NEW(grown.entries, grown.capacity));
    for (size_t i = 0; i < table->capacity; i++) {
        const struct lk_table_entry *entry = &table->entries[i];
        if (entry->key)
            *probe(&grown, entry->key, entry->key_size) = *entry;
    }
    free(table->entries);
    *table = grown;
    return LK_OK;
}

lk_status lk_table_put(lk_table *table, const void *key, size_t key_size, void *value)
{
    if (2 * table->count >= table->capacity)
        LK_TRY(grow(table));
    struct lk_table_entry *entry = probe(table, key, key_size);
    table->count += !entry->key;
    *entry = (struct lk_table_entry){key, key_size, value};
    return LK_OK;
}

void lk_table_clear(lk_table *table)
{
    for (size_t i = 0; i < table->capacity; i++)
        table->entries[i] = (struct lk_table_entry){0};
    table->count = 0;
}

void lk_table_free(lk_table *table)
{
    free(table->entries);
    *table = (lk_table){0};
}

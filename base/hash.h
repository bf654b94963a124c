/* Hashes (XXH3), and a table keyed by bytes. */
#ifndef LK_BASE_HASH_H
#define LK_BASE_HASH_H

#include "base/memory.h"

/* Chain calls by passing one's result as the next one's seed. */
uint64_t lk_hash(uint64_t seed, const void *data, size_t size);

/* The Philox key of one use of a job's seed, such as ("init", "dense_1.weight"). */
uint64_t lk_random_key(uint64_t seed, const char *purpose, const char *name);

/* Starts zeroed. It borrows its keys, which must not change or move. */
typedef struct lk_table {
    struct lk_table_entry *entries;
    size_t count, capacity;
} lk_table;

/* NULL if the key is absent. */
void *lk_table_get(const lk_table *table, const void *key, size_t key_size);
lk_status lk_table_put(lk_table *table, const void *key, size_t key_size, void *value);
/* Keeps its room, so that putting back fewer keys cannot fail. */
void lk_table_clear(lk_table *table);
void lk_table_free(lk_table *table);

#endif

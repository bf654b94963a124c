/* Symbolic sizes. A dimension is a number, or an expression in symbols that each minibatch binds.
 * Expressions are interned, so two dimensions are the same just when they compare equal. */
#ifndef LK_GRAPH_DIM_H
#define LK_GRAPH_DIM_H

#include "base/memory.h"

/* A number if it is not negative; otherwise -1 - (its index among the graph's terms). */
typedef int64_t lk_dim;

/* The number of samples: every graph's first symbol. */
#define LK_BATCH ((lk_dim)-1)

typedef struct lk_term {
    enum { LK_TERM_SYMBOL, LK_TERM_PRODUCT } kind;
    lk_dim a,
        b; /* of a symbol, `a` is its index among the symbols; a number factor is always `a` */
} lk_term;

/* A term refers only to earlier ones. */
typedef LK_LIST(lk_term) lk_terms;

lk_status lk_dim_symbol(lk_terms *terms, lk_dim *out);
lk_status lk_dim_product(lk_terms *terms, lk_dim a, lk_dim b, lk_dim *out);

/* The values of all terms, under one binding of the symbols. */
typedef LK_LIST(int64_t) lk_sizes;

lk_status lk_sizes_bind(const lk_terms *terms, const int64_t symbols[], lk_sizes *sizes);

/* Binds every symbol to `size`, for what is decided before any minibatch is known. */
lk_status lk_sizes_assume(const lk_terms *terms, int64_t size, lk_sizes *sizes);

static inline int64_t lk_size_of(const lk_sizes *sizes, lk_dim dim)
{
    return dim >= 0 ? dim : sizes->items[-1 - dim];
}

#endif

#include "graph/dim.h"

static lk_status intern(lk_terms *terms, lk_term term, lk_dim *out)
{
    size_t i = 0;
    while (i < terms->count && (terms->items[i].kind != term.kind || terms->items[i].a != term.a ||
                                terms->items[i].b != term.b))
        i++;
    *out = -1 - (lk_dim)i;
    return i < terms->count ? LK_OK : LK_PUSH(*terms, term);
}

lk_status lk_dim_symbol(lk_terms *terms, lk_dim *out)
{
    lk_term symbol = {LK_TERM_SYMBOL};
    for (size_t i = 0; i < terms->count; i++)
        symbol.a += terms->items[i].kind == LK_TERM_SYMBOL;
    return intern(terms, symbol, out);
}

/* Moves a dimension's number factor into `factor`, and returns the rest, which is 1 for a number.
 */
static lk_dim take_factor(const lk_terms *terms, lk_dim dim, int64_t *factor)
{
    lk_term term = dim >= 0 ? (lk_term){LK_TERM_PRODUCT, dim, 1} : terms->items[-1 - dim];
    if (term.kind != LK_TERM_PRODUCT || term.a < 0)
        return dim;
    *factor = lk_size_mul(*factor, term.a);
    return term.b;
}

/* How often a symbol occurs in a product of symbols, which may be 1. */
static int power_of(const lk_terms *terms, lk_dim symbol, lk_dim product)
{
    int power = 0;
    while (product < 0 && terms->items[-1 - product].kind == LK_TERM_PRODUCT) {
        power += terms->items[-1 - product].b == symbol;
        product = terms->items[-1 - product].a;
    }
    return power + (product == symbol);
}

/* Symbols are multiplied one at a time, the oldest first, so that a product has only one form. */
lk_status lk_dim_product(lk_terms *terms, lk_dim a, lk_dim b, lk_dim *out)
{
    int64_t factor = 1;
    a = take_factor(terms, a, &factor);
    b = take_factor(terms, b, &factor);
    lk_dim rest = 1;
    for (size_t i = 0; i < terms->count; i++) {
        lk_dim symbol = -1 - (lk_dim)i;
        for (int left = power_of(terms, symbol, a) + power_of(terms, symbol, b); left; left--) {
            if (rest == 1)
                rest = symbol;
            else
                LK_TRY(intern(terms, (lk_term){LK_TERM_PRODUCT, rest, symbol}, &rest));
        }
    }
    if (rest != 1 && factor > 1)
        return intern(terms, (lk_term){LK_TERM_PRODUCT, factor, rest}, out);
    *out = factor == 1 ? rest : factor;
    return LK_OK;
}

lk_status lk_sizes_bind(const lk_terms *terms, const int64_t symbols[], lk_sizes *sizes)
{
    LK_TRY(LK_RESERVE(*sizes, terms->count));
    sizes->count = terms->count;
    for (size_t i = 0; i < terms->count; i++) {
        lk_term term = terms->items[i];
        sizes->items[i] = term.kind == LK_TERM_SYMBOL
                              ? symbols[term.a]
                              : lk_size_mul(lk_size_of(sizes, term.a), lk_size_of(sizes, term.b));
    }
    return LK_OK;
}

lk_status lk_sizes_assume(const lk_terms *terms, int64_t size, lk_sizes *sizes)
{
    int64_t *symbols;
    LK_TRY(LK_NEW(symbols, terms->count));
    for (size_t i = 0; i < terms->count; i++)
        symbols[i] = size;
    lk_status status = lk_sizes_bind(terms, symbols, sizes);
    free(symbols);
    return status;
}

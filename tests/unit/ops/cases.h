/* A case of the op harness: one op, its options and its inputs. */
#ifndef LK_TESTS_OPS_CASES_H
#define LK_TESTS_OPS_CASES_H

#include "tests/unit/support/check.h"

/* How an operand's values are drawn. Finite differences need them away from an op's kinks. */
typedef enum fill {
    SIGNED,     /* in size from 0.1 to 1.5 */
    POSITIVE,   /* from 0.3 to 2 */
    SPREAD,     /* from -200 to 200, where float32's exp overflows */
    OFF_CENTER, /* around 10, where the sum of squares would lose a variance's digits */
    DISTINCT,   /* evenly spaced, in a random order */
    WHOLE,      /* from -3 to 3, so there are ties */
    BINARY,
    ONE_HOT,
} fill;

typedef struct operand {
    enum { NO_OPERAND, AN_INPUT, A_PARAMETER, A_CONSTANT } role;
    const char *shape;
    fill fill;
    const char *type; /* NULL for the graph's precision */
    double constant;
} operand;

enum { MAX_OPERANDS = 5, MAX_BATCHES = 3 };

typedef struct op_case {
    const char *op, *name, *options;
    operand operands[MAX_OPERANDS];
    int64_t batches[MAX_BATCHES]; /* run in turn on one executor; by default 3, 1 and 5 */
    bool training;
    const char *type;  /* of the result; NULL for the graph's precision */
    unsigned detached; /* a bit for each operand whose gradient is zero by definition */
} op_case;

extern const op_case op_cases[];
extern const size_t op_case_count;

#endif

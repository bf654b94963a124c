/* Small graphs of float32, whose values can be worked out by hand. */
#ifndef LK_TESTS_RUN_H
#define LK_TESTS_RUN_H

#include "lockstep/lockstep.h"
#include "tests/unit/support/nets.h"

typedef struct numbers {
    size_t count;
    float values[16];
} numbers;

#define NUMBERS(...) ((numbers){LK_COUNT(((float[]){__VA_ARGS__})), {__VA_ARGS__}})

void set_parameter(lk_graph *graph, const char *name, numbers values);

/* Feeds the input `x` whole samples, which are one sequence if it takes sequences. */
numbers compute(lk_var y, numbers x, const char *options);

#define expect_numbers(got, ...) check_numbers(__FILE__, __LINE__, got, NUMBERS(__VA_ARGS__))
void check_numbers(const char *file, int line, numbers got, numbers want);

#endif

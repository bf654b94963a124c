/* Cases for the row kernels and for attention, in which one device is compared with another. */
#ifndef LK_TESTS_ROW_CASES_H
#define LK_TESTS_ROW_CASES_H

#include "device/compare.h"

typedef void comparer(const lk_comparison *comparison);

void compare_row_kernels(comparer *compare);
void compare_attention(comparer *compare);

#endif

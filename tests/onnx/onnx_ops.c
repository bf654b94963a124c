/* Prints a line for each ONNX op that the importer has: its name, a tab, and its limits. */
#include "formats/onnx/import_op.h"

#include <stdio.h>

int main(void)
{
    const lk_onnx_op *op;
    for (size_t i = 0; (op = lk_onnx_op_at(i)); i++)
        printf("%s\t%s\n", op->name, op->limits ? op->limits : "");
    return 0;
}

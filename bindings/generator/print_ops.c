/* Prints the op table for the generator. A program can load a sanitized library; Python cannot. */
#include "lockstep/ops.h"

#include <stdio.h>
#include <stdlib.h>

static void print_line(void *user, const char *line)
{
    (void)user;
    puts(line);
}

int main(void)
{
    if (lk_list_ops(print_line, NULL) == LK_OK)
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    fprintf(stderr, "%s\n", lk_last_error());
    return EXIT_FAILURE;
}

/* Does what `lockstep predict` does for each line of its input, in one process.
 *
 * A line has a model, a folder and lk_predict()'s options, with tabs between them. The answer is a
 * line with the exit status that the program would have, a tab, and any message. */
#include "lockstep/lockstep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int exit_status(lk_status status)
{
    if (status == LK_OK)
        return 0;
    return status == LK_ERR_DATA || status == LK_ERR_SHAPE || status == LK_ERR_ARGUMENT ? 2 : 1;
}

int main(void)
{
    lk_comm *comm;
    if (lk_comm_create(NULL, &comm) != LK_OK) {
        fprintf(stderr, "%s\n", lk_last_error());
        return 1;
    }
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, stdin) > 0) {
        char *options = line;
        const char *model = strsep(&options, "\t"), *folder = strsep(&options, "\t");
        lk_status status = lk_predict(comm, model, folder, options, NULL, NULL);
        printf("%d\t%s\n", exit_status(status), status == LK_OK ? "" : lk_last_error());
        fflush(stdout);
    }
    free(line);
    lk_comm_destroy(comm);
    return 0;
}

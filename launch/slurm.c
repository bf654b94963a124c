#include "launch/slurm.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, LARGEST_FIELD = 100000000 };

/* Well within the shortest time that the other ranks wait for this one to start. */
enum { SQUEUE_MILLISECONDS = 4000 };

long slurm_seconds(const char *text)
{
    long fields[4] = {0};
    int count = 0;
    bool has_days = false;
    for (char *end;; text = end + 1) {
        if (!isdigit((unsigned char)*text) || count == (has_days ? 4 : 3) ||
            (fields[count++] = strtol(text, &end, 10)) > LARGEST_FIELD)
            return -1;
        if (!*end)
            break;
        if (*end != ':' && (*end != '-' || count > 1))
            return -1;
        has_days = has_days || *end == '-';
    }
    if (has_days)
        return fields[0] * DAY + fields[1] * HOUR + fields[2] * MINUTE + fields[3];
    return count == 3 ? fields[0] * HOUR + fields[1] * MINUTE + fields[2]
                      : fields[0] * MINUTE + fields[1];
}

static void ask_squeue(char *job, char *answer, size_t size)
{
    char *command[] = {"squeue", "--noheader", "--format=%L", "--jobs", job, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started = posix_spawnp(&child, command[0], &streams, NULL, command, environ) == 0;
    posix_spawn_file_actions_destroy(&streams);
    close(ends[1]);
    if (started) {
        if (poll(&(struct pollfd){ends[0], POLLIN}, 1, SQUEUE_MILLISECONDS) != 1 ||
            read(ends[0], answer, size - 1) < 0)
            answer[0] = '\0';
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    close(ends[0]);
}

long slurm_seconds_left(void)
{
    char *job = getenv("SLURM_JOB_ID"), answer[64] = "";
    const char *end = getenv("SLURM_JOB_END_TIME"); /* from Slurm 23.02 on */
    if (job && !end)
        ask_squeue(job, answer, sizeof answer);
    answer[strcspn(answer, " \n")] = '\0';
    long left = end ? strtol(end, NULL, 10) - time(NULL) : slurm_seconds(answer);
    return left > 0 ? left : 0;
}

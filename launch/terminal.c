#include "launch/terminal.h"

#include "base/figures.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80, MOST_COLUMNS = 200, SHORTEST_BAR = 10, LONGEST_BAR = 40 };

static bool has_bar;
static int terminal = -1; /* only to ask for its width */

static bool parent_is_mpirun(void)
{
    static const char *const names[] = {"orterun", "prterun", "prte", "mpirun", "mpiexec"};
    char path[64], program[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/exe", getppid());
    const char *slash =
        readlink(path, program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    for (size_t i = 0; slash && i < sizeof names / sizeof *names; i++)
        if (strcmp(slash + 1, names[i]) == 0)
            return true;
    return false;
}

/* mpirun gives each rank a pipe for stderr and a terminal for stdout, wherever its own lead. What
 * counts is its own stderr, which the ranks on its host can look at. */
static int find_terminal(void)
{
    struct stat about;
    if (isatty(STDERR_FILENO))
        return STDERR_FILENO;
    if (fstat(STDERR_FILENO, &about) != 0 || !S_ISFIFO(about.st_mode) || !parent_is_mpirun())
        return -1;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getppid(), STDERR_FILENO);
    int found = stat(path, &about) == 0 && S_ISCHR(about.st_mode)
                    ? open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
                    : -1;
    if (found < 0 || isatty(found))
        return found;
    close(found);
    return -1;
}

void terminal_choose_bar(const char *choice)
{
    const char *kind = getenv("TERM");
    terminal = find_terminal();
    has_bar = choice && strcmp(choice, "auto") != 0
                  ? strcmp(choice, "bar") == 0
                  : terminal >= 0 && kind && *kind && strcmp(kind, "dumb") != 0;
}

bool terminal_has_bar(void)
{
    return has_bar;
}

const char *terminal_eraser(void)
{
    return has_bar ? "\r\033[K" : "";
}

void terminal_log(void *user, const char *line)
{
    (void)user;
    fprintf(stderr, "%slockstep: %s\n", terminal_eraser(), line);
}

/* The last one stays empty: a line that wraps could not be erased. */
static int usable_columns(void)
{
    struct winsize size;
    int columns =
        ioctl(terminal, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
    return (columns < MOST_COLUMNS ? columns : MOST_COLUMNS) - 1;
}

/* The first few that fit. Each has a usual width, so that the bar keeps its length. */
static void describe(const lk_job_progress *at, int room, char text[MOST_COLUMNS])
{
    char parts[6][64] = {"", "", "", "", "", ""};
    int digits = snprintf(NULL, 0, "%" PRId64, at->steps);
    snprintf(parts[0], sizeof *parts, " %*" PRId64 "/%" PRId64, digits, at->step, at->steps);
    snprintf(parts[1], sizeof *parts, "  loss %-#7.4g", at->loss);
    snprintf(parts[2], sizeof *parts, " %6s left",
             isfinite(at->seconds_left) ? lk_duration_figure(at->seconds_left).text : "?");
    snprintf(parts[3], sizeof *parts, " %6s/s",
             isfinite(at->samples_per_second) ? lk_amount_figure(at->samples_per_second).text
                                              : "?");
    snprintf(parts[4], sizeof *parts, "  rate %-8.3g", at->rate);
    snprintf(parts[5], sizeof *parts, " epoch %" PRId64, at->epoch);
    int length = 0;
    *text = '\0';
    for (size_t i = 0; i < sizeof parts / sizeof *parts && length + (int)strlen(parts[i]) <= room;
         i++)
        length += snprintf(text + length, (size_t)(MOST_COLUMNS - length), "%s", parts[i]);
}

void terminal_draw_bar(void *user, const lk_job_progress *progress)
{
    enum { FRAME = sizeof "100% []" - 1 };
    (void)user;
    int room = usable_columns() - FRAME;
    if (room < SHORTEST_BAR)
        return;
    char text[MOST_COLUMNS], bar[LONGEST_BAR + 1] = "";
    describe(progress, room - SHORTEST_BAR, text);
    int length = room - (int)strlen(text) < LONGEST_BAR ? room - (int)strlen(text) : LONGEST_BAR;
    double done =
        progress->step < progress->steps ? (double)progress->step / (double)progress->steps : 1;
    for (int i = 0; i < length; i++)
        bar[i] = i < (int)(done * length) ? '#' : '.';
    fprintf(stderr, "\r%3d%% [%s]%s\033[K", (int)(100 * done), bar, text);
}

/* Lines of progress for the user. */
#ifndef LK_BASE_LOG_H
#define LK_BASE_LOG_H

#include "base/error.h"

typedef struct lk_log {
    void (*write)(void *user, const char *line); /* NULL for silence */
    void *user;
} lk_log;

/* `log` may be NULL. */
void lk_say(const lk_log *log, const char *format, ...) LK_PRINTF(2, 3);

#endif

#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void lk_say(const lk_log *log, const char *format, ...)
{
    if (!log || !log->write)
        return;
    char line[LK_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    log->write(log->user, line);
}

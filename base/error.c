#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { DRAFT_SIZE = LK_MESSAGE_SIZE + 1 }; /* so that append() makes any cut */

static _Thread_local lk_error latest;

const char *lk_last_error(void)
{
    return latest.message;
}

const char *lk_version(void)
{
    return LK_VERSION;
}

static void append(lk_error *error, const char *text, size_t length)
{
    size_t used = strlen(error->message);
    size_t room = sizeof error->message - 1 - used;
    if (length > room) {
        length = room;
        while (length && ((unsigned char)text[length] & 0xC0) == 0x80) /* split no character */
            length--;
    }
    memcpy(error->message + used, text, length);
    error->message[used + length] = '\0';
}

static void append_part(lk_error *error, const char *part)
{
    append(error, part, strlen(part));
    append(error, ": ", 2);
}

static void start_at(lk_error *error, const char *place)
{
    error->message[0] = '\0';
    if (place)
        append_part(error, place);
    error->place_length = (int)strlen(error->message);
}

void lk_error_set(const char *place, const char *format, ...)
{
    char cause[DRAFT_SIZE]; /* apart from `latest`, which an argument may point into */
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    start_at(&latest, place);
    append(&latest, cause, strlen(cause));
}

void lk_error_add_context(const char *place, const char *format, ...)
{
    char context[DRAFT_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);

    lk_error inner = latest;
    if (inner.place_length)
        latest.message[inner.place_length] = '\0';
    else
        start_at(&latest, place);
    append_part(&latest, context);
    const char *cause = inner.message + inner.place_length;
    append(&latest, cause, strlen(cause));
}

void lk_error_keep(lk_error *error, lk_status status)
{
    if (status == LK_OK) {
        error->message[0] = '\0';
        error->place_length = 0;
    } else {
        *error = latest;
    }
    error->status = status;
}

lk_status lk_error_raise(const lk_error *error)
{
    if (error->status != LK_OK)
        latest = *error;
    return error->status;
}

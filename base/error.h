/* Recording failures. The place that knows gives the values; callers add context. */
#ifndef LK_BASE_ERROR_H
#define LK_BASE_ERROR_H

#include "lockstep/status.h"

#define LK_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* Returns from the calling function if `call` fails. */
#define LK_TRY(call)               \
    do {                           \
        lk_status tried_ = (call); \
        if (tried_ != LK_OK)       \
            return tried_;         \
    } while (0)

enum { LK_MESSAGE_SIZE = 2048 };

void lk_error_set(const char *place, const char *format, ...) LK_PRINTF(2, 3);
void lk_error_add_context(const char *place, const char *format, ...) LK_PRINTF(2, 3);

/* These record a message and yield `status`. They are macros so that analysers see the status.
 * A message reads "PLACE: context: context: cause", with the innermost place that was given. */
#define lk_fail(status, ...) (lk_error_set(NULL, __VA_ARGS__), (lk_status)(status))
#define lk_fail_at(status, place, ...) (lk_error_set((place), __VA_ARGS__), (lk_status)(status))
#define lk_fail_context(status, ...) (lk_error_add_context(NULL, __VA_ARGS__), (lk_status)(status))
#define lk_fail_context_at(status, place, ...) \
    (lk_error_add_context((place), __VA_ARGS__), (lk_status)(status))

/* A failure set aside while other calls are made. */
typedef struct lk_error {
    lk_status status;
    int place_length;
    char message[LK_MESSAGE_SIZE];
} lk_error;

void lk_error_keep(lk_error *error, lk_status status);
lk_status lk_error_raise(const lk_error *error);

#endif

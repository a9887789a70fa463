/* Every failure is a status plus this thread's message. */
#ifndef REDOP_BASE_ERROR_H
#define REDOP_BASE_ERROR_H

#include <redop/redop.h>

#include "base/private.h"

enum { ERROR_TEXT_BYTES = 8192 }; /* room for a compiler's message */

/* The arguments may include redop_last_error(), to add context to a failure. */
void set_error(const char *format, ...) FOR_DROPINS(set_error)
    __attribute__((format(printf, 1, 2), cold));

/* A macro, so that static analysis sees which status comes back. */
#define FAIL(status, ...) (set_error(__VA_ARGS__), (redop_status_t)(status))
#define FAIL_NO_MEMORY() FAIL(REDOP_SYSTEM, "out of host memory")

#define TRY(call)                                                                                  \
    do {                                                                                           \
        redop_status_t tried = (call);                                                             \
        if (tried != REDOP_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

/* A failure kept for later, or for another thread. */
typedef struct {
    redop_status_t status;
    char *text;
} saved_error_t;

/* Keeps the first failure that it is given. Returns `status`. */
redop_status_t error_save(saved_error_t *saved, redop_status_t status) FOR_DROPINS(error_save);
/* Makes it this thread's latest failure, and returns its status. */
redop_status_t error_repeat(const saved_error_t *saved) FOR_DROPINS(error_repeat);
/* The same, and empties `saved`. */
redop_status_t error_take(saved_error_t *saved) FOR_DROPINS(error_take);

#endif

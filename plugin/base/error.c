#include "base/error.h"

#include <redop/interpose.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void set_error(const char *format, ...) {
    char *text; /* not on the stack, which may be a small one */
    va_list values;
    va_start(values, format);
    bool made = vasprintf(&text, format, values) >= 0;
    va_end(values);
    redop_set_error(made ? text : "out of host memory");
    if (made)
        free(text);
}

redop_status_t error_save(saved_error_t *saved, redop_status_t status) {
    if (status != REDOP_OK && saved->status == REDOP_OK)
        *saved = (saved_error_t){status, strdup(redop_last_error())};
    return status;
}

redop_status_t error_repeat(const saved_error_t *saved) {
    if (saved->status != REDOP_OK)
        set_error("%s", saved->text ? saved->text : "out of host memory");
    return saved->status;
}

redop_status_t error_take(saved_error_t *saved) {
    redop_status_t status = error_repeat(saved);
    free(saved->text);
    *saved = (saved_error_t){0};
    return status;
}

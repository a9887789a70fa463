#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"

/* Formatted first, so that lines from several ranks do not mix. */
__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list values) {
    char *text, *line;
    if (vasprintf(&text, format, values) < 0)
        return;
    if (asprintf(&line, "redop: %s\n", text) >= 0) {
        fputs(line, stderr);
        free(line);
    }
    free(text);
}

void say(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
}

void log_line(const char *format, ...) {
    const char *wanted = setting_text("REDOP_LOG");
    va_list values;
    va_start(values, format);
    if (wanted && wanted[0] == '1')
        print_line(format, values);
    va_end(values);
}

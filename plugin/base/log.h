#ifndef REDOP_BASE_LOG_H
#define REDOP_BASE_LOG_H

#include "base/private.h"

/* One line on standard error, whatever the settings. Only the drop-ins speak unasked. */
void say(const char *format, ...) FOR_DROPINS(say) __attribute__((format(printf, 1, 2)));

/* The same, if REDOP_LOG is 1. Not for hot paths. */
void log_line(const char *format, ...) FOR_DROPINS(log_line) __attribute__((format(printf, 1, 2)));

#endif

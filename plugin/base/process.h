/* Running a program, with no shell between. */
#ifndef REDOP_BASE_PROCESS_H
#define REDOP_BASE_PROCESS_H

#include "base/error.h"
#include "base/files.h"

/* REDOP_CC, or the first of cc, gcc and clang on the PATH. */
bool process_find_c_compiler(char path[PATH_MAX]);

/* Sends all its output to the file `log`. Succeeds if the program ran to an end, whatever its exit
 * status: a host program that ignores SIGCHLD hides that, so judge by what it wrote. */
redop_status_t process_run(const char *const *command, const char *log, int seconds);

#endif

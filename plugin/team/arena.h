/* The one piece of shared memory that a process has, of which each communicator takes a part. It
 * has no name in any file system, so it leaves /dev/shm to MPI, and nothing outlives a kill. Other
 * processes open it through /proc. Any thread may call these. */
#ifndef REDOP_TEAM_ARENA_H
#define REDOP_TEAM_ARENA_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* All that another process needs to find a part. `bytes` is 0 for none. */
typedef struct {
    uint64_t token, arena_bytes, offset, bytes;
    int32_t process, descriptor;
} part_t;

/* The start of a part is the arena's own. */
enum { PART_RESERVED_BYTES = 64 };

/* Takes `bytes`, a multiple of the page size, within the first `limit` of the arena. The part is
 * free again once `users` ranks have left it. Never waits: with no room it is REDOP_UNSUPPORTED. */
redop_status_t arena_take(part_t *part, size_t bytes, size_t limit, int users);

/* Gives this process's part its pages, so that a lack of memory is an error and not a signal. */
redop_status_t arena_commit(const part_t *part);

/* Frees this process's part at once, for when no rank has used it. */
void arena_cancel(const part_t *part);

/* Any process's part. Each arena_enter is paired with one arena_leave. */
redop_status_t arena_enter(char **start, const part_t *part);
/* `used` is false where the owner cancels the part, and may already have reused it. */
void arena_leave(char *start, bool used);

#endif

/* NVTX ranges, which name our calls in a profile. They cost a null check unless a profiler is
 * attached, and nothing if the build found no NVTX header. */
#ifndef REDOP_BASE_TRACE_H
#define REDOP_BASE_TRACE_H

char trace_push(const char *name);
void trace_pop(const char *unused);

/* To the end of the enclosing block. */
#define TRACE(name) __attribute__((cleanup(trace_pop), unused)) const char traced = trace_push(name)

#endif

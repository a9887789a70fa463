/* Blocking set-up for several ranks at once: redop_run_jobs, and the order among its threads. */
#ifndef REDOP_COLL_JOBS_H
#define REDOP_COLL_JOBS_H

#include <redop/interpose.h>
#include <stdbool.h>
#include <stdint.h>

/* Loading a module waits for every kernel in the context, so two communicators that are set up at
 * once can each wait for the other's agreement. They go one at a time instead, in an order that all
 * processes share: a job polls this with a token that is the same on all its ranks. It is true once
 * every other thread has either ended or asked with no smaller token, and stays so. */
bool job_has_turn(uint64_t token);

#endif

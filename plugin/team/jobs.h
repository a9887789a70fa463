/* Blocking set-up for several ranks at once: redop_run_jobs, and the order among its threads. */
#ifndef REDOP_TEAM_JOBS_H
#define REDOP_TEAM_JOBS_H

#include <redop/interpose.h>
#include <stdbool.h>
#include <stdint.h>

/* Two communicators that are set up at once may share NCCL's resources or a hardware queue. So they
 * go one at a time, in an order that all processes share: a job polls this with a token that is the
 * same on all its ranks. It is true once every other thread has either ended or asked with no
 * smaller token, and stays so. */
bool job_has_turn(uint64_t token);

/* Calls that must be made in one NCCL group. `begin` and `end` are the same for all jobs. */
typedef struct {
    int (*begin)(void), (*post)(void *data), (*end)(void);
    void *data;
} job_step_t;

/* The jobs learn their tokens from a first exchange, which therefore has no turn. For a job that
 * has not asked for one, this waits for the others like it, and one thread posts all their steps.
 * Returns what `end` did, unless this job's `post` failed. */
int job_step_together(const job_step_t *step);

#endif

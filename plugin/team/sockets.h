/* Small records and file descriptors among the ranks of one node, over Unix sockets. Unlike a
 * collective of NCCL's, an exchange needs no kernel, and so waits for nothing on the device. The
 * sockets are abstract: they leave no file, even after a kill. */
#ifndef REDOP_TEAM_SOCKETS_H
#define REDOP_TEAM_SOCKETS_H

#include "kernels/abi.h"
#include "team/verdict.h"

typedef struct {
    bool is_open, has_failed;
    int socket, rank, ranks;
    uint64_t names[MAX_PEERS];
    uint64_t secret; /* Any local user can write to a socket, but only the ranks know this. */
    /* What has arrived, for this exchange and the next: a peer may be one ahead. */
    struct {
        verdict_t verdict;
        int descriptor;
    } inbox[2][MAX_PEERS];
} sockets_t;

/* Binds this rank's socket to a random `name`. The caller then fills in the team. */
redop_status_t sockets_open(sockets_t *sockets, uint64_t name);
void sockets_close(sockets_t *sockets);

typedef struct {
    double deadline;
    const int *cancelled; /* or NULL */
} sockets_wait_t;

/* Collective. Sends this rank's entry of `verdicts` to all, and fills in the others. If
 * `descriptors` is given, its entries travel too; this rank's may be -1, and the caller closes the
 * others. Fails with REDOP_UNSUPPORTED if a rank's socket cannot be reached. */
redop_status_t sockets_exchange(sockets_t *sockets, verdict_t *verdicts, int *descriptors,
                                sockets_wait_t wait);

#endif

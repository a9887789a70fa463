/* A rank's outcome at a step of set-up, as it travels to the others, so that all succeed or fail
 * together and all can say why. */
#ifndef REDOP_TEAM_VERDICT_H
#define REDOP_TEAM_VERDICT_H

#include <stdint.h>

#include "base/error.h"

enum { VERDICT_PAYLOAD_BYTES = 248 };

typedef struct {
    uint32_t number; /* of the agreement, which shows that the record arrived */
    int32_t status;
    char payload[VERDICT_PAYLOAD_BYTES]; /* or, after a failure, the start of its message */
} verdict_t;

void verdict_write(verdict_t *verdict, uint32_t number, redop_status_t status, const void *payload,
                   size_t size);

/* Fails with the lowest failed rank's status. Otherwise copies the payloads to `all`, if given. */
redop_status_t verdicts_read(const verdict_t *verdicts, int ranks, uint32_t number, void *all,
                             size_t size);

#endif

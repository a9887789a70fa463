#include "team/verdict.h"

#include "base/util.h"

void verdict_write(verdict_t *verdict, uint32_t number, redop_status_t status, const void *payload,
                   size_t size) {
    *verdict = (verdict_t){.number = number, .status = (int32_t)status};
    if (status != REDOP_OK)
        memcpy(verdict->payload, redop_last_error(),
               strnlen(redop_last_error(), sizeof verdict->payload - 1));
    else if (size)
        memcpy(verdict->payload, payload, size);
}

redop_status_t verdicts_read(const verdict_t *verdicts, int ranks, uint32_t number, void *all,
                             size_t size) {
    for (int r = 0; r < ranks; r++) {
        if (verdicts[r].number != number)
            return FAIL(REDOP_TRANSPORT, "rank %d did not take part in the same set-up call", r);
        if (verdicts[r].status != REDOP_OK)
            return FAIL(verdicts[r].status, "rank %d: %.*s", r, VERDICT_PAYLOAD_BYTES,
                        verdicts[r].payload);
    }
    for (int r = 0; all && r < ranks; r++)
        memcpy((char *)all + (size_t)r * size, verdicts[r].payload, size);
    return REDOP_OK;
}

/* The scratch of calls by message. A process keeps as many blocks as it has had such calls at once.
 */
#include <pthread.h>

#include "base/util.h"
#include "plan/tuning.h"
#include "transport/cpu/comm.h"

typedef struct block {
    struct block *next;
    size_t bytes;
    _Alignas(64) char room[];
} block_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static block_t *idle, *abandoned;

size_t scratch_bytes_for(int ranks, const settings_t *settings) {
    return min_size(max_size(MESSAGE_ROUND_BYTES, (size_t)ranks * MESSAGE_BYTES_PER_RANK),
                    settings->scratch_bytes);
}

redop_status_t scratch_borrow(host_comm_t *comm) {
    size_t bytes = comm->network.scratch_bytes;
    pthread_mutex_lock(&lock);
    block_t *block = idle;
    idle = block ? block->next : NULL;
    pthread_mutex_unlock(&lock);
    if (!block || block->bytes < bytes) {
        free(block);
        if (!(block = aligned_alloc(64, round_up(sizeof *block + bytes, 64))))
            return FAIL_NO_MEMORY();
        block->bytes = bytes;
    }
    comm->network.scratch = block->room;
    return REDOP_OK;
}

void scratch_return(host_comm_t *comm) {
    if (!comm->network.scratch)
        return;
    block_t *block = (block_t *)(comm->network.scratch - offsetof(block_t, room));
    block_t **list = comm->abandoned ? &abandoned : &idle;
    comm->network.scratch = NULL;
    pthread_mutex_lock(&lock);
    block->next = *list;
    *list = block;
    pthread_mutex_unlock(&lock);
}

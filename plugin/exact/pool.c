/* The device's default pool would not do. It gives its memory back whenever the program
 * synchronises, and mapping it again takes longer than a sum. It may also make one stream wait for
 * another's free, which never comes if the two are ranks of one collective. */
#include "exact/pool.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct known_pool {
    unsigned long long context_id;
    gpu_pool_t pool;
    struct known_pool *next;
} known_pool_t;

static redop_status_t make(gpu_pool_t *pool, int ordinal) {
    gpu_pool_properties_t properties = {.kind = GPU_ALLOCATION_PINNED,
                                        .location = {GPU_LOCATION_DEVICE, ordinal}};
    uint64_t keep_all = UINT64_MAX;
    int never = 0;
    TRY(CU(MemPoolCreate, pool, &properties));
    TRY(CU(MemPoolSetAttribute, *pool, GPU_POOL_KEEPS, &keep_all));
    return CU(MemPoolSetAttribute, *pool, GPU_POOL_JOINS_STREAMS, &never);
}

static redop_status_t find_or_make(gpu_pool_t *pool, const device_t *device) {
    static known_pool_t *all;
    for (const known_pool_t *known = all; known; known = known->next) {
        *pool = known->pool;
        if (known->context_id == device->context_id)
            return REDOP_OK;
    }
    int mode = relaxed_capture_enter();
    redop_status_t status = make(pool, device->ordinal);
    relaxed_capture_leave(mode);
    TRY(status);
    known_pool_t *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (known_pool_t){device->context_id, *pool, all};
    all = made;
    return REDOP_OK;
}

redop_status_t exact_pool(gpu_pool_t *pool, const device_t *device) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    redop_status_t status = find_or_make(pool, device);
    pthread_mutex_unlock(&lock);
    return status;
}

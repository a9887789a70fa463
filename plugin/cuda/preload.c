#include "cuda/preload.h"

#include <unistd.h>

#include "base/cores.h"
#include "base/log.h"
#include "base/util.h"
#include "cuda/order.h"

enum { MOST_THREADS = 32 };

typedef struct {
    kernel_key_t key;
    blob_t image;
} missing_t;

typedef struct {
    missing_t *missing;
    size_t count, first;
    atomic_size_t taken;
    int sm;
} queue_t;

static void *compile_some(void *data) {
    queue_t *queue = data;
    for (size_t i; (i = atomic_fetch_add(&queue->taken, 1)) < queue->count;) {
        missing_t *kernel = &queue->missing[(queue->first + i) % queue->count];
        blob_t image;
        if (kernel_image(&image, &kernel->key, queue->sm) == REDOP_OK)
            kernel->image = image;
    }
    return NULL;
}

/* Ranks that share a cache wait for each other's compiles, so each starts at a different kernel. */
static void compile_all(missing_t *missing, size_t count, int sm) {
    pthread_t threads[MOST_THREADS];
    size_t started = 0, wanted = min_size(min_size(count, usable_cores().count), MOST_THREADS);
    queue_t queue = {missing, count, (size_t)getpid() * wanted, 0, sm};
    while (started + 1 < wanted && !pthread_create(&threads[started], NULL, compile_some, &queue))
        started++;
    compile_some(&queue);
    while (started)
        pthread_join(threads[--started], NULL);
}

redop_status_t kernels_precompile(const kernel_key_t *keys, size_t count, int sm) {
    missing_t *missing = calloc(count + 1, sizeof *missing);
    if (!missing)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        missing[i].key = keys[i];
    compile_all(missing, count, sm);
    redop_status_t status = REDOP_OK;
    for (size_t i = 0; i < count; i++) {
        if (!missing[i].image.bytes && status == REDOP_OK) /* again, for this thread's message */
            status = kernel_image(&missing[i].image, &keys[i], sm);
        free(missing[i].image.bytes);
    }
    free(missing);
    return status;
}

static bool is_due(const missing_t *kernel, const device_t *device) {
    return kernel->image.bytes && !kernel_is_loaded(&kernel->key, device);
}

/* Another rank on this device may load the same kernels meanwhile, and then keep the device busy.
 */
static void load_when_idle(const missing_t *missing, size_t count, const device_t *device) {
    const double patience_seconds = 2, deadline = seconds_now() + patience_seconds;
    for (size_t next = 0; next < count;) {
        if (!is_due(&missing[next], device)) {
            next++;
        } else if (order_pause_if_idle(device)) {
            for (; next < count; next++)
                if (is_due(&missing[next], device))
                    kernel_load(&missing[next].key, &missing[next].image, device);
            order_resume(device);
        } else if (seconds_now() < deadline) {
            sleep_microseconds(200);
        } else {
            log_line("calls on GPU %d are still running, so a new communicator makes do with the "
                     "kernels that are loaded",
                     device->ordinal);
            return;
        }
    }
}

void kernels_preload(const kernel_key_t *keys, size_t count, const device_t *device) {
    missing_t *missing = calloc(count + 1, sizeof *missing);
    size_t found = 0;
    for (size_t i = 0; missing && i < count; i++)
        if (!kernel_is_loaded(&keys[i], device))
            missing[found++].key = keys[i];
    compile_all(missing, found, device->sm);
    load_when_idle(missing, found, device);
    while (found)
        free(missing[--found].image.bytes);
    free(missing);
}

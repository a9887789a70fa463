#include "cuda/order.h"

#include <pthread.h>

#include "base/util.h"

/* What the communicators of one device share. */
typedef struct {
    pthread_mutex_t lock; /* zeroed is unlocked, on Linux */
    order_t *orders;
    atomic_bool paused;
    chain_t *starts;
    unsigned long long context_id; /* of `starts` */
} device_calls_t;

static device_calls_t devices[MAX_DEVICES];

static device_calls_t *calls_on(const device_t *device) { return &devices[device->ordinal]; }

/* A reset takes the old chain's events with it. */
static redop_status_t make_starts(device_calls_t *calls, const device_t *device) {
    if (calls->starts && calls->context_id == device->context_id)
        return REDOP_OK;
    free(calls->starts);
    if (!(calls->starts = calloc(1, sizeof *calls->starts)))
        return FAIL_NO_MEMORY();
    TRY(chain_create(calls->starts));
    calls->context_id = device->context_id;
    return REDOP_OK;
}

redop_status_t order_create(order_t *order, const device_t *device, order_rules_t rules) {
    device_calls_t *calls = calls_on(device);
    TRY(chain_create(&order->ends));
    pthread_mutex_lock(&calls->lock);
    order->device = device;
    order->rules = rules;
    order->next = calls->orders;
    calls->orders = order;
    redop_status_t status = rules.orders_launches ? make_starts(calls, device) : REDOP_OK;
    pthread_mutex_unlock(&calls->lock);
    return status;
}

void order_destroy(order_t *order) {
    if (order->device) {
        device_calls_t *calls = calls_on(order->device);
        pthread_mutex_lock(&calls->lock);
        order_t **link = &calls->orders;
        while (*link != order)
            link = &(*link)->next;
        *link = order->next;
        pthread_mutex_unlock(&calls->lock);
        order->device = NULL;
    }
    chain_destroy(&order->ends);
}

/* The point comes just before the launch, so calls may overlap but none overtakes. */
static redop_status_t start_in_turn(const order_t *order, redop_stream_t stream) {
    device_calls_t *calls = calls_on(order->device);
    pthread_mutex_lock(&calls->lock);
    redop_status_t status = chain_follow(calls->starts, stream, order->rules.mixes_graphs);
    if (status == REDOP_OK)
        status = chain_extend(calls->starts, stream, order->rules.mixes_graphs);
    pthread_mutex_unlock(&calls->lock);
    return status;
}

redop_status_t order_begin(order_t *order, redop_stream_t stream) {
    /* Either this sees the pause, or order_pause_if_idle sees the call. */
    atomic_store(&order->in_call, true);
    while (atomic_load(&calls_on(order->device)->paused))
        sleep_microseconds(20);
    TRY(chain_follow(&order->ends, stream, order->rules.mixes_graphs));
    return order->rules.orders_launches ? start_in_turn(order, stream) : REDOP_OK;
}

redop_status_t order_end(order_t *order, redop_stream_t stream) {
    redop_status_t status = chain_extend(&order->ends, stream, order->rules.mixes_graphs);
    atomic_store_explicit(&order->in_call, false, memory_order_release);
    return status;
}

redop_status_t order_drain(order_t *order) { return CU(EventSynchronize, order->ends.latest); }

bool order_pause_if_idle(const device_t *device) {
    device_calls_t *calls = calls_on(device);
    if (atomic_exchange(&calls->paused, true))
        return false;
    bool idle = true;
    pthread_mutex_lock(&calls->lock);
    for (const order_t *order = calls->orders; order && idle; order = order->next)
        idle =
            order->device->context_id != device->context_id ||
            (!atomic_load(&order->in_call) && cu.EventQuery(order->ends.latest) != GPU_NOT_READY);
    pthread_mutex_unlock(&calls->lock);
    if (!idle)
        order_resume(device);
    return idle;
}

void order_resume(const device_t *device) { atomic_store(&calls_on(device)->paused, false); }

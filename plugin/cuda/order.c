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

/* Its device's lock guards it. */
struct shared_order {
    chain_t calls;
    size_t members;
};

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

static void leave_shared(order_t *order) {
    if (order->shared && --order->shared->members == 0) {
        chain_destroy(&order->shared->calls);
        free(order->shared);
    }
    order->shared = NULL;
}

static redop_status_t begin_shared(order_t *order) {
    if (!(order->shared = calloc(1, sizeof *order->shared)))
        return FAIL_NO_MEMORY();
    order->shared->members = 1;
    redop_status_t status = chain_create(&order->shared->calls);
    if (status != REDOP_OK)
        leave_shared(order);
    return status;
}

redop_status_t order_share(order_t *order, order_t *with) {
    device_calls_t *calls = calls_on(order->device);
    pthread_mutex_lock(&calls->lock);
    redop_status_t status = with->shared ? REDOP_OK : begin_shared(with);
    if (with->shared && order->shared != with->shared) {
        leave_shared(order);
        order->shared = with->shared;
        order->shared->members++;
    }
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
        leave_shared(order);
        pthread_mutex_unlock(&calls->lock);
        order->device = NULL;
    }
    chain_destroy(&order->ends);
}

/* Several communicators use these chains, so a point is awaited and set in one step. */
static redop_status_t add_point(const order_t *order, chain_t *chain, redop_stream_t stream) {
    device_calls_t *calls = calls_on(order->device);
    pthread_mutex_lock(&calls->lock);
    redop_status_t status = chain_follow(chain, stream, order->rules.mixes_graphs);
    if (status == REDOP_OK)
        status = chain_extend(chain, stream, order->rules.mixes_graphs);
    pthread_mutex_unlock(&calls->lock);
    return status;
}

static redop_status_t add_shared_point(const order_t *order, redop_stream_t stream) {
    return order->shared ? add_point(order, &order->shared->calls, stream) : REDOP_OK;
}

redop_status_t order_begin(order_t *order, redop_stream_t stream) {
    /* Either this sees the pause, or order_pause_if_idle sees the call. */
    atomic_store(&order->in_call, true);
    while (atomic_load(&calls_on(order->device)->paused))
        sleep_microseconds(20);
    TRY(chain_follow(&order->ends, stream, order->rules.mixes_graphs));
    TRY(add_shared_point(order, stream));
    /* This point comes just before the launch, so calls may overlap but none overtakes. */
    return order->rules.orders_launches ? add_point(order, calls_on(order->device)->starts, stream)
                                        : REDOP_OK;
}

redop_status_t order_end(order_t *order, redop_stream_t stream) {
    redop_status_t status = chain_extend(&order->ends, stream, order->rules.mixes_graphs);
    if (status == REDOP_OK)
        status = add_shared_point(order, stream);
    atomic_store_explicit(&order->in_call, false, memory_order_release);
    return status;
}

/* A graph that has no event nodes leaves no trace of its replays. */
redop_status_t order_drain(order_t *order) {
    if (order->ends.capture_count && !order->rules.mixes_graphs)
        return driver_status(cu.CtxSynchronize(), "cuCtxSynchronize");
    return CU(EventSynchronize, order->ends.latest);
}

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

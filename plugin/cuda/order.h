/* A communicator's calls run one after another, whichever streams and graphs they come from: NCCL
 * promises that, and ours share scratch. The device must be current throughout. */
#ifndef REDOP_CUDA_ORDER_H
#define REDOP_CUDA_ORDER_H

#include <stdatomic.h>

#include "cuda/chain.h"
#include "cuda/device.h"

typedef struct {
    bool mixes_graphs;    /* graphs are ordered with each other, and with calls outside them */
    bool orders_launches; /* calls start in the host's order, across the device's communicators */
} order_rules_t;

typedef struct order {
    const device_t *device; /* NULL until it is made */
    order_rules_t rules;
    chain_t ends;
    struct shared_order *shared; /* with other communicators, or NULL */
    atomic_bool in_call;
    struct order *next;
} order_t;

/* `device` must outlive it. */
redop_status_t order_create(order_t *order, const device_t *device, order_rules_t rules);
void order_destroy(order_t *order);

/* Puts later calls in order with those of `with` too, which may be `order` itself. */
redop_status_t order_share(order_t *order, order_t *with);

/* Around all the launches of one call. */
redop_status_t order_begin(order_t *order, redop_stream_t stream);
redop_status_t order_end(order_t *order, redop_stream_t stream);

static inline bool order_is_capturing(const order_t *order) { return order->ends.current; }

/* Blocks until every call so far has finished. */
redop_status_t order_drain(order_t *order);

/* If no communicator on the device has a call under way, this holds new calls back until
 * order_resume, and returns true. Only then is it safe to load a module: that waits for every
 * kernel, and a kernel may be waiting, through another rank, for this process's next call. */
bool order_pause_if_idle(const device_t *device);
void order_resume(const device_t *device);

#endif

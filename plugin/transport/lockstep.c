#include "transport/lockstep.h"

#include "base/util.h"

/* One step of each call. A call that fails is done. */
static redop_status_t lockstep_step(call_t *const *calls, bool *done, size_t count) {
    saved_error_t first = {0};
    for (size_t i = 0; i < count; i++) {
        const transport_t *transport = calls[i]->comm->transport;
        done[i] = transport->post && error_save(&first, transport->post(calls[i])) != REDOP_OK;
    }
    for (size_t i = 0; i < count; i++) {
        const transport_t *transport = calls[i]->comm->transport;
        done[i] |= transport->flush && error_save(&first, transport->flush(calls[i])) != REDOP_OK;
    }
    for (size_t i = 0; i < count; i++) {
        if (!done[i] && error_save(&first, calls[i]->comm->transport->advance(calls[i], &done[i])))
            done[i] = true;
        calls[i]->step++;
    }
    return first.status ? error_take(&first) : REDOP_OK;
}

/* Each communicator's calls must lie together. */
static void plan_calls(call_t *calls, size_t count) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && calls[end].comm == calls[first].comm)
            calls[end++].fused_calls = 0;
        if (calls[first].comm->transport->plan)
            calls[first].comm->transport->plan(&calls[first], end - first);
    }
}

redop_status_t call_run(call_t *call) {
    redop_status_t status = REDOP_OK;
    plan_calls(call, 1);
    for (bool done = call_is_idle(call); !done && status == REDOP_OK;)
        status = lockstep_step(&call, &done, 1);
    return status;
}

enum { BY_COMM, BY_STREAM, ORDERS };
#define NO_CALL SIZE_MAX

typedef struct {
    size_t next[ORDERS];
    int waits_for;
} links_t;

/* A default stream's handle names a different stream in each context. Blocking calls share one.
 * Communicators that run in turn do not alternate, since ranks may cut their lists differently. */
static const void *order_key(const call_t *call, int order) {
    const uintptr_t last_default_stream = 2;
    if (order == BY_COMM)
        return call->comm->shared_order ? call->comm->shared_order : call->comm;
    if (call->comm->blocks_the_caller)
        return NULL;
    return (uintptr_t)call->stream <= last_default_stream ? call->comm->context : call->stream;
}

/* `latest` has room for every call, and holds the latest call of each key so far. */
static void link_calls(const call_t *calls, size_t count, int order, links_t *links,
                       size_t *latest) {
    size_t keys = 0, leader = 0;
    for (size_t i = 0; i < count; i++) {
        links[i].next[order] = NO_CALL;
        if (i >= leader + calls[leader].fused_calls)
            leader = i;
        if (call_is_idle(&calls[i]))
            continue;
        size_t k = 0;
        while (k < keys && order_key(&calls[latest[k]], order) != order_key(&calls[i], order))
            k++;
        if (k < keys) {
            /* Fused calls run as the first of them, which must wait for what is ahead of each. */
            const size_t waiter = latest[k] < leader ? leader : i;
            links[latest[k]].next[order] = waiter;
            links[waiter].waits_for++;
        }
        keys = max_size(keys, k + 1);
        latest[k] = i;
    }
}

static redop_status_t run_linked(call_t *calls, size_t count, links_t *links, call_t **ready,
                                 bool *done) {
    saved_error_t first = {0};
    size_t running = 0;
    for (size_t i = 0; i < count; i++)
        if (!call_is_idle(&calls[i]) && links[i].waits_for == 0)
            ready[running++] = &calls[i];
    while (running) {
        error_save(&first, lockstep_step(ready, done, running));
        size_t stepped = running, kept = 0;
        for (size_t i = 0; i < stepped; i++) {
            const size_t *next = links[ready[i] - calls].next;
            for (int order = 0; done[i] && order < ORDERS; order++)
                if (next[order] != NO_CALL && --links[next[order]].waits_for == 0)
                    ready[running++] = &calls[next[order]];
        }
        for (size_t i = 0; i < running; i++)
            if (i >= stepped || !done[i])
                ready[kept++] = ready[i];
        running = kept;
    }
    return error_take(&first);
}

/* The calls of one communicator keep the order in which they lie. */
static int compare_calls(const void *a, const void *b) {
    const call_t *first = *(call_t *const *)a, *second = *(call_t *const *)b;
    if (first->comm->token != second->comm->token)
        return first->comm->token < second->comm->token ? -1 : 1;
    if (first->comm->rank != second->comm->rank)
        return first->comm->rank - second->comm->rank;
    return (first > second) - (first < second);
}

/* `order` has room for every call. */
static bool sort_by_communicator(call_t *calls, size_t count, call_t **order) {
    bool sorted = true;
    for (size_t i = 0; i < count; i++) {
        order[i] = &calls[i];
        sorted &= i == 0 || compare_calls(&order[i - 1], &order[i]) < 0;
    }
    call_t *copy = sorted ? NULL : malloc(count * sizeof *calls);
    if (!copy)
        return sorted;
    qsort((void *)order, count, sizeof(call_t *), compare_calls);
    for (size_t i = 0; i < count; i++)
        copy[i] = *order[i];
    memcpy(calls, copy, count * sizeof *calls);
    free(copy);
    return true;
}

redop_status_t lockstep_run(call_t *calls, size_t count) {
    if (count == 0)
        return REDOP_OK;
    links_t *links = calloc(count, sizeof *links);
    size_t *latest = calloc(count, sizeof *latest);
    call_t **ready = calloc(count, sizeof(call_t *));
    bool *done = calloc(count, sizeof *done);
    bool allocated = links && latest && ready && done && sort_by_communicator(calls, count, ready);
    if (allocated)
        plan_calls(calls, count);
    for (int order = 0; allocated && order < ORDERS; order++)
        link_calls(calls, count, order, links, latest);
    redop_status_t status =
        allocated ? run_linked(calls, count, links, ready, done) : FAIL_NO_MEMORY();
    free(links);
    free(latest);
    free((void *)ready);
    free(done);
    return status;
}

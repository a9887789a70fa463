#include "team/node.h"

#include <sched.h>
#include <unistd.h>

#include "base/util.h"

void node_lay_out(node_t *node, size_t payload_bytes, size_t slot_bytes) {
    node->slot_bytes = slot_bytes;
    node->mailbox_bytes = round_up(sizeof(mailbox_t) + payload_bytes, _Alignof(outbox_t));
    node->region_bytes =
        round_up(sizeof(outbox_t) + 2 * (node->mailbox_bytes + (size_t)node->ranks * slot_bytes),
                 (size_t)getpagesize());
}

redop_status_t node_attach(node_t *node, const part_t *parts, unsigned first_meeting) {
    if (!(node->regions = calloc((size_t)node->ranks, sizeof(char *))))
        return FAIL(REDOP_UNSUPPORTED, "there is no memory to list the ranks' shared memory");
    TRY(arena_commit(&parts[node->rank]));
    for (int r = 0; r < node->ranks; r++)
        TRY(arena_enter(&node->regions[r], &parts[r]));
    outbox_t *outbox = node_outbox(node, node->rank);
    atomic_init(&outbox->failure, 0);
    atomic_init(&outbox->processor, sched_getcpu());
    atomic_init(&outbox->reduces, 0);
    for (size_t i = 0; i < OUTBOX_NOTES; i++)
        atomic_init(&outbox->notes[i].number, 0);
    node->meetings = first_meeting;
    atomic_init(&node_mailbox(node, node->rank, LAST)->meeting, first_meeting);
    atomic_init(&node_mailbox(node, node->rank, NEXT)->meeting, first_meeting);
    return REDOP_OK;
}

void node_detach(node_t *node, bool used) {
    for (int r = 0; node->regions && r < node->ranks && node->regions[r]; r++)
        arena_leave(node->regions[r], used);
    free((void *)node->regions);
    node->regions = NULL;
}

uint32_t node_fail(const node_t *node, uint32_t failure) {
    unsigned first = 0;
    return atomic_compare_exchange_strong(node_failure(node), &first, failure) ? failure : first;
}

uint32_t node_fail_out_of_step(const node_t *node, int rank) {
    return node_fail(
        node, failure_word(FAILED_MISMATCH, (uint32_t)node->rank, (uint32_t)rank, SIGN_COLLECTIVE));
}

static int publish_processor(const node_t *node) {
    atomic_int *published = &node_outbox(node, node->rank)->processor;
    int processor = sched_getcpu();
    if (atomic_load_explicit(published, memory_order_relaxed) != processor)
        atomic_store_explicit(published, processor, memory_order_relaxed);
    return processor;
}

static void look_for_crowding(const node_t *node) {
    int processor = publish_processor(node);
    for (int r = 0; r < node->ranks; r++) {
        atomic_int *theirs = &node_outbox(node, r)->processor;
        if (r != node->rank && atomic_load_explicit(theirs, memory_order_relaxed) == processor) {
            patience_note_crowding();
            return;
        }
    }
}

void node_tick(node_t *node) {
    if (++node->ticks % 32)
        return;
    node->progress(node->context);
    publish_processor(node);
}

uint32_t node_wait_for(node_t *node, int rank, patience_t *patience) {
    /* The rank may be waiting on our earlier send. On a crowded core MPI may yield as well, and we
     * would then miss every other chance to see the rank arrive. */
    bool drives_mpi = !patience_is_crowded() || patience->turns % 8 == 7;
    uint32_t failure = drives_mpi ? node->progress(node->context) : 0;
    if (patience->turns % 256 == 0)
        look_for_crowding(node);
    if (!failure && !patience_yield(patience))
        failure = failure_word(FAILED_TIMEOUT, (uint32_t)node->rank, (uint32_t)rank, 0);
    return failure ? node_fail(node, failure) : atomic_load(node_failure(node));
}

/* A rank that comes to this meeting stores its arrival before it makes another reduce. */
static bool went_on_alone(const node_t *node, int rank) {
    return atomic_load(&node_outbox(node, rank)->reduces) > node->reduces &&
           !node_has_arrived(node, rank, LAST);
}

/* The first lines of a payload then arrive with the rank, and not one trip later. */
static void ask_for_mail(const node_t *node, int rank, size_t payload_bytes) {
    const size_t most_bytes = 320;
    for (size_t at = 0; at < min_size(sizeof(mailbox_t) + payload_bytes, most_bytes); at += 64)
        __builtin_prefetch((const char *)node_mailbox(node, rank, LAST) + at);
}

uint32_t node_meet(node_t *node, size_t payload_bytes) {
    node->meetings++;
    atomic_store_explicit(&node_mailbox(node, node->rank, LAST)->meeting, node->meetings,
                          memory_order_release);
    /* Ask for all the lines at once, rather than one cache miss after another. */
    for (int r = 0; r < node->ranks; r++)
        if (r != node->rank)
            ask_for_mail(node, r, payload_bytes);
    node_tick(node);
    patience_t patience = {.timeout_seconds = *node->timeout_seconds};
    for (int r = 0; r < node->ranks; r++) {
        while (r != node->rank && !node_has_arrived(node, r, LAST)) {
            ask_for_mail(node, r, payload_bytes);
            if (patience_spin(&patience))
                continue;
            uint32_t failure = went_on_alone(node, r) ? node_fail_out_of_step(node, r)
                                                      : node_wait_for(node, r, &patience);
            if (failure)
                return failure;
        }
    }
    return 0;
}

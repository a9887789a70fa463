/* Handshakes by message. They go up a tree, are compared on the way, and the outcome comes back
 * down. The tree is the contract's, MAX_SUBTREES wide, so a small call's data rides along and is
 * folded too. The holders of the top subtrees swap letters, which saves a step. A reduce on an
 * eager communicator goes to its root instead, and if it is small nothing comes back. */
#include "base/util.h"
#include "plan/tuning.h"
#include "transport/cpu/comm.h"

typedef struct {
    handshake_t handshake; /* of the subtree's holder, with the `buffers` of all its ranks */
    uint32_t objection;
    uint32_t following; /* bytes of data in a second message */
    uint32_t waits;     /* for the outcome */
    _Alignas(16) char data[LETTER_BYTES];
} letter_t;

/* An MPI sends short messages without waiting for the receiver. A handshake must not lengthen data
 * past that limit, which is 256 bytes in Open MPI. */
enum { HEAD_BYTES = offsetof(letter_t, data), JOINED_BYTES = 128 };

typedef struct {
    host_comm_t *comm;
    call_t *call;
    int root; /* -1: the top subtrees swap letters */
    bool carries, eager;
    letter_t *own, *received;
    size_t own_bytes;
    int parent, child_count, children[MAX_LEVELS * MAX_SUBTREES]; /* only those that wait */
} round_t;

/* The rank that speaks for `span` ranks from `first`. */
static int holder(const round_t *round, int64_t first, int64_t span) {
    return round->root >= first && round->root < first + span ? round->root : (int)first;
}

static redop_status_t send_letter(const round_t *round, int peer) {
    host_comm_t *comm = round->comm;
    size_t following = round->own->following, joined = round->own_bytes - following;
    TRY(link_status(comm, comm->bridge->send(comm->link, round->own, HEAD_BYTES + joined, peer)));
    return following ? link_status(
                           comm, comm->bridge->send(comm->link, round->own->data, following, peer))
                     : REDOP_OK;
}

static redop_status_t receive(host_comm_t *comm, void *to, size_t bytes, int peer) {
    return link_status(comm, comm->bridge->receive(comm->link, to, bytes, peer));
}

static redop_status_t receive_letters(round_t *round, const int *members, int count) {
    host_comm_t *comm = round->comm;
    bool more = false;
    for (int k = 0; k < count; k++)
        if (members[k] != comm->base.rank)
            TRY(receive(comm, &round->received[k], sizeof(letter_t), members[k]));
    TRY(link_await(comm));
    for (int k = 0; k < count; k++) {
        if (members[k] != comm->base.rank && round->received[k].following) {
            TRY(receive(comm, round->received[k].data, LETTER_BYTES, members[k]));
            more = true;
        }
    }
    return more ? link_await(comm) : REDOP_OK;
}

static bool is_sound(const letter_t *letter) {
    return !letter->objection && letter->handshake.buffers == BUFFERS_READY;
}

/* Makes this rank's letter that of the whole group. */
static void merge(round_t *round, const int *members, subtree_t subtree) {
    const call_t *call = round->call;
    const letter_t *letters[MAX_SUBTREES];
    const void *sources[MAX_SUBTREES];
    uint32_t objection = 0;
    unsigned heard = 0;
    for (int k = 0; k < subtree.sources; k++) {
        letters[k] = members[k] == round->comm->base.rank ? round->own : &round->received[k];
        sources[k] = letters[k]->data;
        objection = objection ? objection : letters[k]->objection;
        handshake_compare(&objection, &letters[k]->handshake, members[k], &letters[0]->handshake,
                          members[0], &heard);
    }
    /* The accumulators may be larger than the input, so they go to the spare letter. */
    letter_t *merged =
        round->own == &round->received[MAX_SUBTREES] ? round->own + 1 : round->own - 1;
    memcpy(merged, round->own, HEAD_BYTES);
    merged->objection = objection;
    merged->handshake.buffers = heard & 7;
    round->own = merged;
    round->own_bytes = 0;
    if (!round->carries || !is_sound(merged))
        return;
    host_fold_subtree(&call->op, own_args(&call->op), subtree, sources,
                      subtree.writes_partials ? merged->data : call->recv, call->shape.count);
    if (subtree.writes_partials)
        round->own_bytes = call->shape.count * call->op.variant->layout.acc_size;
}

static redop_status_t climb(round_t *round) {
    const int rank = round->comm->base.rank, ranks = round->comm->base.ranks;
    for (int64_t span = 1; span < ranks; span *= MAX_SUBTREES) {
        int64_t width = span * MAX_SUBTREES, first = rank / width * width;
        bool top = width >= ranks, swaps = top && round->root < 0;
        int members[MAX_SUBTREES], count = 0, leader = holder(round, first, width);
        for (int64_t at = first; at < first + width && at < ranks; at += span)
            members[count++] = holder(round, at, span);
        bool apart = round->eager && round->own_bytes > JOINED_BYTES;
        round->own->following = apart ? (uint32_t)round->own_bytes : 0;
        if (!swaps && leader != rank) {
            round->parent = leader;
            return send_letter(round, leader);
        }
        for (int k = 0; swaps && k < count; k++)
            if (members[k] != rank)
                TRY(send_letter(round, members[k]));
        TRY(receive_letters(round, members, count));
        for (int k = 0; !swaps && k < count; k++)
            if (members[k] != rank && round->received[k].waits)
                round->children[round->child_count++] = members[k];
        merge(round, members,
              (subtree_t){.sources = count,
                          .first_rank = (int)first,
                          .ranks = ranks,
                          .reads_partials = span > 1,
                          .writes_partials = !top,
                          .span = (int)span,
                          .reach = top ? INT_MAX : (int)width});
    }
    return REDOP_OK;
}

static redop_status_t descend(round_t *round) {
    host_comm_t *comm = round->comm;
    const call_t *call = round->call;
    if (round->parent >= 0 && !round->eager) {
        round->own = round->received;
        TRY(receive(comm, round->own, sizeof(letter_t), round->parent));
    }
    if (round->parent >= 0)
        TRY(link_await(comm));
    bool has_result = round->carries && !round->eager && is_sound(round->own);
    round->own_bytes = has_result ? call_output_bytes(call) : 0;
    round->own->following = 0;
    if (has_result && round->parent >= 0)
        memcpy(call->recv, round->own->data, round->own_bytes);
    else if (has_result && round->child_count)
        memcpy(round->own->data, call->recv, round->own_bytes);
    for (int k = round->child_count - 1; k >= 0; k--)
        TRY(send_letter(round, round->children[k]));
    return round->child_count ? link_await(comm) : REDOP_OK;
}

static bool is_small_allreduce(const call_t *call) {
    const shape_t *shape = &call->shape;
    size_t widest =
        max_size(max_size(shape->in_size, shape->out_size), call->op.variant->layout.acc_size);
    size_t letters = min_size((size_t)shape->ranks, MAX_FLAT_RANKS) - 1;
    return shape->collective == ALLREDUCE && shape->count && letters &&
           !op_travelling_size(&call->op) && shape->count * widest <= LETTER_BYTES &&
           shape->count * shape->in_size * letters <= MESSAGE_ONE_SHOT_BYTES;
}

redop_status_t letters_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard,
                           bool *done) {
    round_t round; /* `children` is long, and so not zeroed */
    round.comm = comm;
    round.call = call;
    round.root = comm->eager && call->shape.collective == REDUCE ? call->shape.root : -1;
    round.eager = call_is_eager(comm, call);
    round.carries = buffers == BUFFERS_READY && (round.eager || is_small_allreduce(call));
    round.received = (letter_t *)comm->network.scratch;
    round.own = &round.received[MAX_SUBTREES];
    round.own_bytes = round.carries ? call_input_bytes(call) : 0;
    round.parent = -1;
    round.child_count = 0;
    memset(round.own, 0, HEAD_BYTES);
    round.own->handshake = handshake_make(call, buffers);
    round.own->waits = !round.eager;
    if (round.carries)
        memcpy(round.own->data, call->send, round.own_bytes);

    TRY(climb(&round));
    TRY(descend(&round));
    *heard = round.own->handshake.buffers;
    *done = round.carries;
    if (round.carries)
        call->path = comm->base.ranks > MAX_FLAT_RANKS ? VIA_MPI_NODES : VIA_MPI_ONE_SHOT;
    return handshake_explain(round.own->objection);
}

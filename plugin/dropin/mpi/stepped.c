/* MPI_Iallreduce and MPI_Ireduce in bounded memory: the exchange of a blocking call, a step at a
 * time. The call's one collective on the program's communicator swaps the ranks' addresses, and the
 * steps go over the channel. So a call needs no set-up, and does not mind if the communicator is
 * freed. */
#include "dropin/mpi/channel.h"
#include "dropin/mpi/nonblocking.h"
#include "mpi/copy.h"

/* The rank's arguments follow it. */
typedef struct {
    uint64_t node, count;
    int type, root;
    redop_mpi_address_t address; /* none: the rank cannot take part */
} card_t;

typedef struct {
    started_t started;
    redop_steps_t steps;
    saved_error_t unfit; /* why this rank cannot take part */
    card_t own;
    bool has_met;
    size_t card_bytes;
    char cards[];
} stepped_t;

static card_t card_of(const stepped_t *stepped, int rank) {
    card_t card;
    memcpy(&card, stepped->cards + (size_t)rank * stepped->card_bytes, sizeof card);
    return card;
}

static redop_status_t post(void *context, int sends, void *buffer, size_t bytes, int peer) {
    stepped_t *stepped = context;
    redop_mpi_address_t theirs = card_of(stepped, peer).address;
    MPI_Comm channel = channel_of_world().comm;
    MPI_Request request = MPI_REQUEST_NULL;
    int result =
        sends ? PMPI_Isend(buffer, (int)bytes, MPI_BYTE, theirs.rank, theirs.tag, channel, &request)
              : PMPI_Irecv(buffer, (int)bytes, MPI_BYTE, theirs.rank, stepped->own.address.tag,
                           channel, &request);
    return pending_add(&stepped->started.pending, request, result);
}

static redop_status_t check_cards(stepped_t *stepped) {
    TRY(error_take(&stepped->unfit));
    card_t first = card_of(stepped, 0);
    for (int r = 0; r < stepped->started.ranks; r++) {
        card_t card = card_of(stepped, r);
        if (!card.address.tag)
            return FAIL(REDOP_TRANSPORT, "rank %d could not start the call; its own error says why",
                        r);
        if (card.count != first.count || card.type != first.type || card.root != first.root)
            return FAIL(REDOP_MISMATCH, "rank 0 and rank %d differ in their count, type or root",
                        r);
    }
    return REDOP_OK;
}

static redop_status_t meet(stepped_t *stepped) {
    TRY(check_cards(stepped));
    TRY(take_args(&stepped->started, stepped->cards + sizeof(card_t), stepped->card_bytes));
    uint64_t *nodes = malloc((size_t)stepped->started.ranks * sizeof *nodes);
    if (!nodes)
        return FAIL_NO_MEMORY();
    for (int r = 0; r < stepped->started.ranks; r++)
        nodes[r] = card_of(stepped, r).node;
    redop_status_t status = redop_steps_start(stepped->steps, nodes);
    free(nodes);
    return status;
}

static redop_status_t advance(pending_t *pending) {
    stepped_t *stepped = (stepped_t *)pending;
    if (!channel_of_world().name) /* the program never waited for it */
        return FAIL(REDOP_INVALID, "MPI_Finalize came before the call had ended");
    if (!stepped->has_met)
        TRY(meet(stepped));
    stepped->has_met = true;
    int done = 0;
    while (!done && pending->open_requests == 0) /* a step may have no message for this rank */
        TRY(redop_steps_advance(stepped->steps, &done));
    if (done) { /* the program may not look at the request for a long time */
        redop_steps_destroy(stepped->steps);
        stepped->steps = NULL;
    }
    return REDOP_OK;
}

static redop_status_t deliver(pending_t *pending) {
    return staged_deliver(&((stepped_t *)pending)->started.staged);
}

static void release(pending_t *pending) {
    stepped_t *stepped = (stepped_t *)pending;
    channel_release(stepped->own.address);
    redop_steps_destroy(stepped->steps);
    started_release(&stepped->started);
    free(stepped->unfit.text);
    free(stepped);
}

static redop_status_t prepare(stepped_t *stepped, const served_t *served, char *args) {
    started_t *started = &stepped->started;
    TRY(started_init(started, served));
    TRY(copy_anywhere(args, served->bound->args.data, started->args_size, NULL));
    redop_steps_call_t call = {.send = started->staged.input,
                               .recv = started->staged.output,
                               .count = served->share.inputs,
                               .rank = served->share.rank,
                               .ranks = served->share.ranks,
                               .root = stepped->own.root,
                               .post = post,
                               .context = stepped};
    TRY(redop_steps_create(&stepped->steps, started->op, &call, &stepped->own.node));
    stepped->own.address = channel_claim(channel_of_world());
    return stepped->own.address.tag ? REDOP_OK : FAIL(REDOP_SYSTEM, "MPI has no tag left for it");
}

int serve_in_steps(const served_t *served) {
    const reduction_t *call = served->call;
    size_t card_bytes = sizeof(card_t) + served->bound->info.data_size;
    stepped_t *stepped = calloc(1, sizeof *stepped + (size_t)served->share.ranks * card_bytes);
    if (!stepped)
        return conclude(call, FAIL_NO_MEMORY());
    stepped->started.pending =
        (pending_t){.advance = advance, .deliver = deliver, .release = release};
    stepped->card_bytes = card_bytes;
    stepped->own = (card_t){.count = served->share.inputs,
                            .type = (int)served->bound->info.type,
                            .root = call->kind == TO_ROOT ? call->root : -1};
    char *own = stepped->cards + (size_t)served->share.rank * card_bytes;
    error_save(&stepped->unfit, prepare(stepped, served, own + sizeof(card_t)));
    memcpy(own, &stepped->own, sizeof(card_t));
    return pending_start(&stepped->started.pending, call,
                         PMPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, stepped->cards, (int)card_bytes,
                                         MPI_BYTE, call->comm, call->request));
}

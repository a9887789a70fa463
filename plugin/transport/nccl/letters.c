#include "transport/nccl/letters.h"

#include "base/util.h"
#include "plan/tuning.h"
#include "transport/nccl/post.h"

_Static_assert((int)SHORT_STEP_MESSAGES <= (int)MOST_PIECES && (int)MAX_EDGES <= (int)MOST_LETTERS,
               "a launch has room for a step's letters");

/* A flat exchange may meet any peer, at what counts as its level 0. */
enum { FLAT_LEVEL_BIT = 1 << 15 };

static bool meets_every_rank(const network_t *network) {
    return network->butterfly.ranks <= MAX_FLAT_RANKS && !network->has_teams;
}

/* Every letter is sent at its full size, so the more a step has, the less each holds. */
static size_t letter_bytes(const network_t *network) {
    const butterfly_t *b = &network->butterfly;
    int most = meets_every_rank(network) ? b->ranks : 2;
    for (int level = network->has_teams; level < b->levels; level++)
        most = butterfly_radix(b, level) > most ? butterfly_radix(b, level) : most;
    const size_t share = round_down(LETTERS_BYTES / (size_t)(most - 1), LETTER_LEAST_BYTES);
    return sizeof(letter_head_t) + min_size(share, LETTER_MOST_BYTES);
}

redop_status_t letters_plan(messages_t *messages) {
    const network_t *network = &messages->network;
    const butterfly_t *b = &network->butterfly;
    letters_t *letters = &messages->letters;
    letters->bytes = letter_bytes(network);
    letters->peers = malloc((size_t)b->ranks * sizeof *letters->peers);
    letters->levels = malloc((size_t)b->ranks * sizeof *letters->levels);
    if (!letters->peers || !letters->levels)
        return FAIL_NO_MEMORY();
    for (int peer = 0; peer < b->ranks; peer++) {
        const bool is_flat = meets_every_rank(network) && peer != b->rank;
        unsigned levels = is_flat ? FLAT_LEVEL_BIT : 0;
        for (int level = network->has_teams; level < b->levels; level++)
            levels |= (unsigned)butterfly_meets(b, level, peer) << level;
        letters->peers[letters->peer_count] = peer;
        letters->levels[letters->peer_count] = (uint16_t)levels;
        letters->peer_count += levels != 0;
    }
    return REDOP_OK;
}

void letters_add(messages_t *messages, bool sends, const void *at, size_t bytes, int peer) {
    letters_t *letters = &messages->letters;
    letters->messages[sends][letters->message_count[sends]++] =
        (message_t){(char *)at, bytes, peer};
}

static void describe_call(mail_t *mail, const gpu_comm_t *comm, const call_t *call) {
    const messages_t *messages = comm->messages;
    mail->state = messages->state;
    mail->status = comm->status;
    mail->team_failure = messages->network.has_teams ? peer_failure_word(comm->team) : NULL;
    mail->records = messages->records;
    mail->peers = messages->letters.peers_there;
    mail->letter_bytes = (uint32_t)messages->letters.bytes;
    mail->rank = (uint32_t)comm->base.rank;
    mail->compares_args = call_compared_args_size(call) != 0;
    mail->args = call->shape.count ? kernel_args_of(&call->op) : (kernel_args_t){0};
    mail->record = (call_record_t){.word[SIGN_PLAN] = fusion_hash(call)};
    call_signature(call, mail->record.word);
    memcpy(mail->record.args, call->op.bytes, mail->args.bytes);
}

/* Lists the letters of one direction, and returns how many pieces they have. */
static size_t list_letters(messages_t *messages, bool sends) {
    letters_t *letters = &messages->letters;
    mail_t *mail = &letters->mail;
    mail->boxes = sends ? letters->outbox : letters->inbox;
    mail->is_for_all = letters->level == EVERY_LEVEL;
    mail->letter_count = mail->is_for_all ? (uint32_t)letters->peer_count : 0;
    size_t pieces = 0;
    for (size_t box = 0; !mail->is_for_all && box < letters->peer_count; box++) {
        if (!(letters->levels[box] &
              (messages->exchange.scheme == BY_FLAT ? FLAT_LEVEL_BIT : 1 << letters->level)))
            continue;
        const size_t first = pieces;
        for (size_t i = 0, offset = 0; i < letters->message_count[sends]; i++) {
            const message_t *message = &letters->messages[sends][i];
            if (message->peer != letters->peers[box])
                continue;
            mail->pieces[pieces++] =
                (piece_t){message->at, (uint32_t)message->bytes, (uint32_t)offset};
            offset += round_up(message->bytes, 16);
        }
        mail->letters[mail->letter_count++] =
            (letter_plan_t){(uint16_t)box, (uint8_t)first, (uint8_t)pieces};
    }
    return pieces;
}

/* Sealing marks the call as running, so it takes a block even if there is no letter. */
static redop_status_t launch(gpu_comm_t *comm, const call_t *call, bool seals) {
    mail_t *mail = &comm->messages->letters.mail;
    const size_t pieces = list_letters(comm->messages, seals);
    if (!seals && mail->letter_count == 0)
        return REDOP_OK;
    return gpu_launch_guard(comm, seals ? GUARD_SEAL : GUARD_OPEN, max_size(mail->letter_count, 1),
                            call->stream, mail,
                            offsetof(mail_t, pieces) + pieces * sizeof(piece_t));
}

static int swap_letter(const gpu_comm_t *comm, size_t box, redop_stream_t stream) {
    const letters_t *letters = &comm->messages->letters;
    const size_t at = box * letters->bytes;
    const size_t bytes = letters->mail.is_vote ? sizeof(letter_head_t) : letters->bytes;
    const int result = nccl.Send(letters->outbox + at, bytes, NCCL_BYTE, letters->peers[box],
                                 comm->messages->nccl, stream);
    return result == NCCL_SUCCESS ? nccl.Recv(letters->inbox + at, bytes, NCCL_BYTE,
                                              letters->peers[box], comm->messages->nccl, stream)
                                  : result;
}

int letters_swap_all(const gpu_comm_t *comm, redop_stream_t stream) {
    int result = NCCL_SUCCESS;
    for (size_t box = 0; box < comm->messages->letters.peer_count && result == NCCL_SUCCESS; box++)
        result = swap_letter(comm, box, stream);
    return result;
}

/* What the letters that list_letters has just listed cannot hold. */
static redop_status_t post_overflow(const call_t *call, bool sends) {
    const letters_t *letters = &messages_of(call)->letters;
    const mail_t *mail = &letters->mail;
    for (const letter_plan_t *letter = mail->letters; letter < mail->letters + mail->letter_count;
         letter++) {
        for (size_t p = letter->first_piece;
             p < letter->end_piece && !letter_holds_data(mail, *letter); p++)
            TRY(post_message(call, sends, mail->pieces[p].at, mail->pieces[p].bytes,
                             letters->peers[letter->box]));
    }
    return REDOP_OK;
}

static redop_status_t post(gpu_comm_t *comm, const call_t *call, int level, bool is_vote) {
    letters_t *letters = &comm->messages->letters;
    const mail_t *mail = &letters->mail;
    letters->level = level;
    letters->mail.is_vote = is_vote;
    letters->mail.step = is_vote ? (uint32_t)(level + 2 * MAX_LEVELS) : (uint32_t)level;
    describe_call(&letters->mail, comm, call);
    TRY(launch(comm, call, true));
    letters->are_posted = true;
    comm->messages->step_messages += mail->letter_count;
    if (level == EVERY_LEVEL)
        return nccl_status(letters_swap_all(comm, call->stream), "a letter");
    for (size_t i = 0; i < mail->letter_count; i++)
        TRY(nccl_status(swap_letter(comm, mail->letters[i].box, call->stream), "a letter"));
    TRY(post_overflow(call, true));
    list_letters(comm->messages, false);
    return post_overflow(call, false);
}

redop_status_t letters_post(gpu_comm_t *comm, const call_t *call, int level) {
    return post(comm, call, level, false);
}

size_t letters_vote_steps(const network_t *network) {
    return meets_every_rank(network) ? 1 : (size_t)(network->butterfly.levels - network->has_teams);
}

redop_status_t letters_post_vote(gpu_comm_t *comm, const call_t *call, size_t step) {
    const network_t *network = &comm->messages->network;
    return post(comm, call,
                meets_every_rank(network) ? EVERY_LEVEL : (int)step + network->has_teams, true);
}

redop_status_t letters_open(gpu_comm_t *comm, const call_t *call) {
    letters_t *letters = &comm->messages->letters;
    const redop_status_t status = letters->are_posted ? launch(comm, call, false) : REDOP_OK;
    letters->are_posted = false;
    letters->message_count[false] = letters->message_count[true] = 0;
    return status;
}

/* What the host and the guard kernels must agree on. transport/nccl/letters.h says what they are
 * for.
 */
#ifndef REDOP_KERNELS_COLLECTIVE_GUARD_ABI_H
#define REDOP_KERNELS_COLLECTIVE_GUARD_ABI_H

#include "kernels/abi.h"

/* What a rank was asked to do. */
typedef struct {
    char args[REDOP_LIMIT_ARGS];
    uint32_t word[SIGN_PLAN + 1];
    uint32_t number; /* the call's; a record with another is left over from an earlier call */
} call_record_t;

/* A call's first message to a peer is a letter. Its size is fixed, so it arrives even if the calls
 * differ. Data that fits follows this head. */
typedef struct {
    call_record_t record;
    uint32_t failure;     /* the sender's, or 0 */
    uint32_t checksum[2]; /* of the above, and of the step's data in the letter or behind it */
} letter_head_t;

/* A failure_word, or 0 if the letter is of the same call or has yet to arrive. */
ABI_FN uint32_t failure_in_letter(const call_record_t *own, uint32_t rank,
                                  const letter_head_t *letter, uint32_t sender) {
    if (letter->record.number != own->number)
        return 0;
    return letter->failure
               ? letter->failure
               : compare_signatures(own->word, rank, letter->record.word, sender, SIGN_PLAN + 1);
}

/* In device memory, which is quicker to ask than the host's status. */
typedef struct {
    uint32_t call_edges; /* as in host_status_t, but it counts only when a call ends */
    uint32_t failure;
} guard_state_t;

enum { GUARD_THREADS = 512, MOST_LETTERS = 144, MOST_PIECES = 160 };

/* A run of the step's data, which is at `offset` in the letter's if it fits there. */
typedef struct {
    char *at;
    uint32_t bytes, offset;
} piece_t;

typedef struct {
    uint16_t box; /* an index into `peers` */
    uint8_t first_piece, end_piece;
} letter_plan_t;

/* The parameter of the kernels that seal a step's letters and open them, with a block for each. */
typedef struct {
    guard_state_t *state;
    host_status_t *status;
    const uint32_t *team_failure; /* or NULL */
    call_record_t *records;       /* one for each rank */
    const int *peers;
    char *boxes; /* a letter for each peer */
    uint32_t letter_bytes, rank;
    uint32_t letter_count;
    uint32_t step; /* It is part of the checksum, so that one letter of a call cannot pass for
                      another. */
    bool is_vote;
    bool is_for_all; /* Every peer has a letter, with no data, and `letters` is not used. */
    bool compares_args;
    kernel_args_t args;
    call_record_t record;
    letter_plan_t letters[MOST_LETTERS];
    piece_t pieces[MOST_PIECES]; /* A launch passes only those that it has filled. */
} mail_t;

/* Whether the letter's pieces, of which it must have some, travel in it. */
ABI_FN bool letter_holds_data(const mail_t *mail, letter_plan_t letter) {
    const piece_t last = mail->pieces[letter.end_piece - 1];
    return sizeof(letter_head_t) + last.offset + last.bytes <= mail->letter_bytes;
}

/* The parameter of a call's last kernel. */
typedef struct {
    host_status_t *status;
    guard_state_t *state; /* NULL if the call had no letters */
    char *output;
    uint64_t bytes;
} closing_t;

enum { MOST_FUSED_CALLS = 240 };

/* The parameter of the kernel that copies calls into one buffer, or back. Row r of a call is at r
 * times its own bytes in its buffer, and at r times `row_bytes` plus its offset in the fused one.
 */
typedef struct {
    char *fused;
    uint32_t rows, row_bytes, calls;
    bool unpacks;
    piece_t pieces[MOST_FUSED_CALLS];
} fusion_copy_t;

#endif

/* Work lists (plan/peer.c and transport/peer/work_list.c): two ranks make STEPS calls of one size,
 * each on one of N channels. Each rank groups the calls as it likes, and cuts its lists into
 * launches as it likes. peer.pml has what happens inside a call.
 *
 * No call may be paired with another, none may wait for ever, and ranks that group alike must not
 * fail. FLAW leaves out one of the rules, to show that the rule is needed. */
#include "ranks.pml"

#define NO_LIST_HASH 1
#define CUTS_MOVE_CALLS 2

#define OF(rank, i) ((rank) * STEPS + (i))
byte list_start[2 * STEPS], list_length[2 * STEPS], launch_start[2 * STEPS];
byte ended[2];   /* a bit for each call */
bit failed[2];
bit group_alike = 1;
chan handshakes[2 * N] = [2] of { byte, byte }; /* a call, which only the model knows, and a hash */

#define FIRST(rank, i) (FLAW == CUTS_MOVE_CALLS -> launch_start[OF(rank, i)] : list_start[OF(rank, i)])
#define HASH(rank, i) (FLAW == NO_LIST_HASH -> 0 : list_length[OF(rank, i)])
#define EARLIER_LAUNCHES(rank, i) ((1 << launch_start[OF(rank, i)]) - 1)

inline find_turn() {
    do
    :: i < STEPS && (i - FIRST(me, i)) % N != channel -> i++
    :: else -> break
    od;
    skip
}

proctype block(byte me; byte channel) {
    byte i, sent, their_call, their_hash;
    atomic { find_turn() }
    do
    ::  i == STEPS -> break
    ::  atomic {
            i < STEPS && (ended[me] & EARLIER_LAUNCHES(me, i)) == EARLIER_LAUNCHES(me, i);
            WHEN(!failed[me], handshakes[(1 - me) * N + channel] ! i(HASH(me, i)); sent = 1)
        }
        atomic {
            if
            ::  sent && nempty(handshakes[me * N + channel]) ->
                handshakes[me * N + channel] ? their_call, their_hash;
                if
                :: their_hash == HASH(me, i) -> assert(their_call == i)
                :: else -> assert(!group_alike); failed[me] = 1; failed[1 - me] = 1
                fi
            ::  failed[me]
            fi;
            ended[me] = ended[me] | 1 << i;
            sent = 0; their_call = 0; their_hash = 0; i++;
            find_turn()
        }
    od
}

inline choose_lists(rank) {
    for (i : 1 .. STEPS - 1) {
        if
        :: list_start[OF(rank, i)] = i; launch_start[OF(rank, i)] = i
        :: list_start[OF(rank, i)] = list_start[OF(rank, i - 1)]; launch_start[OF(rank, i)] = i
        :: list_start[OF(rank, i)] = list_start[OF(rank, i - 1)];
           launch_start[OF(rank, i)] = launch_start[OF(rank, i - 1)]
        fi
    }
    for (i : 0 .. STEPS - 1) {
        for (k : 0 .. STEPS - 1) {
            list_length[OF(rank, i)] =
                list_length[OF(rank, i)] + (list_start[OF(rank, k)] == list_start[OF(rank, i)])
        }
    }
}

init {
    byte i, k;
    atomic {
        choose_lists(0);
        choose_lists(1);
        for (i : 0 .. STEPS - 1) {
            group_alike = group_alike && list_start[OF(0, i)] == list_start[OF(1, i)]
        }
        for (i : 0 .. 2 * N - 1) {
            run block(i / N, i % N)
        }
    }
}

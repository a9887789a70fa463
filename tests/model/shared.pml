/* The protocol of plugin/team/node.c and plugin/transport/shm/shared.c: N ranks making any sequence of calls
 * for ever. Meetings wrap at 4. As in peer.pml, memory is sequentially consistent, and FLAW leaves
 * out a rule. */
#include "ranks.pml"

#define ONE_MAILBOX 1
#define NO_LAST_MEETING 2

#define LAST (meetings % 2)
#define NEXT ((meetings + 1) % 2)
#define BOX(half) (FLAW == ONE_MAILBOX -> 0 : half)
#define INPUT(round) (1 + 2 * (round))
#define RESULT(round) (2 + 2 * (round))

byte meeting[2 * N];
bit unread[2 * N * N]; /* a mailbox, by each reader */
byte slot[2 * N * N];  /* a rank's, for each owner; 0 once it is read */

bit latest_call, latest_shares;
byte latest_rounds; /* 0: one shot */

#define await(r) meeting[BOX(LAST) * N + r] == meetings

inline meet() {
    d_step { meetings = (meetings + 1) % WRAP; meeting[BOX(LAST) * N + me] = meetings };
    OTHERS(await)
}

#define post(r) d_step { assert(!unread[AT(BOX(NEXT), me, r)]); unread[AT(BOX(NEXT), me, r)] = 1 }
#define read(r) d_step { assert(unread[AT(BOX(LAST), r, me)]); unread[AT(BOX(LAST), r, me)] = 0 }

inline meet_and_greet() {
    OTHERS(post);
    meet();
    OTHERS(read)
}

#define refill(r) d_step { \
    WHEN(step >= 2 && shares, assert(slot[AT(NEXT, me, r)] == RESULT(step - 2)); slot[AT(NEXT, me, r)] = 0); \
    WHEN(step < rounds, assert(slot[AT(NEXT, me, r)] == 0); slot[AT(NEXT, me, r)] = INPUT(step)) }

#define fold(r) d_step { \
    assert(slot[AT(LAST, r, me)] == INPUT(step - 1)); \
    slot[AT(LAST, r, me)] = (shares -> RESULT(step - 1) : 0) }

inline two_shot() {
    OTHERS(refill);
    meet_and_greet();
    do
    ::  step++;
        WHEN(step <= rounds, OTHERS(fold));
        OTHERS(refill);
        if
        :: step == rounds + shares -> step = 0; break
        :: FLAW == NO_LAST_MEETING && step == rounds && shares -> meetings = (meetings + 1) % WRAP
        :: else -> meet()
        fi
    od
}

active [N] proctype rank() {
    byte me = _pid, meetings, rounds, step;
    bit call, shares;
    do
    ::  atomic { /* whichever rank is first picks the call for all */
            call = !call;
            WHEN(latest_call != call,
                 latest_call = call; select (latest_rounds : 0 .. STEPS); select (latest_shares : 0 .. 1));
            rounds = latest_rounds;
            shares = latest_shares
        };
        if :: rounds == 0 -> meet_and_greet() :: else -> two_shot() fi
    od
}

/* The protocol of kernels/collective/{peer_call,pipeline,ll,simple}.cuh: one warp group of one
 * channel on each of N ranks, taking any turns for ever. Counters wrap at 4. Memory is sequentially
 * consistent, so this checks who may write what when, and not the fences.
 *
 * A writer asserts that what it overwrites has been read, and a reader that it gets the data that
 * it is due. FLAW leaves out one of the protocol's rules, to show that the rule is needed. */
#include "ranks.pml"

#define ONE_LINE_BUFFER 1
#define NO_FLAG_REFRESH 2
#define HALVES_RESTART 3
#define NO_EXIT_BARRIER 4

mtype = { one_shot, one_shot_to_root, two_shot, staged, staged_without_results, direct };

typedef ll_word { byte flag; bit unread };
ll_word handshake[2 * N * N], line[2 * N * N], result_line[2 * N * N];
byte piece[2 * N * N], result[2 * N * N]; /* the step that wrote it, from 1; 0 once it is read */
byte arrived[N * N];
bit lent[N]; /* a rank's registered buffers are the call's */

byte latest_call, latest_steps;
mtype latest_kind;

#define send(slot) assert(!slot.unread); slot.unread = 1; slot.flag = epoch
#define receive(slot) slot.flag == epoch; assert(slot.unread); slot.unread = 0
#define refresh(slot) assert(!slot.unread); slot.flag = epoch
#define put(slot, step) assert(slot == 0); slot = step + 1
#define take(slot, step) assert(slot == step + 1); slot = 0

#define send_handshake(r) d_step { send(handshake[AT(epoch % 2, me, r)]) }
#define receive_handshake(r) d_step { receive(handshake[AT(epoch % 2, r, me)]) }
#define arrive(r) arrived[r * N + me] = barriers
#define await(r) (arrived[me * N + r] + WRAP - barriers) % WRAP < WRAP / 2

inline barrier() {
    barriers = (barriers + 1) % WRAP;
    OTHERS(arrive);
    OTHERS(await)
}

#define LINES (FLAW == ONE_LINE_BUFFER -> 0 : epoch % 2)
#define WANTS(r) (kind != one_shot_to_root || r == 0)
#define send_line(r) d_step { WHEN(WANTS(r), send(line[AT(LINES, me, r)])) }
#define receive_line(r) d_step { receive(line[AT(LINES, r, me)]) }
#define send_result(r) d_step { send(result_line[AT(LINES, me, r)]) }
#define receive_result(r) d_step { receive(result_line[AT(LINES, r, me)]) }

inline run_ll() {
    if /* no fence lies between them */
    :: OTHERS(send_line); OTHERS(send_handshake)
    :: OTHERS(send_handshake); OTHERS(send_line)
    fi;
    OTHERS(receive_handshake);
    WHEN(WANTS(me), OTHERS(receive_line));
    WHEN(kind == two_shot, OTHERS(send_result); OTHERS(receive_result))
}

#define FILLING (FLAW == HALVES_RESTART -> s % 2 : barriers % 2)
#define SHARES (kind == staged)
#define scatter(r) d_step { put(piece[AT(FILLING, me, r)], s) }
#define fold(r) d_step { take(piece[AT(1 - FILLING, r, me)], s - 1) }
#define share(r) d_step { put(result[AT(FILLING, me, r)], s - 1) }
#define gather(r) d_step { take(result[AT(1 - FILLING, r, me)], s - 2) }

inline run_pipeline() {
    OTHERS(send_handshake);
    do
    ::  WHEN(s < steps, OTHERS(scatter));
        WHEN(s == 0, OTHERS(receive_handshake));
        WHEN(s >= 1 && s <= steps, OTHERS(fold); WHEN(SHARES, OTHERS(share)));
        WHEN(s >= 2 && SHARES, OTHERS(gather));
        if
        :: s == steps + SHARES -> s = 0; break
        :: else -> barrier(); s++
        fi
    od
}

#define touch(r) assert(lent[r])

inline run_direct() {
    lent[me] = 1;
    OTHERS(send_handshake);
    OTHERS(receive_handshake);
    OTHERS(touch);
    WHEN(FLAW != NO_EXIT_BARRIER, barrier());
    lent[me] = 0
}

/* Whichever rank is first picks the call for all. */
inline begin_call() {
    atomic {
        epoch = (epoch + 1) % WRAP;
        if
        ::  latest_call != epoch ->
            assert((latest_call + 1) % WRAP == epoch);
            latest_call = epoch;
            latest_steps = 1;
            if
            :: latest_kind = one_shot
            :: latest_kind = one_shot_to_root
            :: latest_kind = two_shot
            :: latest_kind = direct
            :: if :: latest_kind = staged :: latest_kind = staged_without_results fi;
               select (latest_steps : 1 .. STEPS)
            fi
        ::  else
        fi;
        kind = latest_kind;
        steps = latest_steps
    }
}

/* With so short a wrap, flags are refreshed after every call. */
#define refresh_flags(r) d_step { \
    refresh(handshake[AT(epoch % 2, r, me)]); \
    refresh(line[AT(LINES, r, me)]); \
    refresh(result_line[AT(LINES, r, me)]) }

active [N] proctype rank() {
    byte me = _pid, epoch, barriers, steps, s;
    mtype kind;
    do
    ::  begin_call();
        if
        :: kind == one_shot || kind == one_shot_to_root || kind == two_shot -> run_ll()
        :: kind == staged || kind == staged_without_results -> run_pipeline()
        :: kind == direct -> run_direct()
        fi;
        WHEN(FLAW != NO_FLAG_REFRESH, OTHERS(refresh_flags))
    od
}

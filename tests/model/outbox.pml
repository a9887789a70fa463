/* The protocol of plugin/transport/shm/outbox.c: N ranks make STEPS eager reduces, each to any root, with room
 * for two notes. A rank may give up waiting for room at any time. Memory is sequentially consistent,
 * and FLAW leaves out a rule. */
#define NO_LEASE 1
#define NO_SECOND_LOOK 2

#define NOTES 2
#define PLACE(rank) ((rank) * NOTES + number % NOTES)

byte reduces[N];
byte note_number[N * NOTES], note_data[N * NOTES];
chan messages[N * N] = [STEPS] of { byte };

byte roots[STEPS + 1], chosen;

inline hand_over() {
    if
    ::  FLAW == NO_LEASE || reduces[roots[lease[number % NOTES]]] >= lease[number % NOTES] ->
        lease[number % NOTES] = number;
        note_data[PLACE(me)] = number;
        note_number[PLACE(me)] = number;
        reduces[me] = number
    ::  reduces[me] = number;
        messages[me * N + roots[number]] ! number
    fi
}

inline collect(r) {
    do
    ::  note_number[PLACE(r)] == number -> assert(note_data[PLACE(r)] == number); break
    ::  note_number[PLACE(r)] != number ->
        reduces[r] >= number;
        if
        :: FLAW != NO_SECOND_LOOK && note_number[PLACE(r)] == number
        :: else -> messages[r * N + me] ? got; assert(got == number); break
        fi
    od
}

active [N] proctype rank() {
    byte me = _pid, number, got, other, lease[NOTES];
    do
    ::  number == STEPS -> break
    ::  else ->
        atomic { /* whichever rank is first picks the root for all */
            number++;
            if
            :: chosen < number -> chosen = number; select (other : 0 .. N - 1); roots[number] = other
            :: else
            fi
        };
        if
        ::  roots[number] != me -> hand_over()
        ::  else ->
            for (other : 0 .. N - 1) {
                if :: other != me -> collect(other) :: else fi
            };
            reduces[me] = number
        fi
    od
}

/* How a CPU rank waits. It never sleeps, since MPI needs it to serve other ranks at once. It gives
 * up its core now and then, or all the time where ranks outnumber cores. */
#ifndef REDOP_BASE_PATIENCE_H
#define REDOP_BASE_PATIENCE_H

#include <stdbool.h>

typedef struct {
    double timeout_seconds; /* 0: none */
    double last, waited, yielded_at;
    unsigned spins, turns;
} patience_t;

/* Whether another rank has lately run on this one's core. */
bool patience_is_crowded(void);

/* False once spinning has gone on for about a microsecond, or at once if the core is crowded. */
static inline bool patience_spin(patience_t *patience) {
    const unsigned most_spins = 48;
    if (patience->spins == most_spins || (patience->spins == 0 && patience_is_crowded()))
        return false;
    patience->spins++;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return true;
}

/* False once the timeout has passed. Time for which the process was stopped does not count. */
bool patience_yield(patience_t *patience);

/* Says that another rank runs on this one's core. */
void patience_note_crowding(void);

#endif

#include "base/patience.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/util.h"

static _Atomic double crowded_until; /* 0 once that has passed */

void patience_note_crowding(void) {
    atomic_store_explicit(&crowded_until, seconds_now() + 0.005, memory_order_relaxed);
}

bool patience_is_crowded(void) {
    return atomic_load_explicit(&crowded_until, memory_order_relaxed) != 0;
}

bool patience_yield(patience_t *patience) {
    const double turn_seconds = 50e-6, longest_gap_seconds = 0.25;
    double now = seconds_now();
    patience->waited += patience->last ? fmin(now - patience->last, longest_gap_seconds) : 0;
    patience->last = now;
    patience->turns++;
    if (patience_is_crowded() && now > crowded_until)
        crowded_until = 0;
    if (patience->waited - patience->yielded_at > turn_seconds || patience_is_crowded()) {
        patience->yielded_at = patience->waited;
        sched_yield();
    }
    return !patience->timeout_seconds || patience->waited < patience->timeout_seconds;
}

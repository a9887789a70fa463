/* What the models share. N is 2 or 3. Each of these steps may interleave with any other rank's. */
#define AT(half, from, to) (((half) * N + (from)) * N + (to))
#if N == 2
#define OTHERS(step) step(((me + 1) % N))
#else
#define OTHERS(step) step(((me + 1) % N)); step(((me + 2) % N))
#endif
#define WHEN(condition, steps) if :: condition -> steps :: else fi
#define WRAP 4

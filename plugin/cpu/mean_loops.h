/* The loops of mean.c for one instruction set, which it describes by the macros that are undefined
 * at the end of this file. No include guard. */

typedef long long NAMED(bits_t) __attribute__((vector_size(VECTOR_BYTES)));
typedef float NAMED(f32_t) __attribute__((vector_size(VECTOR_BYTES)));
typedef double NAMED(f64_t) __attribute__((vector_size(VECTOR_BYTES)));
#define BITS NAMED(bits_t)
#define F32 NAMED(f32_t)
#define F64 NAMED(f64_t)

TARGET STEP BITS NAMED(add)(BITS a, BITS b, bool f64) {
    return f64 ? (BITS)((F64)a + (F64)b) : (BITS)((F32)a + (F32)b);
}

/* Multiplying by the reciprocal of a power of two is exact. */
TARGET STEP BITS NAMED(divide)(BITS sum, int n, bool power_of_two, bool f64) {
    if (power_of_two)
        return f64 ? (BITS)((F64)sum * (1.0 / n)) : (BITS)((F32)sum * (1.0F / (float)n));
    return f64 ? (BITS)((F64)sum / (double)n) : (BITS)((F32)sum / (float)n);
}

/* Zero times a value is NaN unless the value is finite. */
TARGET STEP bool NAMED(all_finite)(BITS x, bool f64) {
    return !(f64 ? ANY_NAN_F64((F64)x * 0.0) : ANY_NAN_F32((F32)x * 0.0F));
}

/* The lanes beyond `bytes` are zero. */
TARGET STEP BITS NAMED(load)(const char *from, size_t bytes) {
    BITS x = {0};
    long long part = 0;
    memcpy(bytes < sizeof x ? (void *)&part : (void *)&x, from, bytes);
    return bytes < sizeof x ? (BITS){part} : x;
}

/* The subtrees over sources k and k + 1, and k to k + 3, or as many of them as there are. */
TARGET STEP BITS NAMED(two)(const job_t *job, int k, size_t at, size_t bytes) {
    BITS a = NAMED(load)(job->src[k] + at, bytes);
    return k + 1 < job->sources ? NAMED(add)(a, NAMED(load)(job->src[k + 1] + at, bytes), job->f64)
                                : a;
}

TARGET STEP BITS NAMED(four)(const job_t *job, int k, size_t at, size_t bytes) {
    BITS a = NAMED(two)(job, k, at, bytes);
    return k + 2 < job->sources ? NAMED(add)(a, NAMED(two)(job, k + 2, at, bytes), job->f64) : a;
}

TARGET STEP BITS NAMED(mean)(const job_t *job, size_t at, size_t bytes) {
    BITS sum = NAMED(four)(job, 0, at, bytes);
    if (job->sources > 4)
        sum = NAMED(add)(sum, NAMED(four)(job, 4, at, bytes), job->f64);
    return NAMED(divide)(sum, job->n, job->power_of_two, job->f64);
}

#if VECTOR_BYTES == 16
/* One step of what is left after the lines. A complex value never lies across two steps. */
STEP bool take_step(const job_t *job, size_t *at, size_t bytes) {
    BITS mean = NAMED(mean)(job, *at, bytes);
    if (!NAMED(all_finite)(mean, job->f64))
        return false;
    long long part = mean[0];
    memcpy(job->out + *at, bytes < sizeof mean ? (void *)&part : (void *)&mean, bytes);
    *at += bytes;
    return true;
}
#endif

TARGET STEP size_t NAMED(run)(char *out, const void *const *src, int sources, int n, size_t at,
                              size_t end, bool bypass_cache, bool f64) {
    enum { VECTORS = REDOP_LINE / VECTOR_BYTES };
    const size_t ahead = sources > 2 ? 512 : 1024;
    job_t job; /* not zeroed, which would slow a short fold by a fifth */
    job.out = out;
    job.sources = sources;
    job.n = n;
    job.power_of_two = (n & (n - 1)) == 0;
    job.f64 = f64;
    for (int k = 0; k < sources; k++) /* a copy, which no store to `out` can change */
        job.src[k] = src[k];
    for (; at + REDOP_LINE <= end; at += REDOP_LINE) {
        size_t next = at + ahead < end ? at + ahead : at;
        for (int k = 0; sources > 1 && sources == n && k < sources; k++)
            __builtin_prefetch(job.src[k] + next, 0, 2);
        BITS mean[VECTORS], all = {0};
        for (size_t v = 0; v < VECTORS; v++) {
            mean[v] = NAMED(mean)(&job, at + v * VECTOR_BYTES, VECTOR_BYTES);
            all = v ? NAMED(add)(all, mean[v], f64) : mean[v];
        }
        if (!NAMED(all_finite)(all, f64))
            return at;
        for (size_t v = 0; v < VECTORS; v++) {
            if (bypass_cache)
                STREAM(out + at + v * VECTOR_BYTES, mean[v]);
            else
                memcpy(out + at + v * VECTOR_BYTES, &mean[v], VECTOR_BYTES);
        }
    }
    while (at + 16 <= end)
        if (!take_step(&job, &at, 16))
            return at;
    if (at + 8 <= end && !take_step(&job, &at, 8))
        return at;
    if (!f64 && at < end)
        take_step(&job, &at, 4);
    return at;
}

#define LOOP(type, f64, sources)                                                                   \
    TARGET static size_t NAMED(type##_of_##sources)(char *out, const void *const *src, int n,      \
                                                    size_t at, size_t end, bool bypass_cache) {    \
        return (sources) > 2 || n == (sources)                                                     \
                   ? NAMED(run)(out, src, sources, sources, at, end, bypass_cache, f64)            \
                   : NAMED(run)(out, src, sources, n, at, end, false, f64);                        \
    }
EACH_COUNT(LOOP, f32, false)
EACH_COUNT(LOOP, f64, true)
#undef LOOP

#define LOOP(type, f64, sources) NAMED(type##_of_##sources),
static const mean_loops_t NAMED(loops)[2] = {{{EACH_COUNT(LOOP, f32, false)}},
                                             {{EACH_COUNT(LOOP, f64, true)}}};

#undef LOOP
#undef BITS
#undef F32
#undef F64
#undef TARGET
#undef VECTOR_BYTES
#undef NAMED
#undef ANY_NAN_F32
#undef ANY_NAN_F64
#undef STREAM
